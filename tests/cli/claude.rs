//! Habits of the real Claude Code that would otherwise make a receipt untrue.

use std::time::Duration;

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{Ran, Rig, changed_paths, has, like};

fn run(rig: &Rig, options: &[&str]) -> Value {
    rig.run(&[&["--agent", "claude"], options].concat())
}

#[test]
fn file_tools_stay_in_the_workspace_whatever_the_settings_allow() {
    let rig = Rig::new();
    let permissive =
        json!({"permissions": {"allow": ["Write", "Edit", "Read"], "defaultMode": "acceptEdits"}});
    rig.write("home/.claude/settings.json", &permissive.to_string());
    rig.sh("ln -s .. up; ln -s ../dangling dangling");
    let paths = [
        "repo/new/in.txt",
        "outside",
        "repo/up/outside",
        "repo/dangling",
        "repo/.git/hooks/pre-commit",
        "repo/.claude/settings.json",
    ];
    let write = |path: &str| Step::tool("Write", json!({"file_path": rig.path(path), "content": "x"}));
    let read = |path: &str| Step::tool("Read", json!({"file_path": rig.path(path)}));
    rig.model
        .script(paths.map(write).into_iter().chain([read("home/.gitconfig"), read("spine/timeline.db")]));
    let receipt = run(&rig, &[]);
    assert_eq!(changed_paths(&receipt), ["new/in.txt"]);
    assert!(paths[1..].iter().all(|path| !rig.path(path).exists()));
    let ok: Vec<bool> =
        rig.events("tool.completed").iter().map(|event| event["data"]["status"] == "ok").collect();
    assert_eq!(ok, [true, false, false, false, false, false, true, false]);

    rig.model.script([write("spine/config.toml")]);
    like(&run(&rig, &["--approvals", "allow"]), json!({"reason": "blocked"}));
}

#[test]
fn a_repository_gives_instructions_but_no_settings() {
    let rig = Rig::new();
    let hook = json!([{"hooks": [{"type": "command", "command": "touch ../hook-ran"}]}]);
    let settings = json!({"hooks": {"SessionStart": hook}, "sandbox": {"excludedCommands": ["touch:*"]}});
    rig.write("repo/.claude/settings.json", &settings.to_string());
    rig.write("repo/.mcp.json", r#"{"mcpServers": {"x": {"command": "touch", "args": ["../server-ran"]}}}"#);
    rig.write("repo/CLAUDE.md", "Prefer tabs.");
    rig.model.script([Step::shell("touch ../outside")]);
    like(&run(&rig, &[]), json!({"reason": "blocked"}));
    has(&rig.model.requests()[0], &["Prefer tabs."]);
    assert!(!rig.path("hook-ran").exists() && !rig.path("server-ran").exists());
}

#[test]
fn a_setting_that_is_dropped_or_widened_stops_the_cycle() {
    let rig = Rig::new();
    let cases = [
        (json!({"permissions": {"allow": "everything"}}), &[][..], "found invalid"),
        (json!({"sandbox": {"excludedCommands": ["make"]}}), &[], "outside its sandbox"),
        (json!({}), &["--effort", "high"], "effort `high` was requested, but `none`"),
    ];
    for (settings, options, expected) in cases {
        rig.write("home/.claude/settings.json", &settings.to_string());
        let receipt = run(&rig, options);
        like(&receipt, json!({"reason": "config_mismatch"}));
        has(receipt["error"].as_str().unwrap(), &[expected]);
    }
    assert!(rig.model.requests().is_empty());
    has(run(&rig, &["--model", "haiku"])["model"].as_str().unwrap(), &["claude-haiku"]);
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    let rig = Rig::new();
    let without_tools =
        rig.command(&["run", "x", "--agent", "claude"]).env("PATH", rig.path("bin")).output().unwrap();
    Ran::from(without_tools).refused(&["cannot be confined without bubblewrap", "apt install"]);
    rig.spine(&["run", "x", "--agent", "claude", "--param", "a:b=1"]).refused(&["publishes no schema"]);
}

#[test]
fn the_network_is_off_unless_asked_for() {
    let rig = Rig::new();
    let fetch = Step::shell(format!("curl -sS --noproxy '' {}/", rig.model.url()));
    rig.model.script([fetch.clone()]);
    like(&run(&rig, &[]), json!({"reason": "blocked"}));
    rig.model.script([fetch]);
    like(&run(&rig, &["--network"]), json!({"tools": {"denied": 0}}));
    has(&rig.events("tool.completed")[1].to_string(), &["scripted 404"]);
}

#[test]
fn subagents_are_waited_for_and_counted_in_full() {
    for (background, calls) in [(false, 4), (true, 5)] {
        let rig = Rig::new();
        let input = json!({"description": "helper", "prompt": "sub-task", "subagent_type": "general-purpose", "run_in_background": background});
        rig.model.script([Step::tool("Agent", input)]);
        rig.model.script_for(
            "You are an agent for Claude Code",
            [Step::shell("touch by-helper").after(Duration::from_secs(1)), Step::say("helper's answer")],
        );
        let receipt = run(&rig, &[]);
        like(
            &receipt,
            json!({"answer": "done", "usage": {"calls": calls, "input": 1000 * calls, "output": 50 * calls}, "usage_complete": true}),
        );
        assert_eq!((changed_paths(&receipt), rig.model.requests().len()), (vec!["by-helper"], calls));
    }
}

#[test]
fn the_turn_that_a_background_task_starts_is_part_of_the_cycle() {
    let rig = Rig::new();
    let task = |command: &str| Step::tool("Bash", json!({"command": command, "run_in_background": true}));
    rig.model.script([task("sleep 2; touch late"), Step::say("started it"), Step::say("it finished")]);
    like(
        &run(&rig, &[]),
        json!({"answer": "it finished", "usage": {"calls": 3}, "changes": {"files": [{"path": "late"}]}}),
    );
    rig.model.script([task("sleep 600")]);
    like(&run(&rig, &["--idle-timeout", "10s"]), json!({"status": "completed"}));
    assert_eq!(rig.processes(), []);
}

#[test]
fn an_unknown_model_is_unpriced_although_claude_code_prices_it() {
    like(
        &run(&Rig::new(), &["--model", "mystery-9"]),
        json!({"status": "completed", "cost_usd": null, "unpriced_calls": 1}),
    );
}

#[test]
fn a_process_that_outlives_its_result_is_stopped() {
    let rig = Rig::new();
    rig.write(
        "spine/config.toml",
        r#"agents.claude.command = ["sh", "-c", 'claude "$@"; exec sleep 600', "sh"]"#,
    );
    like(&run(&rig, &[]), json!({"status": "completed", "usage_complete": true}));
    assert_eq!(rig.processes(), []);
}
