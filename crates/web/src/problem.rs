//! A refused request: its status, and a message that says what to do.

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use spine_core::Error;
use spine_ingest::otlp::{Encoding, error_reply};

pub struct Problem {
    status: StatusCode,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn of(status: StatusCode, error: &Error) -> Self {
        Self::new(status, format!("{}. {}", error.message, error.hints.join(" ")).trim_end())
    }

    /// A `google.rpc.Status`, which OTLP asks for in the request's own encoding.
    pub fn encoded(self, encoding: Encoding) -> Response {
        let (code, extra) = match self.status {
            StatusCode::UNAUTHORIZED => (16, Some((header::WWW_AUTHENTICATE, "Bearer"))),
            StatusCode::FORBIDDEN => (7, None),
            StatusCode::NOT_FOUND => (5, None),
            StatusCode::SERVICE_UNAVAILABLE => (14, Some((header::RETRY_AFTER, "1"))),
            StatusCode::INTERNAL_SERVER_ERROR => (13, None),
            _ => (3, None),
        };
        let mut response = respond(self.status, encoding, error_reply(encoding, code, &self.message));
        response.headers_mut().extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// The timeline failed, as on a full disk. The sender still has its data, and should try again.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::of(StatusCode::SERVICE_UNAVAILABLE, &error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.encoded(Encoding::Json)
    }
}

pub fn respond(status: StatusCode, encoding: Encoding, body: Vec<u8>) -> Response {
    let content_type = if encoding == Encoding::Json { "application/json" } else { "application/x-protobuf" };
    (status, [(header::CONTENT_TYPE, content_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
        .into_response()
}

/// The encoding that a request declares.
pub fn encoding_of(headers: &HeaderMap) -> Option<Encoding> {
    let declared = headers.get(header::CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
    match declared.trim().to_ascii_lowercase().as_str() {
        "application/json" => Some(Encoding::Json),
        "application/x-protobuf" | "application/protobuf" => Some(Encoding::Protobuf),
        _ => None,
    }
}
