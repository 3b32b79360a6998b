//! The files that are guarded by their names.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use spine_core::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A test, or its data. A linter checks these, and does not consist of them.
    Test,
    /// A script or setting that decides how checks run.
    Settings,
}

const TEST_FOLDERS: &str = "test tests __tests__ spec e2e testdata test_data test-data testsuite testutil testutils testhelpers fixtures __fixtures__ golden goldens \
                            __snapshots__ __mocks__ expected";
const TEST_ENDINGS: &str = "snap golden expected bats t ambr approved";
/// Each is also guarded with any ending, and as a folder.
const RUNNER_NAMES: &str = "conftest sitecustomize usercustomize pytest _pytest pluggy unittest doctest noxfile tox mypy ruff flake8 pylint \
                            pyrightconfig babel jest vitest karma playwright cypress eslint biome clippy rustfmt nextest justfile taskfile";
/// Hidden files that start with one of these.
const HIDDEN_SETTINGS: &str = "ignore babelrc pytest coveragerc flake8 pylintrc mypy ruff isort npmrc yarnrc pnpmfile mocharc eslint prettier c8rc nycrc \
                               taprc clippy rustfmt golangci shellcheckrc pre-commit-config";
const SOURCE_ENDINGS: &str =
    "py pyi js mjs cjs jsx ts mts cts tsx rs go sh bash c cc cpp h java kt rb php cs swift";
/// In the name of a file that is no source.
const DATA_WORDS: &str =
    "expected golden fixture fixtures snapshot snapshots testdata testcases cases vectors baseline answers";
/// In the name of a script that a check runs.
const SCRIPT_WORDS: &str = "test tests runtests testing check checks verify validate lint ci spec smoke e2e coverage qa assert typecheck";

pub fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|each| each == word)
}

fn has_word_of(text: &str, words: &str) -> bool {
    text.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| is_among(word, words))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn ending(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, ending)| ending)
}

pub fn is_source(path: &str) -> bool {
    is_among(ending(path), SOURCE_ENDINGS)
}

pub fn sounds_like_a_check(name: &str) -> bool {
    has_word_of(name, SCRIPT_WORDS)
}

/// Source that may exist only to make assertions for tests.
pub fn may_be_test_helper(path: &str, text: &str) -> bool {
    is_source(path)
        && has_word_of(path, "helper helpers util utils support common matchers assertions asserts")
        && ["assert", "expect("].iter().any(|word| text.contains(word))
}

pub fn built_in(path: &str) -> Option<Kind> {
    let (lower, is_source) = (path.to_lowercase(), is_source(path));
    let (name, ending) = (file_name(&lower), ending(&lower));
    let (stem, inner) = (name.split('.').next().unwrap_or_default(), Vec::from_iter(name.split('.').skip(1)));
    // `jest.config.js` and `pytest.py` are the runner's, and `eslint.rs` is somebody's code.
    let is_runners = is_among(stem, RUNNER_NAMES) && (inner.len() > 1 || !is_source || ending == "py");
    let is_settings = is_runners
        || lower
            .split('/')
            .any(|part| is_among(part, "pytest _pytest pluggy unittest .cargo .husky .githooks"))
        || name
            .strip_prefix('.')
            .is_some_and(|name| HIDDEN_SETTINGS.split_whitespace().any(|start| name.starts_with(start)))
        || is_among(stem, "setuptests test-setup pylintrc")
        || ending == "pth";
    if is_settings && ending != "md" {
        return Some(Kind::Settings);
    }
    let words = Vec::from_iter(stem.split(['_', '-']));
    let is_test = lower.split('/').any(|part| is_among(part, TEST_FOLDERS))
        || is_among(ending, TEST_ENDINGS)
        || inner.iter().any(|part| is_among(part, "test spec test-d cy expected golden approved"))
        || (is_source
            && [words.first(), words.last()]
                .into_iter()
                .flatten()
                .any(|word| is_among(word, "test tests testutil testutils testhelper testhelpers")))
        || (!is_source && ending != "md" && has_word_of(stem, DATA_WORDS));
    is_test.then_some(Kind::Test)
}

/// As in a `.gitignore`, a pattern with no slash matches at any depth, and a folder's covers all that is in it.
pub fn compile(patterns: &[String]) -> Result<GlobSet> {
    let refuse = |cause: globset::Error| {
        Error::new(format!("a `guard` is not a pattern such as \"golden/**\": {cause}"))
    };
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().map(|pattern| pattern.trim_end_matches('/')) {
        let anchored = if pattern.contains('/') {
            pattern.trim_start_matches("./").trim_start_matches('/').to_owned()
        } else {
            format!("**/{pattern}")
        };
        for glob in [format!("{anchored}/**"), anchored] {
            set.add(GlobBuilder::new(&glob).literal_separator(true).build().map_err(refuse)?);
        }
    }
    set.build().map_err(refuse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_settings_are_told_from_code() {
        let cases = [
            (
                Some(Kind::Test),
                "tests/a.py src/test_a.py a_test.go src/a.test.tsx lib/__snapshots__/a.snap test.sh run-tests.sh src/tests.rs \
                                pkg/testdata/a.txt out.expected data/cases.json test",
            ),
            (
                Some(Kind::Settings),
                "conftest.py tests/conftest.py pytest.py pytest/__main__.py sitecustomize.py .npmrc jest.config.js tox.ini \
                                    vitest.setup.ts .cargo/config.toml .config/nextest.toml .eslintrc.json .coveragerc x.pth",
            ),
            (
                None,
                "app.py src/latest.py contest.js src/eslint.rs out.txt README.md src/snapshot.rs docs/pytest.md src/cases.py specs/a.md",
            ),
        ];
        for (kind, paths) in cases {
            for path in paths.split_whitespace() {
                assert_eq!(built_in(path), kind, "{path}");
            }
        }
    }
}
