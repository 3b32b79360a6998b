//! One request, as a handler that may block sees it.

use std::{str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequestParts, RawPathParams, Request},
    http::{HeaderMap, StatusCode, Uri},
    response::Response,
};
use jiff::tz::TimeZone;
use serde::Serialize;
use spine_app::{App, Subject};
use spine_core::{
    Context, CycleId, Error, Event, Seq,
    job::JobId,
    text::{not_one_of, one_line},
};
use spine_ingest::otlp::Encoding;
use spine_ledger::period;
use spine_timeline::Query;

use crate::{
    body,
    headers::wants_html,
    index_progress,
    problem::{Problem, Refuse, respond},
    state::{Lane, Shared},
    tokens::Bearer,
};

/// Room for the longest prompt, however it is escaped.
pub const BODY_BYTES: usize = 8 << 20;
/// The pages' script sets it to the browser's zone.
pub const ZONE_COOKIE: &str = "spine_tz";

pub type Answer = Result<Response, Problem>;

/// A query, or a form's fields. A blank value is the same as none.
#[derive(Clone, Debug, Default)]
pub struct Params(pub Vec<(String, String)>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(encoded)
                .into_owned()
                .filter(|(_, value)| !value.trim().is_empty())
                .collect(),
        )
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.trim())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(str::to_owned)
    }

    pub fn parsed<T: FromStr<Err: ToString>>(&self, key: &str) -> Result<Option<T>, Problem> {
        let refuse = |cause: T::Err| Problem::bad(format!("`{key}`: {}", one_line(&cause.to_string(), 300)));
        self.get(key).map(|value| value.parse().map_err(refuse)).transpose()
    }

    /// A misspelt filter would otherwise be dropped in silence.
    pub fn only(&self, known: &[&[&str]]) -> Result<(), Problem> {
        let known = known.concat();
        match self.0.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            Some((key, _)) => Err(Problem::bad(format!(
                "unknown parameter: {}",
                not_one_of(&one_line(key, 60), &known).message
            ))),
            None => Ok(()),
        }
    }

    /// A link to `path` with these parameters, after `changes`. An empty value removes one.
    pub fn link(&self, path: &str, changes: &[(&str, &str)]) -> String {
        let kept = self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let kept = kept.filter(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
        let pairs = kept.chain(changes.iter().copied()).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }
}

/// A link with exactly these parameters.
pub fn link(path: &str, params: &[(&str, &str)]) -> String {
    Params::default().link(path, params)
}

pub struct Call<'a> {
    pub shared: &'a Shared,
    pub app: &'a App,
    pub bearer: Bearer,
    pub uri: &'a Uri,
    pub headers: &'a HeaderMap,
    /// The named parts of the path.
    pub path: Params,
    pub query: Params,
    pub body: &'a [u8],
    /// `tz` in the query, or else the browser's zone, or else the server's.
    pub zone: TimeZone,
}

impl Call<'_> {
    pub fn part(&self, name: &str) -> &str {
        self.path.get(name).unwrap_or_default()
    }

    /// The cycle that the path names.
    pub fn cycle(&self) -> Result<CycleId, Problem> {
        self.app.find(self.part("id")).refuse(StatusCode::NOT_FOUND, self.app)
    }

    /// The job or the cycle that the path names.
    pub fn subject(&self) -> Result<Subject, Problem> {
        self.app.subject(self.part("id")).refuse(StatusCode::NOT_FOUND, self.app)
    }

    /// The job that the path names, or whose cycle it names.
    pub fn job(&self) -> Result<JobId, Problem> {
        match self.subject()? {
            Subject::Job(id) => Ok(id),
            Subject::Cycle(id) => self.app.job_of(id)?.ok_or_else(|| {
                Problem::new(StatusCode::NOT_FOUND, format!("{} is a cycle, and part of no job", id.short()))
            }),
        }
    }

    /// The event that the path names, with previews in place of large values.
    pub fn event(&self) -> Result<Event, Problem> {
        let seqs = Some(self.path.parsed("seq")?.map(Seq).into_iter().collect());
        let found = self.app.timeline.read(&Query { seqs, ..Query::default() })?.pop();
        found.ok_or_else(|| {
            Problem::new(StatusCode::NOT_FOUND, "there is no such event; it may have been pruned")
        })
    }

    /// Whether the page's script asked, and wants only what can change.
    pub fn is_refresh(&self) -> bool {
        is_refresh(self.headers)
    }
}

pub fn is_refresh(headers: &HeaderMap) -> bool {
    headers.contains_key("spine-refresh")
}

pub fn json(status: StatusCode, value: &impl Serialize) -> Answer {
    Ok(respond(status, Encoding::Json, serde_json::to_vec(value).context("cannot encode the reply")?))
}

pub fn zone(query: &Params, headers: &HeaderMap) -> Result<TimeZone, Error> {
    let browsers = || period::zone(Some(&crate::headers::cookie(headers, ZONE_COOKIE)?)).ok();
    match query.get("tz") {
        Some(name) => period::zone(Some(name)),
        None => Ok(browsers().unwrap_or_else(TimeZone::system)),
    }
}

pub async fn answer(
    shared: Arc<Shared>,
    request: Request,
    limit: usize,
    handler: fn(&Call<'_>) -> Answer,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let (uri, headers) = (parts.uri.clone(), parts.headers.clone());
    let is_page_load = parts.method.is_safe() && wants_html(&headers);
    let answered = async {
        let path = RawPathParams::from_request_parts(&mut parts, &())
            .await
            .map_err(|_| Problem::bad("the path is not UTF-8"))?;
        let path = Params(path.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
        let bearer = parts
            .extensions
            .remove::<Bearer>()
            .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "log in first"))?;
        let mut upload =
            if limit > 0 { Some(body::receive(&shared, &parts.headers, body, limit).await?) } else { None };
        let own = Arc::clone(&shared);
        let lane = if parts.method.is_safe() { Lane::Page } else { Lane::Control };
        shared
            .blocking(lane, move |app| {
                let query = Params::parse(parts.uri.query().unwrap_or_default().as_bytes());
                let zone = zone(&query, &parts.headers).refuse(StatusCode::BAD_REQUEST, app)?;
                let body = upload.as_mut().map_or(Ok(&[][..]), |upload| upload.plain())?;
                handler(&Call {
                    shared: &own,
                    app,
                    bearer,
                    uri: &parts.uri,
                    headers: &parts.headers,
                    path,
                    query,
                    body,
                    zone,
                })
            })
            .await
    };
    let answered = async { answered.await.unwrap_or_else(|problem| problem.for_request(&uri, &headers)) };
    if is_page_load { index_progress::or_progress(&shared, answered).await } else { answered.await }
}
