//! What the runner itself records.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CycleId, CycleSpec, Links, changes::Changes, grade::Experiment, waiting::WaitingFor, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CycleQueued {
    #[serde(flatten)]
    pub spec: CycleSpec,
    #[serde(flatten)]
    pub links: Links,
    pub host: String,
    pub requested_by: String,
}

/// The claim: only one runner can append it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CycleStarted {
    pub host: String,
    pub pid: u32,
    /// The commit that its worktree starts from.
    pub base: Option<String>,
}

words! {
    Level {
        Info = "info",
        /// Trouble that may pass, such as a model call being retried.
        Trouble = "trouble",
        /// Also shown on the receipt.
        Warning = "warning",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub level: Level,
    pub message: String,
    /// The raw material, such as a line that could not be read.
    pub detail: Option<String>,
    /// Set on the notice that says why a cycle is still queued.
    pub waiting_for: Option<WaitingFor>,
    /// Set on the notice that gives a grade: what the whole task changed in guarded files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guarded_patch: Option<String>,
}

impl From<WaitingFor> for Notice {
    fn from(why: WaitingFor) -> Self {
        let notice = Level::Info.notice(format!("waiting: {}", why.message));
        Self { waiting_for: Some(why), ..notice }
    }
}

impl Level {
    pub fn notice(self, message: impl Into<String>) -> Notice {
        Notice { level: self, message: message.into(), detail: None, waiting_for: None, guarded_patch: None }
    }
}

/// Everything that has changed since the cycle began. A later one replaces an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Diff")]
pub struct WorkspaceChanged {
    #[serde(flatten)]
    pub changes: Changes,
    #[serde(default)]
    pub patch: String,
    /// Only if the patch is not UTF-8: the same, with one character for each byte.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_latin1: Option<String>,
}

impl WorkspaceChanged {
    pub fn new(changes: Changes, patch: &[u8]) -> Self {
        // Still text, so that secrets in it are redacted.
        let exact = || patch.iter().copied().map(char::from).collect();
        let patch_latin1 = if str::from_utf8(patch).is_ok() { None } else { Some(exact()) };
        Self { changes, patch: String::from_utf8_lossy(patch).into_owned(), patch_latin1 }
    }

    /// As git wrote it.
    pub fn patch_bytes(&self) -> Vec<u8> {
        match &self.patch_latin1 {
            Some(exact) => exact.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect(),
            None => self.patch.clone().into_bytes(),
        }
    }
}

/// One run of a cycle's checks or of its set-up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckRun {
    /// 0, then one more after each fix.
    pub round: u32,
    /// 0, then one more for each further run in that round.
    pub run: u32,
    /// These commands are set-up, and decide no verdict.
    pub setup: bool,
    /// The git tree that it ran on.
    pub tree: Option<String>,
    /// Set if it ran for the grade, and is no check of the work as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub experiment: Option<Experiment>,
}

impl CheckRun {
    /// A command, with what it was run on if that was not the work as it is.
    pub fn title(&self, command: &str) -> String {
        self.experiment
            .map_or_else(|| command.to_owned(), |kind| format!("{command}, {}", kind.description()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckStarted {
    pub command: String,
    #[serde(flatten)]
    pub of: CheckRun,
    pub index: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Check")]
pub struct CheckResult {
    pub command: String,
    pub passed: bool,
    /// `None` if it was stopped before it ended.
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
    /// What confined it, if anything did.
    pub enforced_by: Option<String>,
    /// The first of the tests that failed, where its runner names them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_tests: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckCompleted {
    #[serde(flatten)]
    pub result: CheckResult,
    #[serde(flatten)]
    pub of: CheckRun,
    pub index: usize,
    pub output: String,
}

/// On the parent's trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildDispatched {
    pub child: CycleId,
    /// Why there is no such cycle.
    pub refused: Option<String>,
    /// The child is a job, whose cycles are linked one by one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_job: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailureSeen {
    pub fingerprint: String,
    /// 1 the first time.
    pub occurrence: usize,
}

/// One try at handing over the receipt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookAttempted {
    pub delivery: String,
    /// A program or a host. The rest of a command or URL may be secret.
    pub target: String,
    pub attempt: usize,
    pub delivered: bool,
    pub given_up: bool,
    pub error: Option<String>,
}
