//! Making and revoking tokens, for the owner.

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use spine_core::kinds::Scope;

use super::fields;
use crate::{
    actions::strictly,
    call::{Answer, Call, json},
    problem::Refuse,
    tokens,
};

#[derive(Deserialize)]
struct NewToken {
    #[serde(default)]
    name: String,
    scope: Option<Scope>,
}

pub fn list(call: &Call<'_>) -> Answer {
    json(StatusCode::OK, &tokens::list(&call.host.timeline)?)
}

pub fn issue(call: &Call<'_>) -> Answer {
    let NewToken { name, scope } = strictly(fields(call)?, &["name", "scope"])?;
    let scope = scope.unwrap_or(Scope::Ingest);
    let token = tokens::issue(&call.host.timeline, &name, scope, &call.bearer.name)
        .refuse(StatusCode::BAD_REQUEST, call.host)?;
    json(StatusCode::CREATED, &json!({"name": name, "scope": scope, "token": token}))
}

pub fn revoke(call: &Call<'_>) -> Answer {
    let name = call.part("name");
    tokens::revoke(&call.host.timeline, name, &call.bearer.name).refuse(StatusCode::NOT_FOUND, call.host)?;
    json(StatusCode::OK, &json!({"revoked": name}))
}
