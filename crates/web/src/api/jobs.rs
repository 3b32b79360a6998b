//! Jobs, the inbox, and what each agent's work came to.

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};
use schemars::JsonSchema;
use serde::Deserialize;
use spine_app::stats::{self, By};
use spine_core::Result;

use super::{fields, key};
use crate::{
    actions::strictly,
    call::{Answer, Call, json},
    filters, job_actions,
    problem::{Problem, Refuse},
};

#[derive(Deserialize, JsonSchema)]
pub struct Dismissal {
    /// The item's.
    #[serde(default)]
    #[schemars(!default)]
    id: String,
}

pub fn list(call: &Call<'_>) -> Answer {
    call.query.only(&[&["status", "label", "before", "limit"]])?;
    json(StatusCode::OK, &job_actions::listed(call, filters::limit(&call.query, 50, 500)?)?)
}

pub fn receipt(call: &Call<'_>) -> Answer {
    json(StatusCode::OK, &call.app.job(call.job()?)?)
}

pub fn diff(call: &Call<'_>) -> Answer {
    json(
        StatusCode::OK,
        &call.app.job_changes(&call.app.job(call.job()?)?, false).refuse(StatusCode::CONFLICT, call.app)?,
    )
}

pub fn ship(call: &Call<'_>) -> Answer {
    let shipped = job_actions::ship(call, fields(call)?, key(call)?, false)?;
    let status = if shipped.is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((
        [(header::LOCATION, format!("/api/v1/jobs/{}", shipped.id))],
        json(status, &call.app.job(shipped.id)?)?,
    )
        .into_response())
}

pub fn merge(call: &Call<'_>) -> Answer {
    json(StatusCode::OK, &call.app.job(job_actions::merge(call, fields(call)?)?)?)
}

pub fn act(call: &Call<'_>) -> Answer {
    let action = call.part("action").parse().refuse(StatusCode::NOT_FOUND, call.app)?;
    json(StatusCode::OK, &call.app.job(job_actions::act(call, action, fields(call)?, false)?)?)
}

pub fn inbox(call: &Call<'_>) -> Answer {
    call.query.only(&[])?;
    json(StatusCode::OK, &call.app.inbox()?)
}

pub fn dismiss(call: &Call<'_>) -> Answer {
    let Dismissal { id } = strictly(fields(call)?, &["id"])?;
    call.app.dismiss(&id, &call.bearer.name).refuse(StatusCode::CONFLICT, call.app)?;
    inbox(call)
}

pub fn stats(call: &Call<'_>) -> Answer {
    call.query.only(&[&["by", "since", "tz"]])?;
    json(StatusCode::OK, &stats_rows(call)?)
}

pub fn stats_rows(call: &Call<'_>) -> Result<Vec<stats::Row>, Problem> {
    let by: Result<Vec<By>> = call.query.all("by").flat_map(|list| list.split(',')).map(str::parse).collect();
    Ok(stats::stats(
        call.app,
        &by.refuse(StatusCode::BAD_REQUEST, call.app)?,
        filters::range(&call.query, &call.zone)?.0,
    )?)
}
