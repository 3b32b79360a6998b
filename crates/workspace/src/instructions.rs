//! The files through which a repository instructs an agent. A reviewer gets the base's, and never the builder's.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path, PathBuf},
};

use spine_core::{Context, Result};

use crate::{
    diff::{Files, entries, tree_with},
    git::{Git, records},
    merge::commit_tree,
    paths::{as_path, shown},
};

const FILES: &[&str] = &[
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
    "gemini.md",
    "qwen.md",
    "copilot-instructions.md",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
];
const FOLDERS: &[&str] = &[".agents", ".claude", ".codex", ".gemini", ".opencode", ".qwen"];
const SYMLINK: &str = "120000";

fn is_named_so(path: &Path) -> bool {
    let is_among =
        |name: &std::ffi::OsStr, names: &[&str]| names.iter().any(|each| name.eq_ignore_ascii_case(each));
    path.file_name().is_some_and(|name| is_among(name, FILES))
        || path.iter().any(|part| is_among(part, FOLDERS))
}

/// What the base's instruction files link to, or import with `@path`.
fn reached(git: &Git, base: &str) -> Result<BTreeSet<PathBuf>> {
    let listed = git.feed(&["ls-tree", "-r", "-z", "--full-tree", base], &[])?;
    let entry = |record: &[u8]| {
        let tab = record.iter().position(|byte| *byte == b'\t')?;
        Some((as_path(&record[tab + 1..]).to_owned(), shown(&record[..tab])))
    };
    let files = BTreeMap::from_iter(records(&listed).filter_map(entry));
    let (mut unread, mut reached) =
        (Vec::from_iter(files.keys().filter(|path| is_named_so(path)).cloned()), BTreeSet::new());
    while let Some(path) = unread.pop() {
        let Some(about) = files.get(&path) else { continue };
        let is_link = about.starts_with(SYMLINK);
        if !is_link && path.extension().is_none_or(|ending| !ending.eq_ignore_ascii_case("md")) {
            continue;
        }
        let text = git.text(&["cat-file", "blob", about.rsplit(' ').next().unwrap_or_default()])?;
        let imports = text
            .split_whitespace()
            .filter_map(|word| word.strip_prefix('@'))
            .map(|word| word.trim_end_matches(['.', ',', ')']));
        for target in if is_link { vec![text.as_str()] } else { imports.collect() } {
            let target = beside(&path, target);
            if target != Path::new("") && reached.insert(target.clone()) {
                unread.push(target);
            }
        }
    }
    Ok(reached)
}

fn beside(file: &Path, target: &str) -> PathBuf {
    let mut path = file.parent().unwrap_or(file).to_owned();
    for part in Path::new(target).components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            Component::Normal(name) => path.push(name),
            _ => {}
        }
    }
    path
}

/// The base's version of each one that `commit` changes.
fn originals(git: &Git, base: &str, commit: &str) -> Result<Files> {
    let reached = reached(git, base)?;
    let instructs = |path: &Path| is_named_so(path) || path.ancestors().any(|above| reached.contains(above));
    Ok(entries(git, base, commit)?
        .into_iter()
        .filter(|(path, _)| instructs(as_path(path)))
        .map(|(path, entry)| (path, entry.before))
        .collect())
}

pub fn changed(repository: &Path, base: &str, commit: &str) -> Result<Vec<String>> {
    Ok(originals(&Git::in_folder(repository), base, commit)?.keys().map(|path| shown(path)).collect())
}

/// `commit`, with those files as the base has them.
pub fn with_originals(repository: &Path, base: &str, commit: &str) -> Result<String> {
    let git = Git::in_folder(repository);
    let originals = originals(&git, base, commit)?;
    if originals.is_empty() {
        return Ok(commit.to_owned());
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    commit_tree(
        repository,
        &tree_with(&git, scratch.path(), commit, &originals)?,
        &[commit],
        "Restore the instructions for agents",
    )
}
