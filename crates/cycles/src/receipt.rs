//! A record with its price, its family and its repeats.

use spine_core::{
    CycleId, Payload, Receipt, Result, Status,
    kinds::WorkspaceChanged,
    receipt::{Branch, Tree},
    text::one_line,
    waiting::WaitingFor,
};
use spine_ledger::Ledger;
use spine_timeline::{Query, Timeline};

use crate::{
    family::children,
    record::{has_finished, record},
    repeats::repeated,
};

pub fn receipt(timeline: &Timeline, ledger: &Ledger, id: CycleId) -> Result<Receipt> {
    let mut receipt = record(timeline, id)?.receipt(ledger.cycle_spend(timeline, id)?);
    // Worked out here, since nobody may write to a sent cycle until a worker has taken it.
    if receipt.status == Status::Queued {
        for earlier in &receipt.after {
            if !has_finished(timeline, *earlier)? {
                receipt.waiting_for = Some(WaitingFor::cycle(*earlier));
                break;
            }
        }
    }
    Ok(receipt)
}

/// A receipt with what takes other cycles to work out: its children, and its repeats.
pub fn full_receipt(timeline: &Timeline, ledger: &Ledger, id: CycleId) -> Result<Receipt> {
    let mut receipt = receipt(timeline, ledger, id)?;
    receipt.tree = Some(tree(timeline, ledger, &receipt)?).filter(|tree| !tree.children.is_empty());
    receipt.repeated = repeated(timeline, ledger, &receipt)?;
    Ok(receipt)
}

fn tree(timeline: &Timeline, ledger: &Ledger, root: &Receipt) -> Result<Tree> {
    let mut whole = Tree { spend: root.spend, children: Vec::new() };
    for id in children(timeline, root.id)? {
        let child = receipt(timeline, ledger, id)?;
        let (below, task) = (tree(timeline, ledger, &child)?, one_line(&child.prompt, 80));
        whole.spend += below.spend;
        let Receipt { agent, status, reason, verified, .. } = child;
        whole.children.push(Branch { id, agent, status, reason, verified, task, tree: below });
    }
    Ok(whole)
}

/// What the cycle changed, with the patch. `None` until its agent has stopped.
pub fn changes(timeline: &Timeline, id: CycleId) -> Result<Option<WorkspaceChanged>> {
    let latest = timeline.read_full(&Query::cycle(id).kinds(&[WorkspaceChanged::KIND]).newest(1))?;
    Ok(match latest.first().and_then(|event| event.payload()) {
        Some(Payload::WorkspaceChanged(changed)) => Some(changed),
        _ => None,
    })
}
