//! What a server does by the clock: it fires schedules, and announces silences. Both follow edits to the config.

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
use spine_digest::{Setup, outline::Outline};
use spine_runner::{
    Home, Host,
    schedule::{Job, Schedule},
};
use spine_timeline::now;

use crate::{
    config::{self, Config},
    output,
    routine::settings,
};

const TICK: Duration = Duration::from_millis(250);
const SILENCE_TICK: Duration = Duration::from_secs(2);
/// After a slot could not be fired, or another server was at it.
const RETRY: Duration = Duration::from_secs(5);

/// The config as it last was without a mistake.
struct Current {
    home: Home,
    url: String,
    saved: Option<Time>,
    setup: Setup,
}

impl Current {
    /// True if it has changed.
    fn refresh(&mut self) -> Result<bool> {
        let file = &self.home.config_file;
        if std::mem::replace(&mut self.saved, settings::saved(file)) == self.saved {
            return Ok(false);
        }
        self.setup = settings::setup(&Config::load(file)?, file, &self.url);
        Ok(true)
    }
}

pub fn start(home: &Home, setup: &Setup, stop: &Arc<AtomicBool>) {
    for keep in [fire_schedules, watch_silences] {
        let current = Current {
            home: home.clone(),
            url: setup.url.clone(),
            saved: Some(setup.saved),
            setup: setup.clone(),
        };
        let stop = Arc::clone(stop);
        thread::spawn(move || keep(current, &stop));
    }
}

fn watch_silences(mut current: Current, stop: &AtomicBool) {
    let (mut host, mut failure) = (None::<Host>, LastFailure::default());
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(SILENCE_TICK);
        let mut step = || {
            if current.refresh().unwrap_or(false) || host.is_none() {
                host = None;
                host = Some(config::open_at(current.home.clone())?);
            }
            host.iter().try_for_each(|host| spine_digest::announce_silences(host, &current.setup, now()))
        };
        if let Some(error) = failure.news(step()) {
            output::warning(&format!("silent agents are not being looked for: {error}"));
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

fn fire_schedules(mut current: Current, stop: &AtomicBool) {
    let mut all: HashMap<String, Progress> = HashMap::new();
    while !stop.load(Ordering::Relaxed) {
        match current.refresh() {
            Ok(true) => all.values_mut().for_each(|progress| progress.done = None),
            Ok(false) => {}
            Err(error) => output::warning(&format!("no schedule fires until the config is mended: {error}")),
        }
        for (name, schedule) in &current.setup.schedules {
            let (progress, slot) = (all.entry(name.clone()).or_default(), schedule.latest(now()));
            if let Some((slot, firing)) = progress.firing.take_if(|(_, firing)| firing.is_finished()) {
                let fired = firing.join().unwrap_or_else(|_| Err(Error::new("it ended unexpectedly")));
                match fired {
                    Ok(true) => progress.done = Some(slot),
                    _ => progress.not_before = Some(Instant::now() + RETRY),
                }
                if let Some(error) = progress.failure.news(fired) {
                    output::warning(&format!("the schedule {name} is waiting: {error}"));
                }
            }
            if progress.firing.is_none()
                && progress.done != Some(slot)
                && progress.not_before.is_none_or(|time| time <= Instant::now())
            {
                let (home, setup, name, schedule) =
                    (current.home.clone(), current.setup.clone(), name.clone(), schedule.clone());
                progress.firing = Some((slot, thread::spawn(move || fire(home, &setup, &name, &schedule))));
            }
        }
        thread::sleep(TICK);
    }
}

fn fire(home: Home, setup: &Setup, name: &str, schedule: &Schedule) -> Result<bool> {
    let (host, to) = (config::open_at(home)?, schedule.notify.as_ref().or(setup.notify.as_ref()));
    host.fire(name, schedule, to, || match schedule.job() {
        Job::Task => Ok(()),
        Job::Digest => {
            spine_digest::issue(&host, setup, to, &schedule.zone(), schedule.interval(now())).map(drop)
        }
        Job::Audit => {
            let config = Config::load(&host.home.config_file)?.audit;
            let report = spine_audit::look(&host.timeline, &config, &spine_audit::Request::default())?;
            // Told before it is recorded, since findings that are recorded are no longer new.
            Outline::of_audit(&report)
                .zip(to)
                .into_iter()
                .try_for_each(|(news, to)| spine_digest::send(&host, to, news.for_chat(&setup.url)))?;
            spine_audit::record(&host.timeline, &report, &host.name, &format!("schedule:{name}"))
        }
        Job::Backup => match host.timeline.backup(schedule.to.as_deref().unwrap_or_default())?.faults.len() {
            0 => Ok(()),
            faults => Err(Error::new(format!("the backup lacks {}", counted(faults as u64, "blob")))
                .hint("`spine db verify` lists them.")),
        },
    })
}
