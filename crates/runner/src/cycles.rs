//! Reading cycles back.

use spine_core::{
    CycleId, Error, Event, Payload, Receipt, Result,
    fold::Record,
    kinds::{ApprovalRequested, CycleFinished, CycleQueued, MessageReceived, WorkspaceChanged},
    text::one_line,
};
use spine_timeline::Query;

use crate::Host;

impl Host {
    /// The cycle that `text` names: `last`, a whole id, or a unique prefix or suffix of one.
    pub fn find(&self, text: &str) -> Result<CycleId> {
        let wanted = text.trim().to_uppercase();
        let mut matches = match wanted.parse::<CycleId>() {
            Ok(id) => self
                .timeline
                .read(&Query::cycle(id).kinds(&[CycleQueued::KIND]))?
                .iter()
                .map(|_| id)
                .collect(),
            Err(_) if wanted == "LAST" => self.timeline.cycles(Some(1))?,
            Err(_) => self.timeline.cycles(None)?,
        };
        matches.retain(|id| {
            let id = id.to_string();
            wanted == "LAST" || (!wanted.is_empty() && (id.starts_with(&wanted) || id.ends_with(&wanted)))
        });
        let text = one_line(text, 40);
        match matches[..] {
            [id] => Ok(id),
            [] if wanted == "LAST" => {
                Err(Error::new("there are no cycles yet").hint("Start one with `spine run`."))
            }
            [] => {
                Err(Error::new(format!("no cycle has the id `{text}`")).hint("`spine list` shows the ids."))
            }
            [first, second, ..] => Err(Error::new(format!("`{text}` fits {} cycles", matches.len()))
                .hint(format!("Give more of the id, such as {} or {}.", first.short(), second.short()))),
        }
    }

    pub fn record(&self, id: CycleId) -> Result<Record> {
        let mut events =
            self.timeline.read(&Query::cycle(id).kinds(&[CycleQueued::KIND, CycleFinished::KIND]))?;
        if !events.iter().any(|event| event.kind == CycleFinished::KIND) {
            events = self.timeline.read(&Query::cycle(id))?;
        }
        // A lost blob must not take the whole receipt with it: its preview stands in.
        let lost: Vec<Error> =
            events.iter_mut().filter_map(|event| self.restore_for_fold(event).err()).collect();
        let mut record = Record::of(&events).ok_or_else(|| {
            Error::new(format!("cycle {id} cannot be read by this version"))
                .hint(format!("`spine events --cycle {id}` shows it raw."))
        })?;
        record.work.warnings.extend(lost.into_iter().map(|error| error.message));
        Ok(record)
    }

    /// Puts back the blobs that a receipt is made from, and leaves the rest, such as tool output.
    pub fn restore_for_fold(&self, event: &mut Event) -> Result<()> {
        let kinds = [
            CycleQueued::KIND,
            CycleFinished::KIND,
            MessageReceived::KIND,
            ApprovalRequested::KIND,
            WorkspaceChanged::KIND,
        ];
        if kinds.contains(&event.kind.as_str()) { self.timeline.restore(event) } else { Ok(()) }
    }

    pub fn receipt(&self, id: CycleId) -> Result<Receipt> {
        Ok(self.settled_record(id)?.receipt(self.ledger.cycle_spend(&self.timeline, id)?))
    }

    /// Whether Spine was asked to run it, as it was not for an imported session or an outside trace.
    pub fn is_dispatched(&self, id: CycleId) -> Result<bool> {
        Ok(!self.timeline.read(&Query::cycle(id).kinds(&[CycleQueued::KIND]))?.is_empty())
    }

    /// What `list` shows, newest first.
    pub fn listed(&self, limit: Option<usize>) -> Result<Vec<CycleId>> {
        self.timeline.cycles(limit)
    }

    /// Receipts, newest first.
    pub fn list(&self, limit: Option<usize>) -> Result<Vec<Receipt>> {
        self.timeline.cycles(limit)?.into_iter().map(|id| self.receipt(id)).collect()
    }

    /// What the cycle changed, with the patch. `None` until its agent has stopped.
    pub fn changes(&self, id: CycleId) -> Result<Option<WorkspaceChanged>> {
        let latest = self.timeline.read_full(&Query::cycle(id).kinds(&[WorkspaceChanged::KIND]).newest(1))?;
        Ok(match latest.first().and_then(|event| event.payload()) {
            Some(Payload::WorkspaceChanged(changed)) => Some(changed),
            _ => None,
        })
    }
}
