//! Cycles whose runner died, or that another version left.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use spine_test_support::{Rig, changed_paths, eventually, has, like};

#[test]
fn a_lost_cycle_and_the_next_each_claim_only_their_own_changes() {
    let rig = Rig::mock();
    // It takes its time to die, and writes as it does.
    let child =
        format!("trap 'sleep 0.5; echo lost >> dying; exit' TERM; touch lost; {}", rig.holding("first"));
    let slow = format!("setsid sh -c \"{child}\" & wait");
    let lost = rig.detach(&slow, &[]);
    rig.await_file("first.held");
    let next = rig.detach("test -e dying && touch next", &[]);
    rig.kill(&format!("__runner {lost}"), Signal::KILL);
    // No command helps it along.
    rig.await_file("repo/next");
    assert_eq!(changed_paths(&rig.wait(&next)), ["next"]);
    let receipt = rig.wait(&lost);
    assert_eq!((&receipt["reason"], changed_paths(&receipt)), (&json!("runner_lost"), vec!["dying", "lost"]));
}

#[test]
fn a_lost_cycle_does_not_claim_what_the_user_edited_afterwards() {
    let rig = Rig::mock();
    let lost = rig.detach(&format!("touch lost; {}", rig.holding("first")), &[]);
    rig.await_file("first.held");
    rig.kill("__runner", Signal::KILL);
    rig.await_no_process();
    rig.write("repo/README.md", "the user's\n");
    assert_eq!(changed_paths(&rig.wait(&lost)), ["lost"]);
}

#[test]
fn a_runner_killed_during_a_fix_leaves_all_the_work_on_its_branch() {
    let rig = Rig::mock();
    rig.configure_mock(&format!("env = {{ MOCK_AGENT_FIX = 'touch fix; {}' }}\n", rig.holding("fix")));
    let lost = rig.detach("touch first", &["--worktree", "--fix", "1", "--check", "false"]);
    rig.await_file("fix.held");
    rig.kill("__runner", Signal::KILL);
    let receipt = rig.wait(&lost);
    assert_eq!((&receipt["reason"], changed_paths(&receipt)), (&json!("runner_lost"), vec!["first", "fix"]));
    let branch = receipt["worktree"]["branch"].as_str().unwrap();
    assert_eq!(rig.sh(&format!("git diff --name-only main {branch}")), "first\nfix\n");
}

#[test]
fn a_cycle_that_the_first_release_left_queued_still_runs() {
    let rig = Rig::mock();
    rig.hold("first", &[]);
    let id = rig.detach("echo ran", &[]);
    rig.kill("__dispatcher", Signal::KILL);
    // That release kept the task in the cycle's run folder, beside the lock of a runner that a reboot has ended.
    let entry = format!("spine/run/queue/local/{id}");
    let saved: serde_json::Value = serde_json::from_str(rig.read(&entry).lines().nth(1).unwrap()).unwrap();
    rig.write(&format!("spine/run/{id}/task.json"), &saved["queued"].to_string());
    rig.write(&format!("spine/run/{id}/runner.lock"), "");
    fs::remove_file(rig.path(&entry)).unwrap();

    like(&rig.json(&["show", &id]), json!({"status": "queued"}));
    rig.release("first");
    like(&rig.wait(&id), json!({"status": "completed", "answer": "ran"}));
}

#[test]
fn a_queue_file_that_is_damaged_or_gone_fails_its_cycle_and_no_other() {
    let rig = Rig::mock();
    rig.hold("first", &[]);
    let [damaged, cut, gone, whole] = [(); 4].map(|()| rig.detach("true", &[]));
    rig.kill("__dispatcher", Signal::KILL);
    let file = |id: &str| format!("spine/run/queue/local/{id}");
    rig.write(&file(&damaged), "{");
    rig.write(&file(&cut), rig.read(&file(&cut)).lines().next().unwrap());
    fs::remove_file(rig.path(&file(&gone))).unwrap();
    rig.release("first");
    for id in [damaged, cut] {
        has(rig.wait(&id)["error"].as_str().unwrap(), &["damaged"]);
    }
    like(
        &json!([rig.wait(&gone), rig.wait(&whole)]),
        json!([{"reason": "runner_lost"}, {"status": "completed"}]),
    );
}

#[test]
fn an_outcome_that_a_newer_version_wrote_reads_as_finished() {
    let rig = Rig::mock();
    let ids =
        [(); 2].map(|()| rig.run_task("true", &["--check", "false"])["id"].as_str().unwrap().to_owned());
    let database = rusqlite::Connection::open(rig.path("spine/timeline.db")).unwrap();
    database.execute_batch("DROP TRIGGER events_append_only").unwrap();
    let change = "UPDATE events SET data = jsonb_set(data, ?1, 'from_the_future') WHERE kind = 'cycle.finished' AND seq = ?2";
    for (field, event) in ["$.reason", "$.status"].iter().zip(rig.events("cycle.finished")) {
        assert_eq!(database.execute(change, (field, event["seq"].as_i64())).unwrap(), 1);
    }
    rig.spine(&["db", "reindex"]).exits(0);
    like(&rig.wait(&ids[0]), json!({"status": "failed", "reason": "unknown"}));
    like(&rig.wait(&ids[1]), json!({"status": "failed", "verified": false}));
    assert_eq!(rig.json(&["wait", "--all"]), json!([]));
    assert_eq!(rig.json(&["sql", "select distinct status from cycles"]), json!([{"status": "failed"}]));
}

#[test]
fn background_processes_say_what_they_do_in_the_log_and_a_command_only_when_asked() {
    let mut rig = Rig::mock();
    let lost = rig.hold("first", &[]);
    rig.kill("__runner", Signal::KILL);
    rig.wait(&lost);
    eventually("the log", || rig.read("spine/logs/spine.log").contains("that has no runner"));
    has(&rig.read("spine/logs/spine.log"), &["started", &lost]);

    let logged = |rig: &Rig| rig.start_task("true", &["--quiet"]).finish().exits(0).stderr;
    assert_eq!(logged(&rig), "");
    rig.variables.push(("SPINE_LOG", "debug".to_owned()));
    has(&logged(&rig), &["DEBUG", "spine_dispatch", "submitted"]);
}
