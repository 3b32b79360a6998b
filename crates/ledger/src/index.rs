//! The ledger index: the counted calls in derived storage, kept in step with the timeline.

use std::{
    path::Path,
    sync::{Arc, PoisonError},
};

use spine_core::{
    Event, Payload, Result, Seq, Time,
    kinds::{
        AgentConfigured, CycleAssigned, CycleFinished, CycleQueued, Handover, JobCommand, JobQueued,
        JobState, JobStep, LlmReported, SessionImported, TurnStarted,
    },
    text::task,
};
use spine_timeline::{
    Query, Timeline,
    derived::{CycleRow, Derived, Fault, Scope},
    now,
};

use crate::{Ledger, keys::Report, prices::Prices, recount::Recount};

const CURSOR: &str = "ledger";
/// The prices that the stored calls were priced at, and when they were read.
const PRICES: &str = "prices";
const PRICES_READ: &str = "prices read";

/// This many events of all kinds make one transaction, which bounds memory and other writers' waits.
const PAGE: i64 = 10_000;
/// Counting this many takes a second or two.
const LONG_COUNT: u64 = 100_000;

const KINDS: &[&str] = &[
    LlmReported::KIND,
    CycleQueued::KIND,
    CycleAssigned::KIND,
    CycleFinished::KIND,
    AgentConfigured::KIND,
    TurnStarted::KIND,
    Handover::KIND,
    SessionImported::KIND,
    JobQueued::KIND,
    JobState::KIND,
    JobStep::KIND,
    JobCommand::KIND,
];

impl Ledger {
    /// Counts whatever is new on the timeline. Every question does this first, so it only saves later time.
    pub fn catch_up(&self, timeline: &Timeline) -> Result<()> {
        self.read_index(timeline, |_| Ok(()))
    }

    /// Catches up with what is on the timeline now, then reads.
    pub(crate) fn read_index<T>(
        &self,
        timeline: &Timeline,
        mut read: impl FnMut(&Derived<'_>) -> Result<T, Fault>,
    ) -> Result<T> {
        let (head, mut long) = (timeline.head()?, false);
        let answer = timeline.derived(|index| {
            loop {
                let answer = index.reading(|| match self.cursor(index)? {
                    Some(cursor) if is_current(timeline, cursor, head)? && !index.has_late_keys()? => {
                        read(index).map(Some)
                    }
                    _ => Ok(None),
                })?;
                if let Some(answer) = answer {
                    return Ok(answer);
                }
                let reached = index.writing(|| self.fold_page(timeline, index, head))?;
                let left = u64::try_from(head.0 - reached.0).unwrap_or(0);
                long |= left > LONG_COUNT;
                if long && left > 0 {
                    (self.watcher)(left);
                }
            }
        });
        if long {
            (self.watcher)(0);
        }
        answer
    }

    pub(crate) fn prices(&self) -> (Time, Arc<Prices>) {
        self.prices.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// How far the index has got. `None` if it must be rebuilt.
    fn cursor(&self, index: &Derived<'_>) -> Result<Option<Seq>, Fault> {
        let ((read_at, ours), stored) = (self.prices(), index.note(PRICES)?.unwrap_or_default());
        if stored != ours.edition() {
            // The newer prices win, or a runner and a later command would keep undoing each other's work.
            let theirs = index.note(PRICES_READ)?.and_then(|time| time.parse::<Time>().ok());
            let newer = theirs.filter(|theirs| (read_at..=now()).contains(theirs));
            let Some((theirs, prices)) = newer.zip(Prices::of_edition(&self.list_file, &stored)) else {
                return Ok(None);
            };
            *self.prices.lock().unwrap_or_else(PoisonError::into_inner) = (theirs, Arc::new(prices));
        }
        index.cursor(CURSOR)
    }

    fn fold_page(&self, timeline: &Timeline, index: &Derived<'_>, head: Seq) -> Result<Seq, Fault> {
        let cursor = self.cursor(index)?;
        let (read_at, prices) = self.prices();
        if cursor.is_none() {
            index.clear_ledger_index()?;
            index.set_note(PRICES, prices.edition())?;
            index.set_note(PRICES_READ, &read_at.to_string())?;
        }
        let after = cursor.unwrap_or_default();
        let until = head.min(Seq(after.0 + PAGE)).max(after);
        let is_long = head.0 - until.0 > LONG_COUNT.cast_signed() || index.has_late_keys()?;
        if until < head || is_long {
            index.widen_cache()?;
        }
        let mut recount = Recount::new(index, timeline, &prices);
        for event in timeline.read(&Query { after, until: Some(until), ..Query::default() }.kinds(KINDS))? {
            enter(&event, index, &mut recount)?;
        }
        if until >= head {
            recount.take_up_late_keys()?;
        } else if is_long {
            recount.put_off_keys()?;
        }
        recount.finish()?;
        index.set_cursor(CURSOR, until).map(|()| until)
    }
}

/// A short tail with nothing for the ledger is not worth a write.
fn is_current(timeline: &Timeline, cursor: Seq, head: Seq) -> Result<bool> {
    let tail = Query { after: cursor, until: Some(head), limit: Some(1), ..Query::default() }.kinds(KINDS);
    Ok(cursor >= head || (head.0 - cursor.0 < PAGE && timeline.read(&tail)?.is_empty()))
}

/// Fields are read one by one, so that a cycle from another version of Spine still owns its calls.
fn enter(event: &Event, index: &Derived<'_>, recount: &mut Recount<'_>) -> Result<(), Fault> {
    let text = |key: &str| event.data.get(key)?.as_str();
    match (event.kind.as_str(), event.cycle()) {
        (LlmReported::KIND, _) => {
            let Some(report) = Report::of(event) else { return Ok(()) };
            recount.add_report(report)?;
        }
        (AgentConfigured::KIND | TurnStarted::KIND, Some(cycle)) => {
            let Some(session) = text("session_id") else { return Ok(()) };
            recount.add_claim(cycle, session, text("turn_id").filter(|turn| !turn.is_empty()))?;
        }
        (Handover::KIND, Some(cycle)) => {
            let Some(agent) = event.data.get("to").and_then(|to| to["agent"].as_str()) else { return Ok(()) };
            index.add_handover(cycle, event.at, agent)?;
            recount.touch_calls_of(cycle, event.at)?;
        }
        (CycleFinished::KIND, Some(cycle)) => {
            let (status, reason) = CycleFinished::outcome_in(&event.data);
            let [_, ended] = index.lifetime(cycle)?;
            index.finish_cycle(
                cycle,
                event.at,
                Some(status.as_str()),
                reason.map(spine_core::Reason::as_str),
            )?;
            recount.touch_calls_of(cycle, ended.unwrap_or(event.at).min(event.at))?;
        }
        (CycleQueued::KIND | CycleAssigned::KIND | SessionImported::KIND, Some(id)) => {
            let imported = event.kind == SessionImported::KIND;
            let inner = |outer: &str, key: &str| event.data.get(outer)?[key].as_str();
            let labels = event.data.get("labels").and_then(|labels| labels.as_array());
            let original_folder = || {
                let within =
                    Path::new(inner("settings", "cwd")?).strip_prefix(inner("worktree", "path")?).ok()?;
                Some(Path::new(inner("worktree", "repository")?).join(within))
            };
            let (folder, [began, _]) = (original_folder(), index.lifetime(id)?);
            let at = text("queued_at").and_then(|at| at.parse().ok()).unwrap_or(event.at);
            index.describe_cycle(&CycleRow {
                id,
                at,
                // What the worker recorded wins over what the sender expected.
                rank: match event.kind == CycleAssigned::KIND {
                    true => String::new(),
                    false => format!("{} {}", text("subagent").is_some(), event.id),
                },
                session: if imported { text("session_id").map(Scope::of) } else { None },
                agent: text("agent").or(text("driver")),
                // Or each worktree would be a project of its own.
                project: inner("worktree", "repository").or(text("cwd")).or(inner("settings", "cwd")),
                host: text("host"),
                requester: text("requested_by"),
                follows: text("retries").or(text("continues")).and_then(|earlier| earlier.parse().ok()),
                job: text("job"),
                folder: folder.as_deref().and_then(Path::to_str),
                labels: labels.into_iter().flatten().filter_map(|label| label.as_str()).collect(),
                task: text("prompt").map(|prompt| {
                    let project = text("project").or(inner("settings", "cwd")).unwrap_or_default();
                    Scope::of([project, task(prompt)].join("\0"))
                }),
            })?;
            recount.touch_calls_of(id, began.unwrap_or(at).min(at))?;
        }
        (JobStep::KIND | JobCommand::KIND, Some(id)) => index.note_job_work(id.trace().into(), event.seq)?,
        (JobQueued::KIND | JobState::KIND, Some(id)) => match event.payload() {
            Some(Payload::JobQueued(queued)) => index.add_job(event.seq, id.trace().into(), &queued)?,
            Some(Payload::JobState(state)) => index.set_job_state(id.trace().into(), event.at, &state)?,
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use spine_core::{EventId, Fact, kinds::Level};

    use super::*;

    #[test]
    fn only_a_long_count_is_told_of_and_so_is_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
        let (mut ledger, (tell, told)) = (Ledger::new(folder.path(), Default::default()), mpsc::channel());
        ledger.tell_of_long_counts(move |left| tell.send(left).unwrap());
        let add = |numbers: std::ops::Range<i64>| {
            let fact = |number| {
                let at = Time::from_micros(1000 * number);
                Fact::apart(EventId::derive(at, &[]), at, &Level::Info.notice("").into())
            };
            timeline.append(numbers.map(fact).collect()).unwrap();
            ledger.catch_up(&timeline).unwrap();
            Vec::from_iter(told.try_iter())
        };
        assert_eq!(add(0..3), [0; 0]);
        assert_eq!(add(3..120_003), Vec::from_iter((0..12).rev().map(|pages| 10_000 * pages)));
    }

    #[test]
    fn a_long_count_finds_the_repeats_whose_keys_it_put_off() {
        let folder = tempfile::tempdir().unwrap();
        let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
        let fact = |number: i64| {
            let at = Time::from_micros(1000 * number);
            let usage = spine_core::Tokens { input: 1, ..Default::default() };
            let call = LlmReported {
                request_id: Some(format!("req_{}", number % 100_000)),
                usage,
                ..LlmReported::default()
            };
            let payload = if number % 1000 == 0 { call.into() } else { Level::Info.notice("").into() };
            Fact::apart(EventId::derive(at, &[]), at, &payload)
        };
        timeline.append((0..125_000).map(fact).collect()).unwrap();
        let all = crate::period::EARLIEST..crate::period::LATEST;
        let spent =
            Ledger::new(folder.path(), Default::default()).breakdown(&timeline, all, |_| true).unwrap();
        assert_eq!(spent.total.usage.calls, 100);
    }
}
