//! The programs that Spine is measured against, at pinned versions.

use std::{
    ffi::OsStr,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

/// No telemetry, update checks or background servers.
const QUIET: [(&str, &str); 5] = [
    ("AGENTSVIEW_TELEMETRY_ENABLED", "0"),
    ("AGENTSVIEW_DISABLE_UPDATE_CHECK", "1"),
    ("AGENTSVIEW_NO_DAEMON", "1"),
    ("PHOENIX_TELEMETRY_ENABLED", "false"),
    ("PHOENIX_ALLOW_EXTERNAL_RESOURCES", "false"),
];

const RECIPES: [(&str, &str); 3] = [
    ("ccusage", "npm install --prefix . --ignore-scripts --no-audit --no-fund ccusage@20.0.24"),
    ("agentsview", "python3 -m venv . && bin/pip install --quiet agentsview==0.46.1"),
    (
        "phoenix",
        "python3 -m venv . && bin/pip install --quiet arize-phoenix==20.26.1 'opentelemetry-sdk<1.46'",
    ),
];

pub fn folder(peer: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers").join(peer)
}

pub fn install(peer: &str) {
    let (_, recipe) = RECIPES.into_iter().find(|(name, _)| *name == peer).unwrap();
    fs::create_dir_all(folder(peer)).unwrap();
    let script = format!("test -e installed || {{ {recipe} && touch installed; }} >&2");
    assert!(Command::new("sh").args(["-c", &script]).current_dir(folder(peer)).status().unwrap().success());
}

/// A program with a scratch home and nothing of this user's.
pub fn command(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    fs::create_dir_all(home).unwrap();
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home).env("TZ", "UTC").current_dir(home);
    command.env("SPINE_HOME", home.join("spine")).envs(QUIET);
    command
}

/// A peer's native program, so that no launcher's start-up counts against it.
pub fn native(peer: &str) -> PathBuf {
    let mut files = walkdir::WalkDir::new(folder(peer)).into_iter().flatten();
    let program = files
        .find(|file| file.file_name() == peer && file.metadata().unwrap().len() > 1 << 20)
        .unwrap()
        .into_path();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    program
}
