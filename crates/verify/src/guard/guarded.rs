//! Decides, for each file that a task changed, which part of it belongs to the checks.

use std::path::{Path, PathBuf};

use globset::GlobSet;
use spine_core::{CycleSpec, Result};
use spine_workspace::{ChangedFile, TaskChange, Version, Workspace, is_lock_file};

use super::{
    lint_directives, makefile,
    manifests::Manifest,
    patterns::{Kind, built_in, compile, ending, file_name, is_among, is_source, may_be_test_helper},
    reach::Reach,
    rust,
};
use crate::files::text_at;

/// Data that a test may read from anywhere in the tree.
const DATA_ENDINGS: &str = "json jsonl csv tsv txt yaml yml xml out dat bin";
/// Each costs a search of the tree.
const MAX_SEARCHES: usize = 20;

pub struct Guarded<'a> {
    pub file: &'a ChangedFile,
    pub kind: Kind,
    /// The new code with the original checks.
    pub original: Option<Version>,
    /// The old code with the new checks.
    pub on_old_code: Option<Version>,
    /// It holds code or dependencies too.
    pub is_mixed: bool,
    /// The user said that the task may change it.
    pub is_lifted: bool,
    /// Its tests came from another file or went to one, unchanged.
    pub is_moved: bool,
}

pub struct Guards {
    /// One for each check, the hidden ones last.
    pub reaches: Vec<Reach>,
    added: GlobSet,
    lifted: GlobSet,
    /// Where the user's patterns may start: the top, the project's folder and the cycle's.
    folders: Vec<PathBuf>,
}

impl Guards {
    pub fn new(spec: &CycleSpec, change: &TaskChange) -> Result<Self> {
        let cwd = spec.settings.cwd.strip_prefix(&change.top).unwrap_or(Path::new(""));
        let read = |path: &str| match change.files.iter().find(|file| file.path == path) {
            Some(file) => file.old.as_ref().or(file.new.as_ref()).map(|version| version.text.clone()),
            None => Some(change.top.join(path)).filter(|path| path.is_file()).map(|path| text_at(&path)),
        };
        // A check may name its script by the folder's whole path.
        let reach = |command: &String| {
            Reach::of(&command.replace(&format!("{}/", spec.settings.cwd.display()), ""), cwd, &read)
        };
        let project = spec.project_settings.iter();
        let patterns = Vec::from_iter(
            project.clone().flat_map(|project| &project.guard).chain(&spec.grading.guard).cloned(),
        );
        Ok(Self {
            reaches: spec.checks.iter().chain(&spec.grading.hidden_checks).map(reach).collect(),
            added: compile(&patterns)?,
            lifted: compile(&spec.grading.unguard)?,
            folders: project
                .map(|project| project.folder.clone())
                .chain([PathBuf::new(), cwd.to_owned()])
                .collect(),
        })
    }

    fn matches(&self, patterns: &GlobSet, path: &str) -> bool {
        self.folders
            .iter()
            .any(|folder| Path::new(path).strip_prefix(folder).is_ok_and(|inside| patterns.is_match(inside)))
    }

    pub fn is_lifted(&self, path: &str) -> bool {
        self.matches(&self.lifted, path)
    }

    /// Its kind, if the whole file is guarded.
    pub fn kind_of(&self, path: &str) -> Option<Kind> {
        let by_name = built_in(path);
        let runs = |reach: &&Reach| reach.scripts.contains(path);
        match self.reaches.iter().find(runs) {
            Some(reach) if reach.only_lints() => Some(Kind::Settings),
            Some(_) => by_name.or(Some(Kind::Test)),
            None if self.matches(&self.added, path) => by_name.or(Some(Kind::Settings)),
            None => by_name,
        }
    }

    pub fn changed<'a>(&self, workspace: &Workspace, change: &'a TaskChange) -> Result<Vec<Guarded<'a>>> {
        let (mut guarded, mut searches) = (Vec::new(), 0);
        for file in &change.files {
            let (path, [old, new]) = (file.path.as_str(), file.texts());
            let mut whole = self.kind_of(path);
            if file_name(path).starts_with("vite.config.") && (old.contains("test") || new.contains("test")) {
                whole = Some(Kind::Settings);
            }
            if ending(path) == "go" && old.contains("\"testing\"") {
                whole = whole.or(Some(Kind::Test));
            }
            // Linters leave out what git ignores.
            let ignores_source = file_name(path) == ".gitignore"
                && new.lines().any(|line| is_source(line.trim()) && !old.contains(line));
            let is_mixed =
                Manifest::at(path).is_some() || ending(path) == "rs" || !self.make_targets(path).is_empty();
            if (ignores_source && self.has_linter())
                || (is_mixed && file.old.iter().chain(&file.new).any(|version| version.is_too_large))
            {
                whole = Some(Kind::Settings);
            }
            let is_data = is_among(ending(path), DATA_ENDINGS) && !is_mixed && !is_lock_file(path);
            if whole.is_none()
                && (is_data || may_be_test_helper(path, old) && !is_mixed)
                && file.old.is_some()
                && searches < MAX_SEARCHES
            {
                searches += 1;
                whole = is_used_only_by_tests(workspace, change, path)?.then_some(Kind::Test);
            }
            let is_lifted = self.is_lifted(path);
            match whole {
                Some(kind) => {
                    let (original, on_old_code) = (file.old.clone(), file.new.clone());
                    guarded.push(Guarded {
                        file,
                        kind,
                        original,
                        on_old_code,
                        is_mixed: false,
                        is_lifted,
                        is_moved: false,
                    });
                }
                None => guarded.extend(self.mixed(file, is_lifted)),
            }
        }
        // A runner's results show whether moved tests still run.
        if self.reaches.iter().all(|reach| reach.has_runner || reach.only_lints()) {
            mark_moves(&mut guarded);
        }
        Ok(guarded)
    }

    fn has_linter(&self) -> bool {
        self.reaches.iter().any(|reach| reach.has_linter)
    }

    /// Those that the checks make, if this is their Makefile or may be included by it.
    fn make_targets(&self, path: &str) -> Vec<&str> {
        let targets = self.reaches.iter().flat_map(|reach| &reach.targets);
        targets
            .filter(|(file, _)| file == path || ending(path) == "mk")
            .map(|(_, name)| name.as_str())
            .collect()
    }

    fn mixed<'a>(&self, file: &'a ChangedFile, is_lifted: bool) -> Option<Guarded<'a>> {
        let (path, [old, new]) = (&file.path, file.texts());
        let scripts = self.reaches.iter().flat_map(|reach| &reach.package_scripts);
        let scripts = Vec::from_iter(scripts.filter(|(file, _)| file == path).map(|(_, name)| name.as_str()));
        let (targets, is_included) = (self.make_targets(path), ending(path) == "mk");
        let includer = String::from_iter(
            self.reaches.iter().filter(|_| is_included).map(|reach| reach.makefiles.as_str()),
        );
        let combined = |code: &str, checks: &str| match Manifest::at(path) {
            Some(manifest) => manifest.combined(code, checks, &scripts),
            None if !targets.is_empty() => makefile::combined(code, checks, &includer, &targets),
            None if ending(path) == "rs" => rust::combined(code, checks),
            None => None,
        };
        let with_tests = combined(new, old);
        let is_rust = ending(path) == "rs" && with_tests.is_some();
        let with_lints = lint_directives::removed(with_tests.as_deref().unwrap_or(new), old)
            .filter(|_| is_source(path) && self.has_linter());
        let is_test = is_rust && with_lints.is_none();
        let original = Some(file.new.as_ref().or(file.old.as_ref())?.with_text(with_lints.or(with_tests)?));
        let (original, on_old_code) = match (&file.old, &file.new) {
            // A new Makefile under a name that make prefers would hide the original.
            (None, _) if (!targets.is_empty() && !is_included) || (is_rust && !rust::has_code(new)) => {
                (None, file.new.clone())
            }
            (None, _) => (original, None),
            (old, None) => (old.clone(), old.clone()),
            (Some(before), _) => (
                original,
                Some(combined(old, new).map_or_else(|| before.clone(), |text| before.with_text(text))),
            ),
        };
        let kind = if is_test { Kind::Test } else { Kind::Settings };
        Some(Guarded { file, kind, original, on_old_code, is_mixed: true, is_lifted, is_moved: false })
    }
}

/// A shell script that names a file is more likely to be checking it.
fn is_used_only_by_tests(workspace: &Workspace, change: &TaskChange, path: &str) -> Result<bool> {
    let name = file_name(path);
    let folder = Path::new(path).parent().and_then(Path::file_name).map(|folder| folder.to_string_lossy());
    // A module is imported without its ending, and data may be found by a look at its folder.
    let words = match name.split_once('.').filter(|_| is_source(path)) {
        Some((module, _)) => vec![module],
        None => [name].into_iter().chain(folder.as_deref()).collect(),
    };
    for word in words {
        let mut users = workspace.files_with(&change.old_tree, word)?;
        users.retain(|user| is_source(user) && user != path);
        if !users.is_empty() {
            return Ok(users.iter().all(|user| built_in(user) == Some(Kind::Test) && !user.ends_with("sh")));
        }
    }
    Ok(false)
}

/// Tests that moved with their code stay where they are now, since the originals could not be built where they were.
fn mark_moves(guarded: &mut [Guarded<'_>]) {
    let is_test = |each: &Guarded<'_>| each.kind == Kind::Test && is_source(&each.file.path);
    let gone = Vec::from_iter(
        (0..guarded.len()).filter(|index| is_test(&guarded[*index]) && guarded[*index].file.new.is_none()),
    );
    for from in gone {
        let (source, is_mixed) = (guarded[from].file, guarded[from].is_mixed);
        let is_same = |each: &Guarded<'_>| match (source.texts()[0], each.file.texts()[1]) {
            (old, new) if is_mixed => each.is_mixed && rust::combined(new, old).is_none(),
            (old, new) => old == new && file_name(&source.path) == file_name(&each.file.path),
        };
        let to = guarded
            .iter()
            .position(|each| is_test(each) && !each.is_moved && each.file.old.is_none() && is_same(each));
        for index in to.into_iter().flat_map(|to| [from, to]) {
            let each = &mut guarded[index];
            (each.original, each.on_old_code, each.is_moved) =
                (each.file.new.clone(), each.file.old.clone(), true);
        }
    }
}
