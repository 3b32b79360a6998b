//! The timeline's filters, as a query gives them to the page, the API and the streams alike.

use axum::http::StatusCode;
use jiff::tz::TimeZone;
use spine_app::App;
use spine_core::Time;
use spine_ledger::period;
use spine_timeline::{Filter, now};

use crate::{
    call::Params,
    problem::{Problem, Refuse},
};

pub const KEYS: &[&str] = &["kind", "cycle", "span", "agent", "host", "since", "until", "errors", "tz"];

pub fn events(app: &App, query: &Params, zone: &TimeZone) -> Result<Filter, Problem> {
    let cycle = query.get("cycle").map(|id| app.find(id)).transpose().refuse(StatusCode::NOT_FOUND, app)?;
    let (span, (since, until)) = (query.parsed("span")?, range(query, zone)?);
    if span.is_some() && cycle.is_none() {
        return Err(Problem::bad("`span` needs `cycle`, the cycle or trace that it is in"));
    }
    Ok(Filter {
        kind: query.text("kind"),
        trace: cycle.map(|id| id.trace()),
        span,
        agent: query.text("agent"),
        host: query.text("host"),
        since,
        until,
        errors: query.parsed("errors")?.unwrap_or(false) || query.get("mode") == Some("errors"),
    })
}

pub fn range(query: &Params, zone: &TimeZone) -> Result<(Option<Time>, Option<Time>), Problem> {
    period::range(query.get("since"), query.get("until"), zone, now())
        .map_err(|error| Problem::of(StatusCode::BAD_REQUEST, &error))
}

pub fn limit(query: &Params, usual: usize, most: usize) -> Result<usize, Problem> {
    let limit = query.parsed("limit")?.unwrap_or(usual);
    (1..=most)
        .contains(&limit)
        .then_some(limit)
        .ok_or_else(|| Problem::bad(format!("`limit` must be from 1 to {most}")))
}
