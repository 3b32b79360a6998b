//! The request behind each of a job's steps.

use spine_core::{
    Approvals, CycleId, Error, Links, Request, Result, Sandbox, Spend, Usd,
    grade::Grade,
    job::Role,
    job_fold::Job,
    kinds::{Command, JobStep},
};
use spine_cycles::{family::tree_spend, record};
use spine_dispatch::step::Step;
use spine_runner::Machine;
use spine_workspace::{instructions, merge::fast_forward, worktree::changes_between};

use crate::{
    attempts::{self, Outcomes},
    prompts,
};

pub fn spend(machine: &Machine, job: &Job) -> Result<Spend> {
    let mut spend = Spend::default();
    for step in &job.steps {
        spend += tree_spend(&machine.timeline, &machine.ledger, step.cycle)?;
    }
    Ok(spend)
}

/// For running the job's checks with no agent.
pub fn checks(job: &Job, with_own: bool) -> (Request, Links) {
    let mut request = job.queued.request.clone();
    if with_own {
        request.checks.extend(
            job.queued.own_checks.iter().filter(|check| !job.queued.request.checks.contains(check)).cloned(),
        );
    }
    (request, Links { parent: job.queued.parent, project: job.queued.repository.clone(), ..Links::default() })
}

/// A step that starts a conversation.
pub fn opening<'a>(
    machine: &Machine,
    job: &'a Job,
    id: CycleId,
    role: Role,
    attempt: usize,
    prompt: String,
) -> Step<'a> {
    let (queued, (whole, _)) = (&job.queued, checks(job, true));
    let request = match role {
        Role::Plan => {
            Request { may_decline: true, ..reading(machine, job, queued.options.plan_with.clone()) }
        }
        Role::Review => reading(machine, job, queued.options.review_with.clone()),
        Role::Implement | Role::Fix | Role::Resolve => {
            match queued.builders().get(attempt).map(|agent| (*agent).to_owned()) {
                // These are in the first agent's words.
                agent if agent != whole.agent => {
                    building(job, Request { agent, model: None, effort: None, params: Vec::new(), ..whole })
                }
                _ => building(job, whole),
            }
        }
    };
    let request = Request {
        prompt,
        worktree: Some(true),
        from: Some(queued.head_ref()),
        on_finish: Vec::new(),
        ..request
    };
    Step {
        id,
        job: job.id,
        role,
        request,
        continues: None,
        base: None,
        parent: queued.parent,
        repository: job.repository(),
        by: &queued.requested_by,
    }
}

/// The job, and not the cycle, holds the work to the required grade. The cycle only sends edited checks back.
fn building(job: &Job, request: Request) -> Request {
    let own = &job.queued.request;
    if !job.queued.adopts.is_empty() && own.checks.is_empty() && own.hidden_checks.is_empty() {
        return request;
    }
    Request {
        prove: true,
        require: Some(job.queued.require().min(Grade::Passed)),
        may_decline: true,
        fix: Some(job.queued.fix()),
        ..request
    }
}

fn reading(machine: &Machine, job: &Job, agent: Option<String>) -> Request {
    let own = job.queued.request.clone();
    // An ACP agent is confined as a whole, so it keeps whatever way it had to its model.
    let found = agent
        .as_deref()
        .and_then(|name| machine.agent(name).ok())
        .filter(|found| found.driver.needs_network());
    let network = found.as_ref().is_some_and(|found| {
        own.network
            .or(found.config.network)
            .unwrap_or(own.sandbox.or(found.config.sandbox) == Some(Sandbox::FullAccess))
    });
    Request {
        agent,
        sandbox: Some(Sandbox::ReadOnly),
        approvals: if found.is_some() { None } else { Some(Approvals::Deny) },
        network: Some(network),
        cwd: own.cwd,
        after: own.after,
        labels: own.labels,
        timeout: own.timeout,
        idle_timeout: own.idle_timeout,
        wait_for_provider: own.wait_for_provider,
        hidden_files: own.hidden_files,
        ..Request::default()
    }
}

/// Doing this again after a crash, for a cycle that was never recorded, is safe.
pub fn submit(
    machine: &Machine,
    job: &Job,
    outcomes: &Outcomes,
    step: &JobStep,
    budget: Option<Usd>,
) -> Result<()> {
    let (wish, repository) = (&job.queued.request.prompt, job.repository());
    let spec =
        attempts::plan(job, outcomes).map_or_else(|| wish.clone(), |plan| prompts::planned(plan, wish));
    let open = |prompt: String| opening(machine, job, step.cycle, step.role, step.attempt, prompt);
    let mut cycle = match (&step.feedback, step.role) {
        (Some(feedback), _) => {
            let earlier = record(&machine.timeline, feedback.continues)?.queued.spec;
            let mut base = None;
            if let (Some(merged), Some(worktree)) = (&feedback.merged_in, &earlier.worktree) {
                spine_runner::worktrees::ensure(&machine.home, step.cycle, &earlier)?;
                fast_forward(&worktree.path, &merged.commit).map_err(|error| {
                    Error::new(error.message)
                        .hint(format!("Someone has edited {}. Undo that first.", worktree.path.display()))
                })?;
                base = Some(merged.base.clone());
            }
            let Request { checks, hidden_checks, params, .. } = open(String::new()).request;
            // Only what the timeline could not keep is given again.
            let mut request = Request { prompt: feedback.text.clone(), ..Request::default() };
            if crate::private::read(machine, job.id).is_some() {
                (request.checks, request.hidden_checks, request.params) = (checks, hidden_checks, params);
            }
            Step {
                request: building(job, request),
                continues: Some(feedback.continues),
                base,
                ..open(String::new())
            }
        }
        (None, Role::Plan) => open(prompts::plan(wish)),
        (None, Role::Review) => {
            let attempts = attempts::all(job, outcomes);
            let work = attempts
                .iter()
                .find(|work| work.step.attempt == step.attempt)
                .ok_or_else(|| Error::new("there is no work to review"))?;
            let (base, commit) = (&work.outcome.base, work.commit());
            let evidence = record(&machine.timeline, work.step.cycle)?.receipt(Spend::default()).evidence;
            let evidence = evidence.ok_or_else(|| Error::new("the work to review was never graded"))?;
            let requests = Vec::from_iter(job.commands.iter().filter_map(|order| match &order.command {
                Command::Revise { text } => Some(text.as_str()),
                _ => None,
            }));
            let patch = changes_between(repository, base, commit)?.patch;
            let mut cycle =
                open(prompts::review(&spec, &requests, &evidence, &patch, &format!("DIFF-{}", step.cycle)));
            cycle.request.from = Some(instructions::with_originals(repository, base, commit)?);
            cycle
        }
        (None, Role::Implement | Role::Fix | Role::Resolve) => open(prompts::build(&spec)),
    };
    cycle.request.budget_usd = budget;
    cycle.submit(machine)
}
