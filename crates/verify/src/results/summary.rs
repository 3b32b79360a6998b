//! What unittest prints, and pytest, jest and vitest where Spine's request for a report did not reach them. Only failures
//! have names there.

use super::tests_run::{Outcome, Results, count_of};

pub fn read(output: &str) -> Results {
    let (mut results, mut first, mut unittests) = (Results::default(), 0, None);
    for line in output.lines().map(|line| line.trim_matches([' ', '='])) {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let is_pytests = word.parse::<usize>().is_ok() && line.contains(" in ") && line.ends_with(['s', ')']);
        let mut counts = None;
        match word {
            "FAILED" | "OK" if unittests.is_some() => {
                let given = |key: &str| {
                    let value = rest.split(['(', ',', ')']).find_map(|part| part.trim().strip_prefix(key));
                    value.and_then(|number| number.parse::<usize>().ok()).unwrap_or(0)
                };
                let failed = given("failures=").saturating_add(given("errors="));
                let skipped = given("skipped=").saturating_add(given("expected failures="));
                counts = unittests
                    .take()
                    .map(|all: usize| [all.saturating_sub(failed).saturating_sub(skipped), failed, skipped]);
            }
            "Ran" if rest.contains(" test") && rest.contains(" in ") => {
                unittests = Some(count_of(line, &["test", "tests"]))
            }
            "FAIL:" | "ERROR:" if rest.contains("_FailedTest") => {
                results.add(rest.split(' ').next().unwrap_or_default(), Outcome::Unloadable);
            }
            "FAIL:" | "ERROR:" if rest.contains(" (") => {
                results.add(rest.split(' ').next().unwrap_or_default(), Outcome::Failed)
            }
            "FAILED" if rest.contains("::") => {
                let (name, message) = rest.split_once(" - ").unwrap_or((rest, ""));
                results.add(name, Outcome::Failed);
                results.explain(message);
            }
            "FAIL" | "●" if rest.contains(" > ") || (word == "●" && rest != "Console") => {
                let name = rest.trim().replace(" › ", " > ");
                // Jest lists them again at the end.
                if !results.tests[first..].iter().any(|test| test.name == name) {
                    results.add(
                        name,
                        if rest == "Test suite failed to run" {
                            Outcome::Unloadable
                        } else {
                            Outcome::Failed
                        },
                    );
                }
            }
            _ if is_pytests || ["Tests:", "Tests"].contains(&word) => {
                let words: [&[&str]; 3] =
                    [&["passed", "xpassed"], &["failed"], &["skipped", "xfailed", "todo"]];
                counts = Some(words.map(|words| count_of(line, words))).filter(|counts| *counts != [0; 3]);
            }
            _ => {}
        }
        if let Some(counts) = counts {
            let unloadable =
                results.tests[first..].iter().filter(|test| test.outcome == Outcome::Unloadable).count();
            for (outcome, count) in
                [Outcome::Passed, Outcome::Failed, Outcome::Skipped].into_iter().zip(counts)
            {
                results.fill(
                    first,
                    outcome,
                    count.saturating_sub(if outcome == Outcome::Failed { unloadable } else { 0 }),
                );
            }
            first = results.tests.len();
        }
    }
    // Such words with no summary after them are some other program's.
    results.tests.truncate(first);
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_summary_gives_counts_and_the_names_of_failures() {
        let cases = [
            (
                "FAIL: test_a (m.C.test_a)\nRan 3 tests in 0.0s\n\nFAILED (failures=1, skipped=1)",
                "-test_a + ~",
            ),
            (
                "FAILED t.py::test_a - assert 1\n==== 1 failed, 2 passed in 0.03s ====",
                "-t.py::test_a(assert 1) + +",
            ),
            ("  ● cart › adds\n  ● cart › adds\nTests:       1 failed, 1 passed, 2 total", "-cart > adds +"),
            (" FAIL  a.test.js > adds\n      Tests  1 failed | 1 skipped (2)", "-a.test.js > adds ~"),
            ("ERROR: no file (a.txt)\n3 files in 2s", ""),
        ];
        for (output, expected) in cases {
            assert_eq!(read(output).brief(), expected);
        }
    }
}
