//! Making and revoking tokens, for the owner.

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spine_core::kinds::Scope;

use super::fields;
use crate::{
    actions::strictly,
    call::{Answer, Call, json},
    problem::Refuse,
    tokens,
};

#[derive(Deserialize, JsonSchema)]
pub struct NewToken {
    #[serde(default)]
    #[schemars(!default)]
    name: String,
    scope: Option<Scope>,
}

#[derive(Serialize, JsonSchema)]
pub struct IssuedToken {
    name: String,
    scope: Scope,
    token: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Revoked<'a> {
    revoked: &'a str,
}

pub fn list(call: &Call<'_>) -> Answer {
    json(StatusCode::OK, &tokens::list(&call.app.timeline)?)
}

pub fn issue(call: &Call<'_>) -> Answer {
    let NewToken { name, scope } = strictly(fields(call)?, &["name", "scope"])?;
    let scope = scope.unwrap_or(Scope::Ingest);
    let token = tokens::issue(&call.app.timeline, &name, scope, &call.bearer.name)
        .refuse(StatusCode::BAD_REQUEST, call.app)?;
    json(StatusCode::CREATED, &IssuedToken { name, scope, token })
}

pub fn revoke(call: &Call<'_>) -> Answer {
    let name = call.part("name");
    tokens::revoke(&call.app.timeline, name, &call.bearer.name).refuse(StatusCode::NOT_FOUND, call.app)?;
    json(StatusCode::OK, &Revoked { revoked: name })
}
