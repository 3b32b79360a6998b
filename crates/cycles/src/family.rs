//! Parents, children and conversations.

use spine_core::{CycleId, Payload, Result, Spend, Status, Usd, fold::Record, kinds::ChildDispatched};
use spine_ledger::Ledger;
use spine_timeline::{Query, Timeline, derived::CycleFilter};

use crate::record::{has_finished, record};

/// Bounds every walk, whatever the timeline holds.
const MAX_GENERATIONS: usize = 64;

/// The cycles that its agent dispatched, and those that continue it with their receipts.
pub fn children(timeline: &Timeline, id: CycleId) -> Result<Vec<CycleId>> {
    let events = timeline.read(&Query::cycle(id).kinds(&[ChildDispatched::KIND]))?;
    let child = |payload: Payload| match payload {
        // A child is younger than its parent, so the links cannot loop.
        Payload::ChildDispatched(link) if link.refused.is_none() && !link.is_job && link.child > id => {
            Some(link.child)
        }
        _ => None,
    };
    Ok(events.iter().filter_map(|event| child(event.payload()?)).collect())
}

/// The cycles reached by following `link` from `start`, nearest first.
pub fn chain(
    timeline: &Timeline,
    start: &Record,
    link: fn(&Record) -> Option<CycleId>,
) -> Result<Vec<Record>> {
    let mut chain: Vec<Record> = Vec::new();
    while chain.len() < MAX_GENERATIONS
        && let Some(next) = link(chain.last().unwrap_or(start))
    {
        chain.push(record(timeline, next)?);
    }
    Ok(chain)
}

pub fn ancestors(timeline: &Timeline, record: &Record) -> Result<Vec<Record>> {
    chain(timeline, record, |record| record.queued.links.owner())
}

/// The agent's id for the conversation that a cycle goes on with.
pub fn conversation(timeline: &Timeline, record: &Record) -> Result<Option<String>> {
    let earlier = chain(timeline, record, |record| match record.work.session_id {
        Some(_) => None,
        None => record.queued.links.continues,
    })?;
    Ok(earlier.into_iter().find_map(|record| record.work.session_id))
}

/// The next cycle of a conversation. A last one that was cancelled before it changed anything does not count.
pub fn continued_by(timeline: &Timeline, ledger: &Ledger, id: CycleId) -> Result<Option<Record>> {
    for head in ledger.cycles(timeline, &CycleFilter { follows: Some(id), ..CycleFilter::default() }, None)? {
        let Some(next) = record(timeline, head.id)
            .ok()
            .filter(|next| next.id > id && next.queued.links.continues == Some(id))
        else {
            continue;
        };
        let changes = &next.work.changes;
        let is_void =
            next.status() == Status::Cancelled && changes.files.is_empty() && changes.commits.is_empty();
        if !is_void || continued_by(timeline, ledger, next.id)?.is_some() {
            return Ok(Some(next));
        }
    }
    Ok(None)
}

pub fn last_of_conversation(timeline: &Timeline, ledger: &Ledger, mut cycle: Record) -> Result<Record> {
    while let Some(next) = continued_by(timeline, ledger, cycle.id)? {
        cycle = next;
    }
    Ok(cycle)
}

/// A cycle and all its descendants.
pub fn tree(timeline: &Timeline, id: CycleId) -> Result<Vec<CycleId>> {
    let (mut tree, mut unread) = (Vec::new(), vec![id]);
    while let Some(cycle) = unread.pop() {
        tree.push(cycle);
        unread.extend(children(timeline, cycle)?);
    }
    Ok(tree)
}

/// Whether a cycle and all its descendants have. Each is asked before its children are read, so none can be missed.
pub fn tree_has_finished(timeline: &Timeline, id: CycleId) -> Result<bool> {
    if !has_finished(timeline, id)? {
        return Ok(false);
    }
    for child in children(timeline, id)? {
        if !tree_has_finished(timeline, child)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What a cycle and all its descendants have spent.
pub fn tree_spend(timeline: &Timeline, ledger: &Ledger, id: CycleId) -> Result<Spend> {
    let mut spend = Spend::default();
    for cycle in tree(timeline, id)? {
        spend += ledger.cycle_spend(timeline, cycle)?;
    }
    Ok(spend)
}

/// A budget that covers a cycle.
pub struct Budget {
    /// The cycle that was given it.
    pub owner: CycleId,
    pub limit: Usd,
    /// By the owner and all its descendants.
    pub spent: Spend,
}

/// The cycle's own budget, and its ancestors'.
pub fn budgets(timeline: &Timeline, ledger: &Ledger, record: &Record) -> Result<Vec<Budget>> {
    let mut budgets = Vec::new();
    for member in ancestors(timeline, record)?.iter().chain([record]) {
        if let Some(limit) = member.queued.spec.budget_usd {
            let spent = tree_spend(timeline, ledger, member.id)?;
            budgets.push(Budget { owner: member.id, limit, spent });
        }
    }
    Ok(budgets)
}

/// The least that is left of those. `None` if there is none.
pub fn budget_left(timeline: &Timeline, ledger: &Ledger, record: &Record) -> Result<Option<Usd>> {
    Ok(budgets(timeline, ledger, record)?
        .iter()
        .map(|budget| budget.limit.saturating_sub(budget.spent.total()))
        .min())
}
