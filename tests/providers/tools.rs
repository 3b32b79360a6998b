//! The tools that the agents offer their default models, and work that Spine could cut off or miss.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, changed_paths, has, like, warnings};

/// Every tool that a model is offered under Spine. When an upgrade adds one, decide whether a receipt would still be true after
/// its use. Then add it here, or switch it off in the driver and say so in `docs/providers.md`.
const DECIDED: [(&str, &str); 3] = [
    (
        "codex",
        "apply_patch clock__curr_time exec exec_command followup_task image_gen__imagegen interrupt_agent list_agent_models list_agents \
        list_mcp_resource_templates list_mcp_resources read_mcp_resource request_user_input_async send_message send_message_to_user_async sleep \
        spawn_agent view_image wait wait_agent write_stdin",
    ),
    ("claude", "Agent AskUserQuestion Bash Edit NotebookEdit Read Skill TaskStop WebFetch WebSearch Write"),
    (
        "gemini",
        "activate_skill enter_plan_mode glob google_web_search grep_search invoke_agent list_background_processes list_directory \
        read_background_output read_file replace run_shell_command update_topic web_fetch write_file write_todos",
    ),
];

/// Some are in namespaces, and Codex lists those that a script may call in the description of `exec`.
fn offered(tools: &Value, names: &mut BTreeSet<String>) {
    for tool in tools.as_array().into_iter().flatten() {
        let Some(inner) = tool.get("tools").or(tool.get("functionDeclarations")) else {
            let headings = tool["description"].as_str().unwrap_or_default().split("### `").skip(1);
            names.extend(
                headings
                    .filter_map(|rest| rest.split('`').next())
                    .chain(tool["name"].as_str())
                    .map(str::to_owned),
            );
            continue;
        };
        offered(inner, names);
    }
}

#[test]
fn each_tool_that_a_default_model_is_offered_has_been_decided_on() {
    let mut found = Vec::new();
    for (agent, _) in DECIDED {
        let mut rig = if agent == "gemini" { Rig::new() } else { Rig::subscribed() };
        // Or Claude Code would name some only once the model searched for them.
        rig.variables.push(("ENABLE_TOOL_SEARCH", "false".to_owned()));
        rig.run(&["--agent", agent, "--network"]);
        let (request, mut names): (Value, _) =
            (serde_json::from_str(&rig.model.requests()[0]).unwrap(), BTreeSet::new());
        offered(&request["tools"], &mut names);
        offered(&request["input"], &mut names);
        found.push((agent, Vec::from_iter(names).join(" ")));
    }
    assert_eq!(found, DECIDED.map(|(agent, names)| (agent, names.to_owned())));
}

#[test]
fn a_tool_that_is_switched_off_neither_blocks_the_cycle_nor_hides_its_work() {
    let rig = Rig::subscribed();
    let off = ["EnterPlanMode", "EnterWorktree", "ScheduleWakeup", "Workflow"]
        .map(|name| Step::tool(name, json!({})));
    rig.model.script(off.into_iter().chain([Step::shell("touch a.txt")]));
    let receipt = rig.run(&["--agent", "claude"]);
    like(&receipt, json!({"status": "completed", "tools": {"calls": 5, "failed": 4, "denied": 0}}));
    assert_eq!(changed_paths(&receipt), ["a.txt"]);
}

fn in_background(command: &str) -> Step {
    Step::tool("Bash", json!({"command": command, "run_in_background": true}))
}

#[test]
fn a_background_command_and_the_turn_after_it_are_waited_for() {
    let rig = Rig::subscribed();
    rig.model.script([
        in_background("sleep 7; touch built"),
        Step::say("I will report when it ends"),
        Step::say("It is built"),
    ]);
    like(
        &rig.run(&["--agent", "claude", "--check", "test -f built"]),
        json!({"verified": true, "answer": "It is built", "warnings": []}),
    );
}

#[test]
fn a_server_that_is_left_running_is_stopped_and_named() {
    let codex = Step::tool("exec_command", json!({"cmd": "sleep 900", "yield_time_ms": 300}));
    for (agent, serve) in [("claude", in_background("sleep 900")), ("codex", codex)] {
        let rig = Rig::subscribed();
        rig.model.script([serve]);
        let receipt = rig.run(&[&FULL[..], &["--agent", agent, "--idle-timeout", "10s"]].concat());
        like(&receipt, json!({"status": "completed"}));
        has(&warnings(&receipt), &["`sleep 900` still ran", "was stopped"]);
        assert_eq!(rig.processes(), []);
    }
}

#[test]
fn a_sleep_is_no_stall() {
    let rig = Rig::subscribed();
    rig.model.script([Step::tool("clock.sleep", json!({"duration_ms": 12_000}))]);
    like(&rig.run(&[&FULL[..], &["--idle-timeout", "10s"]].concat()), json!({"status": "completed"}));
}

#[test]
fn a_task_that_begins_with_a_slash_reaches_a_model_or_fails() {
    let rig = Rig::new();
    let run = |agent: &str, task: &str| rig.run_task(task, &[&FULL[..], &["--agent", agent]].concat());
    like(
        &run("claude", "/login returns 500. Fix it."),
        json!({"status": "completed", "usage": {"calls": 1}}),
    );
    rig.write(
        "home/.claude/skills/notes/SKILL.md",
        "---\nname: notes\ndescription: Notes\n---\nWrite the release notes.\n",
    );
    like(&run("claude", "/notes"), json!({"status": "completed"}));
    has(&rig.model.requests()[1], &["Write the release notes"]);
    for (agent, task) in [("claude", "/usage is slow. Fix it."), ("gemini", "/memory show")] {
        let receipt = run(agent, task);
        like(&receipt, json!({"reason": "agent_error", "usage": {"calls": 0}}));
        has(receipt["hint"].as_str().unwrap(), &["put a word before"]);
    }
}
