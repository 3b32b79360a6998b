//! The answers about one cycle: has it finished, what did it produce, did it work, what did it cost?

use std::{path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CycleId, DriverKind, Error, Settings, SpanId, Spend, Time, TraceId,
    kinds::{ApprovalRequested, CheckResult},
    repeats::Repeated,
    spec::{Effective, Worktree},
    text::{compact, counted, grouped},
    time::brief,
    waiting::WaitingFor,
    words,
};

words! {
    Status {
        Queued = "queued",
        Running = "running",
        /// For a person to answer an approval.
        Waiting = "waiting",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        /// A session that Spine did not run.
        Imported = "imported",
    }
}

impl Status {
    /// The one word that says most about how a cycle stands.
    pub fn word(self, reason: Option<Reason>, verified: bool) -> &'static str {
        match reason {
            Some(reason) => reason.as_str(),
            None if verified && self == Self::Completed => "verified",
            None => self.as_str(),
        }
    }

    pub fn mark(self) -> char {
        match self {
            Self::Queued => '○',
            Self::Running | Self::Waiting => '●',
            Self::Completed => '✓',
            Self::Failed => '✗',
            Self::Cancelled => '–',
            Self::Imported => '↓',
        }
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}

words! {
    /// Why a cycle failed.
    Reason {
        CheckFailed = "check_failed",
        ConfigMismatch = "config_mismatch",
        SandboxBroken = "sandbox_broken",
        AgentError = "agent_error",
        AgentExited = "agent_exited",
        Timeout = "timeout",
        Stalled = "stalled",
        OverBudget = "over_budget",
        RunnerLost = "runner_lost",
        /// No checks were given, some tool call was denied, and nothing changed.
        Blocked = "blocked",
        /// Spine itself could not go on, as on a full disk.
        RunnerError = "runner_error",
        /// The worker that it was sent to would not, or could not, run it.
        Refused = "refused",
        /// A cycle that it was to start after did not complete.
        DependencyFailed = "dependency_failed",
        /// A newer Spine gave a reason that this one does not know.
        Unknown = "unknown",
    }
}

/// A typed reason, with its explanation for a person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    pub error: Error,
}

impl Reason {
    /// The nearest reason that the first release knows. It reads an outcome with any other as still queued.
    #[must_use]
    pub fn in_first_release(self) -> Self {
        match self {
            Self::CheckFailed
            | Self::ConfigMismatch
            | Self::SandboxBroken
            | Self::AgentError
            | Self::AgentExited
            | Self::Timeout
            | Self::Stalled
            | Self::OverBudget
            | Self::RunnerLost
            | Self::Blocked
            | Self::RunnerError
            | Self::Refused => self,
            Self::DependencyFailed => Self::Refused,
            Self::Unknown => Self::RunnerError,
        }
    }

    pub fn because(self, message: impl Into<String>, next_step: impl Into<String>) -> Failure {
        Failure { reason: self, error: Error::new(message).hint(next_step) }
    }
}

words! {
    FileStatus { Added = "added", Modified = "modified", Deleted = "deleted" }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// Relative to the repository's root, or to the cycle's folder outside one. Absolute in an added folder.
    pub path: String,
    pub status: FileStatus,
    /// Lines; `None` for a binary file, or one too large to compare.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Changes {
    pub files: Vec<FileChange>,
    pub commits: Vec<Commit>,
    /// Ignored files that were written, and new ignored folders. They are named, and neither compared nor committed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.commits.is_empty()
    }

    /// An ignored folder does not count, since merely running code makes caches.
    pub fn touches_anything(&self) -> bool {
        !self.is_empty() || self.ignored.iter().any(|path| !path.ends_with('/'))
    }

    /// `14 files, +1,770 −212, commit 0abf1bb`.
    pub fn summary(&self) -> String {
        if self.is_empty() {
            return if self.ignored.is_empty() { "nothing" } else { "only what git ignores" }.to_owned();
        }
        let sum = |lines: fn(&FileChange) -> Option<u64>| grouped(self.files.iter().filter_map(lines).sum());
        let files = counted(self.files.len() as u64, "file");
        let commits = match self.commits.as_slice() {
            [] => String::new(),
            [commit] => format!(", commit {:.7}", commit.id),
            commits => format!(", {} commits", commits.len()),
        };
        format!("{files}, +{} −{}{commits}", sum(|file| file.added), sum(|file| file.removed))
    }
}

/// Tool calls. A denied call is not also counted as failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Tools")]
pub struct ToolCounts {
    pub calls: u64,
    pub failed: u64,
    pub denied: u64,
}

impl std::ops::AddAssign for ToolCounts {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.failed += more.failed;
        self.denied += more.denied;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ApprovalCounts {
    /// Each of these let one action go beyond the sandbox.
    pub allowed: u64,
    pub denied: u64,
    pub pending: Vec<ApprovalRequested>,
}

/// What a cycle has done so far. `cycle.finished` freezes it, so a finished cycle needs no replay.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub started_at: Option<Time>,
    /// The commit that its worktree started from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    pub provider: Option<String>,
    /// The agent's own id for the conversation.
    pub session_id: Option<String>,
    pub effective: Option<Effective>,
    /// What confined the agent. Set only once a probe has shown it working.
    pub enforced_by: Option<String>,
    pub answer: Option<String>,
    pub changes: Changes,
    /// The latest round of checks.
    pub checks: Vec<CheckResult>,
    /// How many times a failing check went back to the agent.
    pub fixes: u32,
    pub tools: ToolCounts,
    pub approvals: ApprovalCounts,
    pub warnings: Vec<String>,
    /// How many messages the agent was given.
    pub turns: u32,
    pub merge: Option<String>,
    pub fingerprint: Option<String>,
    pub repeats: Vec<CycleId>,
}

/// A cycle's descendants, and what it and they have spent together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tree {
    #[serde(flatten)]
    pub spend: Spend,
    pub children: Vec<Branch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub id: CycleId,
    pub agent: String,
    pub status: Status,
    pub reason: Option<Reason>,
    pub verified: bool,
    pub task: String,
    #[serde(flatten)]
    pub tree: Tree,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Config")]
pub struct ConfigPair {
    pub requested: Settings,
    pub effective: Option<Effective>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub id: CycleId,
    pub status: Status,
    pub reason: Option<Reason>,
    pub error: Option<String>,
    /// What to do about `error`.
    pub hint: Option<String>,
    /// Why it is queued or waiting.
    pub waiting_for: Option<WaitingFor>,
    /// At least one check ran, and all passed.
    pub verified: bool,
    pub agent: String,
    pub driver: DriverKind,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub host: String,
    pub requested_by: String,
    pub parent: Option<CycleId>,
    pub continues: Option<CycleId>,
    pub retries: Option<CycleId>,
    /// The cycles that had to complete first.
    #[serde(default)]
    pub after: Vec<CycleId>,
    /// The revision or cycle that its worktree was asked to start from.
    pub from: Option<String>,
    pub project: Option<PathBuf>,
    pub trace_id: TraceId,
    pub root_span_id: SpanId,
    pub session_id: Option<String>,
    pub queued_at: Time,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub prompt: String,
    pub config: ConfigPair,
    pub enforced_by: Option<String>,
    pub answer: Option<String>,
    pub changes: Changes,
    pub worktree: Option<Worktree>,
    /// The command that merges its worktree, if that holds work.
    pub merge: Option<String>,
    pub checks: Vec<CheckResult>,
    pub fixes: u32,
    pub tools: ToolCounts,
    pub approvals: ApprovalCounts,
    #[serde(flatten)]
    pub spend: Spend,
    /// False when a call may have gone unreported, as after a kill or while the cycle runs.
    pub usage_complete: bool,
    pub warnings: Vec<String>,
    /// Equal for cycles in one project that failed the same way.
    pub fingerprint: Option<String>,
    /// Earlier cycles that failed the same way.
    pub repeats: Vec<CycleId>,
    pub repeated: Option<Repeated>,
    pub tree: Option<Tree>,
}

impl Receipt {
    /// The receipt for a model to read, which pays for every token and wrote the prompt itself.
    pub fn brief_json(&self) -> String {
        let mut receipt = serde_json::json!(self);
        let dull = [
            "prompt",
            "host",
            "trace_id",
            "root_span_id",
            "session_id",
            "queued_at",
            "started_at",
            "fingerprint",
        ];
        if let Some(fields) = receipt.as_object_mut() {
            fields.retain(|key, value| !value.is_null() && !dull.contains(&key.as_str()));
        }
        receipt.to_string()
    }

    /// The prompt, without what it quotes for context.
    pub fn task(&self) -> &str {
        crate::text::task(&self.prompt)
    }

    /// Time, tokens and dollars: `4m12s · 312k tokens · $1.94`.
    pub fn figures(&self, now: Time) -> String {
        let tokens = compact(self.spend.usage.tokens.total());
        format!("{} · {tokens} tokens · {}", brief(self.elapsed(now)), self.spend.cost_text())
    }

    /// How long it ran, or has run by `now`.
    pub fn elapsed(&self, now: Time) -> Duration {
        self.finished_at.unwrap_or(now).since(self.started_at.unwrap_or(self.queued_at))
    }

    /// `completed, verified`, `failed: check_failed`, `running`.
    pub fn verdict(&self) -> String {
        match (self.status, self.reason) {
            (Status::Completed, _) if self.verified => "completed, verified".to_owned(),
            (Status::Completed, _) => "completed, unverified".to_owned(),
            (status, Some(reason)) => format!("{status}: {reason}"),
            (status, None) => status.to_string(),
        }
    }

    /// The reasoning effort in effect, or the one asked for until the agent has said.
    pub fn effort(&self) -> Option<&str> {
        self.config
            .effective
            .as_ref()
            .map_or(&self.config.requested.effort, |effective| &effective.effort)
            .as_deref()
    }

    /// The model and its reasoning effort: `gpt-5.5 high`.
    pub fn model_text(&self) -> Option<String> {
        let words: Vec<&str> = [self.model.as_deref(), self.effort()].into_iter().flatten().collect();
        (!words.is_empty()).then(|| words.join(" "))
    }

    /// The sandbox in effect, or the one asked for until the agent has said.
    pub fn sandbox_text(&self) -> &str {
        let effective = self.config.effective.as_ref().and_then(|effective| effective.sandbox.as_deref());
        effective.unwrap_or(self.config.requested.sandbox.as_str())
    }
}
