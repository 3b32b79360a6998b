//! Proposes a project's set-up and checks from the files in its folder.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use spine_core::{Context, Result, text::shell_word};
use spine_workspace::{Repository, revisions};

/// Ignored files that a project's tests commonly read.
pub const ENVIRONMENT_FILES: &[&str] = &[".env", ".env.local", ".env.test", ".env.test.local"];
/// The names under which Python projects list their test tools.
const TEST_GROUPS: &[&str] = &["dev", "test", "tests", "testing"];

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Proposal {
    /// The tools that were recognised.
    pub kinds: Vec<&'static str>,
    pub setup: Vec<String>,
    pub checks: Vec<String>,
}

/// `own_checks` are the user's, if any. A tool that they do not name is then not set up.
pub fn propose(folder: &Path, own_checks: &[String]) -> Proposal {
    let mut proposal = Proposal::default();
    let is_needed = |kind: &str| {
        let marks: &[&str] = match kind {
            "pip" => &["venv"],
            "uv" => &["uv ", "venv"],
            _ => &[""],
        };
        own_checks.is_empty() || own_checks.iter().any(|check| marks.iter().any(|mark| check.contains(mark)))
    };
    for (kind, setup, checks) in [python, node, cargo, go].iter().filter_map(|detect| detect(&Files(folder)))
    {
        proposal.kinds.push(kind);
        proposal.setup.extend(setup.into_iter().filter(|_| is_needed(kind)));
        proposal.checks.extend(checks);
    }
    if proposal.checks.is_empty() {
        proposal.checks.extend(without_manifest(&Files(folder)).map(str::to_owned));
    }
    proposal
}

/// The usual set-up and checks of the project at the repository's top, or else at `folder`, with that folder. The first of
/// `commits` that has any decides, so that a change cannot choose its own check.
pub fn propose_for_commits(
    repository: &Repository,
    folder: &Path,
    commits: [&str; 2],
    own_checks: &[String],
) -> Result<(PathBuf, Proposal)> {
    let mut first = None;
    for commit in commits {
        for folder in [Path::new(""), folder] {
            let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
            revisions::export_folder(repository, commit, folder, scratch.path(), is_read)?;
            let proposal = propose(scratch.path(), own_checks);
            if !proposal.checks.is_empty() {
                return Ok((folder.to_owned(), proposal));
            }
            first.get_or_insert(proposal);
        }
    }
    Ok((PathBuf::new(), first.unwrap_or_default()))
}

/// Whether [`propose`] reads this file, and does not only look for it.
fn is_read(name: &str) -> bool {
    name.contains("requirements")
        || ["pyproject.toml", "package.json", "Cargo.toml", "Makefile"].contains(&name)
}

fn without_manifest(files: &Files<'_>) -> Option<&'static str> {
    let names =
        files.0.read_dir().ok()?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let is_pytests = |name: String| {
        name.starts_with("test_") && name.ends_with(".py")
            || ["conftest.py", "pytest.ini"].contains(&name.as_str())
    };
    let found = [
        (files.text("Makefile").lines().any(|line| line.starts_with("test:")), "make test"),
        (files.has("test.sh"), "sh test.sh"),
        (names.into_iter().any(is_pytests), "python3 -m pytest -q"),
    ];
    found.into_iter().find(|(is_there, _)| *is_there).map(|(_, check)| check)
}

/// A tool's name, its set-up, and its check if it has one.
type Found = Option<(&'static str, Vec<String>, Option<String>)>;

struct Files<'a>(&'a Path);

impl Files<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn text(&self, name: &str) -> String {
        crate::files::text_at(&self.0.join(name))
    }

    fn requirements(&self) -> Vec<String> {
        let names = TEST_GROUPS.iter().flat_map(|group| {
            [
                format!("requirements-{group}.txt"),
                format!("requirements_{group}.txt"),
                format!("{group}-requirements.txt"),
                format!("requirements/{group}.txt"),
            ]
        });
        ["requirements.txt".to_owned()].into_iter().chain(names).filter(|name| self.has(name)).collect()
    }
}

fn python(files: &Files<'_>) -> Found {
    let (text, requirements) = (files.text("pyproject.toml"), files.requirements());
    let manifest: Value = toml::from_str(&text).unwrap_or_default();
    let is_package =
        manifest.get("project").is_some() || manifest.get("build-system").is_some() || files.has("setup.py");
    let for_tests = |table: &Value| {
        Vec::from_iter(TEST_GROUPS.iter().copied().filter(|group| table.get(group).is_some()))
    };
    let (extras, groups) =
        (for_tests(&manifest["project"]["optional-dependencies"]), for_tests(&manifest["dependency-groups"]));
    if files.has("uv.lock") || manifest["tool"].get("uv").is_some() {
        let groups = groups.iter().filter(|group| **group != "dev").map(|group| format!(" --group {group}"));
        let options: String = extras.iter().map(|extra| format!(" --extra {extra}")).chain(groups).collect();
        let tests = if text.contains("pytest") { "pytest -q" } else { "python -m unittest" };
        return Some(("uv", vec![format!("uv sync{options}")], Some(format!("uv run{options} {tests}"))));
    }
    if !is_package && requirements.is_empty() {
        return None;
    }
    // The user's own, so that the check also works in their folder.
    let environment = if files.has("venv/pyvenv.cfg") && !files.has(".venv") { "venv" } else { ".venv" };
    let mut wanted: Vec<String> = requirements.iter().map(|name| format!("-r {name}")).collect();
    if is_package {
        let target = if extras.is_empty() { ".".to_owned() } else { format!(".[{}]", extras.join(",")) };
        wanted.push(format!("-e {}", shell_word(&target)));
    }
    // Only the newest pip reads these itself.
    let grouped = groups.iter().filter_map(|group| manifest["dependency-groups"][group].as_array()).flatten();
    wanted.extend(grouped.filter_map(Value::as_str).map(|name| shell_word(name).into_owned()));
    let listed = requirements
        .iter()
        .map(|name| files.text(name))
        .chain(extras.iter().map(|extra| manifest["project"]["optional-dependencies"][extra].to_string()));
    if !listed.chain(wanted.clone()).any(|text| text.contains("pytest")) {
        wanted.push("pytest".to_owned());
    }
    let setup = vec![
        format!("python3 -m venv {environment}"),
        format!("{environment}/bin/pip install -q {}", wanted.join(" ")),
    ];
    Some(("pip", setup, Some(format!("{environment}/bin/python -m pytest -q"))))
}

fn node(files: &Files<'_>) -> Found {
    let manifest: Value = serde_json::from_str(&files.text("package.json")).ok()?;
    let uses_pnpm = files.has("pnpm-lock.yaml")
        || manifest["packageManager"].as_str().is_some_and(|name| name.starts_with("pnpm"));
    // Not `npm ci` or a frozen lock file, since an agent with no network cannot bring that up to date.
    let (kind, setup) = if uses_pnpm {
        ("pnpm", "pnpm install --no-frozen-lockfile")
    } else {
        ("npm", "npm install --no-audit --no-fund")
    };
    let has_tests =
        manifest["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"));
    Some((kind, vec![setup.to_owned()], has_tests.then(|| format!("{kind} test"))))
}

fn cargo(files: &Files<'_>) -> Found {
    let manifest: Value =
        toml::from_str(&files.text("Cargo.toml")).ok().filter(|_| files.has("Cargo.toml"))?;
    let check = if manifest.get("workspace").is_some() { "cargo test --workspace" } else { "cargo test" };
    Some(("cargo", vec!["cargo fetch".to_owned()], Some(check.to_owned())))
}

fn go(files: &Files<'_>) -> Found {
    files.has("go.mod").then(|| ("go", vec!["go mod download".to_owned()], Some("go test ./...".to_owned())))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_kind_of_project_gets_its_commands() {
        let pip = "python3 -m venv .venv; .venv/bin/pip install -q";
        type Case<'a> = (&'a [(&'a str, &'a str)], &'a str, &'a str);
        let cases: &[Case<'_>] = &[
            (&[("README.md", "")], "", ""),
            (&[("Makefile", "all:\ntest: all"), ("test.sh", "")], "", "make test"),
            (
                &[("uv.lock", ""), ("pyproject.toml", "[dependency-groups]\ndev = ['pytest']")],
                "uv sync",
                "uv run pytest -q",
            ),
            (
                &[("uv.lock", ""), ("pyproject.toml", "[project.optional-dependencies]\ntest = ['pytest']")],
                "uv sync --extra test",
                "uv run --extra test pytest -q",
            ),
            (&[("uv.lock", ""), ("pyproject.toml", "[project]")], "uv sync", "uv run python -m unittest"),
            (
                &[("pyproject.toml", "[project.optional-dependencies]\ntests = ['pytest>=8']")],
                &format!("{pip} -e '.[tests]'"),
                ".venv/bin/python -m pytest -q",
            ),
            (
                &[("requirements.txt", "flask")],
                &format!("{pip} -r requirements.txt pytest"),
                ".venv/bin/python -m pytest -q",
            ),
            (
                &[("package.json", "\u{feff}{\"scripts\": {\"test\": \"vitest\"}}")],
                "npm install --no-audit --no-fund",
                "npm test",
            ),
            (
                &[
                    ("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#),
                    ("pnpm-lock.yaml", ""),
                ],
                "pnpm install --no-frozen-lockfile",
                "",
            ),
            (
                &[("Cargo.toml", "[workspace]"), ("go.mod", ""), ("pyproject.toml", "[tool.ruff]")],
                "cargo fetch; go mod download",
                "cargo test --workspace; go test ./...",
            ),
        ];
        for (files, setup, checks) in cases {
            let folder = tempfile::tempdir().unwrap();
            for (name, text) in *files {
                fs::write(folder.path().join(name), text).unwrap();
            }
            let proposal = propose(folder.path(), &[]);
            assert_eq!([proposal.setup.join("; "), proposal.checks.join("; ")], [*setup, *checks]);
        }
    }
}
