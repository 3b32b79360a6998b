//! The OTLP/HTTP receiver. A 200 is sent only once the records are committed.

use std::sync::Arc;

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use spine_ingest::otlp::{self, Encoding, MAX_BODY_BYTES, Refusal, Signal};
use spine_timeline::now;

use crate::{
    body,
    problem::{Problem, encoding_of, respond},
    state::Shared,
};

pub async fn export(shared: Arc<Shared>, signal: Signal, headers: HeaderMap, body: Body) -> Response {
    let Some(encoding) = encoding_of(&headers) else {
        body::discard(body).await;
        let message = "set Content-Type to application/x-protobuf or application/json";
        return Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message).into_response();
    };
    match store(&shared, signal, encoding, &headers, body).await {
        Ok(reply) => respond(StatusCode::OK, encoding, reply),
        Err(problem) => problem.encoded(encoding),
    }
}

async fn store(
    shared: &Arc<Shared>,
    signal: Signal,
    encoding: Encoding,
    headers: &HeaderMap,
    body: Body,
) -> Result<Vec<u8>, Problem> {
    let own = Arc::clone(shared);
    body::ingest(shared, headers, body, MAX_BODY_BYTES, move |app, bytes| {
        let export = otlp::decode_in_parts(signal, encoding, bytes, now(), |facts| {
            own.give_way_to_people();
            app.timeline.append(facts).map(drop).map_err(Problem::from)
        })?;
        Ok(otlp::reply(signal, encoding, &export))
    })
    .await
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Malformed(message) => Self::new(StatusCode::BAD_REQUEST, message),
            Refusal::TooLarge(message) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, message),
        }
    }
}
