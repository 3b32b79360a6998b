//! Figures about the whole fleet.

use axum::http::StatusCode;
use spine_core::Result;
use spine_ledger::report::Question;
use spine_timeline::now;

use crate::{
    call::{Answer, Call, json},
    problem::Refuse,
};

pub fn cost(call: &Call<'_>) -> Answer {
    let (host, query) = (call.host, &call.query);
    query.only(&[&["by", "since", "until", "tz"]])?;
    let by: Result<Vec<_>> = query.all("by").flat_map(|list| list.split(',')).map(str::parse).collect();
    let question = by
        .and_then(|by| Question::new(&by, query.get("since"), query.get("until"), call.zone.clone(), now()));
    json(
        StatusCode::OK,
        &host.ledger.report(&host.timeline, &question.refuse(StatusCode::BAD_REQUEST, host)?)?,
    )
}
