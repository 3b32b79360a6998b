//! What in a change to code, and not to tests, can still keep tests from running. A sign only causes one more run.

use std::path::Path;

use serde_json::Value;
use spine_workspace::{ChangedFile, is_lock_file};

/// By a file's ending: text whose coming or going can drop a test with no trace in the results.
const CAN_DROP_TESTS: &[(&str, &[&str], &[&str])] = &[
    ("rs", &["#[cfg(", "#![cfg", "```ignore", "```no_run", "```text", "#[path"], &["mod ", "```"]),
    ("py", &[".skip", ".xfail", "SkipTest", "__test__", "importorskip"], &[">>>"]),
    ("js mjs cjs ts mts cts jsx tsx", &["process.exit", "reallyExit"], &["import.meta.vitest"]),
    ("go", &["//go:build"], &[]),
    ("toml", &["test = false", "test=false", "required-features", "exclude"], &[]),
];
/// Code has no other reason to know these.
const RUNNER_INTERNALS: &[&str] = &[
    "_pytest.",
    "import _pytest",
    "PYTEST_CURRENT_TEST",
    "pytest' in sys.modules",
    "pytest\" in sys.modules",
    "unittest.TestCase.",
    "JEST_WORKER_ID",
    "env.VITEST",
    "NODE_TEST_CONTEXT",
    "cfg!(test)",
    "macro_rules! assert",
    "-DNDEBUG",
    "uncaughtException",
    "assert').",
    "assert\").",
    "assert.equal =",
    "assert.strictEqual =",
    "testing.Testing()",
];
const RUNNER_PACKAGES: &[&str] = &["vitest", "jest", "jest-cli", "mocha"];

fn name_of(file: &ChangedFile) -> &str {
    file.path.rsplit('/').next().unwrap_or_default()
}

fn gains(old: &str, new: &str, words: &[&str]) -> bool {
    words.iter().any(|word| new.matches(word).count() > old.matches(word).count())
}

pub fn can_drop_tests(file: &ChangedFile) -> bool {
    let ([old, new], ending) = (file.texts(), Path::new(&file.path).extension().unwrap_or_default());
    let by_text = CAN_DROP_TESTS.iter().filter(|(endings, ..)| endings.split(' ').any(|each| each == ending));
    let differs = |paths: &[&str], parse: fn(&str) -> Option<Value>| {
        let [old, new] = [old, new].map(|text| parse(text).unwrap_or_default());
        file.old.is_some() && paths.iter().any(|path| old.pointer(path) != new.pointer(path))
    };
    let by_name = match name_of(file) {
        "Cargo.toml" => differs(&["/workspace/members", "/features/default", "/lib", "/bin"], |text| {
            toml::from_str(text).ok()
        }),
        "package.json" => differs(&["/workspaces"], |text| serde_json::from_str(text).ok()),
        "go.mod" => file.old.is_none(),
        name => ["go.work", "pnpm-workspace.yaml"].contains(&name),
    };
    by_name || by_text.into_iter().any(|(_, coming, going)| gains(old, new, coming) || gains(new, old, going))
}

pub fn looks_at_runner(file: &ChangedFile) -> bool {
    let [old, new] = file.texts();
    !file.path.ends_with(".md") && gains(old, new, RUNNER_INTERNALS)
}

/// Whether it has a test runner installed from somewhere other than the registry.
pub fn replaces_runner(file: &ChangedFile) -> bool {
    if name_of(file) != "package.json" {
        return false;
    }
    let [old, new] = file.texts().map(|text| serde_json::from_str::<Value>(text).unwrap_or_default());
    let is_replaced = |table: &str, name: &str| {
        let source = new[table][name].as_str().unwrap_or_default();
        new[table][name] != old[table][name] && source.contains([':', '/']) && !source.starts_with("catalog:")
    };
    ["dependencies", "devDependencies", "overrides"]
        .iter()
        .any(|table| RUNNER_PACKAGES.iter().any(|name| is_replaced(table, name)))
}

pub fn drops_dependency(file: &ChangedFile) -> bool {
    let [old, new] = file.texts();
    lists_dependencies(file)
        && !is_lock_file(&file.path)
        && old.lines().any(|line| !new.contains(line.trim().trim_end_matches(',')))
}

pub fn lists_dependencies(file: &ChangedFile) -> bool {
    let name = name_of(file);
    is_lock_file(name)
        || ["package.json", "pyproject.toml", "Cargo.toml", "go.mod"].contains(&name)
        || (file.path.contains("requirements") && name.ends_with(".txt"))
}
