//! Each round's jobs: one that should merge, and one whose checks fail.

use std::collections::BTreeSet;

use serde_json::Value;
use spine_test_support::{Rig, Running, eventually, fleet::id, mock_agent_table, shop::feature};

pub const AGENT: &str = "mock";

pub fn set_up(rig: &Rig) {
    rig.write("repo/run_tests.sh", "set -e\ntest ! -e broken\nfor test in tests/*.sh; do sh $test; done\n");
    rig.commit("mkdir tests; echo true > tests/first.sh");
    rig.write("spine/config.toml", &(mock_agent_table(AGENT) + &rig.project("checks = ['sh run_tests.sh']")));
}

pub fn ship(rig: &Rig, round: usize) -> Running {
    rig.write("specs/good.md", &feature(&format!("round{round}")));
    rig.write("specs/bad.md", &format!("# Break round {round}\ntouch broken\nexit\n"));
    let mut ship =
        rig.command(&["ship", "--json", "--detach", "--agent", AGENT, "--merge", "auto", "--fix", "0"]);
    Running::spawn(ship.args(["--file", "../specs/good.md", "../specs/bad.md"]))
}

fn newest(rig: &Rig, count: &str) -> Vec<Value> {
    rig.json(&["jobs", "-n", count]).as_array().unwrap().clone()
}

pub fn every_job_stops(rig: &Rig) {
    eventually("the end of every job", || {
        let jobs = newest(rig, "2");
        // A fault can keep the checks on the head from running, and a held job would look again only after ten minutes.
        for job in jobs.iter().filter(|job| job["waiting_for"]["kind"] == "branch") {
            rig.spine(&["retry", id(job), "--detach"]);
        }
        jobs.iter().all(|job| matches!(job["status"].as_str(), Some("merged" | "ready" | "failed")))
    });
}

pub fn main_holds_only_what_was_checked(rig: &Rig, acknowledged: &[String]) {
    let jobs = newest(rig, "100000");
    let known = BTreeSet::from_iter(jobs.iter().map(id));
    assert!(acknowledged.iter().all(|job| known.contains(job.as_str())));
    let mut merged = Vec::from_iter(jobs.iter().filter(|job| job["status"] == "merged").map(id));
    let log = rig.sh("git log --format='%(trailers:key=Spine-Job,valueonly)' main");
    let mut on_main = Vec::from_iter(log.split_whitespace());
    merged.sort_unstable();
    on_main.sort_unstable();
    assert!(!merged.is_empty() && merged == on_main, "{merged:?} {on_main:?}");
    assert_eq!(rig.sh("git status --short"), "");
    rig.sh("git clone -q . ../clone; cd ../clone; for commit in $(git log --grep Spine-Job --format=%H); do git checkout -q $commit && sh run_tests.sh || exit 1; done");
    println!("{} of {} jobs were merged", merged.len(), jobs.len());
}
