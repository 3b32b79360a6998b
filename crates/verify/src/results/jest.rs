//! The JSON report that jest and vitest share.

use std::path::Path;

use serde_json::Value;
use spine_core::text::printable;

use super::tests_run::{Outcome, Results};

/// Files are named from `folder`.
pub fn read(report: &str, folder: &Path) -> Results {
    let Ok(report) = serde_json::from_str::<Value>(report) else {
        return Results { cut_short: true, ..Results::default() };
    };
    let mut results = Results::default();
    for file in items(&report["testResults"]) {
        let path = Path::new(text(&file["name"]));
        let path = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        let tests = items(&file["assertionResults"]);
        if tests.is_empty() && file["status"] == "failed" {
            results.add(&*path, Outcome::Unloadable);
        }
        for test in tests {
            let titles = items(&test["ancestorTitles"]).iter().chain([&test["title"]]).map(text);
            let name = Vec::from_iter([&*path].into_iter().chain(titles).filter(|part| !part.is_empty()));
            let outcome = match text(&test["status"]) {
                "passed" => Outcome::Passed,
                "failed" => Outcome::Failed,
                _ => Outcome::Skipped,
            };
            results.add(name.join(" > "), outcome);
            results.explain(&printable(text(&test["failureMessages"][0])));
        }
    }
    results
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
