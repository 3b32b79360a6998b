//! What a person can tell a job. Each command is an event, which the job's own process carries out once the dispatcher is woken.

use spine_core::{
    CycleId, Error, EventId, Fact, Request, Result, Status,
    grade::Grade,
    job::{JobId, JobOptions, JobStatus, Role, Verdict},
    job_fold::Job,
    job_receipt::JobReceipt,
    kinds::{Command, JobCommand, JobQueued, MergeOrder},
    text::one_line,
    waiting::WaitKind,
};
use spine_cycles::{family, jobs, record, workers};
use spine_dispatch::{MAX_PROMPT_BYTES, job_folder::Guard, start_dispatcher::wake_or_start, step::placement};
use spine_runner::Machine;
use spine_timeline::now;
use spine_workspace::{Repository, merge::is_ancestor, worktree::has_branch};

use crate::{
    find::{Subject, job_of},
    receipt,
    resolve::checked_out_branch,
};

#[derive(Clone, Debug, Default)]
pub struct MergeOptions {
    pub into: Option<String>,
    pub fix: Option<u32>,
    pub accept: bool,
    /// The commit that the person was shown. If the work has moved on, nothing is merged.
    pub commit: Option<String>,
}

pub fn merge(machine: &Machine, subject: Subject, options: MergeOptions, by: &str) -> Result<JobId> {
    let MergeOptions { into, fix, accept, commit } = options;
    let (job, is_new) = job_for(machine, subject, into.as_deref(), by)?;
    let (short, stands) = (subject_short(subject), crate::receipt::of(machine, &job)?);
    let is_cycles =
        |cycle: CycleId| stands.attempts.iter().any(|attempt| attempt.chosen && attempt.cycle == cycle);
    let is_adopted = is_new
        && stands
            .cycles
            .last()
            .is_some_and(|cycle| cycle.status == Status::Completed || stands.grade() >= Grade::Edited);
    let refusal = match (subject, stands.status) {
        (_, JobStatus::Merged) => Error::new(format!("{short} is already merged")),
        (Subject::Cycle(cycle), _) if !is_cycles(cycle) && !job.queued.adopts.contains(&cycle) => {
            Error::new(format!("cycle {short} does not hold its job's latest work"))
                .hint(format!("See `spine show {}`.", job.id.short()))
        }
        _ if is_new && !is_adopted => Error::new(format!(
            "cycle {short} did not complete, and nothing merges red"
        ))
        .hint(format!("Go on with `spine continue {short} TEXT`, or drop it with `spine discard {short}`.")),
        _ if !is_new && !stands.can_be_merged() => {
            Error::new(format!("{short} is not ready to merge: it is {}", stands.verdict())).hint(
                stands
                    .next_command()
                    .map_or_else(|| "Ship it again.".to_owned(), |command| format!("Next: {command}")),
            )
        }
        _ if commit.as_ref().is_some_and(|seen| {
            seen.len() < 7 || !stands.commit.as_ref().is_some_and(|now| now.starts_with(seen))
        }) =>
        {
            Error::new(format!("the work of {short} is no longer the commit that you saw"))
                .hint("Read it again first.")
        }
        _ if stands.grade() == Grade::Edited && !accept => {
            Error::new(format!("the checks of {short} pass only as the change rewrote them"))
                .hint(format!("Read `spine diff {short} --guarded`. If that was meant, give --accept."))
        }
        _ if stands.needs_accepting() && !accept => {
            Error::new(format!("the reviewer has not approved {short}"))
                .hint("Read its findings. --accept merges it all the same.")
        }
        _ if into.as_ref().is_some_and(|into| {
            into != job.queued.branch()
                && (job.queued.opens_pull_request() || job.queued.host != machine.name)
        }) =>
        {
            Error::new(format!("{short} can only go into {}", job.queued.branch())).hint("Leave --into out.")
        }
        _ if into.as_ref().is_some_and(|into| {
            job.queued.host == machine.name && has_branch(job.repository(), into) == Ok(false)
        }) =>
        {
            Error::new(format!("there is no branch `{}`", one_line(into.as_deref().unwrap_or_default(), 80)))
                .hint("Check --into.")
        }
        _ if is_new && let Some(earlier) = unmerged_origin(machine, &job)? => {
            Error::new(format!("{short} builds on cycle {}, which is not merged", earlier.short()))
                .hint(format!("Merge both: spine merge {} {short}", earlier.short()))
        }
        _ => {
            let order = MergeOrder {
                commit: stands.commit.clone().unwrap_or_default(),
                grade: Some(stands.grade()),
                into,
                fix,
                accept,
            };
            return append(machine, &job, is_new, order_of(Command::Merge(order), by)).map(|()| job.id);
        }
    };
    Err(refusal)
}

/// The last cycle of the conversation that an adopted one began `--from`, while that work is still to be merged.
fn unmerged_origin(machine: &Machine, job: &Job) -> Result<Option<CycleId>> {
    let Some(first) = job.queued.adopts.first() else { return Ok(None) };
    let spec = record(&machine.timeline, *first)?.queued.spec;
    let (Some(origin), Some(worktree)) = (spec.from.and_then(|from| from.parse().ok()), spec.worktree) else {
        return Ok(None);
    };
    let origin =
        family::last_of_conversation(&machine.timeline, &machine.ledger, record(&machine.timeline, origin)?)?
            .id;
    let is_settled = match job_of(machine, origin)? {
        Some(id) => jobs::job(&machine.timeline, id)?.status().is_closed(),
        None => false,
    };
    let is_on_branch = is_here(machine, job)
        && is_ancestor(job.repository(), &worktree.base, &job.queued.head_ref()) == Ok(true);
    Ok((!is_settled && !is_on_branch).then_some(origin))
}

pub fn discard(machine: &Machine, subject: Subject, by: &str) -> Result<JobId> {
    let (job, is_new) = job_for(machine, subject, Some("HEAD"), by)?;
    match job.status() {
        JobStatus::Merged => Err(Error::new(format!("{} is already merged", subject_short(subject)))
            .hint("`git revert` takes a merged change back.")),
        JobStatus::Discarded => Ok(job.id),
        _ => append(machine, &job, is_new, order_of(Command::Discard, by)).map(|()| job.id),
    }
}

pub fn cancel(machine: &Machine, id: JobId, by: &str) -> Result<()> {
    match jobs::job(&machine.timeline, id)?.status() {
        status if status.has_stopped() && status != JobStatus::Ready => {
            Err(Error::new(format!("job {} has already stopped ({status})", id.short())))
        }
        _ => give(machine, id, Command::Cancel, by),
    }
}

/// Sends a job that has stopped back to its builder, or adds to a plan that waits. What comes back is proved and reviewed again.
pub fn revise(machine: &Machine, id: JobId, text: &str, by: &str) -> Result<()> {
    let (short, stands) = (id.short(), receipt(machine, id)?);
    if text.trim().is_empty() || text.len() > MAX_PROMPT_BYTES {
        return Err(Error::new("the text is empty, or over 1 MiB").hint("Say what should change."));
    }
    let command = match (&stands.plan, stands.status) {
        (Some(plan), _) if awaits_plan(&stands) => Command::Build { spec: Some(with_addition(plan, text)) },
        (_, status) if status.is_closed() => {
            return Err(Error::new(format!("job {short} is {status}")).hint("Ship a new spec."));
        }
        (_, status) if !status.has_stopped() => {
            return Err(Error::new(format!("job {short} is still {status}"))
                .hint(format!("Add to it with `spine steer {short} TEXT`, or wait for it.")));
        }
        _ if stands.attempts.is_empty() => {
            return Err(Error::new(format!("job {short} ended before it built anything"))
                .hint(format!("Run it again with `spine retry {short}`.")));
        }
        _ => Command::Revise { text: text.to_owned() },
    };
    give(machine, id, command, by)
}

pub fn with_addition(plan: &str, text: &str) -> String {
    format!("{plan}\n\nA person read that spec, and added this, which takes precedence:\n\n{text}")
}

pub fn awaits_plan(stands: &JobReceipt) -> bool {
    stands.waiting_for.as_ref().is_some_and(|why| why.kind == WaitKind::Plan)
}

/// Lets a job build from its plan, or from `spec` in its place; or lets it push a change to CI workflows.
pub fn approve(machine: &Machine, id: JobId, spec: Option<String>, by: &str) -> Result<()> {
    let (job, stands) = (jobs::job(&machine.timeline, id)?, receipt(machine, id)?);
    match stands.commit.clone() {
        _ if spec.as_ref().is_some_and(|spec| spec.trim().is_empty()) => {
            Err(Error::new("the spec is empty").hint("Leave it out to keep the plan."))
        }
        _ if awaits_plan(&stands) => give(machine, id, Command::Build { spec }, by),
        Some(commit) if stands.status == JobStatus::Ready && job.queued.opens_pull_request() => {
            give(machine, id, Command::Push { commit }, by)
        }
        _ => Err(Error::new(format!("job {} is not waiting for an approval", id.short()))
            .hint(format!("See `spine show {}`.", id.short()))),
    }
}

/// Whether it is held, or stopped only for want of a plan or a review, so that nothing need be built again.
pub(crate) fn can_resume(job: &Job, stands: &JobReceipt) -> bool {
    let lacks_answer = match job.steps.last().map(|step| step.role) {
        Some(Role::Plan) => stands.plan.is_none(),
        Some(Role::Review) => {
            stands.review.as_ref().is_none_or(|review| review.verdict == Verdict::Unreadable)
        }
        _ => false,
    };
    let is_held =
        stands.waiting_for.as_ref().is_some_and(|why| matches!(why.kind, WaitKind::Branch | WaitKind::Forge));
    is_held || (lacks_answer && matches!(stands.status, JobStatus::Failed | JobStatus::Cancelled))
}

pub(crate) fn give(machine: &Machine, id: JobId, command: Command, by: &str) -> Result<()> {
    append(machine, &jobs::job(&machine.timeline, id)?, false, order_of(command, by))
}

/// Gives a command at most once for each `key`, however many servers ask.
pub fn give_once(machine: &Machine, job: &Job, key: &str, order: JobCommand) -> Result<()> {
    let event: EventId = job.id.event_id(JobCommand::KIND, key);
    if machine.timeline.event(event)?.is_some() {
        return Ok(());
    }
    let guard = Guard::lock(machine)?;
    guard.activate(job.id)?;
    machine.timeline.claim(Fact::once(job.id.as_cycle(), key, now(), &order.into()))?;
    drop(guard);
    wake_or_start(machine)
}

/// On a timeline of its own, a machine may simply have been renamed.
pub fn is_here(machine: &Machine, job: &Job) -> bool {
    !job.awaits_worker() && (job.queued.host == machine.name || machine.timeline.shared().is_none())
}

fn order_of(command: Command, by: &str) -> JobCommand {
    JobCommand { command, by: by.to_owned(), answers: Vec::new() }
}

fn append(machine: &Machine, job: &Job, is_new: bool, order: JobCommand) -> Result<()> {
    let host = &job.queued.host;
    if !is_here(machine, job) && workers::worker(&machine.timeline, host)?.is_none() {
        return Err(Error::new(format!("job {} is on {host}, which runs no worker", job.id.short()))
            .hint("Give the command on that machine."));
    }
    let (trace, at) = (job.id.as_cycle(), now());
    let queued = is_new.then(|| Fact::once(trace, "", at, &job.queued.clone().into()));
    let command = Fact::once(trace, &machine.new_cycle_id().to_string(), at, &order.into());
    // The folder comes first, so that a crash cannot leave a command that nobody carries out.
    let guard = Guard::lock(machine)?;
    match is_here(machine, job) {
        true if std::env::var_os(spine_runner::capability::VARIABLE).is_some() => guard.reserve(job.id)?,
        true => guard.activate(job.id)?,
        false => {}
    }
    machine.timeline.append(queued.into_iter().chain([command]).collect()).map(drop)
}

fn subject_short(subject: Subject) -> String {
    match subject {
        Subject::Job(id) => id.short(),
        Subject::Cycle(id) => id.short(),
    }
}

/// The subject's job, and whether that is yet to be recorded, as it is for a plain cycle.
fn job_for(machine: &Machine, subject: Subject, into: Option<&str>, by: &str) -> Result<(Job, bool)> {
    let id = match subject {
        Subject::Job(id) => id,
        Subject::Cycle(cycle) => match job_of(machine, cycle)? {
            Some(id) => id,
            None => {
                return Ok((
                    Job::new(JobId::adopting(cycle), now(), adoption(machine, cycle, into, by)?),
                    true,
                ));
            }
        },
    };
    Ok((jobs::job(&machine.timeline, id)?, false))
}

fn adoption(machine: &Machine, cycle: CycleId, into: Option<&str>, by: &str) -> Result<JobQueued> {
    let (timeline, short) = (&machine.timeline, cycle.short());
    let last = record(timeline, cycle)?;
    let Some(worktree) = last.queued.spec.worktree.clone() else {
        return Err(Error::new(format!(
            "cycle {short} has no worktree, so its changes are already in its folder"
        ))
        .hint("`spine run --worktree` makes one."));
    };
    if last.finished.is_none() {
        return Err(Error::new(format!("cycle {short} has not finished"))
            .hint(format!("`spine wait {short}` first.")));
    }
    if let Some(later) = family::continued_by(timeline, &machine.ledger, cycle)? {
        return Err(Error::new(format!("cycle {short} was continued by {}", later.id.short()))
            .hint("Name the last cycle of the conversation."));
    }
    // What was merged before its worktree was made again is no part of this change.
    let mut earlier = family::chain(timeline, &last, |record| record.queued.links.continues)?;
    earlier
        .retain(|record| record.queued.spec.worktree.as_ref().is_some_and(|own| own.base == worktree.base));
    let (prompt, host) =
        (earlier.last().unwrap_or(&last).queued.spec.prompt.clone(), last.queued.host.clone());
    let asked = Request::of_spec(&last.queued.spec);
    let request = Request {
        prompt,
        after: Vec::new(),
        from: None,
        fix: Some(0),
        budget_usd: None,
        commit: Some(false),
        ..asked
    };
    let is_local = host == machine.name || timeline.shared().is_none();
    let project = if is_local {
        placement(machine, &request, None)?.project.map(|(_, config)| config).unwrap_or_default()
    } else {
        Default::default()
    };
    let into = match into.map(str::to_owned).or(project.into) {
        Some(into) => into,
        None if is_local => {
            checked_out_branch(&Repository::required(&worktree.repository, "`spine merge`")?)?
        }
        None => {
            return Err(Error::new(format!(
                "cycle {short} ran on {host}, whose branches are not known here"
            ))
            .hint("Name one with --into."));
        }
    };
    Ok(JobQueued {
        request,
        options: JobOptions { into: Some(into), ..JobOptions::default() },
        repository: Some(worktree.repository),
        merge_commits: project.merge_commits,
        adopts: earlier.iter().rev().map(|record| record.id).chain([cycle]).collect(),
        parent: last.queued.links.parent,
        host,
        requested_by: by.to_owned(),
        ..JobQueued::default()
    })
}
