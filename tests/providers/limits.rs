//! A provider's refusals: their causes, and waiting them out.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use rustix::process::Signal;
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, changed_paths, eventually, has, like, warnings};

use crate::{AGENTS, in_seconds};

#[test]
fn what_does_not_reset_is_named_and_never_waited_for() {
    for agent in AGENTS {
        for (step, cause, advice) in
            [(Step::no_credit(), "no_credit", "add credit"), (Step::decline(), "refusal", "usage policy")]
        {
            let rig = Rig::new();
            rig.model.script(vec![step; 9]);
            let receipt = rig.run(&[&FULL[..], &["--agent", agent, "--wait-for-provider", "1h"]].concat());
            like(&receipt, json!({"reason": "agent_error", "cause": cause, "paused_ms": 0}));
            has(receipt["hint"].as_str().unwrap(), &[advice]);
        }
    }
}

#[test]
fn a_known_limit_holds_that_agents_queue_until_a_cycle_shows_that_it_is_over() {
    for (agent, other) in [("codex", "claude"), ("claude", "codex")] {
        let (rig, reset) = (Rig::subscribed(), in_seconds(7200));
        rig.model.script([Step::usage_limit(reset)]);
        // That reset is further off than it may wait.
        let limited = rig.run(&["--agent", agent, "--wait-for-provider", "1h"]);
        like(&limited, json!({"reason": "agent_error", "cause": "usage_limit", "usage_complete": true}));
        let until = jiff::Timestamp::from_second(reset).unwrap();
        let windows = json!([{"name": "5h", "used_percent": 100, "resets_at": format!("{until:.6}")}, {"name": "7d", "used_percent": 41}]);
        let hits = json!([{"cause": "usage_limit", "cycle": limited["id"]}]);
        like(
            &rig.json(&["limits"]),
            json!([{"agent": agent, "limited_until": format!("{until:.6}"), "windows": windows, "hits": hits}]),
        );
        has(&rig.spine(&["limits"]).exits(0).stdout, &["limited until", "5h: 100%, resets in"]);

        let held = rig.json(&["retry", "--failed", "--detach"]);
        like(
            &held,
            json!([{"status": "queued", "retries": limited["id"], "waiting_for": {"kind": "usage_limit"}}]),
        );
        like(&rig.wait(&rig.detach("another's", &["--agent", other])), json!({"status": "completed"}));
        assert_eq!(rig.model.calls(), 2);
        like(&rig.run(&["--agent", agent]), json!({"status": "completed"}));
        like(&rig.wait(held[0]["id"].as_str().unwrap()), json!({"status": "completed"}));
        like(&rig.json(&["limits"]), json!([{"limited_until": null}]));
        assert_eq!(rig.json(&["retry", "--failed"]), json!([]));
    }
}

#[test]
fn a_paused_cycle_keeps_its_work_and_its_folder_and_resumes_after_every_process_has_died() {
    for agent in AGENTS {
        let rig = Rig::subscribed();
        rig.model.script([Step::shell("echo 1 > first"), Step::usage_limit(in_seconds(3600))]);
        rig.model.script_for("use tabs", [Step::shell("echo 2 > second")]);
        let id = rig.detach(
            "the task",
            &["--agent", agent, "--wait-for-provider", "2h", "--commit", "--check", "test -f second"],
        );
        rig.await_status(&id, "waiting");
        let paused = rig.json(&["show", &id]);
        like(&paused, json!({"waiting_for": {"kind": "usage_limit"}}));
        let behind = rig.detach("behind it", &["--agent", "gemini", "--network"]);
        like(&rig.json(&["show", &behind]), json!({"waiting_for": {"kind": "folder"}}));
        rig.json(&["cancel", &behind]);
        eventually("its runner's end", || {
            rig.processes().iter().all(|(_, line)| line.contains("__dispatcher"))
        });
        rig.kill("__dispatcher", Signal::KILL);
        rig.await_no_process();
        rig.write("repo/README.md", "the user's\n");
        rig.spine(&["steer", &id, "use tabs"]).exits(0);
        rig.json(&["limits", "--lift", agent]);

        let receipt = rig.wait(&id);
        like(&receipt, json!({"verified": true, "session_id": paused["session_id"], "tools": {"calls": 2}}));
        assert_eq!(changed_paths(&receipt), ["first", "second"]);
        assert_eq!(
            rig.sh("git show --format= --name-only; git status --short"),
            "first\nsecond\n M README.md\n"
        );
        has(rig.model.requests().last().unwrap(), &["the task", "echo 1 > first", "use tabs"]);
    }
}

#[test]
fn cancelling_a_paused_cycle_keeps_its_work() {
    let rig = Rig::subscribed();
    rig.model.script([Step::shell("echo 1 > first"), Step::usage_limit(in_seconds(3600))]);
    let attached = rig.start(&["--wait-for-provider", "2h", "--worktree"]);
    eventually("the pause", || rig.events("cycle.paused").len() == 1);
    attached.signal(Signal::INT);
    let receipt = attached.finish().receipt();
    like(&receipt, json!({"status": "cancelled", "usage_complete": true}));
    assert_eq!(
        rig.sh(&format!("git diff --name-only main {}", receipt["commit"].as_str().unwrap())),
        "first\n"
    );
    rig.await_no_process();
}

#[test]
fn an_overload_is_waited_out_and_a_worktree_that_was_queued_is_still_proved() {
    let rig = Rig::subscribed();
    rig.model.script([Step::usage_limit(in_seconds(3600))]);
    rig.run(&FULL);
    rig.model.script([Step::refuse(503), Step::refuse(503), Step::shell("touch fixed")]);
    let id = rig
        .detach("task", &["--wait-for-provider", "1h", "--worktree", "--prove", "--check", "test -f fixed"]);
    rig.json(&["limits", "--lift", "codex"]);
    let receipt = rig.wait(&id);
    like(&receipt, json!({"evidence": {"grade": "proved"}}));
    assert!(receipt["paused_ms"].as_u64() >= Some(4000), "{receipt}");
    like(&json!(rig.events("cycle.paused")), json!([{"data": {"waiting_for": {"kind": "overloaded"}}}]));
}

#[test]
fn a_limit_that_only_a_subagent_meets_is_on_the_receipt() {
    let codex = Step::tool(
        "collaboration.spawn_agent",
        json!({"task_name": "helper", "message": "the errand", "fork_turns": "none"}),
    );
    let claude = Step::tool(
        "Agent",
        json!({"description": "helper", "prompt": "the errand", "run_in_background": false}),
    );
    for (agent, spawn) in AGENTS.into_iter().zip([codex, claude]) {
        let rig = Rig::subscribed();
        rig.model.script([spawn]);
        rig.model.choose(|request| {
            (!request.contains("the parent's task")).then(|| Step::usage_limit(in_seconds(3600)))
        });
        let receipt = rig.run_task("the parent's task", &[&FULL[..], &["--agent", agent]].concat());
        has(&warnings(&receipt), &["helper", "usage_limit"]);
    }
}

#[derive(Default)]
struct Night {
    /// By task, how often the model has told it to do its work.
    worked: HashMap<usize, usize>,
    calls: usize,
    reset: Option<i64>,
    limited: usize,
    overloaded: usize,
}

fn twenty_tasks(agent: &str) {
    const AT_ONCE: usize = 2;
    let (rig, night) = (Rig::subscribed(), Arc::new(Mutex::new(Night::default())));
    rig.write("spine/config.toml", &format!("[cycles]\nmax_running = {AT_ONCE}\n"));
    let shared = Arc::clone(&night);
    rig.model.choose(move |request| {
        let (mut night, task) =
            (shared.lock().unwrap(), (0..20).find(|task| request.contains(&format!("task number {task}.")))?);
        night.calls += 1;
        if night.calls == 6 {
            night.reset = Some(in_seconds(8));
        }
        if let Some(reset) = night.reset.filter(|reset| *reset > in_seconds(0)) {
            night.limited += 1;
            return Some(Step::usage_limit(reset));
        }
        // Often enough to outlast the agent's own retries.
        if task == 12 && night.overloaded < 2 {
            night.overloaded += 1;
            return Some(Step::refuse(529));
        }
        let has_worked = request.contains(">> runs");
        *night.worked.entry(task).or_default() += usize::from(!has_worked);
        Some(if has_worked { Step::say("done") } else { Step::shell(format!("echo {task} >> runs")) })
    });
    let options = [
        &FULL[..],
        &["--agent", agent, "--worktree", "--wait-for-provider", "1h", "--check", "test -f runs"],
    ]
    .concat();
    let ids = Vec::from_iter((0..20).map(|task| rig.detach(&format!("Do task number {task}."), &options)));
    eventually("the limit", || !rig.events("cycle.paused").is_empty());
    rig.kill("__dispatcher", Signal::KILL);
    let receipts =
        rig.json(&[vec!["wait", "--timeout", "10m"], ids.iter().map(String::as_str).collect()].concat());
    for (task, receipt) in receipts.as_array().unwrap().iter().enumerate() {
        like(receipt, json!({"verified": true, "usage": {"calls": 2}}));
        assert_eq!(
            rig.sh(&format!("git show {}:runs", receipt["commit"].as_str().unwrap())),
            format!("{task}\n")
        );
    }
    let night = night.lock().unwrap();
    assert!(
        night.worked.values().all(|times| *times == 1) && (1..=AT_ONCE).contains(&night.limited),
        "{}",
        night.limited
    );
    let kinds = Vec::from_iter(
        rig.events("cycle.paused").iter().map(|event: &Value| event["data"]["waiting_for"]["kind"].clone()),
    );
    assert!(kinds.contains(&json!("usage_limit")) && kinds.contains(&json!("overloaded")), "{kinds:?}");
}

#[test]
fn twenty_codex_tasks_outlast_a_limit_an_overload_and_a_killed_dispatcher() {
    twenty_tasks("codex");
}

#[test]
fn twenty_claude_tasks_outlast_a_limit_an_overload_and_a_killed_dispatcher() {
    twenty_tasks("claude");
}
