//! Reading cycles back.

use spine_core::{
    CycleId, Error, Event, Payload, Receipt, Result, TraceId,
    fold::Record,
    kinds::{
        ApprovalRequested, CycleAssigned, CycleFinished, CycleQueued, LlmReported, MessageReceived,
        MessageSent, Notice, SessionImported, Tallied, ToolCompleted, ToolStarted, WorkspaceChanged,
    },
    text::one_line,
};
use spine_timeline::Query;

use crate::Host;

impl Host {
    /// The cycle that `text` names: `last`, a whole id, a unique prefix or suffix of one, a trace id, or an
    /// imported session's own id.
    pub fn find(&self, text: &str) -> Result<CycleId> {
        let wanted = text.trim().to_uppercase();
        let whole =
            wanted.parse::<CycleId>().ok().or_else(|| wanted.parse::<TraceId>().ok().map(CycleId::from));
        let matches = match whole.filter(|id| self.has_events(*id).unwrap_or(true)) {
            Some(id) => vec![id],
            None if wanted == "LAST" => self.timeline.cycles(Some(1))?,
            None if wanted.is_empty() => Vec::new(),
            None => self.ledger.fitting(&self.timeline, text.trim())?,
        };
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

    fn has_events(&self, id: CycleId) -> Result<bool> {
        let any = Query { limit: Some(1), ..Query::cycle(id) };
        Ok(self.is_dispatched(id)? || !self.timeline.read(&any)?.is_empty())
    }

    pub fn record(&self, id: CycleId) -> Result<Record> {
        let mut events = self.timeline.read(&Query::cycle(id).kinds(&[
            CycleQueued::KIND,
            CycleAssigned::KIND,
            CycleFinished::KIND,
        ]))?;
        if events.is_empty() {
            return self.imported_record(id);
        }
        if !events.iter().any(|event| event.kind == CycleFinished::KIND) {
            events = self.timeline.read(&Query::cycle(id))?;
        }
        // A lost blob must not take the whole receipt with it: its preview stands in.
        let lost: Vec<Error> =
            events.iter_mut().filter_map(|event| self.restore_for_fold(event).err()).collect();
        // One that is only out of reach is not lost.
        if let Some(error) = lost.iter().find(|error| error.outage) {
            return Err(error.clone());
        }
        let mut record = Record::of(&events).ok_or_else(|| unreadable(id))?;
        record.work.warnings.extend(lost.into_iter().map(|error| error.message));
        Ok(record)
    }

    /// A session has no frozen outcome and can be long, so only its two ends are read.
    fn imported_record(&self, id: CycleId) -> Result<Record> {
        /// Enough to get past a subagent's messages, or a stretch of thinking, in most sessions.
        const END: usize = 8;
        let of = |kind| Query::cycle(id).kinds(&[kind]);
        let mut events = self.timeline.read(&of(SessionImported::KIND))?;
        if events.is_empty() {
            return Err(Error::new(format!("{} is a trace, and not a cycle", id.trace()))
                .hint(format!("`spine events --cycle {}` shows its events.", id.trace())));
        }
        // Each file's events are in order. Several files' are not, and then all their messages are read.
        let end = (events.len() == 1).then_some(END);
        events.extend(self.timeline.read(&Query { limit: end, ..of(MessageSent::KIND) })?);
        for kind in [MessageSent::KIND, LlmReported::KIND, ToolStarted::KIND, ToolCompleted::KIND] {
            let reports = kind == LlmReported::KIND;
            events.extend(self.timeline.read(&Query {
                newest_first: true,
                limit: if reports { end } else { Some(1) },
                ..of(kind)
            })?);
        }
        events.extend(self.timeline.read(&of(Tallied::KIND))?);
        events.extend(self.timeline.read(&of(Notice::KIND).newest(END))?);
        events.extend(self.timeline.read(&Query {
            newest_first: true,
            limit: end,
            ..of(MessageReceived::KIND)
        })?);
        for event in events.iter_mut().filter(|event| event.kind.starts_with("message.")) {
            // Where a blob is lost, its preview stands in.
            self.timeline.restore(event).ok();
        }
        let mut record = Record::of(&events).ok_or_else(|| unreadable(id))?;
        record.work.tools = self.timeline.tool_counts(id)?;
        Ok(record)
    }

    /// Puts back the blobs that a receipt is made from, and leaves the rest, such as tool output.
    pub fn restore_for_fold(&self, event: &mut Event) -> Result<()> {
        let kinds = [
            CycleQueued::KIND,
            CycleAssigned::KIND,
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

    /// Whether a runner on this host has it, queued or running.
    pub fn is_under_way_here(&self, id: CycleId) -> bool {
        self.home.runs().join(id.to_string()).exists()
    }

    /// What `list` shows, newest first.
    pub fn listed(&self, limit: Option<usize>) -> Result<Vec<CycleId>> {
        self.ledger.listed(&self.timeline, limit)
    }

    /// Receipts, newest first.
    pub fn list(&self, limit: Option<usize>) -> Result<Vec<Receipt>> {
        self.listed(limit)?.into_iter().map(|id| self.full_receipt(id)).collect()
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

fn unreadable(id: CycleId) -> Error {
    Error::new(format!("cycle {id} cannot be read by this version"))
        .hint(format!("`spine events --cycle {id}` shows it raw."))
}
