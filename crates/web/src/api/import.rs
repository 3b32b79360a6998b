//! `POST /api/v1/import`: what `spine import --to` sends.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use serde_json::json;
use spine_ingest::{import::relay, otlp::Encoding};

use crate::{
    body,
    problem::{Problem, respond},
    state::Shared,
    tokens::Bearer,
};

pub async fn receive(
    State(shared): State<Arc<Shared>>,
    Extension(bearer): Extension<Bearer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    body::ingest_json(&shared, &headers, body, relay::MAX_BYTES, move |app, bytes| {
        let facts = relay::decode(&bytes, &bearer.name)
            .map_err(|why| Problem::bad(format!("the body is not what `spine import --to` sends: {why}")))?;
        let counts = json!(relay::store(&app.timeline, facts)?);
        Ok(respond(StatusCode::OK, Encoding::Json, counts.to_string().into_bytes()))
    })
    .await
}
