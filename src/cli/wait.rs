//! `spine wait`.

use serde_json::json;
use spine_core::{job::JobId, job_receipt::JobReceipt};
use std::{
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use spine_app::{
    App,
    wait::{News, Wait},
};
use spine_core::{CycleId, Error, Receipt, Result, text::counted, time::Limit};
use spine_timeline::{now, offline::none_if_offline};

use crate::{
    cli::{
        input::{find_all, parse},
        jobs::Shown,
        keyboard::Keyboard,
        live::Live,
        verdict::Verdict,
    },
    render::{cycles, output, receipt, style::modeline},
};

#[derive(Args)]
pub struct WaitArgs {
    /// Each is an id, a unique prefix or suffix of one, or `last`
    #[arg(value_name = "ID", default_value = "last")]
    pub ids: Vec<String>,

    /// Wait for every job and cycle that is unfinished now, and for their children
    #[arg(long, conflicts_with = "ids")]
    pub all: bool,

    /// Give up waiting after this long; the cycles go on
    #[arg(long, value_name = "TIME", value_parser = parse::<Limit>)]
    pub timeout: Option<Limit>,

    /// Print only the receipts
    #[arg(long, short)]
    pub quiet: bool,
}

pub fn wait(app: &App, args: &WaitArgs, json: bool) -> Result<Verdict> {
    let (jobs, mut ids) =
        if args.all { (unfinished_jobs(app)?, Vec::new()) } else { find_all(app, &args.ids)? };
    let mut shown = Shown::new(app, false, args.quiet, json)?;
    shown.timeout = args.timeout.and_then(|limit| limit.0);
    if args.all {
        ids = spine_cycles::unfinished(&app.timeline, &app.ledger, None)?;
        // Another client runs a tapped one for as long as it likes, and a job answers for its own.
        ids.retain(|id| {
            app.record(*id)
                .is_ok_and(|record| !record.queued.links.tapped && record.queued.links.job.is_none())
        });
    }
    let wait = if args.all { Wait::new(app, &ids).with_descendants() } else { Wait::new(app, &ids) };
    let verdict = match (&jobs[..], &ids[..]) {
        ([], [only]) if !args.all && args.ids.len() == 1 => one(app, *only, args, json),
        ([], _) => several(app, wait, args.timeout, args.quiet, json),
        (_, []) if !args.all => shown.show(&jobs),
        _ => with_jobs(app, shown.wait(&jobs)?, wait, shown.timeout, json),
    }?;
    // What failed before this began is not waited for, and must not look like success.
    if args.all
        && !args.quiet
        && !json
        && let waiting @ 1.. = app.inbox()?.len()
    {
        output::aside(&format!("`spine inbox` has {} for you.", counted(waiting as u64, "item")));
    }
    Ok(verdict)
}

fn unfinished_jobs(app: &App) -> Result<Vec<JobId>> {
    let mut ids = Vec::from_iter(app.open_jobs()?.into_iter().map(|job| job.id));
    ids.retain(|id| spine_cycles::jobs::job(&app.timeline, *id).is_ok_and(|job| !job.status().has_stopped()));
    Ok(ids)
}

/// One array has the jobs, and then the cycles.
fn with_jobs(
    app: &App,
    jobs: Vec<JobReceipt>,
    mut wait: Wait<'_>,
    timeout: Option<Duration>,
    json: bool,
) -> Result<Verdict> {
    if !wait.until_finished(timeout, drop)? {
        return Err(Error::new("the time is up, and some cycles are unfinished")
            .hint("They go on. Wait again, or see `spine list`."));
    }
    let receipts: Vec<Receipt> = wait.cycles.iter().map(|id| app.full_receipt(*id)).collect::<Result<_>>()?;
    if json {
        output::json(&Vec::from_iter(
            jobs.iter().map(|job| json!(job)).chain(receipts.iter().map(|receipt| json!(receipt))),
        ))?;
    } else {
        crate::render::jobs::table(&jobs)?;
        if !receipts.is_empty() {
            cycles::print(&receipts)?;
        }
    }
    let are_good = jobs.iter().all(|job| Verdict::of_job(job) == Verdict::Good);
    Ok(Verdict::good_if(
        are_good && receipts.iter().all(|receipt| Verdict::of_cycle(receipt) == Verdict::Good),
    ))
}

fn one(app: &App, id: CycleId, args: &WaitArgs, json: bool) -> Result<Verdict> {
    let started = Instant::now();
    if !app.has_finished(id)? {
        Live::new(app, id, args.quiet, Some(Keyboard::open(true)).filter(Keyboard::is_attended))?.watch(
            |time| {
                thread::sleep(time);
                none_if_offline(app.has_finished(id)).is_ok_and(|finished| finished != Some(true))
                    && !args.timeout.is_some_and(|limit| limit.passed(started.elapsed()))
            },
        )?;
    }
    let finished = app.full_receipt(id)?;
    if !finished.status.is_final() {
        return Err(Error::new(format!("cycle {} is still {}", id.short(), finished.status))
            .hint("It goes on. Wait again, or cancel it."));
    }
    receipt::print(&finished, json).map(|()| Verdict::of_cycle(&finished))
}

pub fn several(
    app: &App,
    mut wait: Wait<'_>,
    timeout: Option<Limit>,
    quiet: bool,
    json: bool,
) -> Result<Verdict> {
    wait.until_finished(timeout.and_then(|limit| limit.0), |news| match news {
        News::Asks(id) => {
            let short = id.short();
            output::warning(&format!(
                "cycle {short} is waiting for an approval or an answer: see `spine wait {short}`"
            ));
        }
        News::Finished(id) => {
            if !quiet && let Ok(finished) = app.receipt(id) {
                output::aside(&format!("{} {}", id.short(), modeline(&finished, now())));
            }
        }
    })?;
    let receipts: Vec<Receipt> = wait.cycles.iter().map(|id| app.full_receipt(*id)).collect::<Result<_>>()?;
    match receipts.iter().filter(|receipt| !receipt.status.is_final()).count() {
        0 if json => output::json(&receipts)?,
        0 if receipts.is_empty() => output::aside("No cycle is queued or running."),
        0 => cycles::print(&receipts)?,
        left => {
            let all = counted(receipts.len() as u64, "cycle");
            return Err(Error::new(format!("the time is up, with {left} of {all} unfinished"))
                .hint("They go on. Wait again, or see `spine list`."));
        }
    }
    Ok(Verdict::good_if(receipts.iter().all(|receipt| Verdict::of_cycle(receipt) == Verdict::Good)))
}
