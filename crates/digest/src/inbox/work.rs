//! Requests, jobs and unmerged work that wait for a person.

use std::fs;

use spine_core::{
    CycleId, Reason, Result, Status,
    fold::Record,
    job::{JobId, JobStatus},
    text::{counted, one_line, title},
    waiting::WaitKind,
};
use spine_cycles::{family, jobs, record};
use spine_runner::{Machine, worktrees};
use spine_timeline::derived::{JobFilter, JobHead};

use super::{
    dismissed::Dismissed,
    item::{Item, Kind},
};

pub(super) fn waiting_cycles(machine: &Machine) -> Result<Vec<Item>> {
    let unfinished = spine_cycles::unfinished(&machine.timeline, &machine.ledger, None)?;
    let item = |record: Record| {
        let short = record.queued.links.job.map_or(record.id.short(), JobId::short);
        let (kind, summary, next) = match (record.work.approvals.pending.first(), record.open_question()) {
            (Some(request), _) => (
                Kind::Approval,
                format!("{short} waits for approval: {}", one_line(&request.action, 120)),
                format!("spine approve {short}"),
            ),
            (None, Some(question)) => (
                Kind::Question,
                format!("{short} asks: {}", question.text),
                format!("spine answer {short} TEXT"),
            ),
            (None, None) => return None,
        };
        let item = Item {
            since: record.paused_at.or(record.work.started_at)?,
            ..Item::of_cycle(kind, record.id, summary, &next)
        };
        Some(match record.queued.links.job {
            Some(job) => Item { id: job.to_string(), job: Some(job), path: format!("/jobs/{job}"), ..item },
            None => item,
        })
    };
    Ok(unfinished.into_iter().filter_map(|id| item(record(&machine.timeline, id).ok()?)).collect())
}

/// Once `most_failed` failed jobs are listed, any more are only counted.
pub(super) fn jobs(
    machine: &Machine,
    dismissed: &Dismissed,
    most_failed: usize,
) -> Result<(Vec<Item>, usize)> {
    let (mut failed, mut unread) = (0, 0);
    let (mut items, mut held) = (Vec::new(), Vec::<(String, u64, Item)>::new());
    let open = machine.ledger.jobs(&machine.timeline, JobFilter::Open)?;
    let may_wait = |job: &JobHead| {
        job.state.is_some_and(|(status, since)| {
            status != JobStatus::Cancelled && !dismissed.covers(job.id.as_cycle(), since)
        })
    };
    for head @ JobHead { id, .. } in open.into_iter().filter(may_wait) {
        if failed >= most_failed && head.stopped() == Some(JobStatus::Failed) {
            unread += 1;
            continue;
        }
        let Ok(job) = jobs::job(&machine.timeline, id) else { continue };
        let Some((since, state)) = job.state() else {
            continue;
        };
        let kind = match (state.status, state.waiting_for.as_ref().map(|why| why.kind)) {
            (JobStatus::Ready, _) => Kind::Ready,
            (JobStatus::Failed, _) if state.reason == Some(Reason::NoChange) => Kind::NoChange,
            (JobStatus::Failed | JobStatus::Merged, _) => Kind::Failed,
            (_, Some(WaitKind::Plan)) => Kind::Approval,
            (_, Some(WaitKind::Branch | WaitKind::Forge)) => Kind::Held,
            _ => continue,
        };
        failed += usize::from(kind == Kind::Failed);
        let receipt = spine_jobs::receipt_of(machine, &job)?;
        let why = receipt.waiting_for.as_ref().map(|why| why.message.clone()).or(receipt.error.clone());
        let why = why.or(receipt.pull_request.as_ref().map(|pull_request| pull_request.url.clone()));
        let (short, head) = (id.short(), format!("{} · {}", receipt.verdict(), receipt.agent));
        let summary = format!(
            "{short} {head} · {}: {}{}",
            receipt.spend.cost_text(),
            one_line(&receipt.title(), 60),
            why.iter().map(|why| format!(" ({why})")).collect::<String>()
        );
        let next = receipt.next_command().unwrap_or_else(|| format!("spine show {short}"));
        let item = Item {
            since,
            can_be_dismissed: state.status.has_stopped(),
            ..Item::of_job(kind, id, summary, &next)
        };
        // A whole batch is held for one reason.
        match (kind, why) {
            (Kind::Held, Some(why)) => match held.iter_mut().find(|(known, ..)| *known == why) {
                Some((_, count, _)) => *count += 1,
                None => held.push((why, 1, item)),
            },
            _ => items.push(item),
        }
    }
    items.extend(held.into_iter().map(|(why, count, item)| Item {
        summary: one_line(&format!("{} held: {why}", counted(count, "job")), 400),
        ..item
    }));
    Ok((items, unread))
}

/// Plain cycles whose worktrees, on this host, hold work that is not merged.
pub(super) fn unmerged_cycles(machine: &Machine, dismissed: &Dismissed) -> Result<Vec<Item>> {
    let entries = fs::read_dir(machine.home.worktrees()).into_iter().flatten().flatten();
    let mut ids: Vec<CycleId> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    ids.sort();
    let mut items = Vec::new();
    for first in ids
        .into_iter()
        .filter_map(|id| record(&machine.timeline, id).ok())
        .filter(|first| first.queued.links.job.is_none())
    {
        let (task, last) = (
            title(&first.queued.spec.prompt),
            family::last_of_conversation(&machine.timeline, &machine.ledger, first)?,
        );
        let (Some(worktree), Some((since, _))) = (&last.queued.spec.worktree, &last.finished) else {
            continue;
        };
        let short = last.id.short();
        let next = match last.status() {
            Status::Completed => format!("spine merge {short}"),
            // Only its last cycle was given up, and the work before that is still on the branch.
            Status::Cancelled if last.queued.links.continues.is_some() => {
                format!("spine continue {short} TEXT")
            }
            _ => continue,
        };
        let is_taken_up =
            last.queued.links.job.is_some() || jobs::exists(&machine.timeline, JobId::adopting(last.id))?;
        let has_work = last.work.commit.is_some()
            || !last.work.changes.commits.is_empty()
            || last.status() == Status::Cancelled;
        if has_work
            && !is_taken_up
            && !dismissed.covers(last.id, *since)
            && worktrees::awaits_merge(worktree, last.work.commit.as_deref())
        {
            let receipt = last.receipt(Default::default());
            let summary = format!("{short} is not merged ({}) · {}: {task}", receipt.word(), receipt.agent);
            items.push(Item {
                since: *since,
                can_be_dismissed: true,
                ..Item::of_cycle(Kind::Ready, last.id, summary, &next)
            });
        }
    }
    Ok(items)
}
