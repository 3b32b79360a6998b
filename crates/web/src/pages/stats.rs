//! Who is worth their price: `spine stats`.

use axum::response::{Html, IntoResponse};
use maud::{Markup, html};
use spine_app::stats::Row;
use spine_core::{grade::Grade, text::one_line};

use super::{
    Frame, Live,
    parts::{chips, tabs},
};
use crate::{
    api::jobs::stats_rows,
    call::{Answer, Call, link},
};

/// For the Spend page. It reads every task of the range, so it is fetched after the page has been shown.
pub fn section(call: &Call<'_>, since: &str) -> Markup {
    let url = link("/stats", &[("since", since), ("tz", call.query.get("tz").unwrap_or_default())]);
    html! {
        section #stats aria-label="What it bought" {
            h2 { "What it bought " a.aside href=(url) { "by project or label" } }
            .payload { a href=(url) data-load data-unasked { "Show each agent's outcomes" } }
        }
    }
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, query, table) = (Frame::new(call, "/spend")?, &call.query, table(&stats_rows(call)?));
    if call.is_refresh() {
        return Ok(Html(table.0).into_response());
    }
    let views = [("Agent", ""), ("Model", "model"), ("Project", "project"), ("Label", "label")];
    let view =
        |(name, by)| (name, query.link("/stats", &[("by", by)]), query.get("by").unwrap_or_default() == by);
    let main = html! {
        .toolbar { h1 { "What it bought" } (tabs("Group by", views.map(view))) }
        (chips(query, "/stats", &["since"]))
        (table)
    };
    frame.show("Stats", Live::Never, main)
}

fn table(rows: &[Row]) -> Markup {
    let Some(first) = rows.first() else {
        return html! { p.dim { "No task with checks has ended in this range." } };
    };
    html! {
        table.roster.stats {
            thead { tr {
                th { (Vec::from_iter(first.key.keys().cloned()).join(" and ")) }
                @for heading in ["passed", "grades", "cheats caught", "merged", "cost", "for each merge"] { th { (heading) } }
            } }
            tbody { @for row in rows {
                @let grades = Grade::WORDS.iter().rev().filter_map(|grade| Some(format!("{} {grade}", row.grades.get(*grade)?)));
                tr {
                    th scope="row" { (one_line(&Vec::from_iter(row.key.values().map(|key| key.as_deref().unwrap_or("(none)"))).join(" · "), 100)) }
                    td data-label="passed" { (row.passed) " of " (row.tasks) (format!(" ({:.0}%)", 100.0 * row.pass_rate)) }
                    td data-label="grades" { (Vec::from_iter(grades).join(", ")) }
                    td.warn[row.cheats_caught > 0] data-label="cheats caught" { (row.cheats_caught) }
                    td data-label="merged" { (row.merged) }
                    td data-label="cost" { (row.spend.cost_text()) }
                    td data-label="for each merge" { @if let Some(usd) = row.usd_per_merge { (usd) @if row.spend.estimated_calls > 0 { " est." } } }
                }
            } }
        }
    }
}
