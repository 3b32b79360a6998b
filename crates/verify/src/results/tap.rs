//! TAP, and the other form that `node --test` prints.

use std::{fs, path::Path};

use super::tests_run::{Outcome, Results};

const SCRIPT_ENDINGS: &[&str] = &[".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];

/// The tests read so far. A suite is reported after its tests, and then gives them its name.
struct Tree<'a> {
    results: Results,
    depths: Vec<usize>,
    /// Where the check ran, and where its files can be read now.
    folders: [&'a Path; 2],
}

impl Tree<'_> {
    fn add(&mut self, depth: usize, name: &str, outcome: Outcome) {
        let first = self.depths.iter().rposition(|other| *other <= depth).map_or(0, |last| last + 1);
        let path = Path::new(name).strip_prefix(self.folders[0]).unwrap_or(Path::new(name));
        let name = path.to_string_lossy();
        if first < self.depths.len() {
            for (test, own) in self.results.tests[first..].iter_mut().zip(&mut self.depths[first..]) {
                (test.name, *own) = (format!("{name} > {}", test.name), depth);
            }
            // It may fail by itself, as in a hook.
            let has_failure = self.results.tests[first..].iter().any(|test| test.outcome == Outcome::Failed);
            if outcome != Outcome::Failed || has_failure {
                return;
            }
        }
        // Node reports a file in place of its tests if none of them reported.
        let file = self.folders.map(|folder| folder.join(path)).into_iter().rfind(|file| file.is_file());
        let file = file.filter(|_| depth == 0 && SCRIPT_ENDINGS.iter().any(|ending| name.ends_with(ending)));
        let has_tests = file
            .as_ref()
            .and_then(|file| fs::read_to_string(file).ok())
            .is_some_and(|text| text.contains("node:test"));
        self.results.coarse |= file.is_some();
        self.results.cut_short |= has_tests && outcome == Outcome::Passed;
        self.results
            .add(name, if has_tests && outcome == Outcome::Failed { Outcome::Unloadable } else { outcome });
        self.depths.push(depth);
    }
}

fn indentation(line: &str) -> (usize, &str) {
    (line.len() - line.trim_start().len(), line.trim())
}

pub fn tap(output: &str, folders: [&Path; 2]) -> Results {
    let mut tree = Tree { results: Results::default(), depths: Vec::new(), folders };
    let (mut planned, mut reported, mut has_version) = (None, 0, false);
    let mut lines = output.lines().map(indentation);
    while let Some((depth, line)) = lines.next() {
        let verdict = line.strip_prefix("not ").unwrap_or(line).strip_prefix("ok");
        if let Some(rest) = verdict.filter(|rest| rest.is_empty() || rest.starts_with(' ')) {
            let (name, directive) = rest.split_once(" # ").unwrap_or((rest, ""));
            let name = name.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
            let outcome = match directive.to_lowercase().get(..4) {
                Some("skip" | "todo") => Outcome::Skipped,
                _ if line.starts_with("not ") => Outcome::Failed,
                _ => Outcome::Passed,
            };
            tree.add(depth, name.trim_start_matches([' ', '-']), outcome);
            reported += usize::from(depth == 0);
        } else if let Some(count) = line.strip_prefix("1..").filter(|_| depth == 0) {
            let count = count.split(' ').next().and_then(|count| count.parse::<usize>().ok());
            planned = count.map(|count| count.saturating_add(planned.unwrap_or(0))).or(planned);
        } else if let Some(message) = line.strip_prefix("error: ").or(line.strip_prefix("message: ")) {
            let message = if message.starts_with('|') { lines.next().unwrap_or_default().1 } else { message };
            tree.results.explain(message.trim_matches('\''));
        }
        has_version |= line.starts_with("TAP version ");
    }
    if planned.is_none() && !has_version {
        return Results::default();
    }
    tree.results.cut_short |= planned.is_none_or(|planned| reported < planned);
    tree.results
}

pub fn node_spec(output: &str, folders: [&Path; 2]) -> Results {
    let mut tree = Tree { results: Results::default(), depths: Vec::new(), folders };
    if !output.contains("ℹ tests ") {
        return tree.results;
    }
    // The failures are listed again at the end.
    for (depth, line) in output.lines().map(indentation).take_while(|(_, line)| !line.starts_with("ℹ tests "))
    {
        let Some(((mark, name), (_, after))) =
            line.rsplit_once(" (").and_then(|(head, tail)| head.split_once(' ').zip(tail.split_once("ms)")))
        else {
            continue;
        };
        let outcome = match mark {
            "✔" | "✖" | "﹣" | "⚠" if after.contains('#') => Outcome::Skipped,
            "✔" | "▶" => Outcome::Passed,
            "✖" => Outcome::Failed,
            _ => continue,
        };
        tree.add(depth, name, outcome);
    }
    tree.results
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suites_directives_and_plans_are_read() {
        let folders = [Path::new("/nowhere"); 2];
        let cases = [
            ("1..3\nok 1 - a\nnot ok 2 b\n  error: 'no'\nok 3 - c # skip later", "+a -b(no) ~c"),
            (
                "TAP version 13\n    ok 1 - a\n    not ok 2 - b\n    1..2\nnot ok 1 - s\nok 2 - c\n1..2",
                "+s > a -s > b +c",
            ),
            ("1..2\nok 1 - a", "+a …"),
            ("ok then\nall done", ""),
        ];
        for (output, expected) in cases {
            assert_eq!(tap(output, folders).brief(), expected);
        }
        let spec = "▶ s\n  ✔ a (0.5ms)\n  ﹣ b (0.1ms) # SKIP\n✔ s (1ms)\n✖ c (1ms)\nℹ tests 3\n✖ failing tests:\n✖ c (1ms)";
        assert_eq!(node_spec(spec, folders).brief(), "+s > a ~s > b -c");
    }
}
