//! Receipts: checks decide, and the figures are exact.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, changed_paths, has, like};

#[test]
fn a_checked_cycle_is_verified_with_exact_figures() {
    let rig = Rig::new();
    rig.sh("echo mine >> README.md && echo draft > notes.txt");
    rig.model.script([Step::shell("echo hello > a.txt"), Step::say("Wrote a.txt.")]);
    let mut receipt = rig.run(&["--check", "test -f a.txt", "--effort", "high"]);
    assert_eq!(rig.json(&["show", "last"]), receipt);

    let times =
        ["queued_at", "started_at", "finished_at"].map(|key| receipt[key].as_str().unwrap().to_owned());
    assert!(
        times.is_sorted() && times.iter().all(|time| time.len() == "2026-01-01T00:00:00.000000Z".len()),
        "{times:?}"
    );
    for varying in
        ["id", "host", "trace_id", "root_span_id", "session_id", "queued_at", "started_at", "finished_at"]
    {
        assert!(receipt[varying].is_string(), "{varying}");
        receipt[varying] = json!("…");
    }
    receipt["checks"][0]["duration_ms"] = json!(0);
    insta::assert_snapshot!(format!("{receipt:#}").replace(&rig.text_path(""), "/"));
}

#[test]
fn all_done_with_a_failing_check_is_a_failure() {
    let rig = Rig::new();
    rig.model.script([Step::say("all done")]);
    like(
        &rig.run(&["--check", "echo no a.txt >&2; exit 3", "--check", "true", "--commit"]),
        json!({
            "status": "failed", "reason": "check_failed", "verified": false, "answer": "all done",
            "error": "the check `echo no a.txt >&2; exit 3` failed with exit 3: no a.txt",
            "checks": [{"passed": false, "exit_code": 3}, {"passed": true, "exit_code": 0}],
            "changes": {"commits": []},
        }),
    );
    has(&rig.spine(&["show", "--checks"]).stdout, &["\nno a.txt\n"]);
}

#[test]
fn a_read_then_a_denied_write_is_blocked() {
    let rig = Rig::new();
    rig.model.script([Step::shell("cat README.md"), Step::shell("echo x > a.txt"), Step::say("all done")]);
    like(
        &rig.run(&["--sandbox", "read-only"]),
        json!({"reason": "blocked", "tools": {"calls": 2, "failed": 0, "denied": 1}, "changes": {"files": []}}),
    );
}

#[test]
fn a_failed_command_or_a_denial_beside_real_work_is_not_blocked() {
    let rig = Rig::new();
    rig.model.script([Step::shell("exit 3"), Step::say("looked")]);
    like(
        &rig.run(&[]),
        json!({"status": "completed", "verified": false, "tools": {"calls": 1, "failed": 1, "denied": 0}}),
    );
    rig.model.script([Step::shell("touch ../outside"), Step::shell("touch a.txt")]);
    like(&rig.run(&[]), json!({"status": "completed", "tools": {"calls": 2, "failed": 0, "denied": 1}}));
}

#[test]
fn a_failing_check_goes_back_to_the_agent() {
    let rig = Rig::new();
    let fix = [Step::shell("touch ../outside"), Step::shell("touch b.txt"), Step::say("second")];
    rig.model.script([Step::shell("touch a.txt"), Step::say("first")].into_iter().chain(fix));
    let receipt = rig.run(&["--check", "date > report.txt; ls b.txt", "--fix", "3"]);
    // The second turn is a resumed thread: its sandbox, its denials and its own share of the totals.
    like(
        &receipt,
        json!({"verified": true, "fixes": 1, "answer": "second", "checks": [{"passed": true}], "usage_complete": true,
               "tools": {"calls": 3, "denied": 1}, "usage": {"calls": 5, "input": 3000}, "cost_usd": 0.0235}),
    );
    assert_eq!(changed_paths(&receipt), ["a.txt", "b.txt"], "what the check wrote is not the agent's work");
    has(&rig.model.requests()[2], &["the task", "cannot access 'b.txt'"]);
    assert_eq!(rig.events("agent.configured").len(), 2);
}

#[test]
fn fixing_stops_after_its_limit() {
    let rig = Rig::new();
    like(
        &rig.run(&[&FULL[..], &["--check", "false", "--fix", "2"]].concat()),
        json!({"reason": "check_failed", "fixes": 2, "usage": {"calls": 3}}),
    );
}

#[test]
fn spine_commits_what_a_sandboxed_agent_cannot() {
    let rig = Rig::new();
    rig.sh("echo mine >> README.md");
    rig.model.script([Step::shell("echo x > a.txt; git add a.txt && git commit -m mine")]);
    let receipt = rig.run(&["--commit"]);
    like(
        &receipt,
        json!({"tools": {"denied": 1}, "changes": {"commits": [{"id": rig.sh("git rev-parse HEAD").trim(), "subject": "the task"}]}}),
    );
    assert_eq!(rig.sh("git show --name-only --format= && git status --short"), "a.txt\n M README.md\n");
}

#[test]
fn what_is_committed_is_what_passed() {
    let rig = Rig::new();
    rig.model.script([Step::shell("echo bad > a.txt"), Step::say("first"), Step::shell("echo ok >> lock")]);
    let checks =
        ["--check", "sed -i s/bad/good/ a.txt; date > report", "--check", "touch lock; grep -q ok lock"];
    like(
        &rig.run(&[&FULL[..], &checks, &["--commit", "--fix", "1"]].concat()),
        json!({"verified": true, "warnings": []}),
    );
    assert_eq!(rig.sh("git show HEAD:a.txt HEAD:lock; git status --short"), "good\nok\n?? report\n");
}

#[test]
fn the_agents_own_files_are_not_its_work() {
    let rig = Rig::new();
    rig.model.script([Step::shell("touch a.txt")]);
    assert_eq!(changed_paths(&rig.run(&["--cwd", "../home"])), ["a.txt"]);
}

#[test]
fn an_agents_own_commits_are_listed() {
    let rig = Rig::new();
    rig.model.script([Step::shell("echo x > a.txt; git add . && git commit -m 'Add a'")]);
    like(
        &rig.run(&FULL),
        json!({"changes": {"files": [{"path": "a.txt"}], "commits": [{"subject": "Add a"}]}, "enforced_by": null}),
    );
}

#[test]
fn changes_are_listed_outside_a_repository() {
    let rig = Rig::new();
    rig.write("plain/old.txt", "old\n");
    rig.write("plain/kept.txt", "kept\n");
    rig.model.script([Step::shell("echo new > new.txt; rm old.txt")]);
    let files = json!([{"path": "new.txt", "status": "added", "added": 1}, {"path": "old.txt", "status": "deleted", "removed": 1}]);
    like(&rig.run(&["--cwd", "../plain"]), json!({"changes": {"files": files}}));
    assert_eq!(rig.sh("ls -A ../plain"), "kept.txt\nnew.txt\n");
}

#[test]
fn an_unknown_model_is_unpriced_and_its_budget_says_so() {
    let rig = Rig::new();
    let receipt = rig.run(&[&FULL[..], &["--model", "no-such-model", "--budget", "1"]].concat());
    like(
        &receipt,
        json!({"status": "completed", "model": "no-such-model", "cost_usd": null, "unpriced_calls": 1}),
    );
    has(&receipt["warnings"].to_string(), &["the budget cannot see some calls"]);
}

#[test]
fn the_task_comes_from_a_file_or_standard_input() {
    let rig = Rig::new();
    rig.write("spec.md", "\u{feff}# Spec\r\nDo `it` $(now)");
    like(&rig.json(&["run", "--file", "../spec.md"]), json!({"prompt": "# Spec\r\nDo `it` $(now)"}));
    like(
        &rig.spine_under(&["sh", "-c", r#"echo piped | "$@""#, "sh"], &["run", "-", "--json"]).receipt(),
        json!({"prompt": "piped\n"}),
    );
}

#[test]
fn cycles_in_many_processes_share_one_timeline() {
    let rig = Rig::new();
    let start = |n: usize| {
        rig.write(&format!("folder-{n}/seed"), "");
        rig.model.script_for(&format!("folder-{n}"), [Step::shell(format!("touch made-{n}"))]);
        rig.start(&[&FULL[..], &["--cwd", &format!("../folder-{n}")]].concat())
    };
    for (n, running) in (0..5).map(|n| (n, start(n))).collect::<Vec<_>>() {
        like(
            &running.finish().receipt(),
            json!({"changes": {"files": [{"path": format!("made-{n}")}]}, "cost_usd": 0.0094}),
        );
    }
    assert_eq!(rig.json(&["list"]).as_array().unwrap().len(), 5);
}
