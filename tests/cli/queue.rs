//! Taking turns, and worktrees.

use rustix::process::Signal;
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, Running, changed_paths, eventually, has, like};

/// Starts a cycle that runs until the file `go` exists.
fn hold(rig: &Rig, options: &[&str]) -> String {
    let wait = format!("touch {0}/held; until test -f {0}/go; do sleep 0.1; done", rig.root.display());
    rig.model
        .script_for("hold on", [Step::tool("exec_command", json!({"cmd": wait, "yield_time_ms": 30_000}))]);
    let id = rig.detach("hold on", &[&FULL[..], options].concat());
    rig.await_file("held");
    id
}

/// Dispatches a cycle that must wait, for the reason given.
fn queue(rig: &Rig, options: &[&str], reason: &str) -> String {
    let id = rig.detach("next", &[&FULL[..], options].concat());
    eventually(reason, || rig.spine(&["events", "--cycle", &id]).stdout.contains(reason));
    like(&rig.json(&["show", &id]), json!({"status": "queued"}));
    id
}

fn assert_in_turn(receipts: &[Value]) {
    let times: Vec<_> = receipts
        .iter()
        .flat_map(|receipt| ["started_at", "finished_at"].map(|key| receipt[key].as_str().unwrap()))
        .collect();
    assert!(times.is_sorted(), "{times:?}");
}

#[test]
fn writers_in_one_repository_take_turns_in_order_and_readers_do_not_wait() {
    let rig = Rig::new();
    rig.write("repo/sub/file", "");
    let mut ids = vec![hold(&rig, &[])];
    ids.extend(
        [&[][..], &["--cwd", "sub"], &[], &[]]
            .map(|options| queue(&rig, options, "another cycle is writing")),
    );
    like(
        &rig.json(&["cancel", &ids.remove(3)]),
        json!({"status": "cancelled", "started_at": null, "usage": {"calls": 0}}),
    );

    // The writer's work is not the reader's.
    rig.model.script([Step::tool(
        "exec_command",
        json!({"cmd": "until test -f by-writer; do sleep 0.1; done", "yield_time_ms": 30_000}),
    )]);
    let reader = rig.detach("read", &["--sandbox", "read-only"]);
    eventually("the reader", || rig.events("tool.started").len() == 2);
    rig.write("repo/by-writer", "");
    like(&rig.wait(&reader), json!({"status": "completed", "changes": {"files": []}}));

    rig.write("go", "");
    assert_in_turn(&ids.iter().map(|id| rig.wait(id)).collect::<Vec<_>>());
}

#[test]
fn limits_hold_for_the_host_and_for_an_agent() {
    for (config, reason) in
        [("[cycles]\nmax_running = 1", "this host"), ("[agents.codex]\nmax_running = 1", "`codex`")]
    {
        let rig = Rig::new();
        rig.write("spine/config.toml", config);
        let first = hold(&rig, &["--worktree"]);
        let second = queue(&rig, &["--worktree"], reason);
        rig.write("go", "");
        assert_in_turn(&[rig.wait(&first), rig.wait(&second)]);
    }
}

#[test]
fn a_read_only_cycles_checks_wait_for_the_folder() {
    let rig = Rig::new();
    let writer = hold(&rig, &["--commit"]);
    let reader = rig.detach("read", &["--sandbox", "read-only", "--check", "touch by-check"]);
    like(&rig.json(&["show", &reader]), json!({"status": "queued", "waiting_for": {"kind": "folder"}}));
    rig.write("go", "");
    like(&rig.wait(&reader), json!({"verified": true}));
    like(&rig.wait(&writer), json!({"changes": {"files": [], "commits": []}}));
}

#[test]
fn a_queued_cycle_outlasts_its_dispatcher() {
    let rig = Rig::new();
    let first = hold(&rig, &[]);
    let second = queue(&rig, &[], "another cycle is writing");
    rig.spine(&["steer", &second, "and this"]).exits(0);
    // As at a shutdown, and as at a crash.
    for signal in [Signal::TERM, Signal::KILL] {
        rig.kill("__dispatcher", signal);
        like(&rig.json(&["show", &second]), json!({"status": "queued"}));
    }
    rig.write("go", "");
    rig.wait(&first);
    like(
        &rig.wait(&second),
        json!({"status": "completed", "config": {"effective": {"sandbox": "danger-full-access"}}}),
    );
    has(rig.model.requests().last().unwrap(), &["and this"]);
}

#[test]
fn sixteen_cycles_in_worktrees_each_get_their_own_receipt() {
    let rig = Rig::new();
    // None ends until all have begun.
    let barrier = |n: usize| {
        format!(
            "echo {n} > file-{n}; touch ../../../at/{n}; until [ $(ls ../../../at | wc -l) = 16 ]; do sleep 1; done"
        )
    };
    std::fs::create_dir(rig.path("at")).unwrap();
    let start = |n: usize| {
        rig.write(&format!("job-{n}.sh"), &barrier(n));
        let command = format!("sh {}/job-{n}.sh", rig.root.display());
        let (agent, step) = match n % 2 {
            0 => ("codex", Step::tool("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))),
            _ => ("claude", Step::shell(command)),
        };
        rig.model.script_for(&format!("job <{n}>"), [step]);
        rig.detach(
            &format!("job <{n}>"),
            &["--agent", agent, "--worktree", "--add-dir", "../at", "--check", &format!("test -f file-{n}")],
        )
    };
    for (n, id) in (0..16).map(start).collect::<Vec<_>>().iter().enumerate() {
        let receipt = rig.wait(id);
        let cost = if n % 2 == 0 { 0.0094 } else { 0.00924 };
        like(
            &receipt,
            json!({"verified": true, "cost_usd": cost, "usage_complete": true, "changes": {"commits": [{"subject": format!("job <{n}>")}]}}),
        );
        assert_eq!(
            changed_paths(&receipt).into_iter().filter(|path| !path.starts_with('/')).collect::<Vec<_>>(),
            [format!("file-{n}")]
        );
        rig.sh(&format!("{} --no-edit", receipt["merge"].as_str().unwrap()));
    }
    rig.await_no_process();
    assert_eq!(rig.sh("git status --short; ls file-* | wc -l"), "16\n");
    rig.spine(&["worktrees", "--prune"]).exits(0);
    assert_eq!(rig.sh("git branch; git worktree list | wc -l; ls ../spine/worktrees"), "* main\n1\n");
}

#[test]
fn a_worktree_is_kept_for_as_long_as_it_holds_unmerged_work() {
    let rig = Rig::new();
    let count = || {
        rig.json(&["worktrees", "--prune"])
            .as_array()
            .unwrap()
            .iter()
            .filter(|worktree| worktree["removed"] == false)
            .count()
    };
    like(&rig.run(&["--worktree"]), json!({"merge": null}));
    assert_eq!(rig.json(&["worktrees"]), json!([]));

    // The conversation goes on in the same place, and a failed cycle's work is committed too.
    rig.model.script([Step::shell("touch a.txt")]);
    let receipt = rig.spine(&["continue", "last", "add a", "--check", "false", "--json"]).receipt();
    like(&receipt, json!({"reason": "check_failed", "changes": {"commits": [{"subject": "add a"}]}}));
    has(&rig.spine(&["show"]).stdout, &["its work so far is", "on spine/"]);
    assert_eq!((count(), rig.sh("ls; git status --short")), (1, "README.md\n".into()));

    let draft = format!("{}/draft", receipt["worktree"]["path"].as_str().unwrap());
    rig.sh(&format!("git merge {}; touch {draft}", receipt["commit"].as_str().unwrap()));
    assert_eq!(count(), 1);
    rig.sh(&format!("rm {draft}"));
    assert_eq!(count(), 0);
    rig.spine(&["run", "x", "--worktree", "--cwd", "../home"])
        .refused(&["--worktree needs a git repository"]);
}

#[test]
fn a_worktree_keeps_a_lost_cycles_work_and_an_earlier_cycles_ignored_files() {
    let rig = Rig::new();
    rig.sh("echo out > .gitignore; git add .; git commit -qm ignore");
    rig.model.script([Step::shell("touch out")]);
    let path =
        rig.run(&[&FULL[..], &["--worktree"]].concat())["worktree"]["path"].as_str().unwrap().to_owned();
    rig.json(&["continue", "last", "do nothing"]);
    assert_eq!(rig.sh(&format!("ls {path}")), "README.md\nout\n");

    rig.model.script([Step::shell(format!("touch a.txt {}; sleep 600", rig.text_path("started")))]);
    let runner = Running::spawn(&mut rig.command(&["continue", "last", "write"]));
    rig.await_file("started");
    runner.signal(Signal::KILL);
    runner.finish();
    let receipt = rig.json(&["show"]);
    like(&receipt, json!({"reason": "runner_lost", "changes": {"commits": [{"subject": "write"}]}}));
    assert_eq!(
        rig.sh(&format!("git merge -q {}; ls", receipt["commit"].as_str().unwrap())),
        "README.md\na.txt\n"
    );
}
