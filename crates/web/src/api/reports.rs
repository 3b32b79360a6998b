//! Figures about the whole fleet.

use axum::http::StatusCode;
use spine_core::Result;
use spine_digest::{Digest, USUAL_WINDOW};
use spine_ledger::{period, report::Question};
use spine_timeline::now;

use crate::{
    call::{Answer, Call, json},
    problem::{Problem, Refuse},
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

pub fn fleet(call: &Call<'_>) -> Answer {
    json(StatusCode::OK, &spine_digest::roster::roster(call.host, &(call.app.site.setup)()?, now())?)
}

pub fn digest(call: &Call<'_>) -> Answer {
    call.query.only(&[&["since", "until", "tz"]])?;
    json(StatusCode::OK, &digest_of_window(call)?)
}

pub fn digest_of_window(call: &Call<'_>) -> Result<Digest, Problem> {
    let window =
        period::window(call.query.get("since"), call.query.get("until"), USUAL_WINDOW, &call.zone, now());
    Ok(spine_digest::of_window(
        call.host,
        &(call.app.site.setup)()?,
        window.refuse(StatusCode::BAD_REQUEST, call.host)?,
    )?)
}
