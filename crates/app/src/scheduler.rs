//! What a server does by the clock: it fires schedules, and announces silences. Both follow edits to the config.

use spine_core::kinds::Destination;
use spine_digest::Setup;
use spine_jobs::Shipment;
use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use spine_core::{Error, Result, Time, error::LastFailure, text::counted};
use spine_digest::outline::Outline;
use spine_dispatch::schedule::{self, Action, Schedule};
use spine_timeline::now;

use crate::{app::App, live_config::LiveConfig};

const TICK: Duration = Duration::from_millis(250);
const SILENCE_TICK: Duration = Duration::from_secs(2);
/// After a slot could not be fired, or another server was at it.
const RETRY: Duration = Duration::from_secs(5);

pub(crate) fn watch_silences(live: &LiveConfig, url: &str, stop: &AtomicBool) {
    let (mut opened, mut failure) = (None, LastFailure::default());
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(SILENCE_TICK);
        let app = live.keep_open(&mut opened);
        let looked =
            app.and_then(|app| spine_digest::announce_silences(app, &app.config.digest_setup(url), now()));
        if let Some(error) = failure.news(looked) {
            tracing::warn!("silent agents are not being looked for: {error}");
        }
    }
}

#[derive(Default)]
struct Progress {
    /// The latest slot when it was last seen to, if it has been.
    done: Option<Option<Time>>,
    /// Each has its own thread, so that a long backup delays no digest.
    firing: Option<(Option<Time>, JoinHandle<Result<bool>>)>,
    not_before: Option<Instant>,
    failure: LastFailure,
}

pub(crate) fn fire_schedules(live: &LiveConfig, url: &str, stop: &AtomicBool) {
    let (mut all, mut config) = (HashMap::<String, Progress>::new(), live.get());
    while !stop.load(Ordering::Relaxed) {
        let before = std::mem::replace(&mut config, live.get());
        if !Arc::ptr_eq(&before, &config) {
            for progress in all.values_mut() {
                progress.done = None;
            }
        }
        for (name, schedule) in &config.schedules {
            let (progress, slot) = (all.entry(name.clone()).or_default(), schedule.latest(now()));
            if let Some((slot, firing)) = progress.firing.take_if(|(_, firing)| firing.is_finished()) {
                let fired = firing.join().unwrap_or_else(|_| Err(Error::new("it ended unexpectedly")));
                match fired {
                    Ok(true) => progress.done = Some(slot),
                    _ => progress.not_before = Some(Instant::now() + RETRY),
                }
                if let Some(error) = progress.failure.news(fired) {
                    tracing::warn!("the schedule {name} is waiting: {error}");
                }
            }
            if progress.firing.is_none()
                && live.mistake().is_none()
                && progress.done != Some(slot)
                && progress.not_before.is_none_or(|time| time <= Instant::now())
            {
                let (live, url, name) = (live.clone(), url.to_owned(), name.clone());
                progress.firing = Some((slot, thread::spawn(move || fire(&live, &url, &name))));
            }
        }
        thread::sleep(TICK);
    }
}

fn fire(live: &LiveConfig, url: &str, name: &str) -> Result<bool> {
    let app = live.open_unless_broken()?;
    let Some(schedule) = app.config.schedules.get(name) else { return Ok(false) };
    let setup = app.config.digest_setup(url);
    let to = schedule.notify.as_ref().or(setup.notify.as_ref());
    schedule::fire(&app, name, schedule, to, |key, by| match schedule.action() {
        Action::Ship => {
            let shipped = app.ship(Shipment {
                key: Some(key),
                ..Shipment::new(schedule.request(), schedule.job_options(), by)
            })?;
            Ok(shipped.first().map(|job| job.id.as_cycle()))
        }
        _ => routine(&app, name, schedule, &setup, to).map(|()| None),
    })
}

fn routine(
    app: &App,
    name: &str,
    schedule: &Schedule,
    setup: &Setup,
    to: Option<&Destination>,
) -> Result<()> {
    match schedule.action() {
        Action::Task | Action::Ship => Ok(()),
        Action::Digest => {
            spine_digest::issue(app, setup, to, &schedule.zone(), schedule.interval(now())).map(drop)
        }
        Action::Audit => {
            let report =
                spine_audit::look(&app.timeline, &app.config.audit, &spine_audit::Request::default())?;
            // Told before it is recorded, since findings that are recorded are no longer new.
            if let (Some(news), Some(to)) = (Outline::of_audit(&report), to) {
                spine_digest::send(app, to, news.for_chat(&setup.url))?;
            }
            spine_audit::record(&app.timeline, &report, &app.name, &format!("schedule:{name}"))
        }
        Action::Backup => match app.timeline.backup(schedule.to.as_deref().unwrap_or_default())?.faults.len()
        {
            0 => Ok(()),
            faults => Err(Error::new(format!("the backup lacks {}", counted(faults as u64, "blob")))
                .hint("`spine db verify` lists them.")),
        },
    }
}
