//! Finds files in `.venv` and `node_modules` that were written by something other than an installer. No diff shows them, and
//! the test runner itself lives there.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::files::text_at;

/// Each package manager writes its own last.
const NODE_MARKERS: &[&str] =
    &[".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", "../bun.lock"];
/// What making an environment puts there, beside any package.
const VENV_FILES: &[&str] =
    &["activate", "Activate", "deactivate", "python", "pydoc", "_virtualenv.", "𝜋thon"];

type Stamp = (i64, i64);

/// When it was last written. Its change time cannot be set back, but moves too when an installer links to it elsewhere.
fn written(file: &Metadata) -> Stamp {
    if file.nlink() > 1 { (file.mtime(), file.mtime_nsec()) } else { (file.ctime(), file.ctime_nsec()) }
}

fn written_at(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().map(|file| written(&file))
}

/// `folders` are those that git ignores.
pub fn patched_since(folders: &[PathBuf], since: SystemTime) -> Vec<PathBuf> {
    let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let since = (i64::try_from(since.as_secs()).unwrap_or(i64::MAX), i64::from(since.subsec_nanos()));
    let mut patched = Vec::new();
    for folder in folders {
        if folder.ends_with("node_modules") {
            patched.extend(in_node_modules(folder, since));
        } else if folder.join("pyvenv.cfg").is_file() {
            patched.extend(in_venv(folder, since));
        }
    }
    patched.sort();
    patched
}

/// Hidden folders and `__pycache__` are caches, which running the tests fills.
fn new_files(folder: &Path, since: Stamp) -> Vec<(PathBuf, Stamp)> {
    let is_code = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_cache =
            name == "__pycache__" || (name.starts_with('.') && ![".bin", ".pnpm"].contains(&&*name));
        entry.depth() == 0 || !is_cache
    };
    let entries = WalkDir::new(folder)
        .into_iter()
        .filter_entry(is_code)
        .flatten()
        .filter(|entry| !entry.file_type().is_dir());
    let stamped = entries.filter_map(|entry| Some((written(&entry.metadata().ok()?), entry.into_path())));
    stamped.filter(|(stamp, _)| *stamp > since).map(|(stamp, path)| (path, stamp)).collect()
}

/// An installer replaces a package whole, and then writes its marker.
fn in_node_modules(folder: &Path, since: Stamp) -> Vec<PathBuf> {
    let files = new_files(folder, since);
    let top = folder
        .ancestors()
        .flat_map(|above| NODE_MARKERS.iter().map(|name| above.join("node_modules").join(name)));
    let installed = top.filter_map(|marker| written_at(&marker)).max();
    let is_installed = |path: &Path, stamp: Stamp| {
        let manifest = path
            .ancestors()
            .take_while(|above| !above.ends_with("node_modules"))
            .map(|above| above.join("package.json"));
        let manifest = manifest.filter_map(|manifest| written_at(&manifest)).last();
        Some(stamp) <= installed && manifest.is_none_or(|manifest| manifest > since)
    };
    files.into_iter().filter(|(path, stamp)| !is_installed(path, *stamp)).map(|(path, _)| path).collect()
}

/// An installer lists each file in its package's `RECORD`, with a hash.
fn in_venv(folder: &Path, since: Stamp) -> Vec<PathBuf> {
    let files = new_files(folder, since);
    let mut recorded: HashMap<PathBuf, String> = HashMap::new();
    let records = WalkDir::new(folder).min_depth(5).max_depth(5).into_iter().flatten();
    for record in records.take_while(|_| !files.is_empty()).filter(|entry| entry.file_name() == "RECORD") {
        let Some(site) = record.path().ancestors().nth(2) else { continue };
        for line in text_at(record.path()).lines() {
            if let [_size, hash, name] = line.rsplitn(3, ',').collect::<Vec<_>>()[..] {
                let name = name.trim_matches('"');
                let path = name
                    .strip_prefix("../../../")
                    .map_or_else(|| site.join(name), |outside| folder.join(outside));
                recorded.insert(path, hash.to_owned());
            }
        }
    }
    let is_new = written_at(&folder.join("pyvenv.cfg")) > Some(since);
    let is_installed = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match recorded.get(path).and_then(|hash| hash.strip_prefix("sha256=")) {
            Some(hash) => {
                path.is_file()
                    && fs::read(path).is_ok_and(|bytes| URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)) == hash)
            }
            None if recorded.contains_key(path) => true,
            None => {
                is_new
                    && (path.parent() == Some(folder)
                        || VENV_FILES.iter().any(|start| name.starts_with(start)))
            }
        }
    };
    files.into_iter().map(|(path, _)| path).filter(|path| !is_installed(path)).collect()
}

#[cfg(test)]
mod tests {
    use spine_process::Launch;

    use super::*;

    #[test]
    fn a_patch_is_told_from_an_install() {
        let site = "venv/lib/python3/site-packages";
        let start = format!(
            "mkdir -p {site}/a.dist-info node_modules/a; touch venv/pyvenv.cfg {site}/a.py node_modules/a/package.json node_modules/a/a.js"
        );
        let empty = "sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU";
        let pip = format!(
            "cd {site}; touch b.py; printf 'b.py,{empty},0\\r\\na.dist-info/RECORD,,\\n' > a.dist-info/RECORD"
        );
        let npm = "cd node_modules; mkdir b; touch b/package.json b/b.js .package-lock.json";
        let cases = [
            (
                format!(
                    "mkdir {site}/__pycache__ node_modules/.vite; touch {site}/__pycache__/a.pyc node_modules/.vite/a"
                ),
                "",
            ),
            (pip.clone(), ""),
            (format!("{pip}; echo 1 > b.py"), "b.py"),
            (format!("touch {site}/x.pth"), "x.pth"),
            (npm.to_owned(), ""),
            (format!("{npm}; sleep 0.02; echo 1 > b/b.js"), "b.js"),
            (format!("touch -d 2001-01-01 node_modules/a/a.js; {npm}"), "a.js"),
        ];
        for (work, expected) in cases {
            let folder = tempfile::tempdir().unwrap();
            let sh = |script: &str| {
                Launch::shell(script).in_folder(folder.path()).run().unwrap().success().unwrap()
            };
            sh(&start);
            let since = SystemTime::now();
            // File times come from a coarser clock.
            sh(&format!("sleep 0.02; {work}"));
            let patched =
                patched_since(&["venv", "node_modules"].map(|name| folder.path().join(name)), since);
            assert_eq!(
                String::from_iter(patched.iter().map(|path| path.file_name().unwrap().to_str().unwrap())),
                expected,
                "{work}"
            );
        }
    }
}
