//! Words a failed check, and tells one that no change to the code could mend.

use spine_core::{
    evidence::Evidence,
    kinds::{CheckResult, ToolStatus},
    text::{last_line, one_line, tail},
};
use spine_process::denial::Matcher;

use crate::{
    command::Ran,
    results::{Outcome, Test},
};

/// How much of a failing check's output goes back to the agent.
const FEEDBACK_BYTES: usize = 16 * 1024;
/// A missing module of another name may be the very thing that the agent was to write.
const PYTHON_TOOLS: &[&str] =
    &["pytest", "mypy", "ruff", "black", "flake8", "pylint", "coverage", "tox", "nox", "pip", "build"];

/// What the agent is told when checks go back to it.
pub fn feedback(failed: &[Ran]) -> String {
    let report = |Ran { result, output, results, .. }: &Ran| {
        let line = |test: &Test| {
            format!(
                "- {}{}\n",
                test.name,
                test.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default()
            )
        };
        let tests: String = results.failures().take(result.failed_tests.len()).map(line).collect();
        let heading = if tests.is_empty() { "" } else { "Failing tests:\n" };
        let output = tail(output.trim_end(), FEEDBACK_BYTES);
        format!("{heading}{tests}$ {}\n{output}\n(exit {})", result.command, result.exit_code.unwrap_or(-1))
    };
    let reports: Vec<String> = failed.iter().map(report).collect();
    format!(
        "The task is not done: these checks fail. Fix the cause, without weakening them.\n\n{}",
        reports.join("\n\n")
    )
}

/// `output` must be redacted.
pub fn described(what: &str, result: &CheckResult, output: &str) -> String {
    let message = format!("{what} `{}` failed with exit {}", result.command, result.exit_code.unwrap_or(-1));
    if !result.failed_tests.is_empty() {
        return format!("{message}: {}", Evidence::of_failure(result).why);
    }
    match one_line(last_line(output), 200) {
        said if said.is_empty() => message,
        said => format!("{message}: {said}"),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unfixable {
    StoppedBySandbox,
    MissingProgram(String),
}

impl Unfixable {
    /// `patch` is the agent's. A program that it brought into the check is its own to take out.
    pub fn of(result: &CheckResult, output: &str, denials: &Matcher, patch: &str) -> Option<Self> {
        let is_agents = |name: &str| {
            patch.lines().any(|line| line.starts_with('+') && has_word(line, name))
                && !has_word(&result.command, name)
        };
        if let Some(name) = missing_program(result, output).filter(|name| !is_agents(name)) {
            return Some(Self::MissingProgram(one_line(name, 60)));
        }
        if result.enforced_by.is_some() && denials.status(true, output) == ToolStatus::Denied {
            return Some(Self::StoppedBySandbox);
        }
        None
    }

    pub fn next_step(&self, in_worktree: bool) -> String {
        match self {
            Self::StoppedBySandbox => {
                "The sandbox stopped the check. Widen it with --network, --add-dir or the project's \
                                       `local_ports`, or lift it with --trust-checks."
                    .to_owned()
            }
            Self::MissingProgram(name) if in_worktree => format!(
                "`{name}` is not installed in the worktree, which has none of your ignored files. Add a command that installs \
                 it to the project's `setup`; `spine init` proposes one."
            ),
            Self::MissingProgram(name) => {
                format!("Install `{name}`, or correct the check. `spine check` tries it with no model.")
            }
        }
    }
}

/// Why a failure on the old code may be the machine's, and not the code's.
pub(crate) fn why_inconclusive(ran: &Ran, denials: &Matcher) -> Option<String> {
    let Ran { result, output, results, .. } = ran;
    // Killed, as for want of memory.
    if matches!(result.exit_code, None | Some(124 | 137)) {
        return Some("it was stopped before its end".to_owned());
    }
    match Unfixable::of(result, output, denials, "")? {
        Unfixable::StoppedBySandbox => Some("the sandbox stopped it".to_owned()),
        Unfixable::MissingProgram(_) if results.with(Outcome::Failed).next().is_some() => None,
        Unfixable::MissingProgram(name) => Some(format!("`{name}` was missing")),
    }
}

/// As pytest, unittest, jest, vitest, Node and npm say it.
pub(crate) fn found_no_tests(ran: &Ran) -> bool {
    let phrases = [
        "no tests ran",
        "NO TESTS RAN",
        "No tests found",
        "No test files found",
        "Could not find '",
        "no test specified",
        "no tests to run",
    ];
    ran.results.is_empty() && phrases.iter().any(|phrase| ran.output.contains(phrase))
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)).any(|each| each == word)
}

fn missing_program<'a>(result: &CheckResult, output: &'a str) -> Option<&'a str> {
    let by_shell = |line: &'a str| {
        let start = line.strip_suffix(": not found").or_else(|| line.strip_suffix(": command not found"))?;
        let name = start.rsplit(": ").next()?;
        // The agent could write a script that is missing from the project, and not one from an environment.
        let is_installed = !name.contains('/')
            || name.starts_with('/')
            || name.contains("bin/") && spine_workspace::is_cache(name);
        // `make` ends with 2 for any failed recipe.
        (is_installed && (result.exit_code == Some(127) || output.contains("Error 127"))).then_some(name)
    };
    let by_tool = |line: &'a str| {
        let quoted = |start: &str| line.strip_prefix(start)?.split('`').next();
        let module = line
            .split_once(": No module named ")
            .map(|(_, name)| name)
            .filter(|name| PYTHON_TOOLS.contains(name));
        let by_make = line
            .strip_prefix("make: ")
            .and_then(|rest| rest.strip_suffix(": No such file or directory"))
            .filter(|name| !name.contains(['/', ' ']));
        module
            .or(by_make)
            .or_else(|| quoted("error: Failed to spawn: `"))
            .or_else(|| quoted("error: no such command: `"))
    };
    output.lines().rev().map(str::trim).find_map(|line| by_shell(line).or_else(|| by_tool(line)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_is_told_from_what_the_agent_could_mend() {
        let cases = [
            ("pytest -q", 127, "/bin/sh: 1: pytest: not found", "+import pytest", Some("pytest")),
            ("npm test", 127, "> vitest run\nsh: 1: vitest: not found", "", Some("vitest")),
            (
                ".venv/bin/python -m pytest",
                127,
                "/bin/sh: 1: .venv/bin/python: not found",
                "",
                Some(".venv/bin/python"),
            ),
            ("python3 -m pytest", 1, "/usr/bin/python3: No module named pytest", "", Some("pytest")),
            (
                "uv run pytest",
                2,
                "error: Failed to spawn: `pytest`\n  Caused by: No such file",
                "",
                Some("pytest"),
            ),
            ("cargo nextest run", 101, "error: no such command: `nextest`", "", Some("nextest")),
            (
                "make test",
                2,
                "make: pytest: No such file or directory\nmake: *** [Makefile:2: test] Error 127",
                "",
                Some("pytest"),
            ),
            ("./test.sh", 127, "/bin/sh: 1: ./test.sh: not found", "", None),
            ("sh app.sh", 127, "app.sh: 3: ehco: not found", "+ehco hi", None),
            ("python3 -m shop", 1, "/usr/bin/python3: No module named shop", "", None),
            ("pytest", 1, "E   LookupError: user: not found", "", None),
        ];
        for (command, code, output, patch, missing) in cases {
            let result = CheckResult {
                command: command.into(),
                passed: false,
                exit_code: Some(code),
                duration_ms: 0,
                failed_tests: Vec::new(),
                enforced_by: None,
            };
            let expected = missing.map(|name: &str| Unfixable::MissingProgram(name.to_owned()));
            assert_eq!(Unfixable::of(&result, output, &Matcher::default(), patch), expected, "{output}");
        }
    }
}
