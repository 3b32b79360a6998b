//! `POST /api/v1/events`: one event, or a list of them, which is stored whole or not at all.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use spine_core::{Error, EventId};
use spine_ingest::{
    Origin,
    emit::{Emitted, MAX_EVENT_BYTES},
    json,
    otlp::Encoding,
};
use spine_timeline::now;

use crate::{
    body,
    problem::{Problem, respond},
    state::Shared,
    tokens::Bearer,
};

const SHAPE: &str = r#"Send {"kind": "deploy.finished", "data": {…}}, or a list of such objects."#;

#[derive(Serialize, JsonSchema)]
pub struct Stored {
    ids: Vec<EventId>,
    /// How many of them were new.
    stored: usize,
}

pub async fn append(
    State(shared): State<Arc<Shared>>,
    Extension(bearer): Extension<Bearer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    body::ingest_json(&shared, &headers, body, MAX_EVENT_BYTES, move |app, bytes| {
        let malformed = |reason: String| {
            Problem::new(StatusCode::BAD_REQUEST, format!("the body is not an event: {reason}. {SHAPE}"))
        };
        let items = match json::parse(&bytes).map_err(|cause| malformed(json::complaint(&cause)))? {
            Value::Array(items) => items,
            item => vec![item],
        };
        // The sender's host is its own to name.
        let origin = Origin { host: String::new(), requested_by: bearer.name };
        let several = items.len() > 1;
        let facts = items.into_iter().zip(1..).map(|(item, number): (Value, usize)| {
            let which = if several { format!("event {number}: ") } else { String::new() };
            let emitted: Emitted =
                serde_json::from_value(item).map_err(|cause| malformed(format!("{which}{cause}")))?;
            emitted.into_fact(&origin, now()).map_err(|error| {
                Problem::of(StatusCode::BAD_REQUEST, &Error { message: which + &error.message, ..error })
            })
        });
        let facts = facts.collect::<Result<Vec<_>, _>>()?;
        let ids: Vec<_> = facts.iter().map(|fact| fact.id).collect();
        let stored = app.timeline.append(facts)?.iter().flatten().count();
        Ok(respond(StatusCode::OK, Encoding::Json, json!(Stored { ids, stored }).to_string().into_bytes()))
    })
    .await
}
