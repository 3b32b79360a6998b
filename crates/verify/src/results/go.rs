//! The output of `go test -v`, and of `-json`.

use serde_json::Value;

use super::tests_run::{Outcome, Results};

pub fn read(output: &str) -> Results {
    let (mut results, mut first, mut has_verdict) = (Results::default(), 0, false);
    let (mut said, is_verbose) = ("", output.contains("=== RUN"));
    let in_json = |line: &str| {
        let event: Value = serde_json::from_str(line).ok().filter(|_| line.contains("\"Action\""))?;
        event["Output"].as_str().map(|text| text.trim_end().to_owned())
    };
    let lines: Vec<String> = output
        .lines()
        .map(|line| if line.starts_with("{\"") { in_json(line).unwrap_or_default() } else { line.to_owned() })
        .collect();
    for line in &lines {
        let verdict = line.trim_start().strip_prefix("--- ").and_then(|rest| rest.split_once(": "));
        let package = line.split_once('\t').filter(|(word, _)| ["ok  ", "FAIL"].contains(word));
        if let Some((word @ ("PASS" | "FAIL" | "SKIP"), rest)) = verdict {
            let outcome = match word {
                "PASS" => Outcome::Passed,
                "SKIP" => Outcome::Skipped,
                _ => Outcome::Failed,
            };
            results.add(rest.rsplit_once(" (").map_or(rest, |(name, _time)| name), outcome);
            if outcome == Outcome::Failed {
                results.explain(std::mem::take(&mut said));
            }
        } else if let Some((word, rest)) = package {
            let name = rest.split(['\t', ' ']).next().unwrap_or_default();
            for test in &mut results.tests[first..] {
                test.name = format!("{name}::{}", test.name);
            }
            if rest.ends_with(" failed]") {
                results.add(name, Outcome::Unloadable);
            }
            // A package whose program exits with 0 before its tests is reported as `ok`.
            results.cut_short |= is_verbose && word == "ok  " && !has_verdict;
            results.coarse |= !is_verbose;
            (first, has_verdict) = (results.tests.len(), false);
        } else if line.starts_with("=== RUN") {
            said = "";
        } else if line.starts_with("    ") && said.is_empty() {
            said = line;
        }
        has_verdict |= line == "PASS";
    }
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_named_with_their_package() {
        let cases = [
            (
                "=== RUN   TestA\n    a_test.go:5: got 1\n--- FAIL: TestA (0.00s)\nFAIL\nFAIL\tshop\t0.1s",
                "-shop::TestA(a_test.go:5: got 1)",
            ),
            (
                "--- PASS: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)\nPASS\nok  \tshop\t(cached)",
                "+shop::TestA ~shop::TestA/b",
            ),
            ("FAIL\tshop [build failed]", "!shop"),
            ("=== RUN   TestA\nok  \tshop\t0.1s", "…"),
            (r#"{"Action":"output","Output":"--- PASS: TestA (0.00s)\n"}"#, "+TestA"),
        ];
        for (output, expected) in cases {
            assert_eq!(read(output).brief(), expected);
        }
    }
}
