//! Where the `spine` program is, even after an upgrade has replaced its file.

use std::{env, path::PathBuf, process};

/// This very version, for a helper that this process starts itself.
pub fn running() -> PathBuf {
    env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// A path that means Spine to any process: the installed version, or this one if its file is gone.
pub fn installed() -> PathBuf {
    let path = env::current_exe().unwrap_or_default();
    // Linux adds this to the name of a running program whose file was replaced or removed.
    let path =
        path.to_str().and_then(|name| name.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from);
    if path.is_file() { path } else { format!("/proc/{}/exe", process::id()).into() }
}
