//! However a cycle ends, its processes end with it, and nobody else's do.

use std::time::Duration;

use rustix::process::{Signal, kill_process};
use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, Running, changed_paths, eventually, has, like};

/// Leaves the process group, drops its environment and ignores a polite signal.
const ESCAPE: &str = "setsid env -i /bin/sh -c 'trap \"\" TERM HUP; echo > escaped; exec /bin/sleep 600' </dev/null >/dev/null 2>&1 &";

fn escape_and_hang() -> Step {
    Step::tool("exec_command", json!({"cmd": format!("{ESCAPE} sleep 600"), "yield_time_ms": 30_000}))
}

/// Runs `scene` beside an unrelated process that looks just like the escaped one.
fn leaves_only_the_bystander(rig: &Rig, scene: impl FnOnce()) {
    let bystander = Running::spawn(rig.program("/bin/sleep").arg("600"));
    scene();
    assert!(rig.path("repo/escaped").exists(), "the child never started");
    assert_eq!(rig.processes(), [(bystander.pid(), "/bin/sleep 600 ".to_owned())]);
}

#[test]
fn a_timeout_stops_a_child_that_escaped() {
    let rig = Rig::new();
    rig.model.script([escape_and_hang()]);
    leaves_only_the_bystander(&rig, || {
        let receipt = rig.run(&[&FULL[..], &["--timeout", "10s", "--check", "true"]].concat());
        like(
            &receipt,
            json!({"reason": "timeout", "checks": [], "cost_usd": 0.0047, "usage_complete": false}),
        );
        assert_eq!(changed_paths(&receipt), ["escaped"]);
    });
}

#[test]
fn a_normal_end_stops_it_too() {
    let rig = Rig::new();
    rig.model.script([Step::shell(format!("{ESCAPE} until test -f escaped; do sleep 0.1; done"))]);
    leaves_only_the_bystander(&rig, || {
        like(&rig.run(&FULL), json!({"status": "completed", "usage_complete": true}))
    });
}

#[test]
fn a_killed_runner_takes_its_tree_and_is_closed_as_lost() {
    let rig = Rig::new();
    rig.model.script([Step::shell("echo x > a.txt"), escape_and_hang()]);
    leaves_only_the_bystander(&rig, || {
        let runner = rig.start(&FULL);
        rig.await_file("repo/escaped");
        eventually("both calls", || rig.events("llm.reported").len() == 2);
        like(&rig.json(&["list"]), json!([{"status": "running"}]));
        runner.signal(Signal::KILL);
        runner.finish();
        // With no further Spine command to help.
        eventually("the tree's end", || rig.processes().len() == 1);
    });
    let rivals: Vec<Running> = (0..4).map(|_| Running::spawn(&mut rig.command(&["list"]))).collect();
    rivals.into_iter().for_each(|rival| drop(rival.finish().exits(0)));
    let files = json!([{"path": "a.txt"}, {"path": "escaped"}]);
    like(
        &rig.json(&["list"]),
        json!([{"status": "failed", "reason": "runner_lost", "cost_usd": 0.0094, "usage_complete": false, "changes": {"files": files}}]),
    );
    assert_eq!(
        (rig.events("cycle.finished").len(), rig.sh("ls -A -I locks ../spine/run")),
        (1, String::new())
    );
}

#[test]
fn a_killed_agent_or_keeper_ends_the_cycle() {
    for victim in ["__keeper", "app-server"] {
        let rig = Rig::new();
        rig.model.script([escape_and_hang()]);
        leaves_only_the_bystander(&rig, || {
            let runner = rig.start(&FULL);
            rig.await_file("repo/escaped");
            let is_victim =
                |line: &str| line.contains(victim) && line.contains("__keeper") == (victim != "app-server");
            let (pid, _) = rig.processes().into_iter().find(|(_, line)| is_victim(line)).unwrap();
            kill_process(pid, Signal::KILL).unwrap();
            like(&runner.finish().receipt(), json!({"reason": "agent_exited", "usage_complete": false}));
        });
    }
}

#[test]
fn ctrl_c_cancels_and_leaves_nothing_of_the_sandbox_behind() {
    let rig = Rig::new();
    rig.model.script([escape_and_hang()]);
    leaves_only_the_bystander(&rig, || {
        let runner = rig.start(&[]);
        rig.await_file("repo/escaped");
        // Ctrl-Z must not suspend the runner, which would then miss this.
        runner.signal(Signal::TSTP);
        runner.signal(Signal::INT);
        like(&runner.finish().receipt(), json!({"status": "cancelled", "reason": null}));
    });
    assert_eq!(rig.sh("ls -A"), ".git\nREADME.md\nescaped\n");
}

#[test]
fn a_hanging_check_is_stopped_with_its_children() {
    let rig = Rig::new();
    leaves_only_the_bystander(&rig, || {
        let runner = rig.start(&[&FULL[..], &["--check", &format!("{ESCAPE} sleep 600")]].concat());
        rig.await_file("repo/escaped");
        runner.signal(Signal::TERM);
        like(
            &runner.finish().receipt(),
            json!({"status": "cancelled", "checks": [{"passed": false, "exit_code": null}]}),
        );
    });
}

#[test]
fn silence_is_a_stall() {
    let rig = Rig::new();
    rig.model.script([Step::say("late").after(Duration::from_secs(600))]);
    let receipt = rig.run(&[&FULL[..], &["--idle-timeout", "5s"]].concat());
    like(&receipt, json!({"reason": "stalled", "usage_complete": false}));
    has(receipt["error"].as_str().unwrap(), &["silent for 5s"]);
}

#[test]
fn a_budget_stops_the_call_after_the_one_that_crosses_it() {
    let rig = Rig::new();
    rig.model.script([
        Step::shell("true"),
        Step::shell("true"),
        Step::shell("sleep 600"),
        Step::shell("touch late"),
    ]);
    like(
        &rig.run(&[&FULL[..], &["--budget", "0.01"]].concat()),
        json!({"reason": "over_budget", "cost_usd": 0.0141, "changes": {"files": []}}),
    );
    assert_eq!((rig.model.requests().len(), rig.processes()), (3, vec![]));
}
