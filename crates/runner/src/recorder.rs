//! Turns what happens in a cycle into events: numbered, placed in the span tree, and committed in batches.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
    mem,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use spine_core::{
    Event, Fact, Payload, Result, Seq, SpanId, Status,
    event::ORDER_KEY,
    evidence::Evidence,
    fold::Record,
    grade::Grade,
    kinds::{
        CheckCompleted, CheckStarted, CycleFinished, CycleStarted, Level, ToolCompleted, ToolOutput,
        ToolStatus, Writer,
    },
    text::tail,
};
use spine_timeline::{Spool, Timeline, now, offline::retry_while_offline};

use crate::{run_folder::RunFolder, stop::Stop};

/// The longest that an ordinary event waits for its commit.
const BATCH_TIME: Duration = Duration::from_millis(40);
/// Live output is kept as the last few lines, once a second. A call's whole output comes with its end.
const OUTPUT_TIME: Duration = Duration::from_secs(1);
const OUTPUT_BYTES: usize = 2000;

pub struct Recorder<'a> {
    timeline: &'a Timeline,
    pub record: Record,
    pub usage_complete: bool,
    /// How many usage reports have been recorded.
    pub reports: u64,
    /// The reports themselves, if it has a budget to keep while the ledger cannot see them.
    pub spending: Vec<Event>,
    /// What identifies the cycle's failure better than its message does, such as a check's output.
    pub failure_text: Option<String>,
    pub last_denial: Option<String>,
    /// Set if its checks, whatever they said, did not run on the tree that is kept.
    pub in_doubt: bool,
    /// The next place in the runner's order. `None` when closing a cycle for a runner that is gone.
    pub order: Option<u64>,
    batch: Vec<Fact>,
    /// Only a runner has one.
    spool: Option<Spool<'a>>,
    due: Option<Instant>,
    output: BTreeMap<String, (Instant, String)>,
    tool_parents: HashMap<String, SpanId>,
    /// What each call that has not ended is doing.
    tool_summaries: HashMap<String, String>,
    may_record_new_kinds: OnceCell<bool>,
}

impl<'a> Recorder<'a> {
    pub fn new(timeline: &'a Timeline, record: Record, folder: &RunFolder) -> Self {
        Self {
            order: Some(0),
            spool: Some(timeline.spool(&folder.path)),
            ..Self::taking_over(timeline, record)
        }
    }

    pub fn taking_over(timeline: &'a Timeline, record: Record) -> Self {
        let (batch, output, tool_parents) = Default::default();
        Self {
            timeline,
            record,
            usage_complete: true,
            reports: 0,
            spending: Vec::new(),
            spool: None,
            failure_text: None,
            last_denial: None,
            in_doubt: false,
            order: None,
            batch,
            due: None,
            output,
            tool_parents,
            tool_summaries: HashMap::new(),
            may_record_new_kinds: OnceCell::new(),
        }
    }

    pub fn record(&mut self, payload: impl Into<Payload>) {
        match payload.into() {
            Payload::ToolOutput(output) => {
                let (_, text) =
                    self.output.entry(output.tool_use_id).or_insert_with(|| (Instant::now(), String::new()));
                *text = tail(&(mem::take(text) + &output.text), 4 * OUTPUT_BYTES).to_owned();
            }
            payload
            @ (Payload::ProviderFailed(_) | Payload::ProviderUsage(_) | Payload::QuestionAsked(_))
                if !self.may_record_new_kinds() =>
            {
                self.record.apply(now(), &payload)
            }
            payload => self.push(&payload),
        }
    }

    /// A worker's role may not append them until the database's owner has upgraded it.
    pub fn may_record_new_kinds(&self) -> bool {
        let is_refused = || {
            self.timeline
                .shared()
                .is_some_and(|database| database.role.is_some() && database.needs_upgrade() != Ok(false))
        };
        *self.may_record_new_kinds.get_or_init(|| !is_refused())
    }

    /// Waits for the database, since a claim is never spooled.
    pub fn claim(&mut self, started: CycleStarted, interrupted: &AtomicBool) -> Result<()> {
        self.flush()?;
        self.push(&started.into());
        let claim = mem::take(&mut self.batch);
        let claimed = retry_while_offline(interrupted, || {
            self.deliver().and_then(|()| self.timeline.append(claim.clone()))
        });
        claimed.map(drop).inspect_err(|_| self.record.work.started_at = None)
    }

    /// Whether some of its events are on disk, waiting for the database.
    pub fn is_holding_back(&self) -> bool {
        self.spool.as_ref().is_some_and(|spool| !spool.is_empty())
    }

    pub fn deliver(&mut self) -> Result<()> {
        self.spool.as_mut().map_or(Ok(()), Spool::deliver)
    }

    pub fn warn(&mut self, message: impl Into<String>) {
        self.record(Level::Warning.notice(message));
    }

    fn push(&mut self, payload: &Payload) {
        // On a fleet the database would refuse it. This makes every test of a cycle show that.
        debug_assert_ne!(payload.writer(), Writer::Owner, "a worker may not append {}", payload.kind());
        let (id, at) = (self.record.id, now());
        let which = match (payload, self.order) {
            (Payload::CycleStarted(_) | Payload::CycleFinished(_), _) => String::new(),
            // A queued cycle can have had an earlier runner, which counted from 0 too.
            (_, Some(order)) => format!("{} {order}", std::process::id()),
            (_, None) => format!("closing {}", self.batch.len()),
        };
        let mut fact = Fact::once(id, &which, at, payload);
        if let Some((span, parent)) = self.span_of(payload) {
            (fact.span_id, fact.parent_id) = (Some(span), Some(parent));
        }
        if let Some(order) = &mut self.order {
            *order += 1;
            fact.data.insert(ORDER_KEY.to_owned(), (*order).into());
        }
        match payload {
            // Spend must survive a kill, so it waits for no batch.
            Payload::LlmReported(_) => {
                (self.reports, self.due) = (self.reports + 1, Some(Instant::now()));
                if self.record.queued.spec.budget_usd.is_some() {
                    self.spending.push(Event { seq: Seq::default(), fact: fact.clone() });
                }
            }
            Payload::ToolStarted(tool) => {
                drop(self.tool_summaries.insert(tool.tool_use_id.clone(), tool.summary.clone()))
            }
            Payload::ToolCompleted(tool) => {
                self.tool_summaries.remove(&tool.tool_use_id);
                self.output.remove(&tool.tool_use_id);
                self.tool_parents.remove(&tool.tool_use_id);
                if tool.status == ToolStatus::Denied {
                    self.last_denial = Some(spine_core::text::last_line(&tool.output).to_owned());
                }
            }
            _ => {}
        }
        self.due.get_or_insert_with(|| Instant::now() + BATCH_TIME);
        self.record.apply(at, payload);
        self.batch.push(fact);
    }

    /// The span that an event belongs to, and that span's parent. `None` for the cycle's own span.
    fn span_of(&mut self, payload: &Payload) -> Option<(SpanId, SpanId)> {
        let id = self.record.id;
        let turn = |turn: Option<&String>| turn.map(|turn| (id.span("turn", turn), id.root_span()));
        let tool = match payload {
            Payload::TurnStarted(started) => return turn(Some(&started.turn_id)),
            Payload::TurnCompleted(completed) => return turn(Some(&completed.turn_id)),
            Payload::MessageReceived(message) => return turn(message.turn_id.as_ref()),
            Payload::LlmReported(call) => return turn(call.turn_id.as_ref()),
            Payload::CheckStarted(CheckStarted { of, index, .. })
            | Payload::CheckCompleted(CheckCompleted { of, index, .. }) => {
                return Some((id.span("check", &format!("{}.{}.{index}", of.round, of.run)), id.root_span()));
            }
            Payload::ToolStarted(tool) => {
                self.tool_parents
                    .extend(turn(tool.turn_id.as_ref()).map(|(span, _)| (tool.tool_use_id.clone(), span)));
                &tool.tool_use_id
            }
            Payload::ToolOutput(output) => &output.tool_use_id,
            Payload::ToolCompleted(tool) => &tool.tool_use_id,
            Payload::ApprovalRequested(request) => request.tool_use_id.as_ref()?,
            _ => return None,
        };
        Some((id.span("tool", tool), self.tool_parents.get(tool).copied().unwrap_or(id.root_span())))
    }

    /// Commits what has waited long enough.
    pub fn flush_due(&mut self) -> Result<()> {
        let ripe: Vec<_> =
            self.output.extract_if(.., |_, (since, _)| since.elapsed() >= OUTPUT_TIME).collect();
        for (tool_use_id, (_, text)) in ripe {
            // Redacted before the cut, which could otherwise leave half a key that matches nothing.
            let text = tail(&self.timeline.redactor().text(&text), OUTPUT_BYTES).to_owned();
            self.push(&ToolOutput { tool_use_id, text }.into());
        }
        if self.due.is_some_and(|due| due <= Instant::now()) {
            return self.flush();
        }
        self.spool.as_mut().map_or(Ok(()), |spool| spool.append(&[]))
    }

    /// Makes everything durable. After a failure the batch is kept for the next try.
    pub fn flush(&mut self) -> Result<()> {
        match &mut self.spool {
            Some(spool) => spool.append(&self.batch)?,
            None => drop(self.timeline.append(self.batch.clone())?),
        }
        self.batch.clear();
        self.due = None;
        Ok(())
    }

    /// What the calls that have not ended are doing.
    pub fn running_tools(&self) -> Vec<String> {
        self.record.open_tools.iter().filter_map(|id| self.tool_summaries.get(id).cloned()).collect()
    }

    /// Ends the calls that were still running when their agent was stopped.
    pub fn close_tools(&mut self) {
        for tool_use_id in self.record.open_tools.clone() {
            let output = self.output.remove(&tool_use_id).map(|(_, text)| text).unwrap_or_default();
            self.record(ToolCompleted { tool_use_id, status: ToolStatus::Stopped, exit_code: None, output });
        }
    }

    /// Its grade as it stands.
    pub fn evidence(&self) -> Evidence {
        let work = &self.record.work;
        match work.evidence.clone() {
            Some(evidence) if self.in_doubt && evidence.grade >= Grade::Passed => Evidence {
                grade: Grade::None,
                why: "the checks did not run on the work as it was kept".to_owned(),
                ..evidence
            },
            evidence => evidence.unwrap_or_else(|| Evidence::without_experiments(&work.checks, false)),
        }
    }

    pub fn finish(&mut self, outcome: Result<(), Stop>) -> Result<()> {
        self.close_tools();
        let mut work = self.record.work.clone();
        work.approvals.pending.clear();
        work.end_pause(self.record.paused_at, now());
        if let Err(Stop::Failed(failure)) = &outcome {
            work.cause = failure.fault.map(|fault| fault.cause);
        }
        let evidence = work.evidence.insert(self.evidence());
        let verified = evidence.grade >= Grade::Passed;
        let usage_complete = self.usage_complete;
        self.record(match outcome {
            Ok(()) => CycleFinished {
                status: Status::Completed,
                reason: None,
                error: None,
                hint: None,
                verified,
                usage_complete,
                work,
            },
            Err(stop) => CycleFinished { usage_complete, ..stop.into_outcome(work) },
        });
        self.flush()
    }
}
