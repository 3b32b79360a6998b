//! Controlling a cycle from another terminal, with no server.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, Running, has, like};

use crate::sandbox::escalated;

#[test]
fn a_command_for_an_unknown_or_finished_cycle_says_so() {
    let rig = Rig::new();
    rig.run(&FULL);
    for command in [&["cancel"][..], &["approve"], &["deny"], &["steer", "text"]] {
        let with = |id| [&command[..1], &[id], &command[1..]].concat();
        rig.spine(&with("ZZZZZZ")).refused(&["no cycle has the id"]);
        rig.spine(&with("last")).refused(&["has already finished", "spine continue"]);
    }
    assert!(rig.events("control.").is_empty());
}

#[test]
fn a_running_cycle_refuses_what_does_not_fit() {
    let rig = Rig::new();
    rig.model.script([Step::shell("touch started; sleep 600")]);
    let id = rig.detach("task", &FULL);
    rig.await_file("repo/started");
    rig.spine(&["approve", &id]).refused(&["is not waiting for an approval"]);
    rig.spine(&["steer", &id, " "]).refused(&["empty"]);
    rig.spine(&["continue", &id, "more"]).refused(&["has not finished", "spine steer"]);
    rig.spine(&["wait", &id, "--timeout", "0.1s"]).refused(&["is still running"]);

    let waiter = Running::spawn(&mut rig.command(&["wait", &id, "--json"]));
    let pid = rig.events("cycle.started")[0]["data"]["pid"].as_i64().unwrap();
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
    like(&waiter.finish().receipt(), json!({"reason": "runner_lost"}));
    rig.await_no_process();
}

#[test]
fn a_config_typo_does_not_keep_a_cycle_running() {
    let rig = Rig::new();
    rig.model.script([Step::shell("touch started; sleep 600")]);
    let id = rig.detach("task", &FULL);
    rig.await_file("repo/started");
    rig.write("spine/config.toml", "[cycles]\nmax_runing = 2");
    rig.spine(&["cancel", &id]).refused(&["max_runing", "cancelled all the same"]);
    rig.write("spine/config.toml", "");
    like(&rig.wait(&id), json!({"status": "cancelled"}));
}

#[test]
fn rival_answers_have_one_winner() {
    let rig = Rig::new();
    rig.model.script([escalated("touch a.txt")]);
    let id = rig.detach("task", &["--sandbox", "read-only", "--approvals", "ask"]);
    rig.await_status(&id, "waiting");
    let rivals = ["approve", "deny", "approve", "deny", "approve", "deny"]
        .map(|answer| (answer, Running::spawn(&mut rig.command(&[answer, &id]))));
    let codes = rivals.map(|(answer, rival)| (answer, rival.finish().code));
    let winners: Vec<_> = codes.iter().filter(|(_, code)| *code != Some(2)).collect();
    rig.wait(&id);
    assert_eq!((winners.len(), winners[0].1, rig.events("control.approval").len()), (1, Some(0), 1));
    assert_eq!(rig.path("repo/a.txt").exists(), winners[0].0 == "approve");
}

#[test]
fn a_detached_cycle_gets_its_task_unredacted_and_outlives_its_terminal() {
    let rig = Rig::new();
    let key = format!("sk-{}", "a1".repeat(15));
    // The shell's whole process group is killed as soon as Spine has returned.
    let wrapper = ["setsid", "-w", "sh", "-c", r#""$@" > ../id.json; kill -9 0"#, "sh"];
    rig.spine_under(&wrapper, &["run", &format!("use {key}"), "--detach", "--json"]);
    like(&rig.wait("last"), json!({"status": "completed", "prompt": "use [redacted]"}));
    has(&rig.model.requests()[0], &[&key]);
    rig.spine(&["retry", "last"]).refused(&["had a secret", "spine run"]);
}

#[test]
fn a_cycle_detaches_in_a_container_whose_session_began_outside_it() {
    let rig = Rig::new();
    // There, the ids of the session and of the process group read as 0.
    let script = r#""$@" run task --detach --sandbox danger-full-access >&2 && "$@" wait last --json"#;
    let container = ["unshare", "-Urpf", "--mount-proc", "sh", "-c", script, "sh"];
    like(&rig.spine_under(&container, &[]).receipt(), json!({"status": "completed"}));
}

#[test]
fn a_check_that_lost_its_secret_is_not_run_again() {
    let rig = Rig::new();
    let key = format!("sk-{}", "a1".repeat(15));
    rig.write("repo/leak", &key);
    let check = format!("! grep -F {key} leak");
    like(&rig.run(&[&FULL[..], &["--check", &check]].concat()), json!({"reason": "check_failed"}));
    rig.spine(&["continue", "last", "again"]).refused(&["had a secret", "--check"]);
    rig.spine(&["retry", "last"]).refused(&["had a secret", "--check"]);
    like(
        &rig.spine(&["continue", "last", "again", "--check", &check, "--json"]).receipt(),
        json!({"reason": "check_failed"}),
    );
}

#[test]
fn retry_repeats_the_task_with_any_changes() {
    let rig = Rig::new();
    rig.model.script([Step::shell("touch a.txt")]);
    let first = rig.run(&["--sandbox", "read-only", "--check", "test -f a.txt", "--effort", "low"]);
    rig.model.script([Step::shell("touch a.txt")]);
    let second = rig.json(&["retry", "last", "--sandbox", "workspace-write"]);
    like(
        &second,
        json!({"retries": first["id"], "prompt": "the task", "verified": true, "config": {"effective": {"effort": "low"}}}),
    );
    assert_ne!(second["session_id"], first["session_id"]);
    like(&rig.json(&["retry", "last", "--agent", "claude"]), json!({"driver": "claude", "verified": true}));
    rig.spine(&["continue", "last", "more", "--agent", "codex"])
        .refused(&["keeps its agent, its host and its folder"]);
}
