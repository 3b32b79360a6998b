//! Asks test runners for their results through the environment, so that the user's command stays as it is, and gathers them.

use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use spine_core::{
    Context, Result,
    text::{printable, shell_word},
};
use spine_workspace::is_cache;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::{cargo, go, jest, junit, summary, tap, tests_run::Results};
use crate::{caches::Variables, files::text_at};

const NODE_HOOK: (&str, &str) = ("report-tests.cjs", include_str!("../../assets/report-tests.cjs"));
const PYTEST_REPORT: &str = "pytest.xml";
const PYTEST_SETTINGS: &[&str] =
    &["pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"];
/// Where build tools put JUnit reports, too deep for the look at the folder's top.
const REPORT_FOLDERS: &[&str] =
    &["target/surefire-reports", "target/nextest", "build/test-results", "test-results"];

pub struct Reports {
    folder: TempDir,
    /// The same, as the check sees it.
    seen_as: PathBuf,
    command: String,
    cwd: PathBuf,
    /// Where the files that the check writes in `cwd` land.
    written: PathBuf,
    taken: usize,
}

impl Reports {
    /// The check sees `parent` at `seen_as`.
    pub fn create(parent: &Path, seen_as: &Path, command: &str, [cwd, written]: [&Path; 2]) -> Result<Self> {
        let create = || {
            fs::create_dir_all(parent)?;
            let folder = tempfile::Builder::new().prefix("spine-reports-").tempdir_in(parent)?;
            fs::write(folder.path().join(NODE_HOOK.0), NODE_HOOK.1).map(|()| folder)
        };
        let folder = create().context("cannot make a folder for test reports")?;
        let seen_as = seen_as.join(folder.path().file_name().unwrap_or_default());
        Ok(Self {
            folder,
            seen_as,
            command: command.to_owned(),
            cwd: cwd.to_owned(),
            written: written.to_owned(),
            taken: 0,
        })
    }

    pub fn variables(&self) -> Variables {
        let mut variables = Variables::new();
        let mut add = |name: &str, usual: String, words: String| {
            variables.insert(
                name.to_owned(),
                format!("{} {words}", env::var(name).unwrap_or(usual)).trim().to_owned(),
            );
        };
        let has = |name: &str| self.cwd.ancestors().any(|folder| folder.join(name).exists());
        let settings = PYTEST_SETTINGS.iter().map(|name| text_at(&self.cwd.join(name)));
        let mut given =
            settings.chain([self.command.clone(), env::var("PYTEST_ADDOPTS").unwrap_or_default()]);
        // The user's own report must still be written, and is found afterwards.
        if !given.any(|text| text.contains("--junit") || text.contains("no:junit")) {
            let file = self.seen_as.join(PYTEST_REPORT);
            add(
                "PYTEST_ADDOPTS",
                String::new(),
                format!("--junitxml={} -o junit_family=xunit1", shell_word(&file.to_string_lossy())),
            );
        }
        if has("node_modules") || has("package.json") || self.command.contains("np") {
            add("NODE_OPTIONS", String::new(), format!("--require {:?}", self.seen_as.join(NODE_HOOK.0)));
        }
        if has("go.mod") || has("go.work") || self.command.contains("go test") {
            // The variable takes the place of what `go env -w` saved.
            let saved = text_at(&env::home_dir().unwrap_or_default().join(".config/go/env"));
            let usual = saved.lines().find_map(|line| line.strip_prefix("GOFLAGS=")).unwrap_or_default();
            add("GOFLAGS", usual.to_owned(), "-test.v=true".to_owned());
        }
        for (name, value) in [("NEXTEST_STATUS_LEVEL", "skip"), ("NEXTEST_SUCCESS_OUTPUT", "immediate")] {
            variables.insert(name.to_owned(), value.to_owned());
        }
        variables
    }

    /// Call this while the check runs, since a second pytest in it would replace the first one's report.
    pub fn take_finished(&mut self) {
        let folder = self.folder.path();
        if fs::rename(folder.join(PYTEST_REPORT), folder.join(format!("pytest-{}.xml", self.taken))).is_ok() {
            self.taken += 1;
        }
    }

    /// Returns the results, and the output without what only Spine asked for.
    pub fn gather(self, output: String) -> (Results, String) {
        let (mut results, plain) = (Results::default(), printable(&output));
        let mut files = Vec::from_iter(
            self.folder.path().read_dir().into_iter().flatten().flatten().map(|entry| entry.path()),
        );
        files.sort();
        for file in files {
            match file.extension().and_then(|ending| ending.to_str()) {
                Some("json") => results.merge(jest::read(&text_at(&file), &self.cwd)),
                Some("xml") => results.merge(junit::read(&text_at(&file)).unwrap_or_default()),
                _ => {}
            }
        }
        let (has_report, folders) = (!results.is_empty(), [self.cwd.as_path(), &self.written]);
        let by_nextest = cargo::nextest(&plain);
        results.merge(cargo::libtest(&plain));
        for found in
            [by_nextest, go::read(&plain), tap::tap(&plain, folders), tap::node_spec(&plain, folders)]
        {
            results.merge(found);
        }
        if results.is_empty() {
            results = self.users_reports(&plain);
        }
        if !has_report && results.is_empty() {
            results = summary::read(&plain);
        }
        results.cut_short |= plain.contains("! _pytest.outcomes.Exit");
        let own = self.seen_as.to_string_lossy();
        let is_announcement = |line: &str| {
            line.contains(&*own) && (line.contains("generated xml") || line.contains("written to"))
        };
        let output = output.split_inclusive('\n').filter(|line| !is_announcement(line)).collect();
        (results, cargo::without_passing_reports(output))
    }

    /// JUnit XML that the check printed or wrote.
    fn users_reports(&self, output: &str) -> Results {
        let printed = output.find("<testsuite").zip(output.rfind("</testsuite"));
        let printed = printed.and_then(|(start, end)| output.get(start..=end + output[end..].find('>')?));
        let mut results = printed.and_then(junit::read).unwrap_or_default();
        let named = self.command.split([' ', '=', '\'', '"', ';', '>']).filter(|word| word.ends_with(".xml"));
        let is_searched = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || is_cache(&name))
        };
        let found = [""].iter().chain(REPORT_FOLDERS).flat_map(|folder| {
            WalkDir::new(self.written.join(folder))
                .max_depth(2)
                .into_iter()
                .filter_entry(is_searched)
                .flatten()
        });
        let mut files: Vec<PathBuf> = found
            .map(|entry| entry.into_path())
            .filter(|path| path.extension().is_some_and(|ending| ending == "xml"))
            .collect();
        files.extend(named.map(|word| self.written.join(word)));
        files.sort();
        files.dedup();
        let written_at = |path: &Path| path.metadata().ok().map(|file| (file.mtime(), file.mtime_nsec()));
        let began = written_at(&self.folder.path().join(NODE_HOOK.0));
        for file in files.iter().filter(|file| written_at(file) > began) {
            results.merge(junit::read(&text_at(file)).unwrap_or_default());
        }
        results
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const PIECES: &[&str] = &[
        "\n",
        "\n",
        "\n",
        " ",
        "    ",
        "é",
        "ok",
        "not ok 1 - ",
        "1..",
        "2",
        "99999999999999999999",
        "18446744073709551615 passed",
        " # ",
        "running 1 test",
        "test result: ",
        "test a ... ",
        "---- a stdout ----",
        "--- FAIL: ",
        "ok  \t",
        "FAIL\t",
        "Starting 1 test across ",
        " PASS [   0.001s] ",
        " TRY 2 PASS [   0.001s] a",
        "Summary [",
        "ℹ tests ",
        "✔ a (1ms)",
        "Ran 2 tests in 1s",
        "OK",
        "Tests: ",
        "<testsuite",
        "</testsuite",
        ">",
        "● ",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_output_is_read_within_bounds(pieces in vec(select(PIECES), 0..24)) {
            let folder = tempfile::tempdir().unwrap();
            let reports = Reports::create(folder.path(), folder.path(), "check", [folder.path(); 2]).unwrap();
            let (results, output) = reports.gather(pieces.concat());
            prop_assert!(results.tests.len() < 500_000 && output.len() <= pieces.concat().len());
        }
    }
}
