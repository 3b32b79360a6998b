//! A job's process. It goes as far as it can, and ends. All that it knows is on the timeline, so it can be killed at any point.

use std::{
    fs::File,
    io,
    os::fd::AsFd,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use spine_core::{
    Reason, Result,
    job::JobId,
    job_fold::Job,
    kinds::JobState,
    text::one_line,
    waiting::{WaitKind, WaitingFor},
};
use spine_cycles::jobs;
use spine_dispatch::{job_folder::Guard, outbox, start_dispatcher::wake_or_start};
use spine_runner::Machine;
use spine_timeline::now;

use crate::{
    attempts, control,
    decide::failed,
    driver::{Driver, Flow, Forge, Halt},
    private, receipt,
    wake::Wake,
};

const FORGE_RETRY: Duration = Duration::from_secs(60);
/// It is looked at this often whatever it waits for, in case a restored database has lost the news.
const LONGEST_SLEEP: Duration = Duration::from_secs(300);

/// The process was given the job's lock as its standard input.
pub fn drive(machine: &Machine, forge: &dyn Forge, id: JobId, interrupted: &AtomicBool) -> Result<()> {
    let driven = until_it_waits(machine, forge, id, interrupted);
    if let Ok(lock) = io::stdin().as_fd().try_clone_to_owned() {
        File::from(lock).unlock().ok();
    }
    driven.and(wake_or_start(machine))
}

fn until_it_waits(machine: &Machine, forge: &dyn Forge, id: JobId, interrupted: &AtomicBool) -> Result<()> {
    let guard = Guard::lock(machine)?;
    // Its submitter died before its first event, or lost its key to another.
    if !jobs::exists(&machine.timeline, id)? || !control::is_here(machine, &jobs::job(&machine.timeline, id)?)
    {
        private::forget(machine, id);
        return guard.remove(id);
    }
    drop(guard);
    while !interrupted.load(Ordering::Relaxed) {
        let since = machine.timeline.head()?;
        let job = private::whole_job(machine, id)?;
        if job.is_idle() {
            if put_away(machine, &job)? {
                break;
            }
            continue;
        }
        let outcomes = attempts::outcomes(&attempts::records(&machine.timeline, &job)?);
        let driver = Driver { machine, forge, job: &job, outcomes: &outcomes, interrupted };
        let flow = match driver.advance() {
            Err(Halt::Forge(error)) => driver.wait(
                WaitingFor::new(WaitKind::Forge, one_line(&error.sentences(), 400)),
                Wake::after(FORGE_RETRY),
            ),
            // Once the branch may have moved, only a look at it can say how the job ended.
            Err(Halt::Error(error))
                if !error.outage && driver.landed().is_ok_and(|landed| landed.is_none()) =>
            {
                driver.stop(JobState {
                    hint: error.hints.last().cloned(),
                    ..failed(Reason::RunnerError, error.message)
                })
            }
            flow => flow,
        };
        match flow {
            Ok(Flow::Again) | Err(Halt::Interrupted) => {}
            Ok(Flow::Sleep(wake)) => {
                return Wake { since, at: wake.at.or(Some(now().plus(LONGEST_SLEEP))), ..wake }
                    .save(machine, id);
            }
            Err(Halt::Error(error) | Halt::Forge(error)) => return Err(error),
        }
    }
    Ok(())
}

/// Sends the receipt of a job that has stopped, and removes its folder. False if a command has come meanwhile.
fn put_away(machine: &Machine, job: &Job) -> Result<bool> {
    tracing::info!(job = %job.id, status = %job.status(), "stopped");
    if let Some(private) = private::read(machine, job.id) {
        outbox::send_job_receipt(
            machine,
            &receipt(machine, job.id)?,
            job.stops,
            &job.queued.request.on_finish,
            &private.cwd,
        )?;
    }
    if job.status().is_closed() {
        private::forget(machine, job.id);
    }
    let guard = Guard::lock(machine)?;
    if !jobs::job(&machine.timeline, job.id)?.is_idle() {
        return Ok(false);
    }
    guard.remove(job.id).map(|()| true)
}
