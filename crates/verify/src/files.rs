//! Reads files that an agent may have written.

use std::{fs, path::Path};

const MAX_BYTES: u64 = 64 << 20;

/// Empty unless it is a plain file within the limit, so that a pipe or a device cannot hold Spine up.
pub(crate) fn text_at(path: &Path) -> String {
    if !path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES) {
        return String::new();
    }
    fs::read(path).ok().and_then(|bytes| spine_core::text::decode(&bytes).ok()).unwrap_or_default()
}
