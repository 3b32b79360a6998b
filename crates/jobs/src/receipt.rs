//! A job with its cycles, its evidence and its price.

use spine_core::{
    Result, Spend, Status,
    job::{JobId, JobStatus, Role},
    job_fold::Job,
    job_receipt::{Attempt, JobReceipt, StepReceipt},
    kinds::{JobState, SendBack},
};
use spine_cycles::{family::tree_spend, jobs, workers};
use spine_runner::Machine;

use crate::attempts::{self, Work};

pub fn receipt(machine: &Machine, id: JobId) -> Result<JobReceipt> {
    of(machine, &jobs::job(&machine.timeline, id)?)
}

pub fn of(machine: &Machine, job: &Job) -> Result<JobReceipt> {
    let (queued, records) = (&job.queued, attempts::records(&machine.timeline, job)?);
    let outcomes = attempts::outcomes(&records);
    let all = attempts::all(job, &outcomes);
    let leader = attempts::leader(&all);
    let built =
        leader.and_then(|work| records.get(&work.step.cycle)).map(|record| record.receipt(Spend::default()));

    let (mut cycles, mut spend) = (Vec::new(), Spend::default());
    for (step, record) in job.steps.iter().filter_map(|step| Some((step, records.get(&step.cycle)?))) {
        let receipt = record.receipt(tree_spend(&machine.timeline, &machine.ledger, step.cycle)?);
        let verdict = outcomes
            .get(&step.cycle)
            .filter(|_| step.role == Role::Review)
            .and_then(|outcome| outcome.review());
        let outcome = verdict.map_or(receipt.word(), |review| review.verdict.as_str()).to_owned();
        spend += receipt.spend;
        let (agent, model, status) = (receipt.agent, receipt.model, receipt.status);
        cycles.push(StepReceipt {
            id: step.cycle,
            role: step.role,
            attempt: step.attempt + 1,
            agent,
            model,
            status,
            outcome,
            spend: receipt.spend,
        });
    }

    let (finished_at, mut state) = match job.state() {
        Some((at, state)) => (state.status.has_stopped().then_some(at), state.clone()),
        None => (None, JobState::new(job.status())),
    };
    let unfinished = Vec::from_iter(
        job.steps
            .iter()
            .filter_map(|step| records.get(&step.cycle))
            .filter(|record| record.finished.is_none()),
    );
    let asking =
        unfinished.iter().find(|record| record.waiting_for().is_some_and(|why| why.needs_a_person()));
    if let Some(record) = asking
        .or(unfinished.first().filter(|_| unfinished.iter().all(|record| record.status() != Status::Running)))
    {
        state.waiting_for = record.waiting_for();
        state.status = match record.status() {
            Status::Waiting => JobStatus::Waiting,
            _ if records.values().all(|record| record.status() == Status::Queued) => JobStatus::Queued,
            _ => JobStatus::Running,
        };
    }

    let merged = job
        .intents
        .iter()
        .rfind(|intent| state.status == JobStatus::Merged && Some(&intent.commit) == state.commit.as_ref());
    let mut warnings = built.as_ref().map(|built| built.warnings.clone()).unwrap_or_default();
    warnings.extend(state.warnings);
    if !state.status.has_stopped() && queued.host != machine.name {
        warnings.extend(workers::warnings(&machine.timeline, &queued.host, job.awaits_worker())?);
    }
    let is_revision = |step: &&spine_core::kinds::JobStep| {
        step.lost == 0 && step.feedback.as_ref().is_some_and(|sent| sent.because == SendBack::Review)
    };
    let merged_by =
        job.commands.iter().rfind(|order| matches!(order.command, spine_core::kinds::Command::Merge(_)));
    Ok(JobReceipt {
        id: job.id,
        status: state.status,
        reason: state.reason,
        error: state.error,
        hint: state.hint,
        waiting_for: state.waiting_for,
        into: queued.branch().to_owned(),
        commit: state.commit.or_else(|| leader?.outcome.commit.clone()),
        base: merged
            .map(|intent| intent.head.clone())
            .or_else(|| Some(leader?.outcome.base.clone()).filter(|base| !base.is_empty())),
        evidence: merged.map(|intent| intent.evidence.clone()).or_else(|| built.as_ref()?.evidence.clone()),
        review: leader.and_then(|work| work.reviewed?.review()),
        revisions: job.steps.iter().filter(is_revision).count(),
        attempts: all.iter().filter_map(|work| attempt(work, leader, &cycles)).collect(),
        changes: leader
            .and_then(|work| work.examined)
            .map(|examined| examined.changes.clone())
            .unwrap_or_default(),
        cycles,
        spend,
        pull_request: job.published.as_ref().map(|published| published.pull_request.clone()),
        issue: queued.issue.clone(),
        spec: queued.request.prompt.clone(),
        plan: attempts::plan(job, &outcomes).map(str::to_owned),
        name: queued.name.clone(),
        agent: built.map(|built| built.agent).or(queued.request.agent.clone()).unwrap_or_default(),
        reviewer: queued.options.review_with.clone(),
        require: queued.require(),
        merged_by: merged.and(merged_by).map(|order| order.by.clone()),
        after: queued.after.clone(),
        retries: queued.retries,
        labels: queued.request.labels.clone(),
        project: queued.repository.clone(),
        host: queued.host.clone(),
        requested_by: queued.requested_by.clone(),
        queued_at: job.queued_at,
        finished_at,
        asking: asking.map(|record| record.id),
        approvals: asking.map(|record| record.work.approvals.pending.clone()).unwrap_or_default(),
        questions: asking
            .iter()
            .flat_map(|record| &record.work.questions)
            .filter(|question| question.is_open())
            .cloned()
            .collect(),
        warnings,
    })
}

fn attempt(work: &Work<'_>, leader: Option<Work<'_>>, cycles: &[StepReceipt]) -> Option<Attempt> {
    let (last, mut spend) = (cycles.iter().find(|cycle| cycle.id == work.step.cycle)?, Spend::default());
    for cycle in cycles.iter().filter(|cycle| cycle.attempt == last.attempt && cycle.role != Role::Plan) {
        spend += cycle.spend;
    }
    Some(Attempt {
        number: last.attempt,
        cycle: last.id,
        agent: last.agent.clone(),
        model: last.model.clone(),
        outcome: last.outcome.clone(),
        grade: work.outcome.grade,
        verdict: work.verdict(),
        lines: work.lines(),
        chosen: leader.is_some_and(|leader| leader.step == work.step),
        spend,
    })
}
