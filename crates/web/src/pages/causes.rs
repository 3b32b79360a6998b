//! What made one bar of the Spend page: its cycles, sessions and traces, dearest first.

use axum::http::StatusCode;
use maud::{Markup, html};
use spine_core::{
    CycleId, Payload, Result, Spend, Status, Usd,
    kinds::OtelSpan,
    text::{counted, one_line, task},
};
use spine_ledger::{
    causes::Cause,
    period::{self, EARLIEST, LATEST, zone_name},
};
use spine_timeline::{Query, derived::Labels, now};

use super::{Frame, Live, parts::cycle_url};
use crate::{
    call::{Answer, Call, link},
    problem::Refuse,
};

const PAGE: usize = 50;
/// How many models or agents are offered to narrow the list by.
const CHOICES: usize = 12;
/// A trace is named by its root, if that is among this many of its spans.
const SPANS_READ: usize = 8;

/// The name of the series of calls that name no model, or no agent.
const UNNAMED: &str = "(unnamed)";

/// What a chart is split by, as the parameters that keep one series and that leave one out.
#[derive(Clone, Copy)]
pub struct Split {
    pub only: &'static str,
    pub except: &'static str,
}

pub const BY_MODEL: Split = Split { only: "model", except: "not_model" };
pub const BY_AGENT: Split = Split { only: "agent", except: "not_agent" };

impl Split {
    fn admits(self, call: &Call<'_>, name: Option<&str>) -> bool {
        let name = series_name(name);
        call.query.get(self.only).is_none_or(|only| only == name)
            && call.query.all(self.except).all(|except| except != name)
    }
}

/// Trimmed and never empty, as a parameter is.
pub fn series_name(name: Option<&str>) -> &str {
    name.map(str::trim).filter(|name| !name.is_empty()).unwrap_or(UNNAMED)
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, app, query, now) = (Frame::new(call, "/spend")?, call.app, &call.query, now());
    let (since, until) = period::range(query.get("since"), query.get("until"), &call.zone, now)
        .refuse(StatusCode::BAD_REQUEST, app)?;
    let wanted =
        |labels: &Labels<'_>| BY_MODEL.admits(call, labels.model) && BY_AGENT.admits(call, labels.agent);
    let breakdown =
        app.ledger.breakdown(&app.timeline, since.unwrap_or(EARLIEST)..until.unwrap_or(LATEST), wanted)?;
    let (total, causes) = (breakdown.total, &breakdown.causes);
    let skipped = query.parsed("skip")?.unwrap_or(0).min(causes.len());
    let (dearer, rest) = causes.split_at(skipped);
    let (shown, cheaper) = rest.split_at(PAGE.min(rest.len()));
    // The other pages get a row each, so that every page adds up to the bar.
    let other_pages = |causes: &[(Cause, Spend)], word: &str, skip: usize| {
        let mut spend = Spend::default();
        for (_, part) in causes {
            spend += *part;
        }
        let heading = Heading {
            title: format!("{} {word}", causes.len()),
            url: query.link("/spend", &[("skip", &skip.to_string())]),
            about: "on other pages".to_owned(),
        };
        html! { @if !causes.is_empty() { (row(&heading, spend, total)) } }
    };
    let when = match (query.get("since"), query.get("until")) {
        (Some(since), Some(until)) if since == until => format!("in {since}"),
        (Some(since), Some(until)) => format!("from {since} to {until}"),
        (since, _) => format!("since {}", since.unwrap_or_default()),
    };
    let back = link("/spend", &["range", "tz"].map(|key| (key, query.get(key).unwrap_or_default())));
    let main = html! {
        #causes.breakdown data-live {
            p { a href=(back) { "← Spend" } }
            h1.rate { strong { (total.cost_text()) } " " (one_line(&when, 80)) }
            p.dim { (counted(total.usage.calls, "model call")) ". Each amount is only what was spent in this time. Days are in " (zone_name(&call.zone, now)) "." }
            (choices(call, BY_MODEL, &breakdown.models))
            (choices(call, BY_AGENT, &breakdown.agents))
            @if causes.is_empty() { p.empty { "No model calls match." } } @else {
                ol.causes {
                    (other_pages(dearer, "dearer", skipped.saturating_sub(PAGE)))
                    @for (cause, spend) in shown { (row(&heading(call, cause)?, *spend, total)) }
                    (other_pages(cheaper, "cheaper", skipped + PAGE))
                }
            }
        }
    };
    frame.show("Spend", Live::Refresh(5000), main)
}

/// The filter that is in force, with a link that drops it, and the series that the list can be narrowed to.
fn choices(call: &Call<'_>, split: Split, series: &[(Option<String>, Spend)]) -> Markup {
    let url = |only: &str| call.query.link("/spend", &[(split.only, only), (split.except, ""), ("skip", "")]);
    let left_out: Vec<&str> = call.query.all(split.except).collect();
    let only = call.query.get(split.only);
    html! {
        p.chips {
            @if let Some(only) = only {
                a.chip href=(url("")) title="Remove this filter" { span.dim { (split.only) } " " (one_line(only, 60)) " ×" }
            } @else {
                @if !left_out.is_empty() {
                    a.chip href=(url("")) title="Remove this filter" { span.dim { (split.only) " not" } " " (one_line(&left_out.join(", "), 200)) " ×" }
                }
                @for (name, spend) in series.iter().take(CHOICES) {
                    @let name = series_name(name.as_deref());
                    a.chip href=(url(name)) { (one_line(name, 60)) " " span.dim { (spend.cost_text()) } }
                }
            }
        }
    }
}

struct Heading {
    title: String,
    url: String,
    about: String,
}

fn heading(call: &Call<'_>, cause: &Cause) -> Result<Heading> {
    Ok(match cause {
        Cause::Cycle(id) => cycle_heading(call, *id),
        Cause::Trace(trace) => {
            let query =
                Query { limit: Some(SPANS_READ), ..Query::cycle((*trace).into()).kinds(&[OtelSpan::KIND]) };
            let spans = call.app.timeline.read(&query)?;
            let root = spans.iter().min_by_key(|span| (span.parent_id.is_some(), span.at));
            let title = match root.and_then(|span| span.payload()) {
                Some(Payload::OtelSpan(span)) if !span.name.is_empty() => span.name,
                _ => trace.to_string(),
            };
            // Log records name a trace too, whose spans may never come.
            let url = match root {
                Some(_) => format!("/traces/{trace}"),
                None => link("/timeline", &[("cycle", &trace.to_string())]),
            };
            Heading { title, url, about: "trace".to_owned() }
        }
        Cause::Sender(agent) => {
            let kept = ["since", "until", "tz"].map(|key| (key, call.query.get(key).unwrap_or_default()));
            let own = [("kind", "llm.reported"), ("agent", agent.as_deref().unwrap_or_default())];
            Heading {
                title: format!("Calls reported by {}", agent.as_deref().unwrap_or("no named agent")),
                url: link("/timeline", &[&own[..], &kept].concat()),
                about: "in no cycle or trace".to_owned(),
            }
        }
    })
}

/// A cycle that cannot be read still has its share.
fn cycle_heading(call: &Call<'_>, id: CycleId) -> Heading {
    let mut heading = Heading { title: id.short(), url: cycle_url(id), about: "cycle".to_owned() };
    if let Ok(record) = call.app.record(id) {
        let spec = &record.queued.spec;
        if !task(&spec.prompt).trim().is_empty() {
            heading.title = task(&spec.prompt).to_owned();
        }
        heading.about = match record.status() {
            Status::Imported => format!("imported session · {}", spec.agent),
            status => format!("cycle · {status} · {}", spec.agent),
        };
    }
    heading
}

fn row(heading: &Heading, spend: Spend, total: Spend) -> Markup {
    let share = if total.total() > Usd::ZERO && !spend.is_unknown() {
        Some(format!("{:.1}%", 100.0 * spend.total().dollars() / total.total().dollars()))
    } else {
        None
    };
    html! {
        li {
            a href=(heading.url) data-row { (one_line(&heading.title, 160)) }
            span.cost { (spend.cost_text()) }
            span.dim { (one_line(&heading.about, 100)) " · " (counted(spend.usage.calls, "call")) }
            span.dim.share { (share.as_deref().unwrap_or_default()) }
            @if let Some(share) = &share { svg aria-hidden="true" { rect width=(share) height="100%" {} } }
        }
    }
}
