//! The children that a parent's own account cannot vouch for: those that failed, and those whose work is not merged.

use spine_core::{
    CycleId, Payload, Result, Status,
    job::{JobId, JobStatus},
    kinds::ChildDispatched,
    receipt::UnsettledChild,
    text::title,
};
use spine_ledger::Ledger;
use spine_timeline::{Query, Timeline, derived::CycleFilter};

use crate::{family::children, jobs, record::record};

pub(crate) fn unsettled_children(
    timeline: &Timeline,
    ledger: &Ledger,
    parent: CycleId,
) -> Result<Vec<UnsettledChild>> {
    let mut unsettled = Vec::new();
    for event in timeline.read(&Query::cycle(parent).kinds(&[ChildDispatched::KIND]))? {
        if let Some(Payload::ChildDispatched(ChildDispatched { child, refused: None, is_job: true })) =
            event.payload()
        {
            let job = jobs::job(timeline, child.trace().into())?;
            if !job.status().is_closed() {
                let failed = matches!(job.status(), JobStatus::Failed | JobStatus::Cancelled);
                unsettled.push(UnsettledChild { id: child, failed, task: title(&job.queued.request.prompt) });
            }
        }
    }
    let children =
        children(timeline, parent)?.into_iter().map(|id| record(timeline, id)).collect::<Result<Vec<_>>>()?;
    for child in children.iter().filter(|child| child.queued.links.job.is_none()) {
        let (spec, adopter) = (&child.queued.spec, JobId::adopting(child.id));
        let is_redone =
            children.iter().any(|later| later.id > child.id && later.queued.spec.prompt == spec.prompt)
                || !ledger
                    .cycles(
                        timeline,
                        &CycleFilter { follows: Some(child.id), ..CycleFilter::default() },
                        Some(1),
                    )?
                    .is_empty();
        let is_closed =
            jobs::exists(timeline, adopter)? && jobs::job(timeline, adopter)?.status().is_closed();
        let failed = child.status() == Status::Failed;
        let has_branch = child.work.commit.is_some()
            && spec.worktree.as_ref().is_some_and(|worktree| worktree.is_made_by(child.id));
        if (failed || has_branch) && !is_redone && !is_closed {
            unsettled.push(UnsettledChild { id: child.id, failed, task: title(&spec.prompt) });
        }
        unsettled.extend(unsettled_children(timeline, ledger, child.id)?);
    }
    Ok(unsettled)
}
