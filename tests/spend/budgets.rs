//! Budgets by day and month, against real cycles.

use std::time::Duration;

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{Ran, Rig, Running, has, like};

/// A zone in which it is now around noon, so that no test straddles a midnight.
fn midday() -> String {
    format!("TZ=ZZZ{}", spine_timeline::now().micros() / 3_600_000_000 % 24 - 12)
}

fn cents(amount: u64, labels: Value) -> Value {
    let mut call = labels;
    (call["model"], call["usage"]) = (json!("gpt-5.5"), json!({"input": 2000 * amount}));
    call
}

fn run(rig: &Rig, options: &[&str]) -> Ran {
    rig.spine_under(&["env", &midday()], &[&["run", "the task", "--json"], options].concat())
}

#[test]
fn a_budget_warns_at_80_percent_and_stops_and_refuses_at_100() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[budgets]\nday = 0.02\n");
    rig.emit_call(cents(500, json!({})), &["--at", "2020-01-01T00:00:00Z"]);
    rig.emit_call(cents(1, json!({})), &[]);
    like(&run(&rig, &[]).receipt(), json!({"status": "completed", "warnings": []}));
    like(
        &run(&rig, &[]).receipt(),
        json!({"status": "completed", "warnings": ["the daily budget is 97% spent: $0.0194 of $0.0200"]}),
    );
    rig.model.script([Step::shell("true"), Step::shell("sleep 60"), Step::shell("touch late")]);
    like(&run(&rig, &[]).receipt(), json!({"reason": "over_budget", "changes": {"files": []}}));
    let calls = rig.model.requests().len();
    run(&rig, &[]).refused(&["no cycle was started", "daily budget", "[budgets]"]);
    assert_eq!((rig.model.requests().len(), rig.json(&["list"]).as_array().unwrap().len()), (calls, 3));
    has(
        &rig.spine_under(&["env", &midday()], &["cost"]).stdout,
        &["the daily budget is 1", "went on 1 failed cycle"],
    );
}

#[test]
fn what_others_spend_stops_a_running_cycle() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[budgets.requesters.tester]\nmonth = 1\n");
    rig.model.script([Step::shell("touch started"), Step::say("done").after(Duration::from_secs(80))]);
    let running = Running::spawn(rig.command(&["run", "x", "--json"]).env("TZ", &midday()[3..]));
    rig.await_file("repo/started");
    rig.emit_call(cents(100, json!({})), &[]);
    let receipt = running.finish().receipt();
    assert_eq!(receipt["reason"], "over_budget");
    has(receipt["error"].as_str().unwrap(), &["monthly budget of requester tester"]);
}

#[test]
fn a_budget_binds_only_its_own_agent_and_says_what_it_cannot_see() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[budgets.agents.claude]\nday = 1\n[budgets.agents.codex]\nday = 1\n[budgets.requesters.bot]\nday = 0\n");
    rig.emit_call(cents(100, json!({"agent": "claude"})), &[]);
    rig.emit_call(json!({"agent": "codex", "model": "home-made", "usage": {"input": 1}}), &[]);
    run(&rig, &["--agent", "claude"]).refused(&["daily budget of agent claude"]);
    let receipt = run(&rig, &[]).receipt();
    assert_eq!(receipt["status"], "completed");
    has(receipt["warnings"][0].as_str().unwrap(), &["cannot see some calls"]);
    rig.write("spine/config.toml", "[budgets]\ndaily = 1\n");
    rig.spine(&["cost"]).refused(&["line 2", "unknown key `daily`"]);
}
