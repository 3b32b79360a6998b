//! Figures about the whole fleet.

use axum::http::StatusCode;
use spine_core::Result;
use spine_digest::{Digest, USUAL_WINDOW};
use spine_ledger::{Selection, period, report::Question};
use spine_timeline::now;

use crate::{
    call::{Answer, Call, json},
    problem::{Problem, Refuse},
};

pub fn cost(call: &Call<'_>) -> Answer {
    let (app, query) = (call.app, &call.query);
    query.only(&[&["by", "since", "until", "tz", "label", "project"]])?;
    let by: Result<Vec<_>> = query.all("by").flat_map(|list| list.split(',')).map(str::parse).collect();
    let question = by
        .and_then(|by| Question::new(&by, query.get("since"), query.get("until"), call.zone.clone(), now()));
    let question = question.refuse(StatusCode::BAD_REQUEST, app)?;
    let selection = Selection {
        labels: query.all("label").map(str::to_owned).collect(),
        project: query.get("project").map(|name| app.project_folder(name).unwrap_or_else(|| name.into())),
    };
    json(StatusCode::OK, &app.ledger.report_on(&app.timeline, &question, &selection)?)
}

pub fn fleet(call: &Call<'_>) -> Answer {
    json(
        StatusCode::OK,
        &spine_digest::roster::roster(call.app, &call.app.config.digest_setup(spine_app::USUAL_URL), now())?,
    )
}

pub fn limits(call: &Call<'_>) -> Answer {
    call.query.only(&[])?;
    json(StatusCode::OK, &call.app.limits()?)
}

pub fn digest(call: &Call<'_>) -> Answer {
    call.query.only(&[&["since", "until", "tz"]])?;
    json(StatusCode::OK, &digest_of_window(call)?)
}

pub fn digest_of_window(call: &Call<'_>) -> Result<Digest, Problem> {
    let window =
        period::window(call.query.get("since"), call.query.get("until"), USUAL_WINDOW, &call.zone, now());
    Ok(spine_digest::of_window(
        call.app,
        &call.app.config.digest_setup(spine_app::USUAL_URL),
        window.refuse(StatusCode::BAD_REQUEST, call.app)?,
    )?)
}
