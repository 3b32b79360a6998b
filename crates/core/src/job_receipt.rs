//! The answers about one job: where is its change, what shows that it works, who read it, and what did it cost?

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    CycleId, Reason, Spend, Status, Time,
    changes::Changes,
    evidence::Evidence,
    grade::Grade,
    job::{Issue, JobId, JobStatus, PullRequest, Review, Role, Verdict},
    kinds::{ApprovalRequested, QuestionAsked},
    text::{one_line, title},
    time::brief,
    waiting::WaitingFor,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Job")]
pub struct JobReceipt {
    pub id: JobId,
    pub status: JobStatus,
    pub reason: Option<Reason>,
    /// Why it failed, or why it was not merged.
    pub error: Option<String>,
    pub hint: Option<String>,
    pub waiting_for: Option<WaitingFor>,
    pub into: String,
    /// The commit that was merged, or else the one that holds its work.
    pub commit: Option<String>,
    /// What `commit` is compared with.
    pub base: Option<String>,
    /// What the checks showed on `commit`.
    pub evidence: Option<Evidence>,
    /// The last review of this work.
    pub review: Option<Review>,
    /// How many times a review sent it back.
    pub revisions: usize,
    pub cycles: Vec<StepReceipt>,
    pub attempts: Vec<Attempt>,
    pub changes: Changes,
    #[serde(flatten)]
    pub spend: Spend,
    pub pull_request: Option<PullRequest>,
    pub issue: Option<Issue>,
    /// As it was given.
    pub spec: String,
    /// The spec that a planner wrote, as a person amended it.
    pub plan: Option<String>,
    /// The spec's file.
    pub name: Option<String>,
    pub agent: String,
    pub reviewer: Option<String>,
    pub require: Grade,
    /// Who ordered the merge, if a person did.
    pub merged_by: Option<String>,
    pub after: Vec<JobId>,
    pub retries: Option<JobId>,
    pub labels: Vec<String>,
    pub project: Option<PathBuf>,
    pub host: String,
    pub requested_by: String,
    pub queued_at: Time,
    pub finished_at: Option<Time>,
    /// The cycle that waits for a person, with its requests and its open questions.
    pub asking: Option<CycleId>,
    pub approvals: Vec<ApprovalRequested>,
    pub questions: Vec<QuestionAsked>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "JobStep")]
pub struct StepReceipt {
    pub id: CycleId,
    pub role: Role,
    /// From 1.
    pub attempt: usize,
    pub agent: String,
    pub model: Option<String>,
    pub status: Status,
    /// Its reason, its grade or its verdict.
    pub outcome: String,
    /// With its children's.
    #[serde(flatten)]
    pub spend: Spend,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Attempt {
    /// From 1.
    pub number: usize,
    /// Its last cycle that builds.
    pub cycle: CycleId,
    pub agent: String,
    pub model: Option<String>,
    pub outcome: String,
    pub grade: Grade,
    pub verdict: Option<Verdict>,
    /// Added and removed.
    pub lines: Option<u64>,
    pub chosen: bool,
    /// With its reviews.
    #[serde(flatten)]
    pub spend: Spend,
}

impl JobReceipt {
    pub fn title(&self) -> String {
        title(&self.spec)
    }

    pub fn grade(&self) -> Grade {
        self.evidence.as_ref().map_or(Grade::None, |evidence| evidence.grade)
    }

    /// `merged, proved`, `failed: conflict`, `running`.
    pub fn verdict(&self) -> String {
        match (self.status, self.reason, self.grade()) {
            (status, Some(reason), _) => format!("{status}: {reason}"),
            (status @ (JobStatus::Merged | JobStatus::Ready), _, Grade::None) => {
                format!("{status}, unverified")
            }
            (status @ (JobStatus::Merged | JobStatus::Ready), _, grade) => format!("{status}, {grade}"),
            (status, ..) => status.to_string(),
        }
    }

    /// `codex, reviewed by claude · 11m40s · $2.61`.
    pub fn figures(&self, now: Time) -> String {
        let reviewer = self.reviewer.as_ref().filter(|_| self.review.is_some());
        let agents = reviewer
            .map_or_else(|| self.agent.clone(), |reviewer| format!("{}, reviewed by {reviewer}", self.agent));
        let time = brief(self.finished_at.unwrap_or(now).since(self.queued_at));
        format!("{} · {time} · {}", one_line(&agents, 80), self.spend.cost_text())
    }

    /// Whether it goes no further until a person acts.
    pub fn needs_a_person(&self) -> bool {
        self.waiting_for.as_ref().is_some_and(WaitingFor::needs_a_person)
    }

    /// Whether `spine merge` takes it only with `--accept`.
    pub fn needs_accepting(&self) -> bool {
        // Work with conflict markers is reviewed once they are gone.
        let is_unread = self.reviewer.is_some() && self.reason != Some(Reason::Conflict);
        let is_vetoed = self.review.as_ref().map_or(is_unread, |review| review.verdict != Verdict::Ship);
        self.grade() == Grade::Edited || is_vetoed
    }

    /// Whether it has stopped with work whose checks passed.
    pub fn can_be_merged(&self) -> bool {
        let has_passed = self.grade() >= Grade::Edited && !self.changes.files.is_empty();
        match self.status {
            JobStatus::Ready => true,
            JobStatus::Failed if matches!(self.reason, Some(Reason::Conflict | Reason::MergeCheckFailed)) => {
                true
            }
            JobStatus::Failed | JobStatus::Cancelled => has_passed && self.reason != Some(Reason::NoChange),
            _ => false,
        }
    }
}
