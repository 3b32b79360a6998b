//! Paths as git gives them, which are bytes, and what some of them mean.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

/// What running code leaves behind, and a fresh clone makes again.
const CACHES: &str = "__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .coverage .tox .venv venv node_modules target \
                      .cache .next .turbo coverage";
const LOCK_FILES: &str = "Cargo.lock uv.lock poetry.lock pdm.lock package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock \
                          bun.lock go.sum go.work.sum";

/// A path as text that loses nothing. A byte that is not UTF-8 becomes a NUL, which no path has, and that byte's character.
pub fn key(path: &[u8]) -> String {
    let mut key = String::new();
    for chunk in path.utf8_chunks() {
        key += chunk.valid();
        key.extend(chunk.invalid().iter().flat_map(|byte| ['\0', char::from(*byte)]));
    }
    key
}

pub fn bytes_of(key: &str) -> Vec<u8> {
    let mut parts = key.split('\0');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for mut part in parts.map(str::chars) {
        bytes.extend(part.next().and_then(|escaped| u8::try_from(escaped).ok()));
        bytes.extend(part.as_str().bytes());
    }
    bytes
}

/// For a person.
pub fn shown(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

pub fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

pub fn has_entries(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

pub fn is_cache(path: &str) -> bool {
    path.ends_with(".pyc")
        || path
            .split('/')
            .any(|part| part.ends_with(".egg-info") || CACHES.split_whitespace().any(|name| name == part))
}

/// What an agent wrote in its repository that a commit will lack, besides caches.
pub fn ignored_work(changes: &spine_core::changes::Changes) -> Vec<String> {
    changes.ignored.iter().filter(|path| !is_cache(path) && !path.starts_with('/')).cloned().collect()
}

/// Package managers rewrite these as they run.
pub fn is_lock_file(path: &str) -> bool {
    LOCK_FILES.split_whitespace().any(|name| path.rsplit('/').next() == Some(name))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_key_keeps_every_byte(path in vec(1..=255u8, 0..12)) {
            prop_assert_eq!(bytes_of(&key(&path)), path);
        }
    }
}
