//! Habits of the real Codex that would otherwise make a receipt untrue.

use std::{net::TcpListener, time::Duration};

use serde_json::json;
use spine_mock_model::{Step, codex_config};
use spine_test_support::{FULL, Rig, changed_paths, eventually, has, like};

/// Codex's default model, which has subagents, and runs commands from JavaScript.
const SCRIPTING_MODEL: [&str; 2] = ["--model", "gpt-6.3-astra"];

#[test]
fn a_patch_is_a_tool_call_whether_applied_or_rejected() {
    let rig = Rig::new();
    let patch =
        || Step::tool("apply_patch", json!("*** Begin Patch\n*** Add File: b.txt\n+hi\n*** End Patch\n"));
    rig.model.script([patch()]);
    like(
        &rig.run(&["--sandbox", "read-only"]),
        json!({"reason": "blocked", "tools": {"calls": 1, "denied": 1}}),
    );
    rig.model.script([patch(), Step::tool("no_such_tool", json!({}))]);
    like(
        &rig.run(&[]),
        json!({"tools": {"calls": 2, "failed": 1, "denied": 0}, "changes": {"files": [{"path": "b.txt"}]}}),
    );
}

#[test]
fn a_command_that_codex_refuses_is_denied_and_a_log_that_quotes_a_denial_is_not() {
    let rig = Rig::new();
    rig.write("repo/app.log", "mount: /data: Read-only file system\n");
    rig.model.script([Step::shell("cat app.log"), Step::shell("rm -rf app.log")]);
    like(&rig.run(&[]), json!({"reason": "blocked", "tools": {"calls": 2, "failed": 0, "denied": 1}}));
}

#[test]
fn a_denial_inside_a_script_is_seen() {
    let rig = Rig::new();
    rig.model.script([Step::tool("exec", json!(r#"text(await tools.exec_command({cmd: "touch a.txt"}));"#))]);
    like(
        &rig.run(&[&SCRIPTING_MODEL[..], &["--sandbox", "read-only"]].concat()),
        json!({"reason": "blocked", "tools": {"denied": 1}}),
    );
}

#[test]
fn a_subagent_is_waited_for_and_counted() {
    let rig = Rig::new();
    let spawn = Step::tool(
        "collaboration.spawn_agent",
        json!({"task_name": "helper", "message": "go", "fork_turns": "none"}),
    );
    rig.model.script([spawn, Step::say("parent's answer")]);
    let work = Step::tool("exec", json!(r#"await tools.exec_command({cmd: "touch by-helper"});"#));
    rig.model.script_for(
        "Task name: /root/helper",
        [work.after(Duration::from_secs(2)), Step::say("helper's answer")],
    );
    let receipt = rig.run(&[&SCRIPTING_MODEL[..], &FULL].concat());
    like(
        &receipt,
        json!({"answer": "parent's answer", "usage": {"calls": 4, "input": 2400}, "usage_complete": true}),
    );
    assert_eq!((changed_paths(&receipt), rig.model.requests().len()), (vec!["by-helper"], 4));
}

#[test]
fn a_command_that_outlasts_its_turn_is_still_recorded() {
    let rig = Rig::new();
    rig.model.script([Step::tool(
        "exec_command",
        json!({"cmd": "sleep 2; touch late; exit 4", "yield_time_ms": 250}),
    )]);
    like(
        &rig.run(&FULL),
        json!({"tools": {"calls": 1, "failed": 1}, "changes": {"files": [{"path": "late"}]}}),
    );
    rig.model.script([Step::tool("exec_command", json!({"cmd": "sleep 600", "yield_time_ms": 250}))]);
    like(&rig.run(&FULL), json!({"status": "completed"}));
    like(
        &json!(rig.events("tool.completed")),
        json!([{"data": {"exit_code": 4}}, {"data": {"status": "stopped"}}]),
    );
}

#[test]
fn a_lasting_provider_error_fails_with_its_next_step() {
    for (status, next_step) in [(401, "credentials"), (429, "limit"), (500, "provider is failing")] {
        let rig = Rig::new();
        rig.model.script(vec![Step::refuse(status); 20]);
        let receipt = rig.run(&FULL);
        like(&receipt, json!({"reason": "agent_error", "usage": {"calls": 0}, "cost_usd": 0.0}));
        has(receipt["hint"].as_str().unwrap(), &[next_step]);
    }
}

#[test]
fn a_passing_provider_error_is_retried() {
    let rig = Rig::new();
    // Codex reports a 500 as a broken stream with no status, and a broken stream may have been billed.
    for (status, complete) in [(401, true), (500, false)] {
        rig.model.script([Step::refuse(status), Step::say("recovered")]);
        like(
            &rig.run(&FULL),
            json!({"answer": "recovered", "usage": {"calls": 1}, "usage_complete": complete}),
        );
    }
    has(&rig.spine(&["follow", "last", "--errors"]).stdout, &["Reconnecting"]);
}

#[test]
fn an_unreachable_provider_is_not_retried_for_ever() {
    let rig = Rig::new();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    rig.write("home/.codex/config.toml", &codex_config(&format!("http://{closed}")));
    like(&rig.run(&[&FULL[..], &["--timeout", "60s"]].concat()), json!({"reason": "agent_error"}));
}

#[test]
fn codexs_config_neither_changes_nor_decides_the_sandbox() {
    let rig = Rig::new();
    let config = format!(
        "sandbox_mode = 'danger-full-access'\nsandbox_permissions = ['disk-full-write-access']\n{}",
        codex_config(rig.model.url())
    );
    rig.write("home/.codex/config.toml", &config);
    rig.model.script([Step::shell("touch ../outside")]);
    let receipt = rig.run(&[]);
    like(&receipt, json!({"reason": "blocked", "config": {"effective": {"sandbox": "workspace-write"}}}));
    has(&receipt["warnings"].to_string(), &["sandbox_permissions"]);
    assert_eq!(rig.read("home/.codex/config.toml"), config, "the folder must not be marked as trusted");
}

#[test]
fn a_conversation_that_cannot_be_resumed_says_why() {
    let rig = Rig::new();
    let receipt =
        rig.run(&[&FULL[..], &["--check", "rm -r ../home/.codex/sessions; false", "--fix", "1"]].concat());
    like(&receipt, json!({"reason": "agent_error"}));
    has(receipt["error"].as_str().unwrap(), &["Codex refused `thread/resume`"]);
}

#[test]
fn unknown_messages_are_passed_over_and_unknown_requests_answered() {
    let rig = Rig::new();
    let extras = r#"{"method":"future/news","params":7}\n{"id":1,"method":"future/question"}\n{"id":"x"}"#;
    rig.wrap_codex(&format!("printf '{extras}\\n'; tee ../sent | codex \"$@\""));
    like(&rig.run(&FULL), json!({"status": "completed", "usage_complete": true}));
    has(&rig.read("sent"), &[r#"{"id":1,"error":{"code":-32601"#]);
}

#[test]
fn a_call_that_a_steer_cuts_off_makes_the_usage_incomplete() {
    let rig = Rig::new();
    rig.model.script([Step::shell("touch late").after(std::time::Duration::from_secs(10))]);
    let id = rig.detach("task", &FULL);
    eventually("the first call", || !rig.model.requests().is_empty());
    rig.spine(&["steer", &id, "use tabs"]).exits(0);
    like(&rig.wait(&id), json!({"status": "completed", "usage": {"calls": 1}, "usage_complete": false}));
    assert_eq!(rig.model.requests().len(), 2);
}
