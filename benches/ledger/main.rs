//! Import, report and ingest speed, beside their peers. Run with `cargo bench --bench ledger [-- import|ingest]`.
//!
//! It installs the peers into `target/tmp`, and then measures in a network namespace that has only loopback.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod corpus;
mod import;
mod ingest;
mod peers;

use std::{env, path::Path, process::Command, time::Instant};

const ISOLATED: &str = "SPINE_BENCH_ISOLATED";

fn main() {
    let parts: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|word| word == part);
    if env::var_os(ISOLATED).is_none() {
        peers::install();
        let mut isolated = Command::new("unshare");
        isolated.args(["-Urn", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
        let status =
            isolated.arg(env::current_exe().unwrap()).args(&parts).env(ISOLATED, "1").status().unwrap();
        return assert!(status.success(), "this needs user namespaces, `ip` (iproute2) and GNU `time`");
    }
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    if wanted("import") {
        import::measure(scratch.path());
    }
    if wanted("ingest") {
        ingest::measure(scratch.path());
    }
}

/// A program with a scratch home and nothing of this user's.
fn command(program: impl AsRef<std::ffi::OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    std::fs::create_dir_all(home).unwrap();
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home).env("TZ", "UTC").current_dir(home);
    command.env("SPINE_HOME", home.join("spine")).envs(peers::QUIET);
    command
}

const SPINE: &str = env!("CARGO_BIN_EXE_spine");

fn seconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let started = Instant::now();
    let done = work();
    (started.elapsed().as_secs_f64(), done)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints two figures of which less is better, and how many times better Spine's is.
fn compare(what: &str, unit: &str, ours: f64, (peer, theirs): (&str, f64), target: f64) {
    let verdict = if theirs / ours >= target { "met" } else { "MISSED" };
    println!(
        "{what}: {ours:.1} {unit}; {peer}: {theirs:.1} {unit}; {:.1}× (target {target}×: {verdict})",
        theirs / ours
    );
}
