//! One cycle, from its start to its receipt.

use serde_json::json;
use spine_test_support::{Rig, changed_paths, has, like};

#[test]
fn a_check_decides_the_outcome() {
    let rig = Rig::mock();
    like(
        &rig.run_task("echo new > a.txt; echo Done.", &["--check", "grep -q new a.txt"]),
        json!({
            "status": "completed", "verified": true, "agent": "mock", "answer": "Done.", "tools": {"calls": 1, "failed": 0},
            "changes": {"files": [{"path": "a.txt"}]}, "checks": [{"passed": true}],
            "usage": {"input": 1000, "output": 100}, "usage_complete": true, "cost_usd": 0.008,
        }),
    );
    like(
        &rig.run_task("echo Done.; false", &["--check", "test -e b.txt"]),
        json!({"status": "failed", "reason": "check_failed", "verified": false, "answer": "Done.", "tools": {"failed": 1}}),
    );
}

#[test]
fn a_fix_round_gets_the_failure_in_the_same_session() {
    let rig = Rig::mock_with("env = { MOCK_AGENT_FIX = 'echo $MOCK_AGENT_SESSION > fixed' }\n");
    let receipt = rig.run_task("echo $MOCK_AGENT_SESSION > first", &["--check", "cat fixed", "--fix", "2"]);
    like(&receipt, json!({"verified": true, "tools": {"calls": 2}, "usage": {"input": 2000}}));
    assert_eq!(changed_paths(&receipt), ["first", "fixed"]);
    has(&rig.read("repo/first"), &["mock-"]);
    assert_eq!(rig.read("repo/fixed"), rig.read("repo/first"));
    has(rig.events("message.sent")[1]["data"]["text"].as_str().unwrap(), &["$ cat fixed", "(exit 1)"]);
}

#[test]
fn a_continued_cycle_resumes_its_session_and_a_new_one_does_not() {
    let rig = Rig::mock();
    let script = "echo $MOCK_AGENT_SESSION";
    let first = rig.run_task(script, &[]);
    let second = rig.spine(&["continue", "last", script, "--json"]).receipt();
    like(&second, json!({"status": "completed", "answer": first["answer"], "usage": {"input": 1000}}));
    assert_ne!(second["id"], first["id"]);
    assert_ne!(rig.run_task(script, &[])["answer"], first["answer"]);
}

#[test]
fn a_cancelled_cycle_keeps_its_changes_and_leaves_no_process() {
    let rig = Rig::mock();
    let id = rig.detach("touch started; sleep 600; touch late", &[]);
    rig.await_file("repo/started");
    rig.spine(&["cancel", &id]).exits(0);
    let receipt = rig.wait(&id);
    like(&receipt, json!({"status": "cancelled", "usage_complete": false}));
    assert_eq!(changed_paths(&receipt), ["started"]);
    rig.await_no_process();
}
