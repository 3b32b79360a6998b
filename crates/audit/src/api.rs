//! Calling a cloud's API as one account.

use std::time::{Duration, Instant};

use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder},
    header::CONTENT_TYPE,
};
use spine_core::{Result, text::one_line};

use crate::{
    credentials::{Credentials, Token},
    endpoint::is_loopback,
    http::{Refusal, client, send, under},
};

const ATTEMPTS: u32 = 5;

/// Google's tokens last an hour, and one from a cache may be near its end.
const TOKEN_AGE: Duration = Duration::from_secs(60);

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
        reply.map_err(|mut refusal| {
            refusal.reason = one_line(&self.token.scrub(&refusal.reason), 400);
            refusal
        })
    }
}
