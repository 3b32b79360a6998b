//! Small pieces that several pages show.

use std::time::Duration;

use jiff::tz::TimeZone;
use maud::{Markup, html};
use spine_core::{
    CycleId, Status, Time,
    evidence::Evidence,
    job::JobId,
    time::{brief, rough},
};
use spine_timeline::now;

pub use super::document::sentence;
use crate::call::Params;

/// The shape says it as well as the colour.
pub fn dot(status: Status) -> Markup {
    html! { span.dot.(status) role="img" aria-label=(status) title=(status) {} }
}

pub fn graded_dot(status: Status, evidence: Option<&Evidence>) -> Markup {
    let word = status.word(None, evidence);
    if status.needs_a_look(evidence) {
        html! { span.dot.doubtful role="img" aria-label=(word) title=(word) {} }
    } else {
        dot(status)
    }
}

pub fn cycle_url(id: CycleId) -> String {
    format!("/cycles/{id}")
}

pub fn job_url(id: JobId) -> String {
    format!("/jobs/{id}")
}

/// The views of the Cycles section.
pub fn work_tabs(path: &str) -> Markup {
    tabs(
        "Work",
        [("Cycles", "/cycles"), ("Jobs", "/jobs")].map(|(name, each)| (name, each.to_owned(), each == path)),
    )
}

pub fn cycle_link(id: CycleId) -> Markup {
    html! { a.mono href=(cycle_url(id)) { (id.short()) } }
}

/// The time of day, with the date unless it is today's.
pub fn clock(at: Time, zone: &TimeZone) -> Markup {
    let (today, this_year) = ["%F", "%Y"].map(|unit| at.local(zone, unit) == now().local(zone, unit)).into();
    let format = if today {
        "%H:%M:%S"
    } else if this_year {
        "%b %d %H:%M"
    } else {
        "%F"
    };
    html! { time datetime=(at) title=(at.local(zone, "%F %T %Z")) { (at.local(zone, format)) } }
}

pub fn ago(at: Time, zone: &TimeZone) -> Markup {
    html! { time datetime=(at) title=(at.local(zone, "%F %T %Z")) { (rough(now().since(at))) " ago" } }
}

/// The script keeps it counting.
pub fn ticking(elapsed: Duration) -> Markup {
    html! { span data-elapsed=(elapsed.as_millis()) { (brief(elapsed)) } }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000_000 => format!("{} KB", bytes.div_ceil(1000)),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// A filter's text box.
pub fn field(query: &Params, name: &str, label: &str, example: &str) -> Markup {
    html! { label { (label) input name=(name) value=[query.get(name)] placeholder=(example) autocapitalize="none" spellcheck="false"; } }
}

/// A filter's text box that offers what there is.
pub fn field_with_choices(query: &Params, name: &str, label: &str, choices: &[String]) -> Markup {
    html! {
        label { (label) input name=(name) value=[query.get(name)] list={ (name) "-choices" } autocapitalize="none" spellcheck="false"; }
        datalist id={ (name) "-choices" } { @for choice in choices { option value=(choice); } }
    }
}

/// Keeps the URL's time zone through a search.
pub fn kept_zone(query: &Params) -> Markup {
    html! { @if let Some(zone) = query.get("tz") { input type="hidden" name="tz" value=(zone); } }
}

/// The views of the Timeline section.
pub fn timeline_tabs(path: &str) -> Markup {
    tabs(
        "Timeline",
        [("Events", "/timeline"), ("Traces", "/traces")]
            .map(|(name, each)| (name, each.to_owned(), each == path)),
    )
}

pub fn choice<'a>(
    name: &str,
    label: &str,
    none: Option<&str>,
    options: impl IntoIterator<Item = &'a str>,
    chosen: Option<&str>,
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                @if let Some(none) = none { option value="" { (none) } }
                @for option in options { option value=(option) selected[chosen == Some(option)] { (option) } }
            }
        }
    }
}

/// The filters that are in force, each with a link that drops it.
pub fn chips(query: &Params, path: &str, keys: &[&str]) -> Markup {
    html! {
        @if keys.iter().any(|key| query.get(key).is_some()) {
            p.chips {
                @for (key, value) in keys.iter().filter_map(|key| Some((key, query.get(key)?))) {
                    a.chip href=(query.link(path, &[(key, ""), ("before", "")])) title="Remove this filter" {
                        span.dim { (key) } " " (spine_core::text::one_line(value, 40)) " ×"
                    }
                }
            }
        }
    }
}

/// Links that choose among a page's views.
pub fn tabs<'a>(label: &str, choices: impl IntoIterator<Item = (&'a str, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (name, url, chosen) in choices { a href=(url) aria-current=[chosen.then_some("true")] { (name) } }
        }
    }
}

/// A tab's title, with how many things wait for a person.
pub fn with_count(waiting: usize, title: &str) -> String {
    if waiting > 0 { format!("({waiting}) {title}") } else { title.to_owned() }
}
