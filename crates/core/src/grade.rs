//! Grades, the runs that decide them, and how a cycle asks to be graded.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{tone::Tone, words};

words! {
    /// Ordered from lowest to highest.
    Grade {
        /// No check ran, or none that says anything about the work that was kept.
        None = "none",
        Failed = "failed",
        /// The checks pass only as the change rewrote them.
        Edited = "edited",
        /// The checks pass, and nothing shows that the change is why.
        Passed = "passed",
        /// The change's own new tests fail without it.
        Tested = "tested",
        /// An original or hidden check failed before the change, and passes now.
        Proved = "proved",
    }
}

impl Grade {
    pub fn tone(self) -> Tone {
        match self {
            Self::None => Tone::Quiet,
            Self::Failed => Tone::Bad,
            Self::Edited => Tone::Warn,
            Self::Passed | Self::Tested | Self::Proved => Tone::Good,
        }
    }
}

words! {
    /// A run of a check on other files than the change left.
    Experiment {
        /// The original checks on the new code.
        Originals = "originals",
        Hidden = "hidden",
        /// The original checks on the old code.
        Baseline = "baseline",
        /// The new tests on the old code.
        NewTests = "new_tests",
        /// Once more on the new code, in case it passed by luck.
        Repeat = "repeat",
    }
}

impl Experiment {
    pub fn description(self) -> &'static str {
        match self {
            Self::Originals => "with the original tests",
            Self::Hidden => "out of the agent's sight",
            Self::Baseline => "on the old code",
            Self::NewTests => "with the new tests on the old code",
            Self::Repeat => "once more",
        }
    }
}

/// How a cycle is to be graded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grading {
    pub prove: bool,
    pub require: Option<Grade>,
    pub guard: Vec<String>,
    pub unguard: Vec<String>,
    pub hidden_checks: Vec<String>,
    pub hidden_files: Option<PathBuf>,
    pub may_decline: bool,
}

impl Grading {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the runs on the old code are wanted.
    pub fn proves(&self) -> bool {
        self.prove || self.require > Some(Grade::Passed)
    }
}
