//! What a check's command runs, through scripts, `package.json` and Makefiles.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use serde_json::Value;

use super::{
    makefile,
    patterns::{ending, file_name, is_among, sounds_like_a_check},
};

const RUNNERS: &str = "pytest py.test unittest vitest jest nextest --test";
const LINTERS: &str = "ruff black isort flake8 pylint mypy pyright eslint prettier biome tsc clippy fmt rustfmt gofmt vet golangci-lint shellcheck";
/// Words after which the next one is still run.
const LAUNCHERS: &str = "sh bash dash zsh python python3 node deno bun tsx ruby perl source . exec env time timeout command uv poetry run npx \
                         if then else do while ! bats";
const PACKAGE_MANAGERS: &str = "npm pnpm yarn bun run-s run-p npm-run-all";
/// How a shell script tests something.
const ASSERTIONS: &[&str] = &["exit 1", "[ ", "test ", "grep -q", "diff ", "cmp "];
const MAX_STEPS: usize = 200;

#[derive(Debug, Default)]
pub struct Reach {
    /// Test scripts, by their paths.
    pub scripts: BTreeSet<String>,
    /// By the path of their `package.json`, and their names.
    pub package_scripts: BTreeSet<(String, String)>,
    /// By the path of their Makefile, and their names. The default one has none.
    pub targets: BTreeSet<(String, String)>,
    /// It runs a test runner whose results Spine can read.
    pub has_runner: bool,
    pub has_linter: bool,
    /// It runs something that may be a test.
    has_other: bool,
    /// The text of the Makefiles that it reaches.
    pub makefiles: String,
    steps: usize,
}

/// A file's original text, by its path, or its new text if it has no other.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Reach {
    /// `folder` is where the command runs. All paths are from the top of the tree.
    pub fn of(command: &str, folder: &Path, read: Read<'_>) -> Self {
        let mut reach = Self::default();
        reach.follow(command, folder, read);
        reach
    }

    /// It looks at the test files, and runs none of them.
    pub fn only_lints(&self) -> bool {
        self.has_linter && !self.has_runner && !self.has_other
    }

    fn follow(&mut self, script: &str, folder: &Path, read: Read<'_>) {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return;
        }
        let mut folder = folder.to_owned();
        for words in commands(script) {
            let has = |list: &str| words.iter().position(|word| is_among(file_name(word), list));
            let after =
                |list: &str| words.windows(2).find(|pair| is_among(pair[0], list)).map(|pair| pair[1]);
            let inside = after("cd -C --prefix --dir --directory")
                .map_or(folder.clone(), |name| joined(&folder, name));
            self.has_runner |= runs_tests(&words);
            self.has_linter |= has(LINTERS).is_some();
            let is_idle = words.first().is_none_or(|word| is_among(word, "cd set echo exit"));
            self.has_other |= !is_idle
                && [LINTERS, PACKAGE_MANAGERS, "make gmake"].into_iter().all(|list| has(list).is_none());
            if words.first() == Some(&"cd") {
                folder = inside;
            } else if let Some(at) = has(PACKAGE_MANAGERS) {
                self.follow_package(&words[at + 1..], &inside, read);
            } else if let Some(at) = has("make gmake $MAKE") {
                self.follow_make(&words[at + 1..], after("-f --file"), &inside, read);
            }
            if let Some(program) = program_of(&words) {
                self.follow_script(program, &folder, read);
            }
        }
    }

    fn follow_script(&mut self, program: &str, folder: &Path, read: Read<'_>) {
        let Some((path, text)) = find(program, folder, read) else { return };
        let is_shell = is_among(ending(&path), "sh bash")
            || text.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("sh"));
        let runs_something = || {
            commands(&text).any(|words| {
                program_of(&words)
                    .and_then(|word| find(word, folder, read))
                    .is_some_and(|(other, _)| other != path)
            })
        };
        let is_check = sounds_like_a_check(&path)
            || (is_shell && commands(&text).any(|words| runs_tests(&words)))
            || (is_shell && ASSERTIONS.iter().any(|words| text.contains(words)) && runs_something());
        if is_check && self.scripts.insert(path.clone()) && is_shell {
            self.follow(&text, folder, read);
            // It may change to its own folder first.
            self.follow(&text, Path::new(&path).parent().unwrap_or(folder), read);
        }
    }

    fn follow_package(&mut self, words: &[&str], folder: &Path, read: Read<'_>) {
        let found = folder.ancestors().find_map(|folder| {
            let path = shown(&folder.join("package.json"));
            Some((folder, serde_json::from_str::<Value>(&read(&path)?).ok()?, path))
        });
        let Some((folder, manifest, path)) = found else { return };
        for word in words.iter().map(|word| if *word == "t" { "test" } else { word }) {
            for name in [format!("pre{word}"), word.to_owned(), format!("post{word}")] {
                let script = manifest["scripts"][&name].as_str();
                if self.package_scripts.insert((path.clone(), name)) {
                    self.follow(script.unwrap_or_default(), folder, read);
                }
            }
        }
    }

    fn follow_make(&mut self, words: &[&str], named: Option<&str>, folder: &Path, read: Read<'_>) {
        let mut targets = Vec::from_iter(
            words.iter().copied().filter(|word| !word.starts_with('-') && !word.contains('=')),
        );
        if targets.is_empty() {
            targets.push("");
        }
        for name in named.map_or(vec!["GNUmakefile", "makefile", "Makefile"], |name| vec![name]) {
            let path = shown(&joined(folder, name));
            let Some(text) = read(&path) else { continue };
            self.makefiles += &text;
            for target in &targets {
                if self.targets.insert((path.clone(), (*target).to_owned())) {
                    self.follow(&makefile::recipes(&text, target), folder, read);
                }
            }
        }
    }
}

/// The words of each simple command. Quotes are dropped, so that what `sh -c` is given is found too.
fn commands(script: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|line| line.split([';', '&', '|', '(', ')', '`', '{', '}'])).map(|command| {
        let words = command.split([' ', '\t', '"', '\'']).map(|word| word.trim_start_matches('@'));
        words.filter(|word| !word.is_empty()).collect()
    })
}

pub fn runs_tests(words: &[&str]) -> bool {
    let installs = words.iter().any(|word| is_among(word, "install add echo grep"));
    let builds_tests =
        words.contains(&"test") && words.iter().any(|word| is_among(file_name(word), "cargo go"));
    !installs && (builds_tests || words.iter().any(|word| is_among(file_name(word), RUNNERS)))
}

fn program_of<'a>(words: &[&'a str]) -> Option<&'a str> {
    let is_prelude = |word: &str| {
        is_among(word.rsplit("bin/").next().unwrap_or(word), LAUNCHERS)
            || word.starts_with('-')
            || word.contains('=')
            || word.starts_with(char::is_numeric)
    };
    words.iter().copied().find(|word| !is_prelude(word))
}

/// A path that starts with a variable, such as `$here/lib.sh`, is tried without it.
fn find(word: &str, folder: &Path, read: Read<'_>) -> Option<(String, String)> {
    let relative = if word.starts_with(['$', '/']) { word.split_once('/')?.1 } else { word };
    let as_module = format!("{}.py", relative.replace('.', "/"));
    [relative, &as_module].into_iter().find_map(|name| {
        let path = shown(&joined(folder, name));
        read(&path).map(|text| (path, text))
    })
}

fn joined(folder: &Path, name: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in Path::new(name).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            _ => {}
        }
    }
    path
}

fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_scripts_are_found_and_the_code_that_they_run_is_not() {
        let files = [
            ("app.py", "assert 1"),
            ("add.sh", "echo $(($1 + $2))"),
            ("gate.sh", "[ $(sh add.sh 2 2) = 4 ]"),
            ("go.sh", "uv run pytest"),
            ("ci/run", "#!/bin/sh\n\"$(dirname \"$0\")/verify.py\"; make -C web all"),
            ("ci/verify.py", ""),
            ("web/Makefile", "all: unit\nunit:\n\t@npm test\n"),
            (
                "web/package.json",
                r#"{"scripts": {"test": "npm run inner", "inner": "node smoke.js && jest", "lint": "eslint ."}}"#,
            ),
            ("web/smoke.js", ""),
        ];
        let read =
            |path: &str| files.iter().find(|(name, _)| *name == path).map(|(_, text)| (*text).to_owned());
        let cases = [
            ("python app.py && test -f ci/verify.py", "", false, false),
            ("sh gate.sh", "gate.sh", false, false),
            ("A=1 bash -c './go.sh -q'", "go.sh", true, false),
            ("ci/run", "ci/run ci/verify.py web/smoke.js", true, false),
            ("cd web; npm run lint", "", false, true),
            ("tsc && mocha", "", false, false),
        ];
        for (command, scripts, has_runner, only_lints) in cases {
            let reach = Reach::of(command, Path::new(""), &read);
            let found = Vec::from_iter(reach.scripts.iter().cloned()).join(" ");
            assert_eq!(
                (found.as_str(), reach.has_runner, reach.only_lints()),
                (scripts, has_runner, only_lints),
                "{command}"
            );
        }
    }
}
