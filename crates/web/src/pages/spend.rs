//! What was spent: per day and per month, by model and agent, and against the budgets.

use std::{collections::BTreeMap, path::Path};

use jiff::{ToSpan, civil::Date};
use maud::{Markup, PreEscaped, html};
use spine_core::{
    Spend,
    text::{compact, grouped},
    words,
};
use spine_ledger::{
    Standing,
    period::{date_of, midnight, zone_name},
    report::{Answer as Report, Grouping, Question},
};
use spine_timeline::now;

use super::{
    Frame, Live,
    causes::{self, BY_AGENT, BY_MODEL, Split, series_name},
    chart::{self, Bar, Part},
    parts::{sentence, tabs},
};
use crate::call::{Answer, Call, link};

words! {
    Range { Week = "7d", Month = "30d", Quarter = "90d", Year = "12m" }
}

impl Range {
    /// Its days or months, oldest first, with what groups them and the formats of their keys and labels.
    fn periods(self, today: Date) -> (Vec<Date>, Grouping, &'static str, &'static str) {
        let days = match self {
            Self::Week => 7,
            Self::Month => 30,
            Self::Quarter => 90,
            Self::Year => {
                let months = (0..12).rev().map(|back| today.first_of_month().saturating_sub(back.months()));
                return (months.collect(), Grouping::Month, "%Y-%m", "%b %Y");
            }
        };
        (
            (0..days).rev().map(|back| today.saturating_sub(back.days())).collect(),
            Grouping::Day,
            "%F",
            "%b %-d",
        )
    }
}

pub fn page(call: &Call<'_>) -> Answer {
    if call.query.get("since").is_some() {
        return causes::page(call);
    }
    let (frame, app, zone, now) = (Frame::new(call, "/spend")?, call.app, &call.zone, now());
    let range = call.query.parsed("range")?.unwrap_or(Range::Month);
    let (periods, unit, key_format, label_format) = range.periods(date_of(now, zone));
    let since = periods.first().map(|first| midnight(*first, zone));
    let question = Question {
        by: vec![unit, Grouping::Model, Grouping::Agent],
        since,
        until: None,
        zone: zone.clone(),
        now,
    };
    let (report, usual) = app.ledger.report_with_usual_rate(&app.timeline, &question)?;
    let bars = |column: usize| {
        let mut bars: Vec<Bar> = (periods.iter())
            .map(|date| Bar {
                key: date.strftime(key_format).to_string(),
                label: date.strftime(label_format).to_string(),
                parts: BTreeMap::new(),
            })
            .collect();
        for row in &report.rows {
            if let Some(bar) = bars.iter_mut().find(|bar| Some(&bar.key) == row.key[0].1.as_ref()) {
                *bar.parts.entry(series_name(row.key[column].1.as_deref()).to_owned()).or_default() +=
                    row.spend;
            }
        }
        bars
    };
    let [first, last] = [periods.first(), periods.last()]
        .map(|date| date.map(|date| date.strftime(key_format).to_string()).unwrap_or_default());
    let causes = |key: Option<&str>, split: Split, part: Part<'_>| {
        let mut params = vec![("since", key.unwrap_or(&first)), ("until", key.unwrap_or(&last))];
        match part {
            Part::All => {}
            Part::Only(name) => params.push((split.only, name)),
            Part::AllBut(names) => params.extend(names.iter().map(|name| (split.except, *name))),
        }
        params.extend(["range", "tz"].map(|key| (key, call.query.get(key).unwrap_or_default())));
        link("/spend", &params)
    };
    let chart = |title: &str, column: usize, split: Split| {
        chart::stacked(title, &bars(column), |bar, part| causes(bar.map(|bar| bar.key.as_str()), split, part))
    };
    let rate = report.rate.text_with(|amount| html! { strong { (amount) } }.into_string());
    let tables = app.ledger.price_tables(report.models_to_price())?;
    let mut sums: BTreeMap<&str, Spend> = BTreeMap::new();
    for row in &report.rows {
        *sums.entry(row.key[0].1.as_deref().unwrap_or_default()).or_default() += row.spend;
    }
    let ranges = [
        ("7 days", Range::Week),
        ("30 days", Range::Month),
        ("90 days", Range::Quarter),
        ("12 months", Range::Year),
    ];
    let main = html! {
        #spend data-live {
            h1.rate { (PreEscaped(rate)) }
            p.dim { (report.rate.basis(&usual)) }
            dl.figures {
                @for (name, spend) in [("Today", report.today), ("7 days", report.last_7_days), ("30 days", report.last_30_days)] {
                    div { dt { (name) } dd { (spend.cost_text()) } }
                }
            }
            (budgets(&report.budgets, report.budget_days(&question)))
            .toolbar {
                (tabs("Range", ranges.map(|(name, each)| (name, call.query.link("/spend", &[("range", each.as_str())]), each == range))))
                span { (report.total.cost_text()) span.dim { " in this range" } }
            }
            @if report.total.usage.calls == 0 {
                p.empty { "No model calls in this range. " code { "spine import" } " reads your agents' own logs." }
            } @else {
                .columns {
                    (chart("By model", 1, BY_MODEL))
                    (chart("By agent", 2, BY_AGENT))
                }
                (remarks(&report, &tables, &app.home.config_file))
                table.numbers {
                    thead { tr { th { (unit) } th { "calls" } th { "input" } th { "cached" } th { "output" } th { "cost" } } }
                    tbody {
                        @for (key, spend) in sums.iter().rev() {
                            @let tokens = spend.usage.tokens;
                            tr {
                                th scope="row" { a href=(causes(Some(key), BY_MODEL, Part::All)) data-row { (key) } }
                                td { (grouped(spend.usage.calls)) } td { (compact(tokens.prompt())) } td { (compact(tokens.cache_read)) }
                                td { (compact(tokens.output)) } td { (spend.cost_text()) }
                            }
                        }
                    }
                }
            }
            p.dim { "Estimates at list prices, whatever your plan. Days are in " (zone_name(zone, now)) "." }
        }
        (super::stats::section(call, &first))
    };
    frame.show("Spend", Live::Refresh(5000), main)
}

fn remarks(report: &Report, tables: &str, config_file: &Path) -> Markup {
    html! {
        dl.facts {
            @if let Some(text) = report.caching() { dt { "caching" } dd { (text) } }
            @if let Some(text) = report.failures() { dt { "failures" } dd { a href="/?status=failed" { (text) } } }
            @if let Some(warning) = report.unread_usage.warning() { dt { "unread" } dd.warn { (warning.sentences()) } }
            @if let Some(text) = report.estimated() { dt { "estimated" } dd.warn { (text) } }
            @if let Some(text) = report.unpriced() { dt { "unpriced" } dd.warn { (sentence(&text)) } }
            @if !tables.is_empty() {
                dt { "prices" }
                dd {
                    "To price these calls, add this to " code { (config_file.display()) } " on the server:"
                    pre.prices { (tables) }
                }
            }
        }
    }
}

fn budgets(budgets: &[Standing], other_days: Option<String>) -> Markup {
    html! {
        section aria-label="Budgets" {
            h2 { "Budgets" }
            @if budgets.is_empty() { p.dim { "None is set. Add " code { "day" } " or " code { "month" } " under " code { "[budgets]" } " in the config." } }
            ul.budgets {
                @for budget in budgets {
                    @let tone = if budget.is_spent() { "bad" } else if budget.is_nearly_spent() { "warn" } else { "plain" };
                    li {
                        svg aria-hidden="true" { rect.(tone) height="100%" width={ (budget.percent().min(100)) "%" } {} }
                        span.(tone) { (budget) }
                    }
                }
            }
            @if let Some(text) = other_days { p.dim { (text) " So a daily budget can differ from Today." } }
        }
    }
}
