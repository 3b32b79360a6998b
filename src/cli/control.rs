//! `spine steer`, `answer`, `approve` and `deny`.

use clap::Args;
use serde_json::json;
use spine_app::{App, Subject};
use spine_core::{
    Result,
    job::JobId,
    text::{exposed, one_line},
};
use spine_jobs::control::awaits_plan;

use crate::{
    cli::input::{person, task},
    render::output,
};

#[derive(Args)]
pub struct DecideArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    pub id: String,
    /// Which request, by its `approval_id`; without it, the only one that is waiting
    #[arg(long, value_name = "ID")]
    pub approval: Option<String>,
    /// For a job whose plan waits: build from this file in its place
    #[arg(long, value_name = "SPEC.md")]
    pub spec: Option<std::path::PathBuf>,
}

#[derive(Args)]
pub struct AnswerArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    id: String,
    text: String,
    /// Which question, by its number [default: the first that is open]
    #[arg(long, value_name = "N")]
    question: Option<usize>,
}

pub fn answer(app: &App, args: &AnswerArgs, json: bool) -> Result<()> {
    let subject = app.subject(&args.id)?;
    if let Subject::Job(id) = subject
        && awaits_plan(&app.job(id)?)
    {
        app.revise(id, &args.text, &person())?;
        return told(id, "builds from its plan, with your addition", json);
    }
    let id = app.cycle_at_work(subject)?;
    let answered = spine_app::answer_question(app, id, args.question, &args.text, &person())?;
    let record = app.record(id)?;
    if json {
        return output::json(
            &json!({"id": id, "question": answered, "next_question": record.open_question()}),
        );
    }
    output::line(&format!("Answered for {}: {}", id.short(), one_line(&answered.text, 200)))?;
    record
        .open_question()
        .map_or(Ok(()), |next| output::line(&format!("It also asks: {}", one_line(&next.text, 400))))
}

fn told(id: JobId, what: &str, json: bool) -> Result<()> {
    if json { output::json(&json!({"id": id})) } else { output::line(&format!("Job {} {what}.", id.short())) }
}

pub fn steer(app: &App, id: &str, text: &str, json: bool) -> Result<()> {
    let id = app.cycle_at_work(app.subject(id)?)?;
    spine_app::steer(app, id, text, None, &person())?;
    if json {
        output::json(&json!({"id": id, "steered": true}))
    } else {
        output::line(&format!("Sent to {}.", id.short()))
    }
}

pub fn decide(app: &App, args: &DecideArgs, allow: bool, json: bool) -> Result<()> {
    let subject = app.subject(&args.id)?;
    if let Subject::Job(id) = subject
        && app.job(id)?.asking.is_none()
    {
        if !allow && awaits_plan(&app.job(id)?) {
            return app.cancel_job(id, &person()).and_then(|()| told(id, "is cancelled", json));
        } else if allow {
            let spec = args.spec.as_deref().map(|file| task(None, Some(file))).transpose()?;
            return app
                .approve_job(id, spec.map(|(text, _)| text), &person())
                .and_then(|()| told(id, "goes on", json));
        }
    }
    let id = app.cycle_at_work(subject)?;
    let request = spine_app::decide(app, id, args.approval.as_deref(), allow, &person())?;
    if json {
        return output::json(&json!({"id": id, "allowed": allow, "approval": request}));
    }
    output::line(&format!(
        "{} for {}: {}",
        if allow { "Approved" } else { "Refused" },
        id.short(),
        exposed(&request.action)
    ))
}
