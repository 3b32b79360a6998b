//! The answers about one cycle: has it finished, what did it produce, did it work, what did it cost?

use std::{path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CycleId, DriverKind, Reason, Settings, SpanId, Spend, Status, Time, TraceId,
    changes::Changes,
    evidence::Evidence,
    grade::Grade,
    job::{JobId, Review, Role},
    kinds::{ApprovalAnswered, ApprovalRequested, CheckResult, Handover, QuestionAsked},
    provider::Cause,
    repeats::Repeated,
    spec::{Effective, Worktree},
    text::{compact, one_line},
    time::brief,
    waiting::WaitingFor,
};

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
    /// The first few that a person denied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    pub action: String,
    pub by: String,
}

impl ApprovalCounts {
    pub(crate) fn count(&mut self, answer: &ApprovalAnswered) {
        const MAX_DENIALS: usize = 5;
        let request = self.pending.extract_if(.., |request| request.approval_id == answer.approval_id).next();
        if answer.allow {
            self.allowed += 1;
        } else if answer.by != ApprovalAnswered::WITHDRAWN {
            self.denied += 1;
            if let Some(request) = request
                && !answer.by.starts_with(ApprovalAnswered::POLICY)
                && self.denials.len() < MAX_DENIALS
            {
                self.denials.push(Denial { action: one_line(&request.action, 200), by: answer.by.clone() });
            }
        }
    }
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
    /// The latest run of its set-up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<CheckResult>,
    /// The latest run of its checks.
    pub checks: Vec<CheckResult>,
    pub checked_tree: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// The commit that holds the task's work.
    pub commit: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<QuestionAsked>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handovers: Vec<Handover>,
    pub paused_ms: u64,
}

impl Work {
    pub fn end_pause(&mut self, began: Option<Time>, now: Time) {
        self.paused_ms += began.map_or(0, |began| now.since(began).as_millis() as u64);
    }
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
    /// Only its grade and its sentence.
    pub evidence: Option<Evidence>,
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
    /// What is behind an `agent_error`.
    pub cause: Option<Cause>,
    pub error: Option<String>,
    /// What to do about `error`.
    pub hint: Option<String>,
    /// Why it is queued or waiting.
    pub waiting_for: Option<WaitingFor>,
    /// It completed, at least one check ran, and all passed on the tree that was kept, in their original form too.
    pub verified: bool,
    /// What its checks show. It is there once the cycle has finished.
    pub evidence: Option<Evidence>,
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
    #[serde(default)]
    pub labels: Vec<String>,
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
    /// The commit that holds the task's work, that of earlier cycles in its worktree included.
    pub commit: Option<String>,
    /// The command that merges that commit, if the cycle completed and it is not merged yet.
    pub merge: Option<String>,
    #[serde(default)]
    pub setup: Vec<CheckResult>,
    pub checks: Vec<CheckResult>,
    /// The git tree that the last checks ran on.
    pub checked_tree: Option<String>,
    pub fixes: u32,
    pub tools: ToolCounts,
    pub approvals: ApprovalCounts,
    #[serde(default)]
    pub questions: Vec<QuestionAsked>,
    /// Each time that a fallback took over. `agent` is the last one.
    #[serde(default)]
    pub handovers: Vec<Handover>,
    /// How long it was paused, for its provider or for an answer.
    #[serde(default)]
    pub paused_ms: u64,
    #[serde(flatten)]
    pub spend: Spend,
    /// What `estimated_usd` rests on.
    #[serde(default)]
    pub estimates: Vec<crate::Estimate>,
    /// False when a call may have gone unreported, as after a kill or while the cycle runs.
    pub usage_complete: bool,
    pub warnings: Vec<String>,
    /// Equal for cycles in one project that failed the same way.
    pub fingerprint: Option<String>,
    /// Earlier cycles that failed the same way.
    pub repeats: Vec<CycleId>,
    pub repeated: Option<Repeated>,
    pub tree: Option<Tree>,
    /// Its descendants that failed, or whose work is not merged. Only a full receipt has them.
    #[serde(default)]
    pub unsettled_children: Vec<UnsettledChild>,
    /// The job that it is a step of.
    pub job: Option<JobId>,
    pub role: Option<Role>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnsettledChild {
    /// A cycle's, or a job's.
    pub id: CycleId,
    pub failed: bool,
    pub task: String,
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

    /// The first question that a person has yet to answer.
    pub fn open_question(&self) -> Option<&QuestionAsked> {
        self.questions.iter().find(|question| question.is_open() && !self.status.is_final())
    }

    pub fn mark(&self) -> char {
        if self.has_unsettled_children() { '!' } else { self.status.mark_with(self.evidence.as_ref()) }
    }

    /// Whether it completed, and a child that it answers for did not.
    pub fn has_unsettled_children(&self) -> bool {
        self.status == Status::Completed && !self.unsettled_children.is_empty()
    }

    /// The one word that says most about how it stands.
    pub fn word(&self) -> &'static str {
        self.status.word(self.reason, self.evidence.as_ref())
    }

    /// `completed, verified: proved`, `failed: check_failed`, `running`.
    pub fn verdict(&self) -> String {
        let grade = self.evidence.as_ref().map_or(Grade::Passed, |evidence| evidence.grade);
        match (self.status, self.reason) {
            (Status::Completed, _) if grade == Grade::Edited => {
                "completed, but the checks pass only as edited".to_owned()
            }
            _ if self.has_unsettled_children() => {
                let failed = self.unsettled_children.iter().any(|child| child.failed);
                format!(
                    "completed, but {}",
                    if failed { "a child failed" } else { "a child's work is not merged" }
                )
            }
            (Status::Completed, _) if self.role == Some(Role::Review) => {
                format!("reviewed: {}", Review::read(self.answer.as_deref().unwrap_or_default()).verdict)
            }
            (status, _) if status.needs_a_look(self.evidence.as_ref()) => {
                "completed, but changed nothing".to_owned()
            }
            (Status::Completed, _) if self.verified => format!("completed, verified: {grade}"),
            (Status::Completed, _) => "completed, unverified".to_owned(),
            (status, Some(reason)) => match self.cause.filter(|cause| *cause != Cause::Other) {
                Some(cause) => format!("{status}: {reason} ({cause})"),
                None => format!("{status}: {reason}"),
            },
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
