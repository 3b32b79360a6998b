//! `spine cancel`.

use std::sync::Arc;

use clap::Args;
use spine_app::{App, CANCEL_TIME, database_access, home, wait::Wait};
use spine_core::{
    CycleId, Receipt, Result, Status,
    job::{JobId, JobStatus},
    text::counted,
};
use spine_dispatch::control::{cancel_all, check_cancellable};

use crate::{
    cli::{
        input::{find_all, person},
        jobs::Shown,
        open::open,
    },
    render::{cycles, output, receipt},
};

#[derive(Args)]
pub struct CancelArgs {
    /// Each is an id, a unique prefix or suffix of one, or `last`
    #[arg(value_name = "ID", required_unless_present = "queued")]
    pub ids: Vec<String>,

    /// Cancel every job and cycle that has not started, and leave the running ones alone
    #[arg(long, conflicts_with = "ids")]
    pub queued: bool,
}

pub fn cancel(args: &CancelArgs, json: bool) -> Result<()> {
    let app = open().or_else(|error| {
        // A typo in the config must not keep a cycle running.
        request(&App::with_config(home()?, &database_access(), Arc::default())?, args)?;
        // A receipt's dollars may depend on the config, so none is shown.
        let what = if args.ids.len() == 1 { "The cycle was" } else { "They were" };
        Err(error.hint(format!("{what} cancelled all the same.")))
    })?;
    let (jobs, ids) = request(&app, args)?;
    let mut shown = Shown::new(&app, false, true, json)?;
    shown.timeout = Some(CANCEL_TIME);
    let jobs = if jobs.is_empty() { Vec::new() } else { shown.wait(&jobs)? };
    if ids.is_empty() && !jobs.is_empty() && !args.queued {
        return crate::render::jobs::print(&jobs, json);
    }
    if !Wait::new(&app, &ids).with_descendants().until_finished(Some(CANCEL_TIME), drop)? {
        output::warning("a runner has not stopped its cycle yet; the request stands");
    }
    if args.queued && !json {
        let jobs = if jobs.is_empty() {
            String::new()
        } else {
            format!(" and {}", counted(jobs.len() as u64, "job"))
        };
        return output::line(&format!("Cancelled {}{jobs}.", counted(ids.len() as u64, "queued cycle")));
    }
    let receipts: Vec<Receipt> = ids.iter().map(|id| app.full_receipt(*id)).collect::<Result<_>>()?;
    match &receipts[..] {
        [only] if args.ids.len() == 1 => receipt::print(only, json),
        _ if json => output::json(&receipts),
        _ => cycles::print(&receipts),
    }
}

/// Returns every job and cycle that was named. Among several, one that has finished already is no error.
fn request(app: &App, args: &CancelArgs) -> Result<(Vec<JobId>, Vec<CycleId>)> {
    let (jobs, ids) = if args.queued { (queued_jobs(app)?, queued(app)?) } else { find_all(app, &args.ids)? };
    for id in &jobs {
        match app.cancel_job(*id, &person()) {
            Err(error) if args.ids.len() != 1 && !error.outage => output::warning(&error.message),
            cancelled => cancelled?,
        }
    }
    let mut cancellable = Vec::new();
    for id in &ids {
        match if args.queued { Ok(()) } else { check_cancellable(app, *id) } {
            Ok(()) => cancellable.push(*id),
            Err(error) if args.ids.len() > 1 && spine_cycles::has_finished(&app.timeline, *id)? => {
                output::warning(&error.message);
            }
            Err(error) => return Err(error),
        }
    }
    cancel_all(app, &cancellable, &person()).map(|()| (jobs, ids))
}

fn queued_jobs(app: &App) -> Result<Vec<JobId>> {
    let mut ids = Vec::from_iter(app.open_jobs()?.into_iter().map(|job| job.id));
    ids.retain(|id| app.job(*id).is_ok_and(|job| job.status == JobStatus::Queued));
    Ok(ids)
}

fn queued(app: &App) -> Result<Vec<CycleId>> {
    // A worker's role can write to no other host's cycle.
    let host = if app.has_role() { Some(app.name.as_str()) } else { None };
    let mut ids = spine_cycles::unfinished(&app.timeline, &app.ledger, host)?;
    ids.retain(|id| {
        app.record(*id)
            .is_ok_and(|record| record.status() == Status::Queued && record.queued.links.job.is_none())
    });
    Ok(ids)
}
