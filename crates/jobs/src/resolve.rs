//! Fills in a job's defaults, and refuses one that could not work, before anything is paid for.

use spine_core::{
    CycleSpec, Error, Request, Result, Sandbox,
    job::{JobId, Role},
    job_fold::Job,
    kinds::JobQueued,
    text::one_line,
    time::Limit,
};
use spine_dispatch::step::{Placement, placement};
use spine_runner::Machine;
use spine_workspace::{Repository, worktree::commit_of};

use crate::{driver::Forge, steps};

const MAX_ATTEMPTS: usize = 10;
const USUAL_WAIT: Limit = Limit::minutes(12 * 60);

/// Also returns the settings that each of its first cycles would have. With `check_agents`, the installed agents are asked too.
pub fn resolve(
    machine: &Machine,
    forge: &dyn Forge,
    id: JobId,
    mut queued: JobQueued,
    check_agents: bool,
) -> Result<(JobQueued, Vec<CycleSpec>)> {
    refuse_options(&queued.request)?;
    let parents = queued.parent.map(|parent| spine_cycles::record(&machine.timeline, parent)).transpose()?;
    let parents = parents.and_then(|parent| parent.queued.links.project);
    if queued.request.agent.is_none() && !queued.options.agents.is_empty() {
        queued.request.agent = Some(queued.options.agents.remove(0));
    }
    let Placement { cwd, project, agent } = placement(machine, &queued.request, parents.as_deref())?;
    let (checkout, project) =
        (Repository::required(&cwd, "`spine ship`")?, project.map(|(_, config)| config).unwrap_or_default());
    let request = &mut queued.request;
    request.wait_for_provider = request
        .wait_for_provider
        .or(project.wait_for_provider)
        .or(machine.agent_config(&agent)?.wait_for_provider)
        .or(Some(USUAL_WAIT));
    (request.fix, request.require) = (request.fix.or(project.fix), request.require.or(project.require));
    request.budget_usd = request.budget_usd.or(project.budget);
    request.labels.extend(
        project.labels.iter().filter(|label| !request.labels.contains(label)).cloned().collect::<Vec<_>>(),
    );
    (request.cwd, request.agent, request.attended, request.commit) =
        (Some(cwd), Some(agent), false, Some(false));
    queued.options = queued.options.or(project.job_options());
    if queued.issue.is_some() {
        queued.options.pr.get_or_insert(true);
    }
    if queued.options.into.is_none() {
        queued.options.into = Some(if queued.opens_pull_request() {
            forge.default_branch(&queued)?
        } else {
            checked_out_branch(&checkout)?
        });
    }
    queued.repository =
        Some(parents.filter(|_| checkout.top.starts_with(machine.home.worktrees())).unwrap_or(checkout.top));
    queued.merge_commits = project.merge_commits;
    if queued.options.attempts == Some(0)
        || queued.options.attempts.max(Some(queued.options.agents.len() + 1)) > Some(MAX_ATTEMPTS)
    {
        return Err(
            Error::new(format!("a job makes from 1 to {MAX_ATTEMPTS} attempts")).hint("Change --attempts.")
        );
    }
    let mut job = Job::new(id, id.time(), queued);
    if job.queued.opens_pull_request() && check_agents {
        forge.fetch(&job)?;
    }
    if commit_of(job.repository(), &job.queued.head_ref())?.is_none() {
        return Err(Error::new(format!(
            "there is no branch `{}` with a commit in {}",
            one_line(job.queued.branch(), 80),
            job.repository().display()
        ))
        .hint("Name one with --into, or make a first commit."));
    }
    let specs = forecasts(machine, &job, check_agents)?;
    // Its own process runs in another folder, and `last` will have moved on.
    if let (Some(spec), request) = (specs.first(), &mut job.queued.request) {
        request.hidden_files = spec.grading.hidden_files.clone();
        request.add_dirs = request.add_dirs.as_ref().map(|_| spec.settings.add_dirs.clone());
        request.after = spec.after.iter().map(ToString::to_string).collect();
    }
    Ok((job.queued, specs))
}

fn refuse_options(request: &Request) -> Result<()> {
    request.on_finish.iter().try_for_each(|target| spine_dispatch::outbox::check_target(target))?;
    let (message, next_step) = if request.prompt.trim().is_empty() {
        ("the spec is empty", "Say what should change: spine ship \"fix the failing test\"")
    } else if request.from.is_some() {
        (
            "a job starts from its branch's head, so it takes no --from",
            "Name the branch with --into, or wait for a job with --after.",
        )
    } else if request.worktree == Some(false) {
        ("a job always works in a worktree", "Leave --no-worktree out, or use `spine run`.")
    } else if request.sandbox == Some(Sandbox::ReadOnly) {
        ("a read-only agent can build nothing", "Leave --sandbox out.")
    } else {
        return Ok(());
    };
    Err(Error::new(message).hint(next_step))
}

pub fn checked_out_branch(checkout: &Repository) -> Result<String> {
    match checkout.branch()? {
        detached if detached == "HEAD" => {
            Err(Error::new(format!("no branch is checked out in {}", checkout.top.display()))
                .hint("Name one with --into."))
        }
        branch => Ok(branch),
    }
}

/// The builders come first.
fn forecasts(machine: &Machine, job: &Job, check_agents: bool) -> Result<Vec<CycleSpec>> {
    let step = |role: Role, attempt: usize| {
        steps::opening(machine, job, machine.new_cycle_id(), role, attempt, job.queued.request.prompt.clone())
    };
    let (options, mut specs) = (&job.queued.options, Vec::new());
    for attempt in 0..=options.agents.len() {
        let mut builder = step(Role::Implement, attempt);
        (builder.request.fix, builder.request.prove, builder.request.require) = (Some(0), false, None);
        let spec = builder.forecast(machine, check_agents)?;
        if !spec.has_checks() {
            return Err(Error::new("a job needs a check, since nothing else can show that its change works")
                .hint("Give one with --check CMD, or let `spine init` find the project's."));
        }
        if spec.settings.sandbox == Sandbox::ReadOnly {
            return Err(Error::new(format!("`{}` is read-only, and can build nothing", spec.agent))
                .hint("Choose another with --agent."));
        }
        specs.push(spec);
    }
    for (role, agent, option) in [
        (Role::Plan, &options.plan_with, "--plan-with"),
        (Role::Review, &options.review_with, "--review-with"),
    ] {
        if agent.is_some() && check_agents {
            specs.push(step(role, 0).forecast(machine, true).map_err(|error| error.about(option))?);
        }
    }
    Ok(specs)
}
