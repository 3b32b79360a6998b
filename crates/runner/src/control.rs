//! Requests to a running cycle. They are events, so they work from any process and need no server.

use std::time::{Duration, Instant};

use spine_core::{
    CycleId, Error, Fact, Result,
    fold::Record,
    kinds::{ApprovalAnswered, ApprovalRequested, CancelRequested, CycleFinished, SteerRequested},
};
use spine_timeline::{Query, now};

use crate::{Host, MAX_PROMPT_BYTES, cycle::new_id};

impl Host {
    /// Answers an approval. False if someone else answered first.
    pub fn answer(&self, id: CycleId, approval_id: &str, allow: bool, by: &str) -> Result<bool> {
        let answer = ApprovalAnswered { approval_id: approval_id.to_owned(), allow, by: by.to_owned() };
        self.timeline.claim(Fact::once(id, approval_id, now(), &answer.into()))
    }

    /// Answers the approval named, or else the only one that is waiting, and returns it.
    pub fn decide(
        &self,
        id: CycleId,
        approval_id: Option<&str>,
        allow: bool,
        by: &str,
    ) -> Result<ApprovalRequested> {
        let (short, mut pending) = (id.short(), self.running_record(id)?.work.approvals.pending);
        pending.retain(|request| approval_id.is_none_or(|wanted| wanted == request.approval_id));
        let request = match <[ApprovalRequested; 1]>::try_from(pending) {
            Ok([request]) => request,
            Err(none) if none.is_empty() => {
                return Err(Error::new(format!(
                    "cycle {short} is not waiting for {} approval",
                    if approval_id.is_some() { "that" } else { "an" }
                ))
                .hint(format!("Someone may have answered first: see `spine follow {short}`.")));
            }
            Err(several) => {
                let error = Error::new(format!(
                    "cycle {short} is waiting for {} approvals; name one with --approval",
                    several.len()
                ));
                return Err(several.iter().fold(error, |error, request| {
                    error.hint(format!(
                        "{}  {}",
                        request.approval_id,
                        spine_core::text::one_line(&request.action, 80)
                    ))
                }));
            }
        };
        if self.answer(id, &request.approval_id, allow, by)? {
            return Ok(request);
        }
        Err(Error::new("someone else answered that approval first")
            .hint(format!("`spine follow {short}` shows their answer.")))
    }

    pub fn steer(&self, id: CycleId, text: &str, by: &str) -> Result<()> {
        self.timeline.claim(self.steering(id, text, by)?).map(drop)
    }

    pub(crate) fn steering(&self, id: CycleId, text: &str, by: &str) -> Result<Fact> {
        if text.trim().is_empty() || text.len() > MAX_PROMPT_BYTES {
            return Err(Error::new("the text is empty, or over 1 MiB")
                .hint("Say what the agent should do differently."));
        }
        self.running_record(id)?;
        let steer = SteerRequested { text: text.to_owned(), by: by.to_owned() };
        Ok(Fact::once(id, &new_id().to_string(), now(), &steer.into()))
    }

    /// Cancels a cycle and its descendants. For one that has finished, only those.
    pub fn cancel(&self, id: CycleId, by: &str) -> Result<()> {
        match self.running_record(id) {
            Ok(_) => self.request_cancel(id, by),
            Err(error) if self.has_finished(id)? && self.tree_has_finished(id)? => Err(error),
            // Noted on it too, so that their receipts do not continue it.
            Err(_) if self.has_finished(id)? => {
                self.request_cancel(id, by).and_then(|()| self.cancel_children(id, by))
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn request_cancel(&self, id: CycleId, by: &str) -> Result<()> {
        self.timeline.claim(Fact::once(id, "", now(), &CancelRequested { by: by.to_owned() }.into()))?;
        self.withdraw(id, by)
    }

    pub(crate) fn cancel_children(&self, id: CycleId, by: &str) -> Result<()> {
        for child in self.children(id)? {
            // A worker can call any cycle its child, so the child must agree.
            if !self.tree_has_finished(child)? && self.record(child)?.queued.links.owner() == Some(id) {
                self.request_cancel(child, by)?;
                self.cancel_children(child, by)?;
            }
        }
        Ok(())
    }

    pub(crate) fn was_cancelled(&self, id: CycleId) -> Result<bool> {
        Ok(!self.timeline.read(&Query::cycle(id).kinds(&[CancelRequested::KIND]))?.is_empty())
    }

    /// Whether a cycle and all its descendants have.
    pub fn tree_has_finished(&self, id: CycleId) -> Result<bool> {
        self.children(id)?
            .into_iter()
            .try_fold(self.has_finished(id)?, |all, child| Ok(all && self.tree_has_finished(child)?))
    }

    pub fn has_finished(&self, id: CycleId) -> Result<bool> {
        if !self.is_dispatched(id)? {
            return Ok(true);
        }
        self.close_if_lost(id)?;
        Ok(!self.timeline.read(&Query::cycle(id).kinds(&[CycleFinished::KIND]))?.is_empty())
    }

    /// Waits for `done`, such as [`Self::has_finished`]. False if it does not hold by `deadline`.
    pub fn await_until(
        &self,
        done: fn(&Self, CycleId) -> Result<bool>,
        id: CycleId,
        deadline: Instant,
    ) -> Result<bool> {
        while !done(self, id)? {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(true)
    }

    pub(crate) fn require_dispatched(&self, id: CycleId) -> Result<()> {
        let imported = || {
            Error::new(format!("{} was imported, so Spine never ran it", id.short()))
                .hint("Start a cycle with `spine run`.")
        };
        self.is_dispatched(id)?.then_some(()).ok_or_else(imported)
    }

    fn running_record(&self, id: CycleId) -> Result<Record> {
        self.require_dispatched(id)?;
        let (short, record) = (id.short(), self.settled_record(id)?);
        if record.finished.is_some() {
            return Err(Error::new(format!("cycle {short} has already finished ({})", record.status()))
                .hint(format!(
                    "Go on with `spine continue {short} TEXT`, or start afresh with `spine retry {short}`."
                )));
        }
        if record.queued.links.tapped {
            return Err(Error::new(format!("Spine only listens to cycle {short}"))
                .hint("Control it from the client that started it."));
        }
        Ok(record)
    }
}
