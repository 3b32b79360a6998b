//! Cycles: listing, reading, dispatching and controlling them.

use std::path::Path;

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};
use schemars::JsonSchema;
use serde::Serialize;
use spine_core::Sandbox;

use super::{fields, key};
use crate::{
    actions,
    call::{Answer, Call, json},
    filters,
    listing::{self, Listing},
    problem::Refuse,
};

/// An agent's settings, without its command and environment, which may hold secrets.
#[derive(Serialize, JsonSchema)]
pub struct Agent<'a> {
    name: &'a str,
    model: Option<&'a str>,
    effort: Option<&'a str>,
    sandbox: Option<Sandbox>,
    cwd: Option<&'a Path>,
}

pub fn list(call: &Call<'_>) -> Answer {
    call.query.only(&[listing::KEYS, &["limit"]])?;
    let listing = Listing::of(call)?;
    json(StatusCode::OK, &listing.receipts(call, &listing.filter, filters::limit(&call.query, 50, 500)?)?)
}

pub fn receipt(call: &Call<'_>) -> Answer {
    json(StatusCode::OK, &call.app.full_receipt(call.cycle()?).refuse(StatusCode::NOT_FOUND, call.app)?)
}

pub fn diff(call: &Call<'_>) -> Answer {
    if call.query.parsed("branch")? == Some(true) {
        return json(
            StatusCode::OK,
            &call.app.branch_changes(call.cycle()?).refuse(StatusCode::CONFLICT, call.app)?,
        );
    }
    json(StatusCode::OK, &spine_cycles::changes(&call.app.timeline, call.cycle()?)?.unwrap_or_default())
}

pub fn agents(call: &Call<'_>) -> Answer {
    let agents = call.app.agents.iter().map(|(name, config)| Agent {
        name,
        model: config.model.as_deref(),
        effort: config.effort.as_deref(),
        sandbox: config.sandbox,
        cwd: config.cwd.as_deref(),
    });
    json(StatusCode::OK, &agents.collect::<Vec<_>>())
}

pub fn dispatch(call: &Call<'_>) -> Answer {
    accepted(call, actions::dispatch(call, fields(call)?, key(call)?, false)?)
}

pub fn act(call: &Call<'_>) -> Answer {
    match actions::act(call, fields(call)?, key(call)?, false)? {
        (_, Some(new)) => accepted(call, new),
        (id, None) => json(StatusCode::OK, &call.app.full_receipt(id)?),
    }
}

fn accepted(call: &Call<'_>, accepted: actions::Accepted) -> Answer {
    let status = if accepted.is_new { StatusCode::CREATED } else { StatusCode::OK };
    let location = [(header::LOCATION, format!("/api/v1/cycles/{}", accepted.id))];
    Ok((location, json(status, &call.app.full_receipt(accepted.id)?)?).into_response())
}
