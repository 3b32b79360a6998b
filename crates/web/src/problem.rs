//! A refused request: its status, and a message that says what to do.

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use spine_app::App;
use spine_core::{Error, error::DISK_FULL};
use spine_ingest::otlp::{Encoding, error_reply};

use crate::{headers::wants_html, pages};

pub struct Problem {
    pub status: StatusCode,
    pub message: String,
    /// A page that shows what it is about.
    link: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), link: None }
    }

    pub fn linking_to(self, link: String) -> Self {
        Self { link: Some(link), ..self }
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// A page for a browser, and otherwise what [`Self::encoded`] gives.
    pub fn for_request(self, uri: &Uri, headers: &HeaderMap) -> Response {
        if !wants_html(headers) {
            return self.encoded(encoding_of(headers).unwrap_or(Encoding::Json));
        }
        let page = match self.status {
            StatusCode::UNAUTHORIZED => {
                let asked_by_link = !headers.contains_key(header::CONTENT_TYPE);
                pages::login(
                    None,
                    uri.path_and_query().filter(|_| asked_by_link).map_or("/", |path| path.as_str()),
                )
            }
            status => pages::trouble(status.canonical_reason().unwrap_or("Error"), &self.message),
        };
        (self.status, page).into_response()
    }

    pub fn of(status: StatusCode, error: &Error) -> Self {
        Self::new(
            status,
            format!("{}. {}", error.message.trim_end_matches('.'), error.hints.join(" "))
                .trim_end()
                .replace("?.", "?"),
        )
    }

    /// A `google.rpc.Status`, which OTLP asks for in the request's own encoding.
    pub fn encoded(self, encoding: Encoding) -> Response {
        let (code, extra) = match self.status {
            StatusCode::UNAUTHORIZED => (16, Some((header::WWW_AUTHENTICATE, "Bearer"))),
            StatusCode::FORBIDDEN => (7, None),
            StatusCode::NOT_FOUND => (5, None),
            StatusCode::CONFLICT | StatusCode::GONE => (9, None),
            StatusCode::SERVICE_UNAVAILABLE => (14, Some((header::RETRY_AFTER, "1"))),
            StatusCode::INTERNAL_SERVER_ERROR => (13, None),
            _ => (3, None),
        };
        let mut response = respond(self.status, encoding, error_reply(encoding, code, &self.message));
        response.headers_mut().extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
            .headers_mut()
            .extend(self.link.and_then(|link| Some((header::LOCATION, link.parse().ok()?))));
        response
    }
}

/// Gives an error the status of a request that was at fault, unless it is the timeline that is.
pub trait Refuse<T> {
    fn refuse(self, status: StatusCode, app: &App) -> Result<T, Problem>;
}

impl<T> Refuse<T> for Result<T, Error> {
    fn refuse(self, status: StatusCode, app: &App) -> Result<T, Problem> {
        self.map_err(|error| {
            let unwell = error.hints.iter().any(|hint| hint == DISK_FULL) || app.timeline.head().is_err();
            if unwell { error.into() } else { Problem::of(status, &error) }
        })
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
    (status, [(header::CONTENT_TYPE, content_type)], body).into_response()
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
