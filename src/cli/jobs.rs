//! `spine jobs`, and how every command waits for jobs and shows them.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use clap::Args;
use console::Term;
use spine_app::{App, CANCEL_TIME, wait_for_jobs::JobWait};
use spine_core::{
    Error, Event, Result, Seq,
    event_summary::EventSummary,
    job::{JobId, JobStatus},
    job_receipt::JobReceipt,
    text::counted,
    tone::Tone,
};

use crate::{
    cli::{
        input::{parse, person},
        signals::interrupt_flag,
        verdict::Verdict,
    },
    render::{
        jobs, output,
        style::{fit, step},
    },
};

const SCREENFUL: usize = 30;

#[derive(Args)]
pub struct JobsArgs {
    /// Show this many [default: 30, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Show every job
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Only jobs that are queued, running, waiting, ready, merged, failed, cancelled or discarded
    #[arg(long, value_name = "S", value_parser = parse::<JobStatus>)]
    status: Option<JobStatus>,
    /// Only those with this label; repeat it for those that have all
    #[arg(long = "label", value_name = "NAME")]
    labels: Vec<String>,
}

pub fn list(app: &App, args: &JobsArgs, json: bool) -> Result<()> {
    let (limit, mut found, mut has_more) =
        (args.limit.unwrap_or(if json || args.all { usize::MAX } else { SCREENFUL }), Vec::new(), false);
    for id in app.job_ids()? {
        match app.job(id) {
            Ok(job)
                if args.status.is_some_and(|status| status != job.status)
                    || !args.labels.iter().all(|label| job.labels.contains(label)) => {}
            Ok(_) if found.len() == limit => {
                has_more = true;
                break;
            }
            Ok(job) => found.push(job),
            Err(error) if error.outage => return Err(error),
            Err(error) => output::warning(&error.message),
        }
    }
    if json {
        return output::json(&found);
    }
    if found.is_empty() {
        output::aside("No job fits. `spine ship \"…\"` starts one.");
    } else {
        jobs::table(&found)?;
    }
    if has_more {
        output::aside("There are older jobs: `spine jobs --all`.");
    }
    Ok(())
}

/// Made before a command is given, so that it shows all that follows from it.
pub struct Shown<'a> {
    app: &'a App,
    after: Seq,
    detach: bool,
    quiet: bool,
    json: bool,
    cancels: bool,
    pub timeout: Option<Duration>,
}

impl<'a> Shown<'a> {
    pub fn new(app: &'a App, detach: bool, quiet: bool, json: bool) -> Result<Self> {
        Ok(Self { app, after: app.timeline.head()?, detach, quiet, json, cancels: false, timeout: None })
    }

    pub fn cancelled_by_interrupt(self) -> Self {
        Self { cancels: true, ..self }
    }

    /// Prints one job as an object, and several as an array.
    pub fn show(&self, ids: &[JobId]) -> Result<Verdict> {
        let receipts = self.wait(ids)?;
        jobs::print(&receipts, self.json)?;
        Ok(Verdict::good_if(self.detach || receipts.iter().all(|job| Verdict::of_job(job) == Verdict::Good)))
    }

    pub fn wait(&self, ids: &[JobId]) -> Result<Vec<JobReceipt>> {
        let (app, terminal, started) = (self.app, Term::stderr(), Instant::now());
        let interrupted = if self.cancels && !self.detach { interrupt_flag()? } else { Default::default() };
        let tell = |event: &Event| {
            let summary = EventSummary::of(event);
            if !self.quiet && summary.tone != Tone::Quiet {
                let owner =
                    event.cycle().filter(|_| ids.len() > 1).map(|id| id.short() + " ").unwrap_or_default();
                output::aside(&fit(&(owner + &step(&summary)), &terminal));
            }
        };
        let go_on = || {
            !interrupted.load(Ordering::Relaxed) && self.timeout.is_none_or(|limit| started.elapsed() < limit)
        };
        let wait = JobWait { app, jobs: ids, after: self.after, with_cycles: ids.len() == 1 && !self.quiet };
        if !self.detach && !wait.until_at_rest(go_on, tell)? {
            if !interrupted.load(Ordering::Relaxed) {
                return Err(Error::new(format!(
                    "the time is up, and {} had not all stopped",
                    counted(ids.len() as u64, "job")
                ))
                .hint("They go on. Wait again, or see `spine jobs`."));
            }
            for id in ids.iter().filter(|id| app.job(**id).is_ok_and(|job| !job.status.has_stopped())) {
                app.cancel_job(*id, &person()).ok();
            }
            let asked = Instant::now();
            JobWait::new(app, ids)?.until_at_rest(|| asked.elapsed() < CANCEL_TIME, tell)?;
        }
        ids.iter().map(|id| app.job(*id)).collect()
    }
}
