//! `spine retry --failed`, and lifting a limit by hand.

use std::collections::HashMap;

use spine_core::{CycleId, Error, Request, Result, Status, Time, kinds::DigestResolved};
use spine_dispatch::{Order, Submission, start_dispatcher::wake_or_start};
use spine_runner::holds;
use spine_timeline::{
    derived::{CycleFilter, Stage},
    now,
};

use crate::app::App;

/// A failed cycle, with its new cycle or why there is none.
pub type Redone = (CycleId, Result<CycleId, Error>);

impl App {
    /// Retries each cycle that has failed since then and that nobody has taken up, oldest first. One that waited for another
    /// now waits for that one's retry.
    pub fn retry_failed(&self, since: Time, changes: &Request, by: &str) -> Result<Vec<Redone>> {
        let filter = CycleFilter {
            stage: Some(Stage::Ended(Status::Failed)),
            finished_since: Some(since),
            not_followed: true,
            host: self.has_role().then(|| self.name.clone()),
            ..CycleFilter::default()
        };
        let mut ids = Vec::from_iter(
            self.ledger.cycles(&self.timeline, &filter, None)?.into_iter().map(|head| head.id),
        );
        ids.sort();
        let (mut redone, mut retries) = (Vec::new(), HashMap::<String, String>::new());
        for id in ids {
            let record = self.record(id)?;
            let (links, spec) = (&record.queued.links, &record.queued.spec);
            // A parent, a job, another client or Spine itself answers for these.
            let is_anothers =
                links.parent.is_some() || links.job.is_some() || links.tapped || links.outside_projects;
            if is_anothers || spine_cycles::has_event(&self.timeline, id, DigestResolved::KIND)? {
                continue;
            }
            let renewed = |old: String| retries.get(&old).cloned().unwrap_or(old);
            let after = spec
                .after
                .iter()
                .map(|earlier| renewed(earlier.to_string()))
                .chain(changes.after.clone())
                .collect();
            let changes = Request {
                after,
                from: changes.from.clone().or(spec.from.clone().map(renewed)),
                ..changes.clone()
            };
            let retry =
                self.submit(Submission::new(Order::Retry(id, changes), by)).map(|submitted| submitted.id);
            retries.extend(retry.iter().map(|retry| (id.to_string(), retry.to_string())));
            redone.push((id, retry));
        }
        Ok(redone)
    }

    /// Lets this host's queued cycles try an agent again, as after a change of plan. False if it was not held.
    pub fn lift_limit(&self, agent: &str) -> Result<bool> {
        self.agent_config(agent)?;
        let was_held = holds::lift(&self.home, now(), |hold| hold.agent == agent);
        wake_or_start(self).map(|()| was_held)
    }

    /// The agents' limits. For this host, the queue's own holds say whether one still stands.
    pub fn limits(&self) -> Result<Vec<spine_cycles::limits::AgentLimits>> {
        let (mut all, held) =
            (spine_cycles::limits::limits(&self.timeline, now())?, holds::current(&self.home, now()));
        for limits in all.iter_mut().filter(|limits| limits.host == self.name) {
            limits.limited_until.take_if(|_| !held.iter().any(|hold| hold.agent == limits.agent));
        }
        Ok(all)
    }
}
