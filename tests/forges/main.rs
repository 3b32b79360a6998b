//! Issues in and pull requests out: on a real Gitea, and on a stand-in for GitHub.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod gitea;
mod github;

use serde_json::Value;
use spine_test_support::{Rig, eventually};

/// The newest job, once it is as wanted.
#[track_caller]
fn await_job(rig: &Rig, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let (mut job, started) = (Value::Null, std::time::Instant::now());
    eventually(what, || {
        job = rig.json(&["jobs", "-n", "1"])[0].clone();
        assert!(
            started.elapsed().as_secs() < 100,
            "never {what}: {job:#}\n{}",
            rig.read("spine/logs/spine.log")
        );
        std::thread::sleep(std::time::Duration::from_millis(100));
        is_wanted(&job)
    });
    job
}

#[track_caller]
fn await_ready(rig: &Rig, cycles: usize) -> Value {
    await_job(rig, "ready", |job| {
        job["status"] == "ready" && job["cycles"].as_array().unwrap().len() == cycles
    })
}
