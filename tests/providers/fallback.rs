//! `--fallback`.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{Rig, changed_paths, has, like};

use crate::in_seconds;

#[test]
fn the_next_agent_takes_over_the_task_and_the_work_and_then_the_queue() {
    let rig = Rig::subscribed();
    rig.model.script([
        Step::shell("echo 1 > first"),
        Step::usage_limit(in_seconds(3600)),
        Step::shell("cp first second"),
    ]);
    let receipt =
        rig.run(&["--model", "gpt-5.5", "--fallback", "claude", "--worktree", "--check", "test -f second"]);
    let handover = json!({"from": {"agent": "codex", "model": "gpt-5.5"}, "to": {"agent": "claude", "model": null}, "cause": "usage_limit", "files": ["first"]});
    like(
        &receipt,
        json!({"verified": true, "agent": "claude", "driver": "claude", "handovers": [handover], "usage": {"calls": 3}}),
    );
    assert_eq!(changed_paths(&receipt), ["first", "second"]);
    let by_agent = "SELECT agent, count(*) AS calls FROM llm_calls GROUP BY 1";
    assert_eq!(
        rig.json(&["sql", by_agent]),
        json!([{"agent": "claude", "calls": 2}, {"agent": "codex", "calls": 1}])
    );
    let rows = rig.json(&["cost", "--by", "agent"])["rows"].take();
    let claude = rows.as_array().unwrap().iter().find(|row| row["key"]["agent"] == "claude");
    like(claude.unwrap(), json!({"usage": {"calls": 2}}));
    has(&rig.model.requests()[2], &["the task", "Another agent began", "first"]);
    has(
        &rig.spine(&["show"]).stdout,
        &["codex reached its usage limit after 1 tool call and changes to `first`; claude took over"],
    );
    like(
        &rig.json(&["continue", "last", "more"]),
        json!({"agent": "claude", "session_id": receipt["session_id"]}),
    );

    let calls = rig.model.calls();
    let next = rig.wait(&rig.detach("the next", &["--fallback", "claude"]));
    like(&next, json!({"status": "completed", "agent": "claude", "handovers": [{"tool_calls": 0}]}));
    assert_eq!(rig.model.calls(), calls + 1);
}

#[test]
fn it_fails_when_no_agent_is_left_and_a_fallback_that_cannot_run_is_refused_at_once() {
    let rig = Rig::new();
    rig.spine(&["run", "task", "--fallback", "gemini"]).refused(&["--fallback", "--network"]);
    rig.spine(&["run", "task", "--fallback", "clade"]).refused(&["--fallback", "claude"]);
    rig.model.script(vec![Step::no_credit(); 9]);
    like(
        &rig.run(&["--fallback", "claude"]),
        json!({"cause": "no_credit", "agent": "claude", "handovers": [{"cause": "no_credit"}]}),
    );
    assert_eq!(rig.model.calls(), 2);
}
