//! The fleet's workers, as their heartbeats show them.

use serde::Serialize;
use spine_core::{
    Payload, Result, Time,
    fold::Record,
    kinds::{WorkerHeartbeat, WorkerJoined, trace_of_host},
    time::brief,
};
use spine_timeline::{Query, now};

use crate::Host;

#[derive(Clone, Debug, Serialize)]
pub struct Sighting {
    /// The time of its latest heartbeat, by its own clock.
    pub seen: Time,
    /// It has missed three heartbeats, or said that it was stopping.
    pub silent: bool,
    #[serde(flatten)]
    pub beat: WorkerHeartbeat,
}

impl Sighting {
    pub fn answers_to(&self, on: &str) -> bool {
        self.beat.host == on || self.beat.offer.labels.iter().any(|label| label == on)
    }
}

impl Host {
    /// Every host that has had a worker, by name.
    pub fn workers(&self) -> Result<Vec<Sighting>> {
        self.worker_names()?.iter().filter_map(|host| self.worker(host).transpose()).collect()
    }

    pub(crate) fn worker_names(&self) -> Result<Vec<String>> {
        let joined = self.timeline.read(&Query::default().kinds(&[WorkerJoined::KIND]))?;
        let mut names: Vec<String> =
            joined.iter().filter_map(|event| Some(event.data.get("host")?.as_str()?.to_owned())).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub fn worker(&self, host: &str) -> Result<Option<Sighting>> {
        let beats = Query { trace: Some(trace_of_host(host)), ..Query::default() };
        let latest = self.timeline.read_full(&beats.kinds(&[WorkerHeartbeat::KIND]).newest(1))?;
        Ok(latest.first().and_then(|event| match event.payload()? {
            Payload::WorkerHeartbeat(beat) if beat.host == host => Some(Sighting {
                seen: event.at,
                silent: beat.stopped || beat.is_silent(event.at, now()),
                beat,
            }),
            _ => None,
        }))
    }

    /// A warning for an unfinished cycle whose host has gone quiet.
    pub(crate) fn silence_of(&self, record: &Record) -> Result<Option<String>> {
        let host = &record.queued.host;
        if record.finished.is_some() || self.is_under_way_here(record.id) {
            return Ok(None);
        }
        Ok(self.worker(host)?.filter(|worker| worker.silent).map(|worker| {
            format!(
                "the worker on {host} has been silent for {}; this cycle stays with that host, and is not run elsewhere",
                brief(now().since(worker.seen))
            )
        }))
    }
}
