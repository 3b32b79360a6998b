//! Live updates, as server-sent events.
//!
//! Each viewer has its own cursor and reads the timeline at its own pace. So nothing is buffered for a slow one,
//! and one that comes back, to this process or a later one, goes on exactly where it was. Those who keep up
//! and watch the same thing share each read.

use std::{
    collections::HashSet,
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
use spine_app::App;
use spine_core::{Event, Seq, cursor::Cursor};
use spine_timeline::Filter;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    call::{self, Params},
    filters,
    pages::{subagents::Subagents, timeline, transcript::Transcript},
    problem::{Problem, Refuse},
    sharing::Sharing,
    state::{Lane, Shared},
    tokens::{self, Bearer},
};

const PAGE: usize = 200;
/// Proxies close a silent connection, and a page takes a silent one for dead.
const PING_TIME: Duration = Duration::from_secs(15);
const PING: &str = "event: ping\ndata: {}\n\n";
/// A page that only needs to hear that something changed is told at most this often.
const CHANGE_TIME: Duration = Duration::from_millis(250);
/// A viewer that found nothing of its own in a burst looks again after this long, and not after each commit.
const BURST_PAUSE: Duration = Duration::from_millis(150);
const TICK: Duration = Duration::from_millis(100);

/// What all viewers share.
pub struct Streams {
    /// The timeline's head, or `None` once the server is stopping.
    news: watch::Sender<Option<Seq>>,
    batches: Sharing<Question, Option<Arc<Batch>>>,
}

impl Default for Streams {
    fn default() -> Self {
        Self { news: watch::Sender::new(Some(Seq::default())), batches: Sharing::default() }
    }
}

/// Watches the head for all viewers at once, and only while there are any.
pub fn announce(shared: Arc<Shared>, streams: Arc<Streams>, stop: Arc<AtomicBool>) {
    thread::spawn(move || {
        let (news, mut head) = (&streams.news, Seq::default());
        while !stop.load(Ordering::Relaxed) {
            match (news.receiver_count() > 0).then(|| shared.quick.timeline.await_news(head, TICK)) {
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum View {
    Json {
        full: bool,
    },
    Transcript,
    Timeline(timeline::Mode),
    /// Only that there is something new.
    Changes,
}

/// What a viewer watches, after which event.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Question(Arc<Subject>, Seq);

#[derive(PartialEq, Eq, Hash)]
struct Subject {
    view: View,
    filter: Filter,
    /// The query's and the cookie's.
    zone_names: [Option<String>; 2],
}

struct Batch {
    text: String,
    reached: Seq,
    /// Listed after the events were read, so that a token sees nothing that follows its revocation.
    tokens: HashSet<blake3::Hash>,
}

struct Viewer {
    shared: Arc<Shared>,
    streams: Arc<Streams>,
    token: blake3::Hash,
    subject: Arc<Subject>,
    zone: TimeZone,
}

impl Viewer {
    /// What follows `after`, and how far that goes.
    fn render(&self, app: &App, after: Seq) -> Result<(String, Seq), Problem> {
        let Subject { view, filter, .. } = &*self.subject;
        let message = |cursor: Cursor, data: serde_json::Value| format!("id: {cursor}\ndata: {data}\n\n");
        if *view == View::Changes {
            let head = app.timeline.head()?.max(after);
            let text =
                if head > after { message(app.timeline.cursor_at(head)?, "".into()) } else { String::new() };
            return Ok((text, head));
        }
        let (mut events, reached) = app.timeline.sift_after(filter, after, PAGE)?;
        let Some(last) = events.last().map(Cursor::after) else { return Ok((String::new(), reached)) };
        let text = match *view {
            View::Json { full } => {
                let one = |event: &mut Event| {
                    // Where a blob is lost its preview stands in, or the stream could never get past it.
                    if full {
                        app.timeline.restore(event).ok();
                    }
                    message(Cursor::after(event), json!(event))
                };
                events.iter_mut().map(one).collect()
            }
            View::Timeline(mode) => message(last, timeline::rows(app, &events, mode, &self.zone)?.0.into()),
            View::Transcript | View::Changes => {
                let subagents = &filter
                    .trace
                    .map(|trace| Subagents::of(app, trace.into()))
                    .transpose()?
                    .unwrap_or_default();
                let transcript = Transcript { zone: &self.zone, subagents, found: None, has_finished: false };
                message(last, transcript.patches(&events).0.into())
            }
        };
        Ok((text, reached))
    }

    /// `None` if the timeline fails, or once the viewer's token is revoked.
    async fn read(self: &Arc<Self>, after: Seq, head: Seq) -> Option<Arc<Batch>> {
        let read = async || {
            let viewer = Arc::clone(self);
            let read = move |app: &App| {
                let (text, reached) = viewer.render(app, after)?;
                let tokens = tokens::list(&app.timeline)?.into_iter().map(|token| token.bearer.hash);
                Ok(Arc::new(Batch { text, reached, tokens: tokens.chain(viewer.shared.owner).collect() }))
            };
            self.shared.blocking(Lane::Stream, read).await.ok()
        };
        let admits = |batch: &Arc<Batch>| batch.tokens.contains(&self.token);
        // One who is behind gets the same page wherever the head is.
        let head = head.min(Seq(after.0 + PAGE as i64));
        let question = Question(Arc::clone(&self.subject), after);
        // A shared one may be older than this viewer's token.
        if let Some(batch) = self.streams.batches.answer(head, question, read()).await.filter(admits) {
            return Some(batch);
        }
        read().await.filter(admits)
    }

    async fn next(
        self: &Arc<Self>,
        news: &mut watch::Receiver<Option<Seq>>,
        after: &mut Seq,
    ) -> Option<String> {
        let wait = async {
            loop {
                let head = *news.wait_for(|head| head.is_none_or(|head| head > *after)).await.ok()?;
                let batch = self.read(*after, head?).await?;
                let passed = batch.reached.0 - std::mem::replace(after, batch.reached).0;
                if !batch.text.is_empty() {
                    return Some(batch.text.clone());
                }
                if passed > PAGE as i64 {
                    sleep(BURST_PAUSE).await;
                }
            }
        };
        timeout(PING_TIME, wait).await.unwrap_or_else(|_| Some(PING.to_owned()))
    }
}

pub async fn for_script(
    State(shared): State<Arc<Shared>>,
    Extension(streams): Extension<Arc<Streams>>,
    Extension(bearer): Extension<Bearer>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let view = |query: &Params| {
        query.only(&[filters::KEYS, &["after", "full"]])?;
        Ok(View::Json { full: query.parsed("full")?.unwrap_or(false) })
    };
    open(shared, streams, bearer, &uri, headers, view).await.into_response()
}

pub async fn for_page(
    State(shared): State<Arc<Shared>>,
    Extension(streams): Extension<Arc<Streams>>,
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
    open(shared, streams, bearer, &uri, headers, view).await.into_response()
}

async fn open(
    shared: Arc<Shared>,
    streams: Arc<Streams>,
    bearer: Bearer,
    uri: &Uri,
    headers: HeaderMap,
    view: fn(&Params) -> Result<View, Problem>,
) -> call::Answer {
    let (mut query, own, news) = (
        Params::parse(uri.query().unwrap_or_default().as_bytes()),
        Arc::clone(&shared),
        streams.news.subscribe(),
    );
    query.0.extend(
        crate::headers::header_text(&headers, "last-event-id")
            .filter(|id| !id.is_empty())
            .map(|id| ("after".to_owned(), id.to_owned())),
    );
    let prepare = move |app: &App| {
        let zone = call::zone(&query, &headers).refuse(StatusCode::BAD_REQUEST, app)?;
        let (view, filter) = (view(&query)?, filters::events(app, &query, &zone)?);
        let cursor = match query.parsed("after")? {
            Some(cursor) => known(app, cursor)?,
            None => app.timeline.cursor_at(app.timeline.head()?)?,
        };
        let zone_names = [query.text("tz"), crate::headers::cookie(&headers, call::ZONE_COOKIE)];
        let subject = Arc::new(Subject { view, filter, zone_names });
        Ok((Arc::new(Viewer { shared: own, streams, token: bearer.hash, subject, zone }), cursor))
    };
    let (viewer, cursor) = shared.blocking(Lane::Stream, prepare).await?;
    // The first id lets a client resume even if it is cut off before any event.
    let first = Some(format!("retry: 1000\nid: {cursor}\n{PING}"));
    let messages = futures_util::stream::unfold(
        (viewer, news, cursor.seq, first),
        async |(viewer, mut news, mut after, first)| {
            let text = match first {
                Some(first) => first,
                None => {
                    if viewer.subject.view == View::Changes {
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
pub fn known(app: &App, cursor: Cursor) -> Result<Cursor, Problem> {
    let message = "that cursor is not of this timeline, which may have been restored or pruned; read again from the start";
    app.timeline.knows(cursor)?.then_some(cursor).ok_or_else(|| Problem::new(StatusCode::GONE, message))
}
