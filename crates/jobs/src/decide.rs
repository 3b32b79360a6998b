//! What a job does next. This is a pure function, and the only place where that is decided.

use spine_core::{
    CycleId, Reason, Status,
    grade::Grade,
    job::{JobStatus, Role, Verdict},
    job_fold::Job,
    kinds::{Command, Feedback, JobState, JobStep, SendBack},
    text::{one_line, some_of},
};

use crate::{
    attempts::{self, Outcome, Outcomes, Work},
    prompts,
};

/// How often a step whose runner was lost is tried again.
const MAX_LOST: u32 = 2;

pub enum Next<'a> {
    /// Stops its cycles, and ends so.
    End(JobStatus, &'a str),
    Submit(&'a JobStep),
    Await(Vec<CycleId>),
    /// Starts its plan or its attempts, once its dependencies and its branch allow.
    Begin(Role),
    Start(Vec<NewStep>),
    /// Sends a person's words to the builder.
    Revise(Work<'a>, String),
    Examine(Work<'a>),
    AskAboutPlan,
    Stop(JobState),
    Land(Landing<'a>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewStep {
    pub role: Role,
    pub attempt: usize,
    pub lost: u32,
    pub feedback: Option<Feedback>,
}

pub struct Landing<'a> {
    pub work: Work<'a>,
    /// The grade that it must have on the branch's head.
    pub least: Grade,
    /// Why only a person may merge it, if so.
    pub doubt: Option<String>,
    pub is_to_merge: bool,
    /// Whether a conflict or a failure may still go back to the builder.
    pub may_send_back: bool,
}

impl NewStep {
    pub fn first(role: Role, attempt: usize) -> Self {
        Self { role, attempt, lost: 0, feedback: None }
    }

    pub fn sending_back(work: &Work<'_>, feedback: Feedback) -> Self {
        let role = if feedback.because == SendBack::Conflict { Role::Resolve } else { Role::Fix };
        Self { feedback: Some(feedback), ..Self::first(role, work.step.attempt) }
    }

    fn again(step: &JobStep, lost: u32) -> Self {
        Self { role: step.role, attempt: step.attempt, lost, feedback: step.feedback.clone() }
    }
}

pub fn failed(reason: Reason, error: impl Into<String>) -> JobState {
    JobState { reason: Some(reason), error: Some(error.into()), ..JobState::new(JobStatus::Failed) }
}

pub fn ready(why: Option<String>) -> JobState {
    JobState { error: why, ..JobState::new(JobStatus::Ready) }
}

pub fn decide<'a>(job: &'a Job, outcomes: &'a Outcomes) -> Next<'a> {
    for (ending, status) in
        [(Command::Discard, JobStatus::Discarded), (Command::Cancel, JobStatus::Cancelled)]
    {
        if let Some((_, order)) = job.open_commands().find(|(_, order)| order.command == ending) {
            return Next::End(status, &order.by);
        }
    }
    if let Some(Command::GiveUp { reason, why }) =
        job.commands.iter().map(|order| &order.command).rfind(|command| **command != Command::Refresh)
    {
        return Next::Stop(failed(*reason, why));
    }
    if let Some(step) = current_steps(job).find(|step| !outcomes.contains_key(&step.cycle)) {
        return Next::Submit(step);
    }
    let repeats = repeats(job, outcomes);
    if !repeats.is_empty() {
        return Next::Start(repeats);
    }
    let unfinished = job
        .steps
        .iter()
        .map(|step| step.cycle)
        .filter(|id| outcomes.get(id).is_some_and(|cycle| !cycle.status.is_final()));
    let (unfinished, attempts) = (Vec::from_iter(unfinished), attempts::all(job, outcomes));
    if !unfinished.is_empty() {
        return Next::Await(unfinished);
    }
    if let Some(work) = attempts.iter().find(|work| work.examined.is_none()) {
        return Next::Examine(*work);
    }
    let Some(work) = attempts::leader(&attempts) else { return before_building(job, outcomes) };
    if let Some(text) = requested_changes(job) {
        return Next::Revise(work, text);
    }
    if !work.outcome.has_passed() {
        return Next::Stop(ended_like(work.outcome, ""));
    }
    if !work.is_candidate() {
        return Next::Stop(failed(
            Reason::NoChange,
            format!("the agent changed nothing. It said: {}", one_line(&work.outcome.answer, 300)),
        ));
    }
    let returns = sent_back(job, &[SendBack::Conflict, SendBack::MergeCheck]);
    let may_send_back =
        returns < job.merge_order().and_then(|(order, _)| order.fix).unwrap_or(job.queued.fix());
    if let Some(examined) = work.examined.filter(|examined| !examined.conflicts.is_empty()) {
        if !may_send_back {
            return Next::Stop(failed(
                Reason::Conflict,
                format!("conflict markers are left in {}", some_of(&examined.conflicts)),
            ));
        }
        return send_back(&work, SendBack::Conflict, prompts::markers_left(&examined.conflicts));
    }
    review(job, &attempts, &work).unwrap_or_else(|| Next::Land(landing(job, work, may_send_back)))
}

/// The steps since it was last told something. A person's word gives it its rounds afresh.
fn current_steps(job: &Job) -> impl Iterator<Item = &JobStep> {
    let told =
        job.commands.iter().rposition(|order| order.command != Command::Refresh).map_or(0, |place| place + 1);
    job.steps.iter().filter(move |step| step.commands >= told)
}

fn sent_back(job: &Job, reasons: &[SendBack]) -> u32 {
    let is_one = |step: &&JobStep| {
        step.lost == 0 && step.feedback.as_ref().is_some_and(|feedback| reasons.contains(&feedback.because))
    };
    current_steps(job).filter(is_one).count() as u32
}

/// Each attempt's last step, if its runner was lost, or if it gave no answer and a person wants it run again.
fn repeats(job: &Job, outcomes: &Outcomes) -> Vec<NewStep> {
    let resumed =
        job.open_commands().rfind(|(_, order)| order.command == Command::Resume).map(|(place, _)| place);
    let mut repeats = Vec::new();
    for (place, step) in job.steps.iter().enumerate() {
        let is_last = !job.steps[place + 1..]
            .iter()
            .any(|later| later.attempt == step.attempt && outcomes.contains_key(&later.cycle));
        let Some(outcome) = outcomes.get(&step.cycle).filter(|outcome| is_last && outcome.status.is_final())
        else {
            continue;
        };
        let gave_no_answer = match step.role {
            Role::Plan => outcome.status != Status::Completed,
            Role::Review => outcome.review().is_none_or(|review| review.verdict == Verdict::Unreadable),
            Role::Implement | Role::Fix | Role::Resolve => false,
        };
        if outcome.reason == Some(Reason::RunnerLost)
            && step.lost < MAX_LOST
            && !job.queued.adopts.contains(&step.cycle)
        {
            repeats.push(NewStep::again(step, step.lost + 1));
        } else if gave_no_answer && resumed >= Some(step.commands) {
            repeats.push(NewStep::again(step, 0));
        }
    }
    repeats
}

fn before_building<'a>(job: &Job, outcomes: &Outcomes) -> Next<'a> {
    if job.queued.options.plan_with.is_none()
        || job.commands.iter().any(|order| matches!(order.command, Command::Build { .. }))
    {
        return Next::Begin(Role::Implement);
    }
    match job
        .steps
        .iter()
        .rev()
        .filter(|step| step.role == Role::Plan)
        .find_map(|step| outcomes.get(&step.cycle))
    {
        None => Next::Begin(Role::Plan),
        Some(plan) if plan.status != Status::Completed => Next::Stop(ended_like(plan, "its plan failed: ")),
        Some(plan) if plan.answer.trim().is_empty() => {
            Next::Stop(failed(Reason::AgentError, "the planner wrote no spec"))
        }
        Some(_) if job.queued.merges_itself() => Next::Begin(Role::Implement),
        Some(_) => Next::AskAboutPlan,
    }
}

/// What people have asked for that no step has been given yet.
fn requested_changes(job: &Job) -> Option<String> {
    let is_answer =
        |step: &&JobStep| step.feedback.as_ref().is_some_and(|feedback| feedback.because == SendBack::Person);
    let given = job.steps.iter().filter(is_answer).map(|step| step.commands).max().unwrap_or(0);
    let texts =
        Vec::from_iter(job.open_commands().filter(|(place, _)| *place >= given).filter_map(|(_, order)| {
            match &order.command {
                Command::Revise { text } => Some(text.as_str()),
                _ => None,
            }
        }));
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}

fn ended_like(cycle: &Outcome, opening: &str) -> JobState {
    let status = if cycle.status == Status::Cancelled { JobStatus::Cancelled } else { JobStatus::Failed };
    let error = format!("{opening}{}", cycle.error.as_deref().unwrap_or(cycle.status.as_str()));
    JobState { reason: cycle.reason, error: Some(error), ..JobState::new(status) }
}

fn send_back<'a>(work: &Work<'_>, because: SendBack, text: String) -> Next<'a> {
    Next::Start(vec![NewStep::sending_back(
        work,
        Feedback { because, continues: work.step.cycle, text, merged_in: None },
    )])
}

/// `None` if the review lets it through, or a person has overruled that.
fn review<'a>(job: &Job, attempts: &[Work<'_>], work: &Work<'_>) -> Option<Next<'a>> {
    let is_overruled =
        job.merge_order().is_some_and(|(order, _)| order.accept && order.commit == work.commit());
    if job.queued.options.review_with.is_none() || is_overruled {
        return None;
    }
    let is_rival = |other: &&Work<'_>| match work.step.feedback {
        Some(_) => other.step == work.step,
        None => other.is_candidate() && other.outcome.grade == work.outcome.grade,
    };
    let unread = attempts.iter().filter(is_rival).filter(|rival| rival.reviewed.is_none());
    let unread = Vec::from_iter(unread.map(|rival| NewStep::first(Role::Review, rival.step.attempt)));
    let Some(reviewed) = work.reviewed.filter(|_| unread.is_empty()) else {
        return Some(Next::Start(unread));
    };
    let Some(review) = reviewed.review() else {
        return Some(Next::Stop(ended_like(reviewed, "its review failed: ")));
    };
    let error = match review.verdict {
        Verdict::Ship => return None,
        Verdict::Revise if sent_back(job, &[SendBack::Review]) < job.queued.fix() => {
            return Some(send_back(work, SendBack::Review, prompts::findings(&review)));
        }
        Verdict::Revise => match review.findings.first() {
            Some(finding) => {
                format!("the reviewer asks for changes: {}", one_line(&finding.to_string(), 300))
            }
            None => "the reviewer asks for changes, and names none".to_owned(),
        },
        Verdict::Unreadable => {
            format!("the reviewer's last message is no verdict: {}", one_line(&reviewed.answer, 300))
        }
    };
    Some(Next::Stop(failed(Reason::ReviewRejected, error)))
}

fn landing<'a>(job: &Job, work: Work<'a>, may_send_back: bool) -> Landing<'a> {
    let (required, grade) = (job.queued.require().max(Grade::Edited), work.outcome.grade);
    let concern = work.examined.and_then(|examined| examined.concern.clone());
    let weakness = |least: Grade| {
        (grade < least).then(|| format!("its evidence is `{grade}`, and `{least}` is required"))
    };
    let Some((order, _)) = job.merge_order() else {
        let doubt = weakness(required).or(concern);
        return Landing {
            work,
            least: required,
            is_to_merge: job.queued.merges_itself() && doubt.is_none(),
            doubt,
            may_send_back,
        };
    };
    // The person vouched for what they saw. What the builder has made of it since must be no worse.
    let doubt = if order.commit == work.commit() {
        None
    } else {
        weakness(order.grade.map_or(required, |seen| seen.min(required))).or(concern)
    };
    let least = if order.accept { Grade::Edited } else { Grade::Passed };
    Landing { work, least, is_to_merge: doubt.is_none(), doubt, may_send_back }
}

#[cfg(test)]
mod tests;
