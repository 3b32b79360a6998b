//! The control events that a runner itself appends.

use spine_core::{
    CycleId, Fact, Result,
    kinds::{ApprovalAnswered, CancelRequested, ChildDispatched},
};
use spine_cycles::{family, record};
use spine_timeline::{Timeline, now};

/// Answers an approval. False if someone else answered first.
pub fn answer(timeline: &Timeline, id: CycleId, answer: ApprovalAnswered) -> Result<bool> {
    let approval_id = answer.approval_id.clone();
    timeline.claim(Fact::once(id, &approval_id, now(), &answer.into()))
}

pub fn cancellation(id: CycleId, by: &str) -> Fact {
    Fact::once(id, "", now(), &CancelRequested { by: by.to_owned() }.into())
}

pub fn cancel_descendants(timeline: &Timeline, id: CycleId, by: &str) -> Result<()> {
    for child in family::children(timeline, id)? {
        // A worker can call any cycle its child, so the child must agree.
        if !family::tree_has_finished(timeline, child)?
            && record(timeline, child)?.queued.links.owner() == Some(id)
        {
            timeline.claim(cancellation(child, by))?;
            cancel_descendants(timeline, child, by)?;
        }
    }
    Ok(())
}

/// Notes on the parent that it has this child, or why it has not.
pub fn link_child(
    timeline: &Timeline,
    parent: CycleId,
    child: CycleId,
    refused: Option<String>,
) -> Result<()> {
    let link = ChildDispatched { child, refused, is_job: false };
    timeline.claim(Fact::once(parent, &child.to_string(), now(), &link.into())).map(drop)
}
