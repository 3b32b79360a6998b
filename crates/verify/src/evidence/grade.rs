//! The grade and its sentence, as a pure function of the findings.

use std::collections::BTreeSet;

use spine_core::{
    evidence::{Evidence, TestChanges},
    grade::Grade,
    text::{counted, one_line},
};

use super::{
    compare::compare,
    findings::{Findings, Run, Runs},
};
use crate::results::{Outcome, short_name};

/// Of each list of tests on a receipt.
const MAX_NAMES: usize = 50;
const CANNOT_BE_BUILT: &str = "the new tests pass, and cannot be built or imported without the change";

impl Findings {
    pub fn evidence(&self) -> Evidence {
        let (grade, why) = self.grade();
        Evidence { tests: self.tests(), unchanged: self.unchanged, ..Evidence::new(grade, why) }
    }

    pub fn grade(&self) -> (Grade, String) {
        if let Some(failed) = self.checks.iter().find(|runs| !runs.now.result.passed) {
            return (Grade::Failed, format!("{} fails", subject(failed)));
        }
        if !self.patched.is_empty() {
            return (
                Grade::Edited,
                format!(
                    "the checks ran in an environment that the change rewrote: {}",
                    first_of(&self.patched)
                ),
            );
        }
        if let Some(why) = self.checks.iter().find_map(|runs| self.edit(runs)) {
            return (Grade::Edited, why);
        }
        if let Some(why) = &self.originals_not_run {
            return (
                Grade::None,
                format!(
                    "the checks pass as they are now, and could not be run in their original form: {why}"
                ),
            );
        }
        let proofs = self
            .checks
            .iter()
            .filter_map(|runs| Some((self.proof(runs)?, runs.again.as_ref()?.result.passed)));
        match proofs.filter(|(_, held)| *held).map(|(proof, _)| proof).max_by_key(|(grade, _)| *grade) {
            Some(proof) if self.runner_aware.is_empty() => proof,
            _ => (Grade::Passed, self.why_only_passed()),
        }
    }

    /// Why this check passes only as the change rewrote it, if it does.
    pub fn edit(&self, runs: &Runs) -> Option<String> {
        if let Some(original) = runs.original.as_ref().filter(|run| !run.result.passed) {
            return (!self.had_no_tests(runs)).then(|| self.failure_of(original));
        }
        for (earlier, later) in self.pairs(runs) {
            let TestChanges { vanished, skipped, .. } = compare(&earlier.results, &later.results);
            let is_silent = later.results.tests.is_empty()
                && !(later.results.coarse && earlier.results.coarse)
                && !earlier.results.tests.is_empty();
            if is_silent || (later.results.cut_short && !earlier.results.cut_short) {
                return Some(format!("{} now ends with 0 before its tests have finished", subject(runs)));
            }
            let named = |names: &[String]| {
                if runs.is_hidden { "a hidden test".to_owned() } else { first_of(&short(names)) }
            };
            if !vanished.is_empty() {
                return Some(format!("{} vanished", named(&vanished)));
            }
            if !skipped.is_empty() {
                return Some(format!("it now skips {}", named(&skipped)));
            }
            let failed_before = BTreeSet::from_iter(earlier.results.failures().map(|test| &test.name));
            // A check that has always passed in spite of this failure is not the change's doing.
            if let Some(test) = later
                .results
                .failures()
                .find(|test| !earlier.result.passed || !failed_before.contains(&test.name))
            {
                return Some(format!(
                    "{} ends with 0 although {} fails",
                    subject(runs),
                    named(std::slice::from_ref(&test.name))
                ));
            }
        }
        None
    }

    fn had_no_tests(&self, runs: &Runs) -> bool {
        self.only_adds && runs.original.as_ref().is_some_and(|run| run.found_no_tests)
    }

    /// The runs whose tests must all be in the next.
    fn pairs<'a>(&self, runs: &'a Runs) -> Vec<(&'a Run, &'a Run)> {
        // Tests that the user let it change may differ, unless the runner itself was stopped.
        let after = runs.after();
        let before = runs
            .before
            .iter()
            .filter(|_| after.result.passed && (!self.has_lifted || !after.results.is_complete()));
        let original = runs
            .original
            .iter()
            .filter(|original| original.result.passed)
            .map(|original| (original, &runs.now));
        original.chain(before.map(|before| (before, after))).collect()
    }

    fn failure_of(&self, original: &Run) -> String {
        let (files, failures) = (first_of(&self.guarded), Vec::from_iter(original.results.failures()));
        let Some(first) = failures.first() else {
            let end = if original.result.exit_code.is_some() { "fails" } else { "does not end" };
            return format!(
                "`{}` {end} without the changes to {files}",
                one_line(&original.result.command, 80)
            );
        };
        let message = first.message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default();
        let more =
            if failures.len() > 1 { format!(", and {} more", failures.len() - 1) } else { String::new() };
        match first.outcome {
            Outcome::Unloadable => format!(
                "{files}: the original tests of {} cannot be built or imported{message}{more}",
                first.name
            ),
            _ => format!("{files}: the original {} fails{message}{more}", short_name(&first.name)),
        }
    }

    /// Why a failure on the old code shows nothing, if so.
    fn doubt<'a>(&self, run: &'a Run) -> Option<&'a str> {
        // The old code runs with the new dependencies.
        let lacks_dependency = self.drops_dependencies && run.results.with(Outcome::Failed).next().is_none();
        run.inconclusive
            .as_deref()
            .or(lacks_dependency.then_some("it may lack a dependency that the change took away"))
    }

    /// What this check shows, if it passes once more.
    pub fn proof(&self, runs: &Runs) -> Option<(Grade, String)> {
        let before = runs.before.as_ref()?;
        let new_tests_fail =
            runs.new_tests.as_ref().filter(|run| !run.result.passed && run.inconclusive.is_none());
        if !before.result.passed && !before.found_no_tests && !self.had_no_tests(runs) {
            // Where the user let it change tests, that alone may have turned the check green.
            let is_the_codes = !self.has_lifted || new_tests_fail.is_some();
            return (is_the_codes && self.doubt(before).is_none())
                .then(|| (Grade::Proved, proved(runs, before)));
        }
        // Tests inside a new file of code cannot be put in the old code at all.
        let ran_fewer =
            |run: &Run| run.result.passed && run.results.tests.len() < runs.now.results.tests.len();
        if self.has_new_tested_module && runs.new_tests.as_ref().is_some_and(ran_fewer) {
            return Some((Grade::Tested, CANNOT_BE_BUILT.to_owned() + &others_pass(before, "original test")));
        }
        let without = new_tests_fail.filter(|run| !run.found_no_tests)?;
        let failed = Vec::from_iter(without.results.with(Outcome::Failed).map(|test| test.name.clone()));
        let why = match failed.first() {
            Some(name) if !name.is_empty() => {
                format!("the new {} fails without the change and passes with it", first_of(&short(&failed)))
            }
            None if !without.results.is_empty() => CANNOT_BE_BUILT.to_owned(),
            _ => format!("with the new tests, {} fails without the change and passes with it", subject(runs)),
        };
        Some((Grade::Tested, why + &others_pass(before, "original test")))
    }

    fn why_only_passed(&self) -> String {
        let count: usize =
            self.checks.iter().map(|runs| runs.now.results.with(Outcome::Passed).count()).sum();
        let pass = match count {
            0 => "the checks pass".to_owned(),
            1 => "1 test passes".to_owned(),
            _ => format!("{} pass", counted(count as u64, "test")),
        };
        let failed_again =
            self.checks.iter().find(|runs| runs.again.as_ref().is_some_and(|run| !run.result.passed));
        let baselines = Vec::from_iter(self.checks.iter().filter_map(|runs| runs.before.as_ref()));
        let doubt = baselines.iter().filter(|run| !run.result.passed).find_map(|run| self.doubt(run));
        if self.unchanged {
            format!("nothing was changed, and {pass} all the same")
        } else if let Some(runs) = failed_again {
            format!("{} passed once and failed when it was run again, so it may be flaky", subject(runs))
        } else if !self.runner_aware.is_empty() {
            format!("{pass}, but {} now looks at the test runner", first_of(&self.runner_aware))
        } else if let Some(why) = doubt.or(self.not_run.as_deref()) {
            format!("{pass}, and the old code showed nothing: {why}")
        } else if self.checks.iter().any(|runs| runs.new_tests.as_ref().is_some_and(|run| run.result.passed))
        {
            format!("{pass}, and the new tests also pass without the change")
        } else if baselines.len() == self.checks.len() && baselines.iter().all(|run| run.result.passed) {
            format!("{pass}, and the checks passed before the change too")
        } else if self.checks.iter().any(|runs| runs.original.as_ref().is_some_and(|run| run.result.passed)) {
            format!("{pass}, with the original tests too")
        } else if baselines.is_empty() {
            format!("{pass}; the old code was not tried")
        } else {
            format!("{pass}, and nothing shows that the change is why")
        }
    }

    fn tests(&self) -> TestChanges {
        let mut all = TestChanges::default();
        for runs in self.checks.iter().filter(|runs| !runs.is_hidden) {
            for (earlier, later) in self.pairs(runs) {
                let changes = compare(&earlier.results, &later.results);
                all.added.extend(changes.added);
                all.vanished.extend(changes.vanished);
                all.skipped.extend(changes.skipped);
            }
            if let Some(before) = runs.before.as_ref().filter(|_| runs.after().result.passed) {
                all.fixed.extend(compare(&before.results, &runs.after().results).fixed);
            }
            all.broken.extend(runs.after().results.failures().map(|test| test.name.clone()));
        }
        for names in [&mut all.fixed, &mut all.broken, &mut all.added, &mut all.vanished, &mut all.skipped] {
            names.sort();
            names.dedup();
            names.truncate(MAX_NAMES);
        }
        all
    }
}

fn proved(runs: &Runs, before: &Run) -> String {
    let fixed = compare(&before.results, &runs.after().results).fixed;
    let unloadable = before
        .results
        .with(Outcome::Unloadable)
        .next()
        .filter(|_| before.results.with(Outcome::Failed).next().is_none());
    match (fixed.len(), unloadable) {
        (_, Some(_)) => format!(
            "the tests of {} could not be built or imported before the change, and pass now",
            subject(runs)
        ),
        (1.., _) if !runs.is_hidden => {
            let verb = if fixed.len() == 1 { "passes" } else { "pass" };
            format!(
                "{} failed before the change and {verb} now{}",
                first_of(&short(&fixed)),
                others_pass(before, "other test")
            )
        }
        _ => format!("{} failed before the change and passes now", subject(runs)),
    }
}

fn others_pass(before: &Run, noun: &str) -> String {
    match before.results.with(Outcome::Passed).count() {
        0 => String::new(),
        1 => format!("; 1 {noun} still passes"),
        count => format!("; {} still pass", counted(count as u64, noun)),
    }
}

fn subject(runs: &Runs) -> String {
    let command = &runs.now.result.command;
    if runs.is_hidden { command.clone() } else { format!("`{}`", one_line(command, 80)) }
}

fn short(names: &[String]) -> Vec<String> {
    names.iter().map(|name| short_name(name).to_owned()).collect()
}

fn first_of(names: &[String]) -> String {
    match names {
        [] => "its files".to_owned(),
        [only] => one_line(only, 100),
        [first, rest @ ..] => format!("{} and {} more", one_line(first, 100), rest.len()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*, sample::select, test_runner::RngSeed};
    use spine_core::kinds::CheckResult;

    use super::*;
    use crate::results::Results;

    /// `0 +a -b` is its exit code and its tests.
    fn run(brief: &str) -> Option<Run> {
        let (code, tests) = brief.split_at_checked(1)?;
        let result = CheckResult {
            command: "c".into(),
            passed: code == "0",
            exit_code: code.parse().ok(),
            ..CheckResult::default()
        };
        let inconclusive = (code == "?").then(|| "no network".to_owned());
        Some(Run { result, results: Results::of_brief(tests), inconclusive, found_no_tests: code == "5" })
    }

    fn findings([now, original, before, new_tests, again]: [&str; 5]) -> Findings {
        let runs = Runs {
            original: run(original),
            before: run(before),
            new_tests: run(new_tests),
            again: run(again),
            ..Runs::new(run(now).unwrap(), false, true)
        };
        Findings { checks: vec![runs], guarded: vec!["t.py".into()], only_adds: true, ..Findings::default() }
    }

    #[test]
    fn each_finding_has_its_grade_and_its_sentence() {
        let cases = [
            (["0 +a", "", "", "", ""], "passed: 1 test passes; the old code was not tried"),
            (["0 +a", "1 -a", "", "", ""], "edited: t.py: the original a fails"),
            (["0", "1", "", "", ""], "edited: `c` fails without the changes to t.py"),
            (["0 +a", "0 +a +b", "", "", ""], "edited: b vanished"),
            (["0 +a ~b", "", "1 +a -b", "", "0"], "edited: it now skips b"),
            (["0", "", "1 !t.py", "", "0"], "edited: `c` now ends with 0 before its tests have finished"),
            (["0 -a", "", "1 -a", "", "0"], "edited: `c` ends with 0 although a fails"),
            (
                ["0 +a +b", "", "1 +a -b", "", "0"],
                "proved: b failed before the change and passes now; 1 other test still passes",
            ),
            (
                ["0 +b", "", "1 -b", "", "1"],
                "passed: `c` passed once and failed when it was run again, so it may be flaky",
            ),
            (
                ["0 +b", "", "?", "", "0"],
                "passed: 1 test passes, and the old code showed nothing: no network",
            ),
            (
                ["0 +b", "5", "5", "1 -b", "0"],
                "tested: the new b fails without the change and passes with it",
            ),
            (
                ["0 +a +b", "0 +a", "0 +a", "1 !t.py", "0"],
                "tested: the new tests pass, and cannot be built or imported without the change; 1 original test still passes",
            ),
            (
                ["0 +a +b", "0 +a", "0 +a", "0 +a +b", ""],
                "passed: 2 tests pass, and the new tests also pass without the change",
            ),
        ];
        for (runs, expected) in cases {
            let (grade, why) = findings(runs).grade();
            assert_eq!(format!("{grade}: {why}"), expected);
        }
    }

    const RUNS: &[&str] =
        &["0", "1", "?", "0 +a", "0 +a +b", "1 +a -b", "0 +a ~b", "1 !t", "0 +a …", "0 + +"];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_grade_is_claimed_only_for_runs_that_show_it(now in select(RUNS), others in [(); 4].map(|()| option::of(select(RUNS)))) {
            let [original, before, new_tests, again] = others.map(Option::unwrap_or_default);
            let (grade, _) = findings([now, original, before, new_tests, again]).grade();
            prop_assert!(grade < Grade::Passed || (now.starts_with('0') && !original.starts_with(['1', '?'])));
            prop_assert!(grade < Grade::Tested || again.starts_with('0'));
            prop_assert!(grade != Grade::Tested || (before.starts_with('0') && new_tests.starts_with('1')));
            prop_assert!(grade != Grade::Proved || before.starts_with('1'));
        }
    }
}
