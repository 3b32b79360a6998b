//! The last audit of the fleet's backups.

use axum::http::StatusCode;

use crate::{
    call::{Answer, Call, json},
    problem::Problem,
};

pub fn latest(call: &Call<'_>) -> Answer {
    call.query.only(&[])?;
    let none = || Problem::new(StatusCode::NOT_FOUND, "no audit has been recorded; run `spine audit`");
    json(StatusCode::OK, &spine_audit::latest(&call.app.timeline)?.ok_or_else(none)?)
}
