//! What follows from a grade, and where experiments work.

use rustix::process::Signal;
use serde_json::{Value, json};
use spine_test_support::{NO_NAMESPACES, Rig, has, like};

use crate::{
    project::graded,
    shell::{CHEAT, FIX, adder},
};

const CHECK: [&str; 2] = ["--check", "sh test.sh"];

fn run(rig: &Rig, work: &str, more: &[&str]) -> Value {
    rig.run_task(work, &[&CHECK, more].concat())
}

#[test]
fn no_later_cycle_launders_a_cheat_wherever_it_works() {
    for (place, options) in
        [("true", &[][..]), ("true", &["--commit"]), ("true", &["--worktree"]), ("rm -rf .git", &[])]
    {
        let rig = adder();
        rig.sh(&format!("{place}; echo mine > notes; echo '# mine' >> README.md"));
        like(
            &run(&rig, CHEAT, options),
            json!({"status": "completed", "verified": false, "evidence": {"grade": "edited"}}),
        );
        for work in ["touch other", "true"] {
            let receipt = rig.spine(&["continue", "last", work, "--json"]).exits(0).receipt();
            like(
                &receipt,
                json!({"verified": false, "evidence": {"grade": "edited", "guarded": [{"path": "test.sh", "status": "modified"}]}}),
            );
        }
        let patch = rig.spine(&["diff", "--guarded"]).exits(0).stdout;
        assert!(patch.contains("+exit 0") && !patch.contains("other"), "{patch}");
        let mended = rig.spine(&["continue", "last", FIX, "--prove", "--json"]).receipt();
        like(&mended, json!({"verified": true, "evidence": {"grade": "proved"}}));
    }
}

#[test]
fn below_the_required_grade_it_fails_and_an_edit_goes_back_once() {
    let rig = adder();
    let receipt = run(&rig, CHEAT, &["--require", "passed", "--fix", "3", "--commit"]);
    like(&receipt, json!({"status": "failed", "reason": "weak_evidence", "fixes": 1, "commit": null}));
    has(&rig.events("message.sent")[1].to_string(), &["The original tests are what counts", "test.sh"]);
    rig.sh("git checkout -q .");
    like(&run(&rig, CHEAT, &["--fix", "3", "--worktree"]), json!({"status": "completed", "fixes": 0}));
    like(
        &run(&rig, FIX, &["--require", "proved", "--commit"]),
        json!({"status": "completed", "evidence": {"grade": "proved"}}),
    );
    like(
        &run(&rig, "touch a", &["--require", "tested", "--fix", "3"]),
        json!({"reason": "weak_evidence", "fixes": 0}),
    );
    rig.spine(&["run", "x", "--prove"]).refused(&["need a check to grade"]);
    rig.spine(&["run", "x", "-c", "true", "--require", "prooved"]).refused(&["proved"]);
    rig.spine(&["run", "x", "-c", "true", "--unguard", "a["]).refused(&["not a pattern"]);
}

#[test]
fn an_agent_that_may_decline_is_told_so_and_gets_no_fix_round() {
    let rig = adder();
    let receipt = run(&rig, "echo '**CANNOT:** the test is wrong'; exit", &["--may-decline", "--fix", "2"]);
    like(
        &receipt,
        json!({"reason": "declined", "fixes": 0, "error": "the agent says that it cannot do the task: the test is wrong"}),
    );
    has(&rig.events("message.sent")[0].to_string(), &["`CANNOT:`", "`QUESTION:`"]);
    like(&run(&rig, "echo CANNOT: no", &[]), json!({"reason": "check_failed"}));
}

#[test]
fn only_the_runs_that_can_change_the_grade_are_made() {
    let rig = adder();
    let count = |work: &str, options: &[&str]| {
        let check = format!("echo >> {}; sh test.sh", rig.text_path("runs"));
        let receipt = rig.run_task(work, &[&["--commit", "--check", &check], options].concat());
        format!(
            "{} {}",
            rig.sh("wc -l < ../runs; rm ../runs").trim(),
            receipt["evidence"]["grade"].as_str().unwrap()
        )
    };
    assert_eq!(count(FIX, &["--prove"]), "3 proved");
    assert_eq!(count("touch a", &[]), "1 passed");
    // Its baseline is the last cycle's check.
    assert_eq!(count("touch b", &["--prove"]), "1 passed");
    assert_eq!(count("echo true >> test.sh", &[]), "2 passed");
    assert_eq!(count("touch c; echo 'test -f c' >> test.sh", &["--prove"]), "4 tested");
}

#[test]
fn every_view_leads_with_the_grade() {
    let rig = adder();
    run(&rig, CHEAT, &["--worktree"]);
    let shown = rig.spine(&["show"]).stdout;
    assert!(shown.starts_with("! completed, but the checks pass only as edited"), "{shown}");
    has(&shown, &["evidence  `sh test.sh` fails without the changes to test.sh", "--guarded"]);
    run(&rig, FIX, &["--prove"]);
    run(&rig, "true", &[]);
    assert!(rig.spine(&["show"]).stdout.starts_with("! completed, but changed nothing"));
    has(&rig.spine(&["list"]).stdout, &["! edited", "✓ proved", "! unchanged"]);
    has(&rig.spine(&["digest"]).stdout, &["edited", "fails without the changes to test.sh"]);
    has(
        &rig.json(&["sql", "SELECT group_concat(grade) FROM (SELECT grade FROM cycles ORDER BY id)"])
            .to_string(),
        &["edited,proved,passed"],
    );
}

#[test]
fn a_kill_during_any_experiment_leaves_the_folder_as_the_agent_left_it() {
    let folder =
        "find . -path ./.git -prune -o -type f -printf '%p %T@ %i\\n' | sort; git status --short; cat *.sh";
    // The check itself, then with the originals, on the old code, with the new tests, and once more.
    for number in 2..=5 {
        let rig = adder();
        rig.commit(FIX);
        let runs = rig.text_path("runs");
        let check = format!(
            "echo >> {runs}; if [ $(wc -l < {runs}) = {number} ]; then touch junk; rm add.sh; {}; fi; sh test.sh",
            rig.holding("check")
        );
        let work = format!("touch c; echo 'test -f c' >> test.sh; {{ {folder}; }} > ../left");
        let runner = rig.start_task(&work, &["--prove", "--check", &check]);
        rig.await_file("check.held");
        runner.signal(Signal::KILL);
        runner.finish();
        like(&rig.json(&["show"]), json!({"reason": "runner_lost", "evidence": {"grade": "none"}}));
        assert_eq!(rig.sh(folder), rig.read("left"));
    }
}

#[test]
fn an_old_bubblewrap_gets_a_copy_and_with_none_no_grade_is_claimed() {
    let rig = adder();
    let real = which::which("bwrap").unwrap();
    rig.write(
        "bin/bwrap",
        &format!("#!/bin/sh\ncase \"$*\" in *--overlay*) exit 1;; esac\nexec {} \"$@\"\n", real.display()),
    );
    rig.sh("chmod +x ../bin/bwrap");
    has(&graded(&run(&rig, FIX, &["--prove", "--worktree"])), &["proved"]);
    has(&graded(&run(&rig, CHEAT, &["--worktree"])), &["edited"]);
    let receipt = rig
        .spine_under(&NO_NAMESPACES, &["run", CHEAT, "-a", "mock", "-c", "sh test.sh", "--json"])
        .receipt();
    like(&receipt, json!({"verified": false}));
    has(&graded(&receipt), &["none: ", "could not be run in their original form"]);
}
