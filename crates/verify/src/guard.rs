//! A project's `guard`: the files that its checks consist of.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use spine_core::{Error, Result, changes::Changes, spec::ProjectSpec};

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

pub fn changed_files(project: &ProjectSpec, changes: &Changes) -> Result<Vec<String>> {
    let guarded = compile(&project.guard)?;
    let is_guarded = |path: &&String| {
        Path::new(path).strip_prefix(&project.folder).is_ok_and(|inside| guarded.is_match(inside))
    };
    Ok(changes.files.iter().map(|file| &file.path).filter(is_guarded).cloned().collect())
}
