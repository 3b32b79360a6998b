//! The loop of `spine worker`. It takes cycles, hosts the dispatcher, and follows edits to the config.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use spine_core::{Error, Result};
pub use spine_dispatch::{Worker, WorkerNews};

use crate::{app::App, dispatching, live_config::LiveConfig};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);
/// A failure is over once steps have succeeded for this long, since some steps do not ask the database anything.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub fn run(
    mut app: App,
    mut worker: Worker,
    stop: &AtomicBool,
    mut tell: impl FnMut(WorkerNews<'_>),
) -> Result<()> {
    let live = LiveConfig::of(&app);
    let for_dispatcher = live.open()?;
    thread::scope(|scope| {
        scope.spawn(|| dispatching::until_stopped(&live, for_dispatcher, stop));
        let (mut mistake, mut trouble) = (None, None::<(Error, Instant)>);
        let mut jobs = spine_jobs::worker::Taker::default();
        while !stop.load(Ordering::Relaxed) {
            let followed = follow_config(&live, &mut app, &mut worker, &mut mistake);
            let stepped = followed.and(worker.step(&app, &mut tell));
            match stepped.and_then(|()| {
                if worker.beat.trouble.is_none() {
                    jobs.step(&app, &app.forges(), &worker.beat.offer)
                } else {
                    Ok(())
                }
            }) {
                Err(error) => {
                    if trouble.as_ref().is_none_or(|(known, _)| *known != error) {
                        tracing::warn!("{error}\n  Running cycles go on, and this is tried again.");
                    }
                    trouble = Some((error, Instant::now()));
                    thread::sleep(PAUSE_AFTER_FAILURE);
                }
                Ok(()) if trouble.take_if(|(_, when)| when.elapsed() > QUIET_TIME).is_some() => {
                    tell(WorkerNews::Recovered);
                }
                Ok(()) => thread::sleep(worker.pause()),
            }
        }
    });
    worker.leave(&app)
}

/// `known` is the mistake that the worker was last told of.
fn follow_config(
    live: &LiveConfig,
    app: &mut App,
    worker: &mut Worker,
    known: &mut Option<Error>,
) -> Result<()> {
    let mistake = live.mistake();
    // A folder that is missing may be back by now.
    let is_unsettled = mistake.is_none() && worker.beat.trouble.is_some();
    if !live.update(app)? && mistake == *known && !is_unsettled {
        return Ok(());
    }
    known.clone_from(&mistake);
    match mistake {
        // It has been logged already.
        Some(mistake) => drop(worker.reconfigure(app, Err(mistake))),
        None => worker.reconfigure(app, Ok(&app.config.worker))?,
    }
    Ok(())
}
