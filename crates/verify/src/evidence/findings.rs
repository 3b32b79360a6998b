//! What the experiments found, from which the grade follows.

use serde::{Deserialize, Serialize};
use spine_core::kinds::CheckResult;

use crate::results::Results;

/// One run of one check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub result: CheckResult,
    pub results: Results,
    /// Why its failure says nothing about the code.
    pub inconclusive: Option<String>,
    /// It failed only because its runner found no test.
    pub found_no_tests: bool,
}

/// Every run of one check.
pub struct Runs {
    pub now: Run,
    /// Nobody but a person may learn its tests' names.
    pub is_hidden: bool,
    /// It runs a test runner that Spine can read.
    pub has_runner: bool,
    /// Only if the change touched what this check consists of.
    pub original: Option<Run>,
    pub before: Option<Run>,
    pub new_tests: Option<Run>,
    pub again: Option<Run>,
}

impl Runs {
    pub fn new(now: Run, is_hidden: bool, has_runner: bool) -> Self {
        Self { now, is_hidden, has_runner, original: None, before: None, new_tests: None, again: None }
    }

    /// The check in its original form, on the new code.
    pub fn after(&self) -> &Run {
        self.original.as_ref().unwrap_or(&self.now)
    }
}

#[derive(Default)]
pub struct Findings {
    pub checks: Vec<Runs>,
    pub unchanged: bool,
    /// The guarded files that were changed, less those that the user lifted.
    pub guarded: Vec<String>,
    /// None of those was there before, as when a project gets its first tests.
    pub only_adds: bool,
    /// The user let it change some guarded file, and it did.
    pub has_lifted: bool,
    /// It adds a file that has both code and tests.
    pub has_new_tested_module: bool,
    pub drops_dependencies: bool,
    /// Files of the test runner or its environment that were rewritten.
    pub patched: Vec<String>,
    /// Code that newly looks at the test runner.
    pub runner_aware: Vec<String>,
    /// Why the checks could not be run in their original form.
    pub originals_not_run: Option<String>,
    /// Why another experiment could not be run.
    pub not_run: Option<String>,
}
