//! Finds the files to import.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use spine_agents::store::companion;
use spine_core::{Context, Result};
use walkdir::WalkDir;

use super::{ImportPath, Problem};
use crate::sources::is_log_name;

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    inode: u64,
    changed: (i64, i64),
    /// The size and time of a store's write-ahead log, which takes its changes first.
    log: Option<(u64, i64, i64)>,
}

impl Stamp {
    pub fn is_of_same_file(self, other: Self) -> bool {
        self.inode == other.inode
    }
}

pub struct Found {
    /// As the user would name it.
    pub path: PathBuf,
    /// The same wherever the import is run from.
    pub real: PathBuf,
    pub stamp: Stamp,
    /// A pipe, which can be read only once.
    pub is_stream: bool,
}

pub fn files(roots: &[ImportPath], problem: &mut dyn FnMut(Problem)) -> Result<Vec<Found>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut add = |path: PathBuf, real: PathBuf, file: &Metadata| {
        let may_be_store = real.extension().is_none_or(|extension| extension != "jsonl");
        let log = if may_be_store { fs::metadata(companion(&real, "-wal")).ok() } else { None };
        let log = log.map(|log| (log.len(), log.mtime(), log.mtime_nsec()));
        let stamp =
            Stamp { size: file.len(), inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()), log };
        if seen.insert((file.dev(), file.ino())) {
            found.push(Found { path, real, stamp, is_stream: !file.is_file() });
        }
    };
    for root in roots.iter().filter(|root| !root.is_log_folder || root.path.exists()) {
        let metadata =
            fs::metadata(&root.path).context(format_args!("cannot import {}", root.path.display()))?;
        let real = root.path.canonicalize().unwrap_or_else(|_| root.path.clone());
        if !metadata.is_dir() {
            add(root.path.clone(), real, &metadata);
            continue;
        }
        let walk = WalkDir::new(&root.path).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".git") {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((file, path)) => {
                    let name = path.file_name().unwrap_or_default().to_string_lossy();
                    let store = name.strip_suffix("-wal").or(name.strip_suffix("-shm"));
                    let is_companion = store.is_some_and(|store| path.with_file_name(store).exists());
                    if file.is_file() && !is_companion && (!root.is_log_folder || is_log_name(&name)) {
                        add(path.clone(), real.join(path.strip_prefix(&root.path).unwrap_or(&path)), &file);
                    }
                }
                // A file that was deleted meanwhile, a dangling link and a loop of links hold nothing to lose.
                Err(cause) => {
                    match cause.io_error().filter(|cause| cause.kind() != std::io::ErrorKind::NotFound) {
                        Some(reason) => {
                            let file = cause.path().unwrap_or(&root.path).to_owned();
                            problem(Problem {
                                file,
                                line: None,
                                message: format!("it cannot be read: {reason}"),
                            });
                        }
                        None => continue,
                    }
                }
            }
        }
    }
    Ok(found)
}
