//! Reading and searching events.

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{Event, Seq, cursor::Cursor};

use crate::{
    call::{Answer, Call, json},
    filters,
    problem::{Problem, Refuse},
    stream,
};

/// One request reads forward through at most this many pages, and then says how far it got.
const MAX_PAGES: usize = 50;

#[derive(Serialize, JsonSchema)]
pub struct Events {
    events: Vec<Event>,
    /// Give this as `after` to read on.
    cursor: Cursor,
    more: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Hit {
    event: Event,
    excerpt: String,
}

pub fn list(call: &Call<'_>) -> Answer {
    call.query.only(&[filters::KEYS, &["before", "after", "limit", "full"]])?;
    let (timeline, filter) = (&call.app.timeline, filters::events(call.app, &call.query, &call.zone)?);
    let (limit, head) = (filters::limit(&call.query, 100, 1000)?, timeline.head()?);
    let (mut events, reached) = match (call.query.parsed("after")?, call.query.parsed("before")?) {
        (Some(_), Some(_)) => return Err(Problem::bad("give `after` or `before`, and not both")),
        (None, before) => {
            (timeline.sift(&filter, Seq(before.unwrap_or(i64::MAX).min(head.0 + 1)), limit)?, head)
        }
        (Some(cursor), None) => {
            let (mut events, mut reached) = (Vec::new(), stream::known(call.app, cursor)?.seq);
            for _ in 0..MAX_PAGES {
                let page;
                (page, reached) = timeline.sift_after(&filter, reached, 1000)?;
                events.extend(page);
                if reached >= head || events.len() >= limit {
                    break;
                }
            }
            let reached = if events.len() > limit { events[limit - 1].seq } else { reached };
            events.truncate(limit);
            (events, reached)
        }
    };
    if call.query.parsed("full")?.unwrap_or(false) {
        for event in &mut events {
            timeline.restore(event)?;
        }
    }
    json(StatusCode::OK, &Events { events, cursor: timeline.cursor_at(reached)?, more: reached < head })
}

pub fn one(call: &Call<'_>) -> Answer {
    let mut event = call.event()?;
    call.app.timeline.restore(&mut event)?;
    json(StatusCode::OK, &event)
}

pub fn search(call: &Call<'_>) -> Answer {
    call.query.only(&[&["q", "cycle", "limit"]])?;
    let (trace, limit) =
        (filters::events(call.app, &call.query, &call.zone)?.trace, filters::limit(&call.query, 20, 500)?);
    let hits = call.app.timeline.search(call.query.get("q").unwrap_or_default(), trace, limit, drop);
    let hits = hits.refuse(StatusCode::BAD_REQUEST, call.app)?.into_iter();
    json(StatusCode::OK, &hits.map(|hit| Hit { event: hit.event, excerpt: hit.excerpt }).collect::<Vec<_>>())
}
