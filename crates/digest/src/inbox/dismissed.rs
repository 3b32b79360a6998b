//! What people have taken off the inbox.

use std::collections::HashMap;

use spine_core::{CycleId, Payload, Result, Time, kinds::DigestResolved};
use spine_timeline::{Query, Timeline};

/// When each was last dismissed.
#[derive(Default)]
pub(super) struct Dismissed {
    traces: HashMap<CycleId, Time>,
    tasks: HashMap<String, Time>,
}

impl Dismissed {
    pub fn read(timeline: &Timeline) -> Result<Self> {
        let mut dismissed = Self::default();
        for event in timeline.read(&Query::default().kinds(&[DigestResolved::KIND]))? {
            dismissed.traces.extend(event.cycle().map(|id| (id, event.at)));
            if let Some(Payload::DigestResolved(resolved)) = event.payload() {
                dismissed.tasks.insert(resolved.thread, event.at);
            }
        }
        Ok(dismissed)
    }

    /// A job that stops again after it was dismissed is news.
    pub fn covers(&self, id: CycleId, stopped: Time) -> bool {
        self.traces.get(&id).is_some_and(|at| *at >= stopped)
    }

    pub fn has_task(&self, task: &str, failed: Time) -> bool {
        self.tasks.get(task).is_some_and(|at| *at >= failed)
    }
}
