//! Live updates, as server-sent events.
//!
//! Each viewer has its own cursor and reads the timeline at its own pace. So nothing is buffered for a slow one,
//! and one that comes back, to this process or a later one, goes on exactly where it was.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use axum::{
    Extension,
    body::Body,
    extract::State,
    http::{HeaderMap, HeaderName, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use jiff::tz::TimeZone;
use serde_json::json;
use spine_core::{Event, Seq, cursor::Cursor};
use spine_runner::Host;
use spine_timeline::Filter;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    App, auth,
    call::{self, Params},
    filters,
    hosts::Lane,
    pages::{timeline, transcript},
    problem::{Problem, Refuse},
    tokens::Bearer,
};

const PAGE: usize = 200;
/// Proxies close a silent connection, and a page takes a silent one for dead.
const PING_TIME: Duration = Duration::from_secs(15);
const PING: &str = "event: ping\ndata: {}\n\n";
/// A page that only needs to hear that something changed is told at most this often.
const CHANGE_TIME: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(100);

/// The timeline's head, or `None` once the server is stopping.
pub struct News(watch::Sender<Option<Seq>>);

impl Default for News {
    fn default() -> Self {
        Self(watch::Sender::new(Some(Seq::default())))
    }
}

/// Watches the head for all viewers at once, and only while there are any.
pub fn announce(app: Arc<App>, stop: Arc<AtomicBool>) {
    thread::spawn(move || {
        let (news, mut head) = (&app.news.0, Seq::default());
        while !stop.load(Ordering::Relaxed) {
            match (news.receiver_count() > 0).then(|| app.hosts.quick.timeline.await_news(head, TICK)) {
                Some(Ok(now)) if now == head => {}
                Some(Ok(now)) => {
                    head = now;
                    news.send_replace(Some(head));
                }
                Some(Err(_)) | None => thread::sleep(TICK),
            }
        }
        news.send_replace(None);
    });
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    Json {
        full: bool,
    },
    Transcript,
    Timeline(timeline::Mode),
    /// Only that there is something new.
    Changes,
}

struct Viewer {
    app: Arc<App>,
    token: blake3::Hash,
    view: View,
    filter: Filter,
    zone: TimeZone,
}

impl Viewer {
    /// What follows `after`, and how far that goes. `None` once the viewer's token is revoked.
    fn read(&self, host: &Host, after: Seq) -> Result<Option<(String, Seq)>, Problem> {
        if self.app.bearer(host, self.token)?.is_none() {
            return Ok(None);
        }
        let message = |cursor: Cursor, data: serde_json::Value| format!("id: {cursor}\ndata: {data}\n\n");
        if self.view == View::Changes {
            let head = host.timeline.head()?.max(after);
            let text =
                if head > after { message(host.timeline.cursor_at(head)?, "".into()) } else { String::new() };
            return Ok(Some((text, head)));
        }
        let (mut events, reached) = host.timeline.sift_after(&self.filter, after, PAGE)?;
        let Some(last) = events.last().map(Cursor::after) else { return Ok(Some((String::new(), reached))) };
        let text = match self.view {
            View::Json { full } => {
                let one = |event: &mut Event| {
                    // Where a blob is lost its preview stands in, or the stream could never get past it.
                    full.then(|| host.timeline.restore(event));
                    message(Cursor::after(event), json!(event))
                };
                events.iter_mut().map(one).collect()
            }
            View::Timeline(mode) => message(last, timeline::rows(host, &events, mode, &self.zone)?.0.into()),
            View::Transcript | View::Changes => {
                message(last, transcript::patches(&events, &self.zone).0.into())
            }
        };
        Ok(Some((text, reached)))
    }

    async fn next(
        self: &Arc<Self>,
        news: &mut watch::Receiver<Option<Seq>>,
        after: &mut Seq,
    ) -> Option<String> {
        let wait = async {
            loop {
                let head = *news.wait_for(|head| head.is_none_or(|head| head > *after)).await.ok()?;
                let (viewer, from) = (Arc::clone(self), head.map(|_| *after)?);
                let (text, reached) =
                    self.app.blocking(Lane::Stream, move |host| viewer.read(host, from)).await.ok()??;
                *after = reached;
                if !text.is_empty() {
                    return Some(text);
                }
            }
        };
        timeout(PING_TIME, wait).await.unwrap_or_else(|_| Some(PING.to_owned()))
    }
}

pub async fn for_script(
    State(app): State<Arc<App>>,
    Extension(bearer): Extension<Bearer>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let view = |query: &Params| {
        query.only(&[filters::KEYS, &["after", "full"]])?;
        Ok(View::Json { full: query.parsed("full")?.unwrap_or(false) })
    };
    open(app, bearer, &uri, headers, view).await.into_response()
}

pub async fn for_page(
    State(app): State<Arc<App>>,
    Extension(bearer): Extension<Bearer>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let view = |query: &Params| {
        Ok(match query.get("view") {
            Some("transcript") => View::Transcript,
            Some("timeline") => View::Timeline(query.parsed("mode")?.unwrap_or(timeline::Mode::Readable)),
            _ => View::Changes,
        })
    };
    open(app, bearer, &uri, headers, view).await.into_response()
}

async fn open(
    app: Arc<App>,
    bearer: Bearer,
    uri: &Uri,
    headers: HeaderMap,
    view: fn(&Params) -> Result<View, Problem>,
) -> call::Answer {
    let (mut query, shared, news) =
        (Params::parse(uri.query().unwrap_or_default().as_bytes()), Arc::clone(&app), app.news.0.subscribe());
    query.0.extend(
        auth::header_text(&headers, "last-event-id")
            .filter(|id| !id.is_empty())
            .map(|id| ("after".to_owned(), id.to_owned())),
    );
    let prepare = move |host: &Host| {
        let zone = call::zone(&query, &headers).refuse(StatusCode::BAD_REQUEST, host)?;
        let (view, filter) = (view(&query)?, filters::events(host, &query, &zone)?);
        let cursor = match query.parsed("after")? {
            Some(cursor) => known(host, cursor)?,
            None => host.timeline.cursor_at(host.timeline.head()?)?,
        };
        Ok((Arc::new(Viewer { app: shared, token: bearer.hash, view, filter, zone }), cursor))
    };
    let (viewer, cursor) = app.blocking(Lane::Stream, prepare).await?;
    // The first id lets a client resume even if it is cut off before any event.
    let first = Some(format!("retry: 1000\nid: {cursor}\n{PING}"));
    let messages = futures_util::stream::unfold(
        (viewer, news, cursor.seq, first),
        async |(viewer, mut news, mut after, first)| {
            let text = match first {
                Some(first) => first,
                None => {
                    if viewer.view == View::Changes {
                        sleep(CHANGE_TIME).await;
                    }
                    viewer.next(&mut news, &mut after).await?
                }
            };
            Some((Ok::<_, Infallible>(text), (viewer, news, after, None)))
        },
    );
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (HeaderName::from_static("x-accel-buffering"), "no")];
    Ok((headers, Body::from_stream(messages)).into_response())
}

/// Going on from a place on another timeline would skip events in silence.
pub fn known(host: &Host, cursor: Cursor) -> Result<Cursor, Problem> {
    let message = "that cursor is not of this timeline, which may have been restored or pruned; read again from the start";
    host.timeline.knows(cursor)?.then_some(cursor).ok_or_else(|| Problem::new(StatusCode::GONE, message))
}
