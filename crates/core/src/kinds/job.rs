//! What happens to a job. Its cycles have their own traces.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    CycleId, Reason, Request,
    changes::Changes,
    evidence::Evidence,
    grade::Grade,
    job::{Issue, JobId, JobOptions, JobStatus, MergePolicy, PullRequest, Role},
    waiting::{WaitKind, WaitingFor},
    words,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobQueued {
    /// Its prompt is the spec as it was written.
    pub request: Request,
    pub options: JobOptions,
    /// The checks in the spec's front matter. They may fail on the branch's head.
    pub own_checks: Vec<String>,
    /// The spec's file.
    pub name: Option<String>,
    /// `None` until the host that runs it has filled in its project's defaults.
    pub repository: Option<PathBuf>,
    pub merge_commits: bool,
    pub after: Vec<JobId>,
    /// The first job of its batch, unless it is that.
    pub first: Option<JobId>,
    /// The plain cycles whose work it takes over, oldest first.
    pub adopts: Vec<CycleId>,
    /// The cycle whose agent asked for it.
    pub parent: Option<CycleId>,
    pub retries: Option<JobId>,
    pub issue: Option<Issue>,
    /// The host or label that it was sent to.
    pub on: Option<String>,
    pub host: String,
    pub requested_by: String,
}

impl JobQueued {
    const USUAL_FIX: u32 = 2;

    pub fn branch(&self) -> &str {
        self.options.into.as_deref().unwrap_or_default()
    }

    /// Where the branch's head is found. A forge's branch is fetched apart from the user's own.
    pub fn head_ref(&self) -> String {
        format!(
            "{}/{}",
            if self.opens_pull_request() { "refs/spine/forge" } else { "refs/heads" },
            self.branch()
        )
    }

    pub fn opens_pull_request(&self) -> bool {
        self.options.pr == Some(true)
    }

    pub fn merges_itself(&self) -> bool {
        self.options.merge == Some(MergePolicy::Auto)
    }

    pub fn require(&self) -> Grade {
        self.request.require.unwrap_or(Grade::Tested)
    }

    pub fn fix(&self) -> u32 {
        self.request.fix.unwrap_or(Self::USUAL_FIX)
    }

    /// The agent of each attempt.
    pub fn builders(&self) -> Vec<&str> {
        let agents =
            Vec::from_iter(self.request.agent.iter().chain(&self.options.agents).map(String::as_str));
        agents.iter().copied().cycle().take(self.options.attempts.unwrap_or(0).max(agents.len())).collect()
    }
}

/// A host's claim on a job, with its project's defaults filled in. Only one can append it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobAssigned {
    #[serde(flatten)]
    pub queued: JobQueued,
}

words! {
    /// Why work goes back to its builder.
    SendBack { Review = "review", Person = "person", Conflict = "conflict", MergeCheck = "merge_check" }
}

/// Recorded before its cycle is submitted, so that no crash starts a step twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobStep {
    pub cycle: CycleId,
    pub role: Role,
    /// From 0.
    pub attempt: usize,
    /// How many commands the job had been given.
    pub commands: usize,
    /// How many runners were lost at this step before.
    #[serde(default)]
    pub lost: u32,
    pub feedback: Option<Feedback>,
}

/// What a builder's conversation goes on with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    pub because: SendBack,
    pub continues: CycleId,
    pub text: String,
    pub merged_in: Option<MergedIn>,
}

/// A merge that Spine made for the builder to work on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergedIn {
    pub commit: String,
    /// What the work is compared with from now on.
    pub base: String,
    /// The files that git could not merge.
    #[serde(default)]
    pub conflicts: Vec<String>,
}

/// The whole change that a builder's cycle left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobExamined {
    pub cycle: CycleId,
    pub changes: Changes,
    /// Files that still have conflict markers.
    #[serde(default)]
    pub conflicts: Vec<String>,
    /// Why only a person may merge it.
    pub concern: Option<String>,
}

/// The intent to move a branch to a commit that has been checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobMerging {
    pub cycle: CycleId,
    pub into: String,
    pub head: String,
    pub commit: String,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPublished {
    pub pull_request: PullRequest,
    pub commit: String,
}

/// Where a job has stopped, or what it waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobState {
    pub status: JobStatus,
    pub reason: Option<Reason>,
    pub error: Option<String>,
    pub hint: Option<String>,
    pub waiting_for: Option<WaitingFor>,
    /// The commit that was merged.
    pub commit: Option<String>,
    pub grade: Option<Grade>,
    #[serde(default)]
    pub warnings: Vec<String>,

    /// How many commands the job had been given.
    pub commands: usize,
}

impl JobState {
    pub fn new(status: JobStatus) -> Self {
        let (reason, error, hint, waiting_for, commit, grade, warnings) = Default::default();
        Self { status, reason, error, hint, waiting_for, commit, grade, warnings, commands: 0 }
    }

    /// Whether only a command makes the job go on.
    pub fn is_idle(&self) -> bool {
        self.status.has_stopped() || self.waiting_for.as_ref().is_some_and(|why| why.kind == WaitKind::Plan)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MergeOrder {
    /// The commit that the person saw, and its grade.
    pub commit: String,
    pub grade: Option<Grade>,
    pub into: Option<String>,
    pub fix: Option<u32>,
    pub accept: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Command {
    Merge(MergeOrder),
    Revise {
        text: String,
    },
    /// Builds from the plan, or from this spec in its place.
    Build {
        spec: Option<String>,
    },
    /// Pushes this commit's work, although it changes CI workflows.
    Push {
        commit: String,
    },
    /// Runs the plan, the review or the checks on the head again.
    Resume,
    /// The forge asks for more rounds than the job may have.
    GiveUp {
        reason: Reason,
        why: String,
    },
    /// Something has changed on the forge.
    Refresh,
    Cancel,
    Discard,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobCommand {
    #[serde(flatten)]
    pub command: Command,
    pub by: String,
    /// What it answers on the forge, so that none of it is answered twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<String>,
}
