//! The output of `cargo test`, and of nextest.

use super::tests_run::{Outcome, Results, count_of};

/// Nextest indents each test's own report, so those lines are not taken for cargo's.
pub fn libtest(output: &str) -> Results {
    let mut results = Results::default();
    // Where the running program's tests begin, and the name that tells it from the others.
    let (mut first, mut program, mut unfinished) = (None, String::new(), None);
    let mut lines = output.lines();
    while let Some(line) = lines.next() {
        if let Some(path) = line.trim_start().strip_prefix("Running ").filter(|rest| rest.ends_with(')')) {
            let file = path.rsplit('/').next().unwrap_or_default();
            program = format!("{}::", file.rsplit_once('-').map_or(file, |(name, _hash)| name));
        } else if line.trim_start().starts_with("Doc-tests ") {
            program.clear();
        } else if line.starts_with("running ") && (line.ends_with(" test") || line.ends_with(" tests")) {
            results.cut_short |= first.replace(results.tests.len()).is_some();
        } else if line.starts_with("error: could not compile ") {
            results.add(line.split('`').nth(1).unwrap_or_default(), Outcome::Unloadable);
        } else if let Some(start) = first.filter(|_| line.starts_with("test result: ")) {
            for (outcome, word) in
                [(Outcome::Passed, "passed"), (Outcome::Failed, "failed"), (Outcome::Skipped, "ignored")]
            {
                results.fill(start, outcome, count_of(line, &[word]));
            }
            (first, unfinished) = (None, None);
        } else if let Some(start) = first {
            let full = |name: &str| format!("{program}{}", without_notes(name));
            if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"))
            {
                // With `-q`, only failures have names.
                let name = full(name);
                let known = results.tests[start..].iter().position(|test| test.name == name);
                known.map(|index| results.tests.remove(start + index));
                results.add(name, Outcome::Failed);
                let mut said = lines.clone().take(200).skip_while(|line| !line.contains("panicked at"));
                results.explain(said.nth(1).unwrap_or_default());
                continue;
            }
            // With `--nocapture`, the verdict comes on a later line.
            let (name, verdict) = match line.strip_prefix("test ").and_then(|rest| rest.split_once(" ... ")) {
                Some((name, verdict)) => (Some(name), verdict),
                None => (unfinished, line),
            };
            let outcome = match verdict {
                "ok" => Some(Outcome::Passed),
                "FAILED" => Some(Outcome::Failed),
                _ => verdict.starts_with("ignored").then_some(Outcome::Skipped),
            };
            unfinished = name.filter(|_| outcome.is_none());
            if let Some((name, outcome)) = name.zip(outcome) {
                results.add(full(name), outcome);
            }
        }
    }
    results.cut_short |= first.is_some();
    results
}

/// A doc test's line number changes with any edit above it.
fn without_notes(name: &str) -> &str {
    name.split(" (line ").next().unwrap_or(name).trim_end_matches(" - should panic")
}

/// `PASS [   0.004s] (1/2) shop tests::adds` gives its first word and `shop::tests::adds`.
fn status_line(line: &str) -> Option<(&str, String)> {
    let (status, rest) = line.strip_prefix(' ')?.split_once(" [")?;
    let (status, (time, name)) = (status.trim(), rest.split_once("] ")?);
    let name = if name.starts_with('(') { name.split_once(") ")?.1 } else { name };
    let is_status =
        status.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || " /-+".contains(c));
    (is_status && time.len() >= 9).then(|| (status, name.trim().replacen(' ', "::", 1)))
}

fn has_nextest(output: &str) -> bool {
    output.contains("Nextest run ID")
        || output.lines().any(|line| line.trim_start().starts_with("Starting ") && line.contains(" across "))
}

/// A test that exits with 0 passes under nextest, so its own report is looked for too.
pub fn nextest(output: &str) -> Results {
    let (mut results, mut summed_up) = (Results::default(), true);
    if !has_nextest(output) {
        return results;
    }
    let (mut first, mut awaits_report) = (0, false);
    for line in output.lines() {
        let (text, status) = (line.trim(), status_line(line));
        let is_summary = text.starts_with("Summary [");
        if status.is_some() || is_summary {
            let has_passed =
                results.tests[first..].last().is_some_and(|test| test.outcome == Outcome::Passed);
            if std::mem::take(&mut awaits_report) && has_passed {
                results.tests.pop();
                results.cut_short = true;
            }
        }
        if text.starts_with("Starting ") && text.contains(" across ") {
            (first, summed_up) = (results.tests.len(), false);
        } else if is_summary {
            if !results.cut_short {
                results.fill(first, Outcome::Passed, count_of(text, &["passed"]));
                results.fill(first, Outcome::Skipped, count_of(text, &["skipped"]));
            }
            summed_up = true;
        } else if let Some((status, name)) = status.filter(|_| !summed_up) {
            let outcome = match status.rsplit(' ').next().unwrap_or_default() {
                "SLOW" | "START" | "TERMINATING" | "SETUP" | "RETRY" => continue,
                "PASS" | "LEAK" => Outcome::Passed,
                "SKIP" => Outcome::Skipped,
                _ => Outcome::Failed,
            };
            if status.starts_with("TRY") {
                results.tests.extract_if(first.., |test| test.name == name).for_each(drop);
            }
            results.add(name, outcome);
        } else if text == "running 1 test" || text.starts_with("test result: ") {
            awaits_report = text == "running 1 test" && !summed_up;
        }
    }
    results.cut_short |= !summed_up;
    results
}

/// Takes out the reports of passing tests, which only Spine asked for.
pub fn without_passing_reports(output: String) -> String {
    if !has_nextest(&output) {
        return output;
    }
    let mut in_pass = false;
    let is_kept = |line: &&str| {
        let plain = spine_core::text::printable(line);
        if let Some((status, _)) = status_line(&plain) {
            in_pass = status.ends_with("PASS");
            return true;
        }
        in_pass &= !plain.starts_with("────────────") && !plain.trim_start().starts_with("Summary [");
        !in_pass
    };
    output.split_inclusive('\n').filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargo_test_is_read_in_each_of_its_forms() {
        let end = "test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out";
        let why = "---- b stdout ----\n\nthread 'b' panicked at src/lib.rs:1:1:\nno\n";
        let cases = [
            (
                format!(
                    "  Running unittests src/lib.rs (target/debug/deps/shop-1a2b)\nrunning 3 tests\ntest a - should panic ... ok\ntest b ... FAILED\ntest c ... ignored, slow\n{why}{end}"
                ),
                "+shop::a ~shop::c -shop::b(no)",
            ),
            (format!("running 3 tests\n.iF\n{why}{end}"), "-b(no) + ~"),
            ("running 1 test\ntest a ... said\nok\ntest result: ok. 1 passed".into(), "+a"),
            (
                "running 1 test\ntest src/lib.rs - add (line 5) ... ok\ntest result: ok. 1 passed".into(),
                "+src/lib.rs - add",
            ),
            ("running 2 tests\ntest a ... ok\nrunning 0 tests\ntest result: ok. 0 passed".into(), "+a …"),
            ("error: could not compile `shop` (lib test) due to 1 previous error".into(), "!shop"),
        ];
        for (output, expected) in cases {
            assert_eq!(libtest(&output).brief(), expected, "{output}");
        }
    }

    #[test]
    fn a_retry_under_nextest_replaces_only_its_own_runs_try() {
        let run = |tries: &str| {
            format!("    Starting 1 test across 1 binary\n{tries}     Summary [   0.005s] 1 test run\n")
        };
        let (failed, retried) = (
            "        FAIL [   0.004s] shop a\n",
            "  TRY 1 FAIL [   0.004s] shop a\n  TRY 2 PASS [   0.004s] shop a\n",
        );
        assert_eq!(nextest(&(run(failed) + &run(retried))).brief(), "-shop::a +shop::a");
    }

    #[test]
    fn a_test_that_ends_its_process_under_nextest_has_not_passed() {
        let output = "    Starting 2 tests across 1 binary\n        PASS [   0.004s] (1/2) shop a\n    running 1 test\n    test result: ok.\n        \
                      PASS [   0.004s] (2/2) shop b\n    running 1 test\n     Summary [   0.005s] 2 tests run: 2 passed, 0 skipped\n";
        assert_eq!(nextest(output).brief(), "+shop::a …");
        assert_eq!(without_passing_reports(output.into()).lines().count(), 4);
    }
}
