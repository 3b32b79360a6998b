//! Reading from a cloud's API, with retries.

use std::{error::Error as _, io::Read, thread, time::Duration};

use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder},
    header::RETRY_AFTER,
    redirect::Policy,
};
use spine_core::{Error, Result};

use crate::json::Object;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A page of 500 machines, each with the most metadata that it may have, is about this large.
const MAX_REPLY_BYTES: u64 = 256 << 20;

pub struct Refusal {
    /// Absent if no whole answer came.
    pub status: Option<StatusCode>,
    pub reason: String,
    /// Set if it is worth asking again: after this long, or when the caller likes.
    again: Option<Option<Duration>>,
}

/// `direct` passes over any proxy.
pub fn client(direct: bool) -> Result<Client> {
    let builder = Client::builder()
        .user_agent(concat!("spine/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(60));
    let builder = if direct { builder.no_proxy() } else { builder };
    builder.build().map_err(|cause| Error::new(format!("cannot set up HTTPS: {}", causes(cause))))
}

/// `base` with more path, each part escaped.
pub fn under<'a>(base: &Url, parts: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(parts);
    }
    url
}

/// The text of a JSON object.
pub fn send(attempts: u32, request: impl Fn() -> RequestBuilder) -> Result<String, Refusal> {
    let mut pause = FIRST_PAUSE;
    for _ in 1..attempts {
        match attempt(request()) {
            Err(Refusal { again: Some(asked), .. }) => {
                thread::sleep(asked.unwrap_or(pause).min(LONGEST_PAUSE))
            }
            done => return done,
        }
        pause *= 2;
    }
    attempt(request())
}

fn attempt(request: RequestBuilder) -> Result<String, Refusal> {
    let lost = |reason: String| Refusal { status: None, reason, again: Some(None) };
    let reply = request.send().map_err(|cause| lost(causes(cause)))?;
    let status = reply.status();
    let asked = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let mut bytes = Vec::new();
    let read = reply.take(MAX_REPLY_BYTES).read_to_end(&mut bytes);
    read.map_err(|cause| lost(format!("the reply broke off: {cause}")))?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let body = serde_json::from_str::<Object<'_>>(&text);
    if status.is_success() {
        return match body {
            Ok(_) => Ok(text),
            Err(_) => Err(lost("the reply is not a whole JSON object".to_owned())),
        };
    }
    // Google also reports its rate limit as 403.
    let is_temporary = matches!(status.as_u16(), 408 | 429 | 500..) || text.contains("ateLimitExceeded");
    let said = body.ok().and_then(|body| complaint(&body)).map(|said| format!(": {said}"));
    Err(Refusal {
        status: Some(status),
        reason: format!("HTTP {status}{}", said.unwrap_or_default()),
        again: if is_temporary { Some(asked.map(Duration::from_secs)) } else { None },
    })
}

/// What an error reply says. Both clouds use the same shape, and OAuth another.
pub fn complaint(reply: &Object<'_>) -> Option<String> {
    let error = reply.child("error");
    error.string("message").or_else(|| error.string("code")).or_else(|| reply.string("error_description"))
}

fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let deepest = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    deepest.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}
