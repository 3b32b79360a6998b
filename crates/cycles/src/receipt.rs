//! A record with its price, its family and its repeats.

use spine_core::{
    CycleId, Error, Payload, Receipt, Result, Status,
    changes::{Changes, FileChange},
    evidence::Evidence,
    kinds::{Notice, WorkspaceChanged},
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
    if receipt.spend.estimated_calls > 0 {
        receipt.estimates = ledger.cycle_estimates(timeline, id)?;
    }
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
    receipt.unsettled_children = crate::unsettled::unsettled_children(timeline, ledger, id)?;
    receipt.repeated = repeated(timeline, ledger, &receipt)?;
    Ok(receipt)
}

fn tree(timeline: &Timeline, ledger: &Ledger, root: &Receipt) -> Result<Tree> {
    let mut whole = Tree { spend: root.spend, children: Vec::new() };
    for id in children(timeline, root.id)? {
        let child = receipt(timeline, ledger, id)?;
        let (below, task) = (tree(timeline, ledger, &child)?, one_line(&child.prompt, 80));
        whole.spend += below.spend;
        let evidence = child.evidence.as_ref().map(Evidence::brief);
        let Receipt { agent, status, reason, verified, .. } = child;
        whole.children.push(Branch { id, agent, status, reason, verified, evidence, task, tree: below });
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

/// What the whole task changed in guarded files.
pub fn guarded_changes(timeline: &Timeline, id: CycleId) -> Result<WorkspaceChanged> {
    let notices = timeline.read_full(&Query::cycle(id).kinds(&[Notice::KIND]))?;
    let patch = notices.iter().rev().find_map(|event| match event.payload()? {
        Payload::Notice(notice) => notice.guarded_patch,
        _ => None,
    });
    let patch = patch.ok_or_else(|| {
        Error::new(format!(
            "cycle {} has no list of guarded files, which is made once its checks pass",
            id.short()
        ))
        .hint(format!("`spine diff {}` prints all its changes.", id.short()))
    })?;
    let guarded = record(timeline, id)?.work.evidence.map(|evidence| evidence.guarded).unwrap_or_default();
    let files = guarded.into_iter().map(|file| FileChange {
        path: file.path,
        status: file.status,
        added: None,
        removed: None,
    });
    Ok(WorkspaceChanged::new(Changes { files: files.collect(), ..Changes::default() }, patch.as_bytes()))
}
