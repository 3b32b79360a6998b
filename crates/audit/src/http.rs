//! Reading from a cloud's API, with retries.

use std::{
    error::Error as _,
    io::Read,
    thread,
    time::{Duration, Instant},
};

use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder},
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect::Policy,
};
use spine_core::{Error, Result, text::one_line};

use crate::{
    config::is_loopback,
    credentials::{Credentials, Token},
    json::Object,
};

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A page of 500 machines, each with the most metadata that it may have, is about this large.
const MAX_REPLY_BYTES: u64 = 256 << 20;
/// Google's tokens last an hour, and one from a cache may be near its end.
const TOKEN_AGE: Duration = Duration::from_secs(60);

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
    let passing = matches!(status.as_u16(), 408 | 429 | 500..) || text.contains("ateLimitExceeded");
    let said = body.ok().and_then(|body| complaint(&body)).map(|said| format!(": {said}"));
    Err(Refusal {
        status: Some(status),
        reason: format!("HTTP {status}{}", said.unwrap_or_default()),
        again: passing.then(|| asked.map(Duration::from_secs)),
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

/// One account's calls. It offers no way to send anything that changes a cloud.
pub struct Api<'a> {
    client: Client,
    credentials: &'a Credentials,
    token: Token,
    logged_in: Instant,
    /// After a call that never got an answer, the next is tried only once.
    silent: bool,
}

impl<'a> Api<'a> {
    pub fn open(credentials: &'a Credentials, base: &Url) -> Result<Self> {
        let token = credentials.token()?;
        Ok(Self {
            client: client(is_loopback(base))?,
            credentials,
            token,
            logged_in: Instant::now(),
            silent: false,
        })
    }

    pub fn get(&mut self, url: &Url) -> Result<String, Refusal> {
        self.call(|client| client.get(url.clone()))
    }

    /// The one read that Google spells as a POST.
    pub fn iam_policy(&mut self, base: &Url, project: &str) -> Result<String, Refusal> {
        let url = under(base, ["v1", "projects", &format!("{project}:getIamPolicy")]);
        let body = r#"{"options":{"requestedPolicyVersion":3}}"#;
        self.call(|client| client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body))
    }

    fn call(&mut self, request: impl Fn(&Client) -> RequestBuilder) -> Result<String, Refusal> {
        let ask = |api: &Self| {
            let attempts = if api.silent { 1 } else { ATTEMPTS };
            send(attempts, || request(&api.client).bearer_auth(api.token.expose()))
        };
        let mut reply = ask(self);
        if matches!(&reply, Err(refusal) if refusal.status == Some(StatusCode::UNAUTHORIZED))
            && self.logged_in.elapsed() > TOKEN_AGE
            && let Ok(token) = self.credentials.token()
        {
            (self.token, self.logged_in) = (token, Instant::now());
            reply = ask(self);
        }
        self.silent = matches!(&reply, Err(refusal) if refusal.status.is_none());
        reply.map_err(|refusal| Refusal {
            reason: one_line(&self.token.scrub(&refusal.reason), 400),
            ..refusal
        })
    }
}
