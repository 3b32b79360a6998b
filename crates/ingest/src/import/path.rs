//! What an import is asked to read.

use std::path::PathBuf;

/// A file or a folder.
#[derive(Clone, Debug)]
pub struct ImportPath {
    pub path: PathBuf,
    /// One of an agent's own folders. It may not exist yet, and only its logs are looked at.
    pub is_log_folder: bool,
}
