//! The fleet's workers, as their heartbeats show them.

use serde::Serialize;
use spine_core::{
    Payload, Result, Time,
    kinds::{WorkerHeartbeat, WorkerJoined, trace_of_host},
    time::brief,
};
use spine_timeline::{Query, Timeline, now};

#[derive(Clone, Debug, Serialize)]
pub struct WorkerStatus {
    /// The time of its latest heartbeat, by its own clock.
    pub seen: Time,
    /// It has missed three heartbeats, or said that it was stopping.
    pub silent: bool,
    #[serde(flatten)]
    pub beat: WorkerHeartbeat,
}

impl WorkerStatus {
    /// Why it takes no cycle, although it is there.
    pub fn trouble(&self) -> Option<String> {
        let trouble = self.beat.trouble.as_ref().filter(|_| !self.silent)?;
        Some(format!("the worker on {} takes no cycle until its config is mended: {trouble}", self.beat.host))
    }

    pub fn answers_to(&self, on: &str) -> bool {
        self.beat.host == on || self.beat.offer.labels.iter().any(|label| label == on)
    }
}

/// Every host that has had a worker, by name.
pub fn workers(timeline: &Timeline) -> Result<Vec<WorkerStatus>> {
    worker_names(timeline)?.iter().filter_map(|host| worker(timeline, host).transpose()).collect()
}

pub fn worker_names(timeline: &Timeline) -> Result<Vec<String>> {
    let joined = timeline.read(&Query::default().kinds(&[WorkerJoined::KIND]))?;
    let mut names: Vec<String> =
        joined.iter().filter_map(|event| Some(event.data.get("host")?.as_str()?.to_owned())).collect();
    names.sort();
    names.dedup();
    Ok(names)
}

pub fn worker(timeline: &Timeline, host: &str) -> Result<Option<WorkerStatus>> {
    let beats = Query { trace: Some(trace_of_host(host)), ..Query::default() };
    let latest = timeline.read_full(&beats.kinds(&[WorkerHeartbeat::KIND]).newest(1))?;
    Ok(latest.first().and_then(|event| match event.payload()? {
        Payload::WorkerHeartbeat(beat) if beat.host == host => Some(WorkerStatus {
            seen: event.at,
            silent: beat.stopped || beat.is_silent(event.at, now()),
            beat,
        }),
        _ => None,
    }))
}

/// Warnings for an unfinished cycle that is for, or on, the worker with this name or label.
pub fn warnings(timeline: &Timeline, name: &str, is_queued: bool) -> Result<Vec<String>> {
    let named = worker(timeline, name)?;
    if let Some(worker) = named.as_ref().filter(|worker| worker.silent) {
        return Ok(vec![format!(
            "the worker on {name} has been silent for {}; this cycle stays with that host, and is not run elsewhere",
            brief(now().since(worker.seen))
        )]);
    }
    let candidates = match named {
        _ if !is_queued => Vec::new(),
        Some(worker) => vec![worker],
        None => workers(timeline)?,
    };
    Ok(candidates.iter().filter(|worker| worker.answers_to(name)).filter_map(WorkerStatus::trouble).collect())
}
