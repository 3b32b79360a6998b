//! Puts a resolved task on the timeline, and gives it a runner or a place in the queue.

use spine_core::{
    Fact, Result,
    fold::Record,
    kinds::{ChatWatches, Destination, Notice},
};
use spine_runner::{Machine, PreparedAgent, RunFolder, control::link_child, handover, worktrees};
use spine_timeline::now;

use crate::{
    admission::{self, Turn, ask_for_turn},
    detached,
    needs::Needs,
    outbox,
    provider_wait::ProviderWait,
    queue::{self, Entry, Queue, SavedTask},
    start_dispatcher::wake_or_start,
    task::Task,
};

/// A cycle that is on the timeline, and that this process holds.
pub(crate) struct Recorded {
    pub record: Record,
    pub folder: RunFolder,
    pub entry: Entry,
    pub has_turn: bool,
}

/// Checks a task against the installed agent, and records it. One that is refused leaves no trace.
pub(crate) fn record_here(
    machine: &Machine,
    task: Task,
    attached: bool,
    notify: Option<Destination>,
) -> Result<Recorded> {
    let Machine { home, timeline, .. } = machine;
    let Task { id, queued, deliveries, .. } = task;
    let (folder, mut record) = (RunFolder::create(home, timeline, id)?, Record::new(id, now(), queued));
    let mut steps = || -> Result<(Entry, bool)> {
        let mut entry = entry_for(machine, &record, attached)?;
        let turn = ask_for_turn(machine, &folder, &mut entry)?;
        if let Turn::Now = turn {
            let (base, spec) = (worktrees::base(timeline, &record.queued.spec)?, &mut record.queued.spec);
            if let (Some(worktree), Some(base)) = (&mut spec.worktree, base) {
                worktree.base = base;
            }
        }
        check_agents(machine, &record, &folder)?;
        if attached {
            outbox::enqueue(home, id, &deliveries, None)?;
        } else {
            let (queued, deliveries) = (record.queued.clone(), deliveries.clone());
            let task = SavedTask { queued, deliveries, environment: queue::environment(timeline) };
            queue::write(&folder.task_file(), &entry, Some(&task))?;
        }
        let mut facts = opening_facts(&record, notify.clone());
        if let Turn::Later(Some(obstacle)) = turn {
            let why = obstacle.describe(&entry.needs, &admission::limits(machine));
            facts.push(Fact::once(id, "waiting", record.queued_at, &Notice::from(why).into()));
        }
        timeline.append(facts)?;
        if let Some(parent) = record.queued.links.owner() {
            link_child(timeline, parent, id, None)?;
        }
        Ok((entry, matches!(turn, Turn::Now)))
    };
    match steps() {
        Ok((entry, has_turn)) => Ok(Recorded { record, folder, entry, has_turn }),
        // It may have been queued all the same. Recovery finds its folder, and can tell.
        Err(error) if error.outage => Err(error),
        Err(error) => {
            outbox::discard(home, id);
            folder.remove();
            Err(error)
        }
    }
}

/// Its own agent and each fallback, since one that would refuse the task must do so now, and not at night.
pub(crate) fn check_agents(machine: &Machine, record: &Record, folder: &RunFolder) -> Result<()> {
    for agent in &record.queued.spec.fallback {
        let mut other = record.clone();
        other.queued.links.continues = None;
        let checked = handover::choice(machine, &record.queued.spec, agent).and_then(|choice| {
            other.queued.spec.hand_to(&choice);
            PreparedAgent::new(machine, &other, folder)
        });
        checked.map_err(|error| error.about("--fallback"))?;
    }
    PreparedAgent::new(machine, record, folder).map(drop)
}

pub(crate) fn entry_for(machine: &Machine, record: &Record, attached: bool) -> Result<Entry> {
    let spec = &record.queued.spec;
    let (needs, cwd, after) =
        (Needs::of(&machine.timeline, record)?, spec.settings.cwd.clone(), spec.after.clone());
    let agents = if spec.fallback.is_empty() {
        Vec::new()
    } else {
        [std::slice::from_ref(&spec.agent), &spec.fallback].concat()
    };
    let provider = ProviderWait::of(machine, record, &agents, None);
    Ok(Entry { needs, cwd, after, attached, provider, ..Entry::default() })
}

/// The cycle's first event, and the one that shows it in a chat.
pub(crate) fn opening_facts(record: &Record, notify: Option<Destination>) -> Vec<Fact> {
    let mut facts = vec![Fact::once(record.id, "", record.queued_at, &record.queued.clone().into())];
    if let Some(to) = notify {
        facts.push(ChatWatches { to, reply_to: None, heard: None }.into_fact(record.id, now()));
    }
    facts
}

/// Leaves a recorded cycle, whose folder holds its task, to a runner of its own or to the dispatcher.
pub(crate) fn detach(machine: &Machine, folder: RunFolder, has_turn: bool) -> Result<()> {
    let id = folder.id;
    if has_turn {
        detached::start_runner(&machine.home, folder);
        return Ok(());
    }
    Queue::of(&machine.home, &machine.timeline).push(id, &folder.task_file())?;
    folder.remove();
    // It is queued all the same, and the next command tries again.
    if let Err(error) = wake_or_start(machine) {
        tracing::warn!(cycle = %id, "no dispatcher could be started: {}", error.sentences());
    }
    Ok(())
}

/// For a cycle that a runner starts: a child, or a parent's continuation.
pub(crate) fn record_and_detach(machine: &Machine, task: Task) -> Result<()> {
    machine.ledger.admit(&machine.timeline, &task.queued.spec.agent, &task.queued.requested_by)?;
    let Recorded { folder, has_turn, .. } = record_here(machine, task, false, None)?;
    detach(machine, folder, has_turn)
}
