//! Dispatching and controlling cycles, for forms and the API alike.

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use spine_app::{Earlier, Order, Submission, answer_question, decide, steer, steered_by};
use spine_core::{
    CycleId, Data, Request,
    text::{not_one_of, one_line},
    words,
};

use crate::{
    call::Call,
    merge_scope::check_may_direct_job,
    problem::{Problem, Refuse},
};

const MAX_KEY_BYTES: usize = 255;

words! {
    Action { Steer = "steer", Approve = "approve", Deny = "deny", Answer = "answer", Cancel = "cancel", Continue = "continue", Retry = "retry" }
}

#[derive(Deserialize, JsonSchema)]
pub struct Steer {
    #[serde(default)]
    #[schemars(!default)]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Decision {
    approval_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Reply {
    #[serde(default)]
    #[schemars(!default)]
    text: String,
    /// The question's number. Without it, the first that is open.
    question: Option<usize>,
}

/// The cycle that a request started, now or under the same idempotency key before.
pub struct Accepted {
    pub id: CycleId,
    pub is_new: bool,
}

/// The keys that a task may have. Whether a person is there to answer is said by `approvals`.
pub fn task_keys() -> Vec<String> {
    Request::default().fields().into_iter().map(|(key, _)| key).filter(|key| key != "attended").collect()
}

/// Refuses a key that would be ignored, and names the key whose value is wrong.
pub fn strictly<T: DeserializeOwned>(mut fields: Data, keys: &[impl AsRef<str>]) -> Result<T, Problem> {
    let keys: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
    for (key, value) in &fields {
        if !keys.contains(&key.as_str()) {
            return Err(Problem::bad(format!(
                "unknown key: {}",
                not_one_of(&one_line(key, 60), &keys).message
            )));
        }
        if let (false, Err(cause)) = (value.is_null(), T::deserialize(&json!({key: value}))) {
            return Err(Problem::bad(format!("`{key}`: {}", one_line(&cause.to_string(), 300))));
        }
    }
    fields.retain(|_, value| !value.is_null());
    T::deserialize(Value::Object(fields)).map_err(|cause| Problem::bad(cause.to_string()))
}

pub fn request(fields: Data, attended: bool) -> Result<Request, Problem> {
    let mut request: Request = strictly(fields, &task_keys())?;
    // No shell has been at these paths. A worker's are its own to resolve.
    let is_local = request.on.is_none();
    for path in request.cwd.iter_mut().chain(request.add_dirs.iter_mut().flatten()) {
        if let Some((rest, home)) = path.strip_prefix("~").ok().zip(std::env::home_dir()).filter(|_| is_local)
        {
            *path = home.join(rest);
        }
    }
    Ok(Request { attended, ..request })
}

pub fn check_key(key: Option<&str>) -> Result<(), Problem> {
    if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
        return Err(Problem::bad(format!("an idempotency key has 1 to {MAX_KEY_BYTES} bytes")));
    }
    Ok(())
}

fn submit(call: &Call<'_>, order: Order, key: Option<&str>, attended: bool) -> Result<Accepted, Problem> {
    check_key(key)?;
    if let Order::Continue(id, _) | Order::Retry(id, _) = &order
        && let Some(job) = call.app.record(*id).ok().and_then(|cycle| cycle.queued.links.job)
    {
        let message =
            format!("cycle {} is a step of job {}; continue or retry that job", id.short(), job.short());
        return Err(Problem::new(StatusCode::CONFLICT, message).linking_to(format!("/jobs/{job}")));
    }
    // The runner will read the config as it is now, so a mistake in it is reported now.
    let app = call.shared.options.live.open_unless_broken()?;
    let submission = Submission { key, ..Submission::new(order, &call.bearer.name) };
    let submitted = app.submit(submission).refuse(StatusCode::BAD_REQUEST, &app)?;
    let id = submitted.id;
    match submitted.earlier {
        // A form keeps its key until it hears back, so this is an edit after a reply that was lost.
        Some(Earlier::OtherOrder) if attended => Err(Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "Your first try did start a cycle, without this edit. Send again to start a second one.",
        )
        .linking_to(format!("/cycles/{id}"))),
        Some(Earlier::OtherOrder) => Err(Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            format!(
                "that idempotency key started cycle {id} for a different request; give each request its own key"
            ),
        )),
        earlier => Ok(Accepted { id, is_new: earlier.is_none() }),
    }
}

pub fn dispatch(
    call: &Call<'_>,
    fields: Data,
    key: Option<&str>,
    attended: bool,
) -> Result<Accepted, Problem> {
    submit(call, Order::Run(request(fields, attended)?), key, attended)
}

/// Continues a cycle's conversation with `text`.
pub fn go_on(
    call: &Call<'_>,
    id: CycleId,
    mut fields: Data,
    key: Option<&str>,
    attended: bool,
) -> Result<Accepted, Problem> {
    if let Some(text) = fields.remove("text") {
        fields.insert("prompt".to_owned(), text);
    }
    submit(call, Order::Continue(id, request(fields, attended)?), key, attended)
}

/// The text is a part of it, so that a message which was edited before it was sent again still arrives.
fn steer_key(key: Option<&str>, id: CycleId, fields: &Data) -> Option<String> {
    Some(format!("{} {id} {}", key?, blake3::hash(fields.get("text")?.as_str()?.as_bytes())))
}

/// Does what the path names. Returns its cycle, and the new one if it started one.
pub fn act(
    call: &Call<'_>,
    fields: Data,
    key: Option<&str>,
    attended: bool,
) -> Result<(CycleId, Option<Accepted>), Problem> {
    let (app, id, by) = (call.app, call.cycle()?, &call.bearer.name);
    let action: Action = call.part("action").parse().refuse(StatusCode::NOT_FOUND, app)?;
    if matches!(action, Action::Steer | Action::Answer)
        && let Some(job) = app.record(id).refuse(StatusCode::CONFLICT, app)?.queued.links.job
    {
        check_may_direct_job(call, job)?;
    }
    let steer_key = steer_key(key, id, &fields);
    // If the cycle has ended since a steer's reply was lost, the page's form sends it again as a continuation.
    if (action == Action::Steer || (action == Action::Continue && attended))
        && let Some(key) = &steer_key
        && steered_by(&app.timeline, key, by)?.is_some()
    {
        return Ok((id, None));
    }
    let done = match action {
        Action::Continue => return Ok((id, Some(go_on(call, id, fields, key, attended)?))),
        Action::Retry if fields.contains_key("prompt") => {
            return Err(Problem::bad("a retry keeps its prompt; dispatch a new cycle to change it"));
        }
        Action::Retry => {
            return Ok((
                id,
                Some(submit(call, Order::Retry(id, request(fields, attended)?), key, attended)?),
            ));
        }
        Action::Steer => match strictly::<Steer>(fields, &["text"])?.text {
            text if text.trim().is_empty() => {
                return Err(Problem::bad("say what the agent should do, in `text`"));
            }
            text => steer(app, id, &text, steer_key.as_deref(), by),
        },
        Action::Answer => match strictly(fields, &["text", "question"])? {
            Reply { text, .. } if text.trim().is_empty() => {
                return Err(Problem::bad("give the answer, in `text`"));
            }
            Reply { text, question } => answer_question(app, id, question, &text, by).map(drop),
        },
        Action::Cancel => {
            strictly::<Data>(fields, &[] as &[&str])?;
            app.cancel(id, by)
        }
        Action::Approve | Action::Deny => {
            let Decision { approval_id } = strictly(fields, &["approval_id"])?;
            decide(app, id, approval_id.as_deref(), action == Action::Approve, by).map(drop)
        }
    };
    done.refuse(StatusCode::CONFLICT, app).map(|()| (id, None))
}
