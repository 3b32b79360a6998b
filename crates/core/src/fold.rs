//! A cycle's record, as a fold over its events.

use std::collections::BTreeSet;

use crate::{
    CycleId, Event, Payload, Reason, Receipt, Spend, Status, Time,
    event::ORDER_KEY,
    evidence::Evidence,
    kinds::{
        CheckCompleted, CheckStarted, CycleFinished, CycleQueued, Level, Purpose, QuestionAsked, ToolStatus,
    },
    provider::Cause,
    receipt::{ConfigPair, Work},
    waiting::{WaitKind, WaitingFor},
};

/// A receipt lists this many distinct warnings. The timeline keeps all of them.
const MAX_WARNINGS: usize = 20;

#[derive(Clone, Debug)]
pub struct Record {
    pub id: CycleId,
    pub queued_at: Time,
    pub queued: CycleQueued,
    pub work: Work,
    pub finished: Option<(Time, CycleFinished)>,
    /// The latest reason that was given for its being queued.
    pub queued_because: Option<WaitingFor>,
    /// Since when it has had no process, if it is paused.
    pub paused_at: Option<Time>,
    /// The agent has said something since it was last given a message.
    pub has_replied: bool,
    /// Tool calls that have started and not ended.
    pub open_tools: BTreeSet<String>,
    /// An answer can be folded before its request, since it comes from another writer.
    answered: BTreeSet<String>,
}

impl Record {
    pub fn new(id: CycleId, queued_at: Time, queued: CycleQueued) -> Self {
        let (open_tools, answered) = Default::default();
        Self {
            id,
            queued_at,
            queued,
            work: Work::default(),
            finished: None,
            queued_because: None,
            paused_at: None,
            has_replied: false,
            open_tools,
            answered,
        }
    }

    /// Folds events that have their blobs in place. `None` if none of them queues a cycle.
    pub fn of(events: &[Event]) -> Option<Self> {
        let first = events.iter().find(|event| event.kind == CycleQueued::KIND)?;
        let Some(Payload::CycleQueued(queued)) = first.payload() else { return None };
        let mut record = Self::new(first.cycle()?, first.at, queued);
        let mut ordered: Vec<&Event> = events.iter().collect();
        // The runner's order wins over commit order. Other writers' events follow, with the outcome last.
        ordered.sort_by_key(|event| {
            let order = event.data.get(ORDER_KEY).and_then(|order| order.as_u64());
            (event.kind == CycleFinished::KIND, order.unwrap_or(u64::MAX), event.seq)
        });
        for event in ordered {
            if let Some(payload) = event.payload() {
                record.apply(event.at, &payload);
            }
        }
        Some(record)
    }

    pub fn apply(&mut self, at: Time, payload: &Payload) {
        if self.finished.is_some() {
            return;
        }
        let work = &mut self.work;
        match payload {
            Payload::CycleAssigned(claim) => {
                let sent = std::mem::replace(&mut self.queued, claim.queued.clone());
                // An older worker leaves them out.
                if self.queued.spec.labels.is_empty() {
                    self.queued.spec.labels = sent.spec.labels;
                }
            }
            Payload::CycleStarted(started) => {
                work.started_at = Some(at);
                work.base.clone_from(&started.base);
            }
            Payload::CycleFinished(finished) => {
                *work = finished.work.clone();
                self.finished = Some((at, finished.clone()));
                if let Some(last) =
                    work.handovers.last().filter(|last| last.to.agent != self.queued.spec.agent)
                {
                    self.queued.spec.hand_to(&last.to);
                }
            }
            Payload::CyclePaused(paused) => {
                (self.paused_at, self.queued_because) = (Some(at), Some(paused.waiting_for.clone()));
            }
            Payload::CycleResumed(_) => work.end_pause(self.paused_at.take(), at),
            Payload::Handover(handover) => {
                self.queued.spec.hand_to(&handover.to);
                (work.session_id, work.effective, work.enforced_by) = (None, None, None);
                work.handovers.push(handover.clone());
            }
            Payload::QuestionAsked(question) => work.questions.push(question.clone()),
            Payload::QuestionAnswered(answer) => {
                if let Some(question) = work
                    .questions
                    .iter_mut()
                    .find(|question| question.number == answer.number && question.is_open())
                {
                    (question.answer, question.answered_by) =
                        (Some(answer.text.clone()), Some(answer.by.clone()));
                }
            }
            Payload::Notice(notice) => {
                // The dispatcher's notices are folded last, those from before a pause too.
                if notice.waiting_for.is_some() && Some(at) >= self.paused_at {
                    self.queued_because.clone_from(&notice.waiting_for);
                }
                let is_new = work.warnings.len() < MAX_WARNINGS && !work.warnings.contains(&notice.message);
                if notice.level == Level::Warning && is_new {
                    work.warnings.push(notice.message.clone());
                }
            }
            Payload::AgentConfigured(configured) => {
                work.session_id = Some(configured.session_id.clone());
                work.provider.clone_from(&configured.provider);
                work.effective = Some(configured.effective.clone());
            }
            Payload::SandboxProbed(probe) => work.enforced_by.clone_from(&probe.enforced_by),
            Payload::MessageSent(message) => {
                work.turns += 1;
                self.has_replied = false;
                work.fixes += u32::from(message.purpose == Purpose::Fix);
            }
            Payload::MessageReceived(message) => {
                if !message.reasoning && message.subagent.is_none() {
                    work.answer = Some(message.text.clone());
                    self.has_replied = true;
                }
            }
            Payload::ToolStarted(tool) => {
                work.tools.calls += 1;
                self.open_tools.insert(tool.tool_use_id.clone());
            }
            Payload::ToolCompleted(tool) => {
                self.open_tools.remove(&tool.tool_use_id);
                work.tools.failed += u64::from(tool.status == ToolStatus::Failed);
                work.tools.denied += u64::from(tool.status == ToolStatus::Denied);
            }
            Payload::ApprovalRequested(request) => {
                if !self.answered.contains(&request.approval_id) {
                    work.approvals.pending.push(request.clone());
                }
            }
            Payload::ApprovalAnswered(answer) => {
                if self.answered.insert(answer.approval_id.clone()) {
                    work.approvals.count(answer);
                }
            }
            Payload::WorkspaceChanged(changed) => work.changes = changed.changes.clone(),
            Payload::CheckStarted(CheckStarted { of, .. })
            | Payload::CheckCompleted(CheckCompleted { of, .. })
                if of.experiment.is_some() => {}
            Payload::CheckStarted(check) => match (check.index, check.of.setup) {
                (0, true) => work.setup.clear(),
                (0, false) => (work.checks, work.checked_tree) = (Vec::new(), check.of.tree.clone()),
                _ => {}
            },
            Payload::CheckCompleted(check) if check.of.setup => work.setup.push(check.result.clone()),
            Payload::CheckCompleted(check) => work.checks.push(check.result.clone()),
            // No `_`, so that a new kind does not compile until it is folded or listed here.
            Payload::CycleQueued(_)
            | Payload::ProviderFailed(_)
            | Payload::ProviderUsage(_)
            | Payload::TurnStarted(_)
            | Payload::TurnCompleted(_)
            | Payload::ToolOutput(_)
            | Payload::CancelRequested(_)
            | Payload::SteerRequested(_)
            | Payload::DelegationRequested(_)
            | Payload::DispatchReserved(_)
            | Payload::ChildDispatched(_)
            | Payload::FailureSeen(_)
            | Payload::HookAttempted(_)
            | Payload::LlmReported(_)
            | Payload::JobQueued(_)
            | Payload::JobAssigned(_)
            | Payload::JobStep(_)
            | Payload::JobExamined(_)
            | Payload::JobMerging(_)
            | Payload::JobPublished(_)
            | Payload::JobState(_)
            | Payload::JobCommand(_)
            | Payload::AuditFound(_)
            | Payload::AuditFixed(_)
            | Payload::AuditVanished(_)
            | Payload::AuditCompleted(_)
            | Payload::WikiPublished(_)
            | Payload::SessionImported(_)
            | Payload::OtelSpan(_)
            | Payload::OtelLog(_)
            | Payload::TokenIssued(_)
            | Payload::TokenRevoked(_)
            | Payload::ChatReceived(_)
            | Payload::ChatAsked(_)
            | Payload::ChatHandled(_)
            | Payload::ChatWatches(_)
            | Payload::ChatDue(_)
            | Payload::ChatSent(_)
            | Payload::ChatDelivered(_)
            | Payload::ChatSettled(_)
            | Payload::ChatMoved(_)
            | Payload::ChatNotifySet(_)
            | Payload::ScheduleAdded(_)
            | Payload::ScheduleFired(_)
            | Payload::FleetSilent(_)
            | Payload::FleetRecovered(_)
            | Payload::DigestIssued(_)
            | Payload::DigestResolved(_)
            | Payload::WorkerJoined(_)
            | Payload::WorkerHeartbeat(_)
            | Payload::Pruned(_)
            | Payload::Tallied(_) => {}
        }
        if let (Some(base), Some(worktree)) = (&self.work.base, &mut self.queued.spec.worktree) {
            worktree.base.clone_from(base);
        }
    }

    /// Whether it was sent to a worker, and none has taken it.
    pub fn awaits_worker(&self) -> bool {
        self.finished.is_none() && self.queued.links.request.is_some()
    }

    pub fn open_question(&self) -> Option<&QuestionAsked> {
        self.work.questions.iter().find(|question| question.is_open() && self.finished.is_none())
    }

    pub fn status(&self) -> Status {
        match &self.finished {
            Some((_, finished)) => finished.status,
            None if self.paused_at.is_some()
                || self.open_question().is_some()
                || !self.work.approvals.pending.is_empty() =>
            {
                Status::Waiting
            }
            None if self.work.started_at.is_some() => Status::Running,
            None => Status::Queued,
        }
    }

    pub fn waiting_for(&self) -> Option<WaitingFor> {
        match self.status() {
            Status::Queued if self.awaits_worker() => self.queued_because.clone().or_else(|| {
                Some(WaitingFor::new(
                    WaitKind::Place,
                    format!("no worker of {} has taken it yet", self.queued.host),
                ))
            }),
            Status::Queued => self.queued_because.clone(),
            Status::Waiting if !self.work.approvals.pending.is_empty() => {
                Some(WaitingFor::new(WaitKind::Approval, "a person must answer what it asks"))
            }
            Status::Waiting => match (self.open_question(), self.queued_because.clone()) {
                (Some(question), _) => Some(WaitingFor::answer(&question.text)),
                (None, Some(why)) if !why.needs_a_person() => Some(why),
                (None, _) => Some(WaitingFor::new(
                    WaitKind::Place,
                    "it has its answer, and goes on when there is a place",
                )),
            },
            Status::Running | Status::Completed | Status::Failed | Status::Cancelled | Status::Imported => {
                None
            }
        }
    }

    pub fn receipt(&self, spend: Spend) -> Receipt {
        let (spec, work) = (&self.queued.spec, self.work.clone());
        let finished = self.finished.as_ref().map(|(_, finished)| finished);
        let reported_model = work.effective.as_ref().and_then(|effective| effective.model.clone());
        // The first release stored both for cycles that had failed.
        let completed = self.status() == Status::Completed;
        let verified = completed && finished.is_some_and(|finished| finished.verified);
        let is_graded = finished.is_some() && self.status() != Status::Imported;
        let evidence = is_graded
            .then(|| work.evidence.unwrap_or_else(|| Evidence::without_experiments(&work.checks, verified)));
        Receipt {
            id: self.id,
            status: self.status(),
            reason: finished.and_then(|finished| finished.reason),
            cause: finished
                .filter(|finished| finished.reason == Some(Reason::AgentError))
                .map(|_| work.cause.unwrap_or(Cause::Other)),
            error: finished.and_then(|finished| finished.error.clone()),
            hint: finished.and_then(|finished| finished.hint.clone()),
            waiting_for: self.waiting_for(),
            verified,
            evidence,
            agent: spec.agent.clone(),
            driver: spec.driver,
            provider: work.provider,
            model: reported_model.or_else(|| spec.settings.model.clone()),
            host: self.queued.host.clone(),
            requested_by: self.queued.requested_by.clone(),
            parent: self.queued.links.parent,
            continues: self.queued.links.continues,
            retries: self.queued.links.retries,
            after: spec.after.clone(),
            from: spec.from.clone(),
            labels: spec.labels.clone(),
            project: self.queued.links.project.clone(),
            trace_id: self.id.trace(),
            root_span_id: self.id.root_span(),
            session_id: work.session_id,
            queued_at: self.queued_at,
            started_at: work.started_at,
            finished_at: self.finished.as_ref().map(|(at, _)| *at),
            prompt: spec.prompt.clone(),
            config: ConfigPair { requested: spec.settings.clone(), effective: work.effective },
            enforced_by: work.enforced_by,
            answer: work.answer,
            changes: work.changes,
            worktree: spec.worktree.clone(),
            commit: work.commit,
            merge: if completed { work.merge } else { None },
            setup: work.setup,
            checked_tree: work.checked_tree,
            checks: work.checks,
            fixes: work.fixes,
            tools: work.tools,
            approvals: work.approvals,
            questions: work.questions,
            handovers: work.handovers,
            paused_ms: work.paused_ms,
            spend,
            estimates: Vec::new(),
            usage_complete: finished.is_some_and(|finished| finished.usage_complete),
            warnings: work.warnings,
            fingerprint: work.fingerprint,
            repeats: work.repeats,
            repeated: None,
            tree: None,
            unsettled_children: Vec::new(),
            job: self.queued.links.job,
            role: self.queued.links.role,
        }
    }
}
