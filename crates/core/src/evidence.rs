//! What a change's checks really show.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    changes::FileStatus,
    grade::{Experiment, Grade},
    kinds::CheckResult,
    text::{one_line, some_of},
    tone::Tone,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GuardedFile {
    pub path: String,
    pub status: FileStatus,
}

/// Tests by name, as far as the runs that were made show them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TestChanges {
    /// They failed on the old code, and pass now.
    pub fixed: Vec<String>,
    /// They fail on the new code, as they are or in their original form.
    pub broken: Vec<String>,
    pub added: Vec<String>,
    pub vanished: Vec<String>,
    /// They ran before, and are skipped now.
    pub skipped: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExperimentResult {
    pub kind: Experiment,
    #[serde(flatten)]
    pub result: CheckResult,
    /// It is an earlier run's result on the same tree.
    pub reused: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub grade: Grade,
    /// One sentence.
    pub why: String,
    /// The tests, their data and their settings that the whole task changed.
    #[serde(default)]
    pub guarded: Vec<GuardedFile>,
    #[serde(default)]
    pub tests: TestChanges,
    #[serde(default)]
    pub experiments: Vec<ExperimentResult>,
    /// The whole task changed nothing.
    #[serde(default)]
    pub unchanged: bool,
}

impl Evidence {
    pub fn new(grade: Grade, why: impl Into<String>) -> Self {
        let (guarded, tests, experiments) = Default::default();
        Self { grade, why: why.into(), guarded, tests, experiments, unchanged: false }
    }

    pub fn of_failure(check: &CheckResult) -> Self {
        let why = match check.failed_tests.as_slice() {
            [] => format!("`{}` fails", one_line(&check.command, 100)),
            [test] => format!("{} fails", one_line(test, 200)),
            tests => format!("{} fail", some_of(tests)),
        };
        let tests = TestChanges { broken: check.failed_tests.clone(), ..TestChanges::default() };
        Self { tests, ..Self::new(Grade::Failed, why) }
    }

    /// For a cycle that ended before it was graded, or that an earlier release ran.
    pub fn without_experiments(checks: &[CheckResult], verified: bool) -> Self {
        match checks.iter().find(|check| !check.passed && check.exit_code.is_some()) {
            Some(failed) => Self::of_failure(failed),
            None if verified => Self::new(
                Grade::Passed,
                "the checks pass; the Spine that ran them did not look for edits to them",
            ),
            None if checks.is_empty() => Self::new(Grade::None, "no check ran"),
            None => Self::new(Grade::None, "it ended before its checks were graded"),
        }
    }

    /// Whether it would mislead to show the cycle as a plain success.
    pub fn needs_a_look(&self) -> bool {
        self.grade == Grade::Edited || (self.unchanged && self.grade >= Grade::Passed)
    }

    pub fn tone(&self) -> Tone {
        if self.needs_a_look() { Tone::Warn } else { self.grade.tone() }
    }

    /// Its grade and its sentence, for a list of cycles.
    #[must_use]
    pub fn brief(&self) -> Self {
        Self { unchanged: self.unchanged, ..Self::new(self.grade, &self.why) }
    }

    /// For a list. `None` if no check says anything.
    pub fn word(&self) -> Option<&'static str> {
        match self.grade {
            Grade::None => None,
            Grade::Passed if self.unchanged => Some("unchanged"),
            grade => Some(grade.as_str()),
        }
    }
}
