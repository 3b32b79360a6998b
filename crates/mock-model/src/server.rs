//! The HTTP side.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::SystemTime,
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::{
    Step, anthropic, google, openai, refusal,
    script::{Action, Refusal, Scripts},
};

#[derive(Default)]
struct Stage {
    scripts: Scripts,
    requests: Vec<String>,
    chooser: Option<Chooser>,
}

type Chooser = Box<dyn FnMut(&str) -> Option<Step> + Send>;

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Stage>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Stage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Serves until it is dropped.
pub struct ScriptedModel {
    url: String,
    stage: Shared,
    _alive: oneshot::Sender<()>,
}

impl ScriptedModel {
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (url, stage) = (format!("http://{}", listener.local_addr()?), Shared::default());
        let router =
            Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(stage.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (alive, dropped) = oneshot::channel();
        thread::spawn(move || {
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener)?
                    .tap_io(|stream| drop(stream.set_nodelay(true)));
                tokio::spawn(axum::serve(listener, router).into_future());
                dropped.await.ok();
                io::Result::Ok(())
            })
        });
        Ok(Self { url, stage, _alive: alive })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Answers the next calls with `steps`.
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.script_for("", steps);
    }

    /// Answers the next calls whose request contains `cue`, so that several conversations can run at once.
    pub fn script_for(&self, cue: &str, steps: impl IntoIterator<Item = Step>) {
        self.stage.lock().scripts.0.push((cue.to_owned(), steps.into_iter().collect()));
    }

    /// Has `choose` answer each call, given its request. Where it returns `None`, the scripts do.
    pub fn choose(&self, choose: impl FnMut(&str) -> Option<Step> + Send + 'static) {
        self.stage.lock().chooser = Some(Box::new(choose));
    }

    pub fn calls(&self) -> usize {
        self.stage.lock().requests.len()
    }

    /// The body of every model call so far.
    pub fn requests(&self) -> Vec<String> {
        self.stage.lock().requests.clone()
    }
}

async fn answer(State(stage): State<Shared>, uri: Uri, body: Bytes) -> Response {
    let stream = match uri.path() {
        path if path.ends_with("/responses") && !body.is_empty() => openai::stream,
        path if path.ends_with("/messages") => anthropic::stream,
        path if path.ends_with(":streamGenerateContent") => google::stream,
        _ => return refusal::response(Refusal::Status(404), false),
    };
    let (step, number) = {
        let (mut stage, request) = (stage.lock(), String::from_utf8_lossy(&body).into_owned());
        let chosen = stage.chooser.as_mut().and_then(|choose| choose(&request));
        let step = chosen.unwrap_or_else(|| stage.scripts.next(&request));
        stage.requests.push(request);
        (step, stage.requests.len())
    };
    if !step.delay.is_zero() {
        tokio::time::sleep(step.delay).await;
    }
    match step.action {
        Action::Refuse(Refusal::Policy) if uri.path().ends_with("/messages") => {}
        Action::Refuse(how) => return refusal::response(how, uri.path().ends_with("/responses")),
        _ => {}
    }
    // Unique across servers too, as a real provider's ids are.
    let key = format!("{:x}{number:04x}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
    let frame = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    let body: String = stream(&step.action, &key, &body).iter().map(frame).collect();
    ([(CONTENT_TYPE.as_str(), "text/event-stream"), ("request-id", &format!("req_{key}"))], body)
        .into_response()
}
