//! `spine run`, `continue` and `retry`.

use std::{
    path::PathBuf,
    sync::{
        atomic::AtomicBool,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
};

use clap::Args;
use spine_app::{App, Order, Subject, Submission, wait::Wait};
use spine_core::{Approvals, Receipt, Request, Result};
use spine_ledger::period;
use spine_timeline::now;

use crate::{
    cli::{
        input::{person, task},
        keyboard::Keyboard,
        live::Live,
        options::CycleOptions,
        ship,
        signals::{ignore_suspend, interrupt_flag},
        verdict::Verdict,
        wait,
    },
    render::{cycles, output, receipt},
};

#[derive(Args)]
pub struct RunArgs {
    /// The task, or `-` to read it from standard input
    pub prompt: Option<String>,
    /// Read the task from a file
    #[arg(long, short, value_name = "SPEC.md", conflicts_with = "prompt")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub options: CycleOptions,
}

#[derive(Args)]
pub struct ContinueArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    pub id: String,
    /// What to say next, or `-` to read it from standard input
    pub text: String,
    #[command(flatten)]
    pub options: CycleOptions,
}

#[derive(Args)]
pub struct RetryArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    #[arg(required_unless_present = "failed")]
    pub id: Option<String>,
    /// Retry every failed cycle that has not been retried, continued or dismissed
    #[arg(long, conflicts_with = "id")]
    pub failed: bool,
    /// With --failed: those that failed since this time, day or age
    #[arg(long, value_name = "T", default_value = "24h", conflicts_with = "id")]
    pub since: String,
    #[command(flatten)]
    pub options: CycleOptions,
}

pub fn run(app: &App, args: RunArgs, json: bool) -> Result<Verdict> {
    let said = task(args.prompt.as_deref(), args.file.as_deref())?;
    start(app, said, args.options, json, Order::Run)
}

pub fn go_on(app: &App, args: ContinueArgs, json: bool) -> Result<Verdict> {
    let said = task(Some(&args.text), None)?;
    let id = match app.subject(&args.id)? {
        Subject::Cycle(id) => id,
        Subject::Job(id) => return ship::revise(app, id, &said.0, args.options, json),
    };
    if let Some(job) = app.record(id)?.queued.links.job {
        return Err(spine_core::Error::new(format!("cycle {} is a step of a job", id.short()))
            .hint(format!("Go on with `spine continue {} TEXT`.", job.short())));
    }
    start(app, said, args.options, json, |changes| Order::Continue(id, changes))
}

pub fn retry(app: &App, args: RetryArgs, json: bool) -> Result<Verdict> {
    let Some(id) = &args.id else { return retry_failed(app, args, json) };
    let id = match app.subject(id)? {
        Subject::Cycle(id) => id,
        Subject::Job(id) => return ship::retry(app, id, args.options, json),
    };
    start(app, (String::new(), false), args.options, json, |changes| Order::Retry(id, changes))
}

fn retry_failed(app: &App, args: RetryArgs, json: bool) -> Result<Verdict> {
    let (since, _) = period::parse(&args.since, &period::zone(None)?, now())?;
    let (detach, quiet) = (args.options.detach, args.options.quiet);
    let (mut retries, mut all_started) = (Vec::new(), true);
    for (failed, retry) in
        app.retry_failed(since, &args.options.into_request(String::new(), false), &person())?
    {
        match retry {
            Ok(id) => retries.push(id),
            Err(error) => {
                output::warning(&format!("{} was not retried: {error}", failed.short()));
                all_started = false;
            }
        }
    }
    if retries.is_empty() && all_started && !json {
        output::aside(
            "No cycle has failed in that time, or each has been taken up. --since reaches further back.",
        );
        return Ok(Verdict::Good);
    }
    let verdict = if detach {
        let receipts: Vec<Receipt> = retries.iter().map(|id| app.full_receipt(*id)).collect::<Result<_>>()?;
        if json {
            output::json(&receipts)?
        } else {
            cycles::print(&receipts)?
        }
        Verdict::Good
    } else {
        wait::several(app, Wait::new(app, &retries), None, quiet, json)?
    };
    Ok(if all_started { verdict } else { Verdict::Bad })
}

fn start(
    app: &App,
    (prompt, used_stdin): (String, bool),
    options: CycleOptions,
    json: bool,
    order: impl FnOnce(Request) -> Order,
) -> Result<Verdict> {
    let (keyboard, by) = (Keyboard::open(!used_stdin), person());
    let (detach, quiet, notify) = (options.detach, options.quiet, options.notify.clone());
    let order = order(options.into_request(prompt, keyboard.is_attended()));
    let submission = Submission { notify, ..Submission::new(order, &by) };
    if detach {
        let id = app.submit(submission)?.id;
        return receipt::print(&app.full_receipt(id)?, json).map(|()| Verdict::Good);
    }
    let finished = run_here(app, submission, Some(keyboard), quiet, &*interrupt_flag()?)?;
    receipt::print(&finished, json).map(|()| Verdict::of_cycle(&finished))
}

/// Runs a cycle in this process, and shows it live.
pub fn run_here(
    app: &App,
    submission: Submission<'_>,
    keyboard: Option<Keyboard>,
    quiet: bool,
    interrupted: &AtomicBool,
) -> Result<Receipt> {
    ignore_suspend()?;
    let submitted = app.submit(Submission { attached: true, ..submission })?;
    let (id, (running, ended)) = (submitted.id, mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            let pause = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            let watch = || {
                // Set-up asks a person whatever the policy.
                let spec = app.record(id)?.queued.spec;
                let asks = spec.settings.approvals == Approvals::Ask;
                let live =
                    Live::new(app, id, quiet, keyboard.filter(|keyboard| asks || keyboard.is_attended()))?;
                live.watch(pause)
            };
            if let Err(error) = watch() {
                output::warning(&format!("the live view ended, and the cycle goes on: {error}"));
            }
        });
        let _running = running;
        submitted.attached.map_or(Ok(()), |cycle| cycle.run(interrupted))
    })?;
    app.full_receipt(id)
}
