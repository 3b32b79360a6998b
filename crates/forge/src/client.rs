//! Requests to one repository's API: the token, conditional requests, pages and rate limits.

use std::{
    collections::HashMap,
    env,
    io::Read,
    path::PathBuf,
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use reqwest::{Method, StatusCode, blocking::Response, header, redirect::Policy};
use serde::de::DeserializeOwned;
use serde_json::Value;
use spine_core::{Context, Error, Result, Time, error::root_cause, text::one_line};
use spine_dispatch::job_folder;
use spine_runner::{ForgeConfig, ForgeKind, Home};
use spine_timeline::now;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 32 << 20;
const MAX_PAGES: usize = 100;
const MAX_CACHED: usize = 2000;
/// GitHub asks for this when it gives no time of its own.
const USUAL_PAUSE: Duration = Duration::from_secs(60);
/// And for this between writes.
const WRITE_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    etag: Option<String>,
    has_next_page: bool,
}

impl Reply {
    pub fn message(&self) -> String {
        let said: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let parts = [&said["message"], &said["errors"][0]["message"]].into_iter().filter_map(Value::as_str);
        one_line(&Vec::from_iter(parts).join(": "), 200)
    }
}

/// Replies by their URL, for asking only whether they have changed.
#[derive(Default)]
pub struct Cache(Mutex<HashMap<String, Reply>>);

pub struct Client<'a> {
    pub config: ForgeConfig,
    pub token: String,
    api: String,
    http: reqwest::blocking::Client,
    cache: &'a Cache,
    /// Tells every process until when this token is rate-limited.
    pause_file: PathBuf,
}

impl<'a> Client<'a> {
    pub fn new(config: ForgeConfig, home: &Home, cache: &'a Cache) -> Result<Self> {
        let token = env::var(&config.token_env).unwrap_or_default().trim().to_owned();
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::new(format!("the variable {} holds no token for {}", config.token_env, config.url()))
                .hint("Set it where Spine runs, to a token that can write to the repository, its issues and its pull requests."));
        }
        let api = match (config.kind, config.url()) {
            (ForgeKind::Github, ForgeConfig::GITHUB) => "https://api.github.com".to_owned(),
            (ForgeKind::Github, url) => format!("{url}/api/v3"),
            (ForgeKind::Gitea | ForgeKind::Forgejo, url) => format!("{url}/api/v1"),
        };
        let http = reqwest::blocking::Client::builder()
            .redirect(Policy::none())
            .timeout(TIMEOUT)
            .user_agent("spine");
        let http = http.build().map_err(|cause| Error::new(root_cause(&cause)))?;
        let pause_file = home
            .runs()
            .join("forges")
            .join(format!("pause-{:.16}", blake3::hash(token.as_bytes()).to_hex().as_str()));
        Ok(Self { config, token, api, http, cache, pause_file })
    }

    pub fn is_github(&self) -> bool {
        self.config.kind == ForgeKind::Github
    }

    /// A path that starts with `/` is from the API's root, and any other from the repository.
    fn url(&self, path: &str) -> String {
        match path {
            "/graphql" => format!("{}{path}", self.api.trim_end_matches("/v3")),
            _ if path.starts_with('/') => format!("{}{path}", self.api),
            _ => format!("{}/repos/{}/{path}", self.api, self.config.repo).trim_end_matches('/').to_owned(),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.decode(path, &self.attempt(Method::GET, path, None)?)
    }

    /// Every page of a list.
    pub fn all<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        self.all_in(path, |page: Option<Vec<T>>| page.unwrap_or_default())
    }

    pub fn all_in<P: DeserializeOwned, T>(&self, path: &str, items: impl Fn(P) -> Vec<T>) -> Result<Vec<T>> {
        let (mut all, size) = (Vec::new(), if self.is_github() { "per_page=100" } else { "limit=50" });
        for page in 1..=MAX_PAGES {
            let reply = self.attempt(
                Method::GET,
                &format!("{path}{}{size}&page={page}", if path.contains('?') { '&' } else { '?' }),
                None,
            )?;
            let found = items(self.decode(path, &reply)?);
            // Some of Gitea's lists have no link to their next page, and some ignore `page`.
            let goes_on = reply.has_next_page
                || (!self.is_github() && path.ends_with("/timeline") && !found.is_empty());
            all.extend(found);
            if !goes_on {
                return Ok(all);
            }
        }
        Err(Error::new(format!("{} has over {MAX_PAGES} pages", self.url(path))))
    }

    pub fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: &Value) -> Result<T> {
        self.decode(path, &self.attempt(method, path, Some(body))?)
    }

    pub fn decode<T: DeserializeOwned>(&self, path: &str, reply: &Reply) -> Result<T> {
        if reply.status.is_success() {
            return serde_json::from_slice(&reply.body)
                .context(format_args!("cannot read the reply of {}", self.url(path)));
        }
        let error = Error::new(format!("{} answered {}: {}", self.url(path), reply.status, reply.message()));
        Err(match reply.status {
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                error.hint("Check `repo`, and the token's rights: `spine doctor`.")
            }
            _ => error,
        })
    }

    /// Fails for what no caller can mend: an outage, a rate limit, or a token that is refused.
    pub fn attempt(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        if let Some(until) = job_folder::read::<Time>(&self.pause_file).filter(|until| *until > now()) {
            return Err(self.rate_limited(until));
        }
        let (url, is_read) = (self.url(path), method == Method::GET);
        let cache = || self.cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = cache().get(&url).filter(|_| is_read).cloned();
        let mut response =
            self.request(method, &url, body, known.as_ref().and_then(|known| known.etag.as_deref()))?;
        // A renamed repository, or a log that is kept elsewhere.
        if let Some(moved) =
            text(&response, "location").filter(|_| is_read && response.status().is_redirection())
        {
            response = self.request(Method::GET, &moved, None, None)?;
        }
        if let (StatusCode::NOT_MODIFIED, Some(known)) = (response.status(), known) {
            return Ok(known);
        }
        let (status, limit) = (response.status(), limited_until(&response));
        let has_next_page = text(&response, "link").is_some_and(|links| links.contains("rel=\"next\""));
        let mut reply = Reply { status, body: Vec::new(), etag: text(&response, "etag"), has_next_page };
        response
            .take(MAX_REPLY_BYTES)
            .read_to_end(&mut reply.body)
            .context(format_args!("cannot read the reply of {url}"))?;
        if status == StatusCode::TOO_MANY_REQUESTS
            || (status == StatusCode::FORBIDDEN
                && (limit.is_some() || reply.message().contains("rate limit")))
        {
            let until = limit.unwrap_or_else(|| now().plus(USUAL_PAUSE));
            job_folder::write_private(&self.pause_file, &until, true)?;
            return Err(self.rate_limited(until));
        }
        if status == StatusCode::UNAUTHORIZED {
            return Err(Error::new(format!(
                "{} refuses the token in {}",
                self.config.url(),
                self.config.token_env
            ))
            .hint("It may have expired or been revoked. Set a new one, and restart `spine serve`."));
        }
        if status.is_server_error() {
            return Err(
                Error::new(format!("{} answered {status}", self.config.url())).hint("It is tried again.")
            );
        }
        if is_read && status.is_success() && reply.etag.is_some() && !path.ends_with("/logs") {
            let mut cache = cache();
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(url, reply.clone());
        }
        if !is_read && self.config.url() == ForgeConfig::GITHUB {
            thread::sleep(WRITE_PAUSE);
        }
        Ok(reply)
    }

    /// A page of the forge's own site, outside its API.
    pub fn page(&self, path: &str) -> Result<Option<Value>> {
        let response = self.request(
            Method::GET,
            &format!("{}/{}/{path}", self.config.url(), self.config.repo),
            None,
            None,
        )?;
        Ok(if response.status().is_success() {
            serde_json::from_reader(response.take(MAX_REPLY_BYTES)).ok()
        } else {
            None
        })
    }

    fn request(
        &self,
        method: Method,
        url: &str,
        body: Option<&Value>,
        etag: Option<&str>,
    ) -> Result<Response> {
        let mut request = self.http.request(method, url);
        let is_own = [self.api.as_str(), self.config.url()]
            .iter()
            .any(|own| url.strip_prefix(own).is_some_and(|rest| rest.starts_with('/')));
        if is_own {
            request = request.bearer_auth(&self.token);
        }
        if is_own && self.is_github() {
            request = request
                .header(header::ACCEPT, "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28");
        }
        if let Some(etag) = etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        if let Some(body) = body {
            request = request.header(header::CONTENT_TYPE, "application/json").body(body.to_string());
        }
        request.send().map_err(|cause| {
            Error::new(format!(
                "{} cannot be reached: {}",
                self.config.url(),
                root_cause(&cause.without_url())
            ))
            .hint("Check the forge's `url`, and the network.")
        })
    }

    fn rate_limited(&self, until: Time) -> Error {
        Error::new(format!(
            "{} limits this token's requests until {}",
            self.config.url(),
            until.to_the_minute()
        ))
        .hint("Spine goes on then.")
    }
}

fn text(response: &Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

fn limited_until(response: &Response) -> Option<Time> {
    /// No header can stop Spine for longer.
    const LONGEST: Duration = Duration::from_secs(2 * 3600);
    let number = |name: &str| text(response, name)?.parse::<u32>().ok();
    let reset = number("x-ratelimit-reset")
        .filter(|_| number("x-ratelimit-remaining") == Some(0))
        .map(|reset| Time::from_seconds(reset.into()));
    number("retry-after")
        .map(|seconds| now().plus(Duration::from_secs(seconds.into())))
        .or(reset)
        .map(|until| until.min(now().plus(LONGEST)))
}
