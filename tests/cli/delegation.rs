//! Agents that dispatch agents, through `spine mcp`.

use std::time::Duration;

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{ABSENT, Client, FULL, Ran, Rig, Running, eventually, has, like, spine_program};

const CONFIG: &str =
    "[agents.claude]\ndelegate = ['codex']\n[agents.codex]\ndelegate = ['claude', 'codex']\n";

fn rig() -> Rig {
    let rig = Rig::new();
    rig.write("spine/config.toml", CONFIG);
    rig
}

fn dispatch(by: &str, arguments: Value) -> Step {
    Step::tool(if by == "codex" { "mcp__spine.dispatch" } else { "mcp__spine__dispatch" }, arguments)
}

/// A parent's requests quote its child's prompt too, but only the child's have it as a message.
fn child_cue(prompt: &str) -> String {
    format!(r#""text":"{prompt}"#)
}

#[test]
fn each_agent_dispatches_the_other_and_gets_its_receipt() {
    for (parent, child) in [("claude", "codex"), ("codex", "claude")] {
        let rig = rig();
        let task = json!({"prompt": "build it", "agent": child, "checks": ["test -f a.txt"], "wait": true});
        rig.model.script([dispatch(parent, task), Step::say("The child did it.")]);
        rig.model.script_for(&child_cue("build it"), [Step::shell("touch a.txt"), Step::say("Built a.txt.")]);
        let receipt = rig.run(&["--agent", parent]);
        let tree = json!({"children": [{"agent": child, "verified": true}], "usage": {"calls": 4}, "cost_usd": 0.01864});
        like(
            &receipt,
            json!({"status": "completed", "answer": "The child did it.", "usage": {"calls": 2}, "tree": tree}),
        );
        let id = receipt["tree"]["children"][0]["id"].as_str().unwrap();
        like(
            &rig.json(&["show", id]),
            json!({"parent": receipt["id"], "config": {"effective": {"sandbox": "workspace-write"}}}),
        );
        has(rig.model.requests().last().unwrap(), &[id, "Built a.txt.", "verified"]);
        has(&rig.spine(&["show", receipt["id"].as_str().unwrap()]).stdout, &["└─ ", &id[20..], "$0.0186"]);
        rig.await_no_process();
    }
}

#[test]
fn a_child_gets_no_more_than_its_parent_has() {
    let rig = rig();
    rig.write(
        "spine/config.toml",
        &format!("{CONFIG}sandbox = 'danger-full-access'\nadd_dirs = ['../home']\n"),
    );
    let cases = [
        (json!({"sandbox": "danger-full-access"}), "wider than its parent's"),
        (json!({"network": true}), "network"),
        (json!({"cwd": rig.path("home")}), "outside its parent's folders"),
        (json!({"cwd": ".git"}), "outside its parent's folders"),
        (json!({"budget_usd": 5}), "has left"),
        (json!({"agent": "gemini"}), "may hand tasks only to `codex`"),
        (json!({"trust_checks": true}), "unknown field"),
        (json!({"wait": true}), "completed"),
    ];
    rig.model.script(cases.iter().map(|(extra, _)| {
        let mut arguments = json!({"prompt": "sub-task", "agent": "codex"});
        arguments.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        dispatch("claude", arguments)
    }));
    let receipt = rig.run(&["--agent", "claude", "--budget", "1"]);
    let outputs = rig
        .spine(&[
            "events",
            "--json",
            "--full",
            "--kind",
            "tool.completed",
            "--cycle",
            receipt["id"].as_str().unwrap(),
        ])
        .json_lines();
    assert_eq!(outputs.len(), cases.len());
    outputs
        .iter()
        .zip(&cases)
        .for_each(|(event, (_, expected))| has(event["data"]["output"].as_str().unwrap(), &[expected]));
    // The child's own config asks for more, and is cut down.
    let settings =
        json!({"sandbox": "workspace-write", "network": false, "add_dirs": [], "approvals": "deny"});
    like(
        &json!(rig.events("cycle.queued")),
        json!([{}, {"data": {"settings": settings, "budget_usd": 0.96304}}]),
    );
}

#[test]
fn delegation_stops_at_the_depth_limit() {
    let rig = rig();
    rig.write("spine/config.toml", &format!("{CONFIG}[cycles]\nmax_depth = 1\nmax_running = 1\n"));
    rig.model.script([dispatch("codex", json!({"prompt": "level one", "agent": "codex", "wait": true}))]);
    rig.model.script_for(
        &child_cue("level one"),
        [dispatch("codex", json!({"prompt": "level two", "agent": "codex"}))],
    );
    like(&rig.run(&FULL), json!({"tree": {"children": [{"status": "completed", "children": []}]}}));
    has(&rig.events("tool.completed")[0].to_string(), &["max_depth"]);
}

/// Returns once the child is at work, with its parent waiting for it.
fn parent_of_a_busy_child(rig: &Rig) -> String {
    rig.model.script([dispatch("claude", json!({"prompt": "dig in", "agent": "codex", "wait": true}))]);
    rig.model.script_for(
        &child_cue("dig in"),
        [Step::shell("touch started"), Step::say("late").after(Duration::from_secs(600))],
    );
    let parent = rig.detach("task", &["--agent", "claude"]);
    rig.await_file("repo/started");
    parent
}

#[test]
fn cancelling_a_parent_cancels_its_children() {
    let rig = rig();
    let parent = parent_of_a_busy_child(&rig);
    rig.spine(&["cancel", &parent]).exits(0);
    rig.await_no_process();
    like(
        &rig.json(&["show", &parent]),
        json!({"status": "cancelled", "tree": {"children": [{"status": "cancelled"}]}}),
    );
}

#[test]
fn a_child_is_cancelled_and_not_killed_when_its_parents_keeper_dies() {
    let rig = rig();
    let parent = parent_of_a_busy_child(&rig);
    let (keeper, _) = rig
        .processes()
        .into_iter()
        .find(|(_, line)| line.contains("__keeper") && line.contains(&parent))
        .unwrap();
    rustix::process::kill_process(keeper, rustix::process::Signal::KILL).unwrap();
    rig.await_no_process();
    like(&rig.json(&["show", &parent]), json!({"reason": "agent_exited"}));
    like(
        &rig.json(&["show", "last"]),
        json!({"error": format!("cancelled by its parent {}", &parent[20..])}),
    );
}

#[test]
fn a_parents_budget_covers_its_children() {
    let rig = rig();
    let hire =
        |prompt: &str| dispatch("claude", json!({"prompt": prompt, "agent": "codex", "worktree": true}));
    rig.model.script([
        hire("spend one"),
        hire("spend two"),
        Step::say("late").after(Duration::from_secs(600)),
    ]);
    // Each stays within what was left when it began. Together they do not.
    for prompt in ["spend one", "spend two"] {
        let steps = [
            Step::shell("true").after(Duration::from_secs(3)),
            Step::shell("true"),
            Step::say("late").after(Duration::from_secs(600)),
        ];
        rig.model.script_for(&child_cue(prompt), steps);
    }
    let receipt = rig.run(&["--agent", "claude", "--budget", "0.025"]);
    like(&receipt, json!({"reason": "over_budget", "cost_usd": 0.00924}));
    rig.await_no_process();
}

#[test]
fn a_parent_that_has_ended_is_continued_with_its_childs_receipt() {
    let rig = rig();
    rig.model.script([
        dispatch("claude", json!({"prompt": "take your time", "agent": "codex", "continue_me": true})),
        Step::say("Dispatched."),
    ]);
    let work =
        json!({"cmd": "until test -f ../go; do sleep 0.1; done; touch a.txt", "yield_time_ms": 30_000});
    rig.model.script_for(
        &child_cue("take your time"),
        [Step::tool("exec_command", work), Step::say("Child's answer.")],
    );
    rig.model.script_for("Its receipt follows", [Step::say("Reviewed.")]);
    let parent = rig.run(&["--agent", "claude", "--on-finish", "echo $SPINE_CYCLE >> ../heard"]);
    like(&parent, json!({"status": "completed", "answer": "Dispatched."}));

    // The child outlives the tree that its parent's runner has just stopped.
    rig.write("go", "");
    eventually("the continuation", || rig.events("cycle.finished").len() == 3);
    like(
        &rig.json(&["show", "last"]),
        json!({"continues": parent["id"], "session_id": parent["session_id"], "answer": "Reviewed."}),
    );
    has(rig.model.requests().last().unwrap(), &["Dispatched.", "Child's answer.", "a.txt"]);
    rig.await_no_process();
    assert_eq!(rig.read("heard").lines().count(), 2);
    // The continuation is spent on the parent's behalf.
    like(&rig.json(&["show", parent["id"].as_str().unwrap()]), json!({"tree": {"usage": {"calls": 5}}}));
}

/// A parent that ends its turn at once, and a child that then waits for the file `go`.
fn leave_a_child(rig: &Rig, options: &[&str], mut task: Value) -> Value {
    task["prompt"] = json!("take your time");
    rig.model.script([dispatch("claude", task)]);
    let work = format!(
        "touch {0}/extra/started; until test -f {0}/go; do sleep 0.1; done; touch a.txt",
        rig.root.display()
    );
    rig.model.script_for(
        &child_cue("take your time"),
        [Step::tool("exec_command", json!({"cmd": work, "yield_time_ms": 30_000}))],
    );
    rig.write("extra/seed", "");
    rig.write("spine/config.toml", &format!("{CONFIG}add_dirs = ['../extra']\n"));
    let parent = rig.run(&[&["--agent", "claude", "--add-dir", "../extra"], options].concat());
    rig.await_file("extra/started");
    parent
}

#[test]
fn cancelling_a_parent_that_has_ended_stops_its_child_and_does_not_continue_it() {
    let rig = rig();
    let parent = leave_a_child(&rig, &[], json!({"continue_me": true}));
    like(
        &rig.json(&["cancel", parent["id"].as_str().unwrap()]),
        json!({"tree": {"children": [{"status": "cancelled"}]}}),
    );
    rig.await_no_process();
    assert_eq!(rig.events("cycle.queued").len(), 2);
}

#[test]
fn a_childs_work_can_be_merged_after_its_parent_has_left_their_worktree() {
    for own_worktree in [false, true] {
        let rig = rig();
        leave_a_child(&rig, &["--worktree"], json!({"worktree": own_worktree}));
        rig.write("go", "");
        let child = rig.wait("last");
        like(&child, json!({"status": "completed", "changes": {"commits": [{"subject": "take your time"}]}}));
        assert_eq!(rig.sh(&format!("{} -q; ls", child["merge"].as_str().unwrap())), "README.md\na.txt\n");
        rig.await_no_process();
    }
}

#[test]
fn a_child_in_the_folder_above_does_not_wait_for_its_parent() {
    let rig = rig();
    rig.write("outer/inner/seed", "");
    rig.model.script([dispatch("claude", json!({"prompt": "look around", "cwd": "..", "wait": true}))]);
    let receipt =
        rig.run(&[&FULL[..], &["--agent", "claude", "--cwd", "../outer/inner", "--timeout", "2m"]].concat());
    like(&receipt, json!({"tree": {"children": [{"status": "completed"}]}}));
}

fn connect(command: &mut std::process::Command) -> impl FnMut(&str, Value) -> (bool, String) + use<> {
    let mut client = Client::start(command);
    client.call("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}));
    client.write(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
    move |name, arguments| {
        let result = client.call("tools/call", json!({"name": name, "arguments": arguments}));
        (result["isError"] != true, result["content"][0]["text"].as_str().unwrap().to_owned())
    }
}

#[test]
fn a_persons_own_agent_can_use_every_tool() {
    let rig = Rig::new();
    let mut call = connect(&mut rig.command(&["mcp"]));
    let mut json = |name: &str, arguments: Value| {
        let (ok, text) = call(name, arguments);
        assert!(ok, "{text}");
        serde_json::from_str(&text).unwrap_or(Value::from(text))
    };
    rig.model.script([Step::shell("echo hi > a.txt"), Step::say("late").after(Duration::from_secs(600))]);
    let id = json("dispatch", json!({"prompt": "task"}))["id"].clone();
    eventually("the second call", || rig.model.requests().len() == 2);
    like(&json("wait", json!({"id": id, "timeout_seconds": 0})), json!({"status": "running"}));
    json("steer", json!({"id": id, "text": "hurry"}));
    json("cancel", json!({"id": id}));
    like(&json("wait", json!({"id": id})), json!({"status": "cancelled"}));
    like(&json("receipt", json!({"id": "last"})), json!({"id": id, "parent": ABSENT}));
    has(json("diff", json!({"id": id})).as_str().unwrap(), &["+hi"]);
    like(&json("cost", json!({"id": id})), json!({"cost_usd": 0.0047}));
    like(&json("cost", json!({})), json!({"total": {"cost_usd": 0.0047}}));
}

#[test]
fn a_capability_reaches_only_its_own_children_while_its_cycle_runs() {
    let rig = rig();
    let stranger = rig.run(&FULL)["id"].clone();
    rig.model.script([Step::shell("touch started; sleep 600")]);
    let id = rig.detach("task", &[&FULL[..], &["--agent", "claude"]].concat());
    rig.await_file("repo/started");
    let config: Value = serde_json::from_str(&rig.read(&format!("spine/run/{id}/mcp.json"))).unwrap();
    let capability = config["mcpServers"]["spine"]["env"]["SPINE_CAPABILITY"].as_str().unwrap();
    assert!(!json!(rig.events("")).to_string().contains(capability));

    let forged = rig.command(&["mcp"]).env("SPINE_CAPABILITY", format!("{id}.guess")).output().unwrap();
    Ran::from(forged).refused(&["capability"]);
    let mut call = connect(rig.command(&["mcp"]).env("SPINE_CAPABILITY", capability));
    for tool in ["receipt", "diff", "cancel", "cost", "wait"] {
        let (ok, text) = call(tool, json!({"id": stranger}));
        assert!(!ok && text.contains("not one of yours"), "{tool}: {text}");
    }
    assert!(call("cost", json!({})).0);
    rig.spine(&["cancel", &id]).exits(0);
    has(&call("dispatch", json!({"prompt": "late", "agent": "codex"})).1, &["capability"]);
}

#[test]
fn a_cycle_that_waited_while_the_program_was_replaced_still_has_its_tools() {
    let rig = rig();
    let install = format!("cp {} ../bin/new && mv ../bin/new ../bin/spine", spine_program());
    rig.sh(&install);
    let first = rig.hold("first", &["--check", &rig.holding("first"), "--trust-checks"]);
    rig.model.script([dispatch("codex", json!({"prompt": "build it", "agent": "codex", "wait": true}))]);
    let attached = Running::spawn(rig.program(rig.path("bin/spine")).args(["run", "the task", "--json"]));
    eventually("its place in the queue", || rig.events("cycle.queued").len() == 2);
    rig.sh(&install);
    rig.release("first");
    rig.wait(&first);
    like(
        &attached.finish().receipt(),
        json!({"warnings": [], "tree": {"children": [{"status": "completed"}]}}),
    );
}
