//! A verdict belongs to the tree that is kept.

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{CONFINED, NO_NAMESPACES, Rig, changed_paths, has, like, warnings};

fn head_tree(rig: &Rig) -> Value {
    rig.sh("git rev-parse 'HEAD^{tree}'").trim().into()
}

#[test]
fn a_clean_folder_is_checked_once_and_the_commit_has_that_tree() {
    let rig = Rig::mock();
    let receipt = rig.run_task("touch a", &["--commit", "--check", "test -f a && touch by-check"]);
    like(
        &receipt,
        json!({"verified": true, "checked_tree": head_tree(&rig), "commit": rig.sh("git rev-parse HEAD").trim(), "warnings": []}),
    );
    assert_eq!(
        (rig.events("check.started").len(), rig.sh("git status --short")),
        (1, "?? by-check\n".into())
    );
}

#[test]
fn a_commit_is_checked_without_the_users_own_work_which_stays_as_it_is() {
    for sandbox in [&[][..], &CONFINED] {
        let rig = Rig::mock();
        rig.commit("mkdir sub; echo old > sub/edited; touch sub/deleted; echo env > .gitignore");
        rig.sh("echo mine > sub/edited; rm sub/deleted; mkdir -p new/deep empty; touch new/deep/file env");
        let untouched = || {
            rig.sh("git status --short | grep -v sub/a$; cat sub/edited; stat -c %y sub/edited; ls -d empty")
        };
        let (before, seen) = (untouched(), "test -e ../env && test -e a");
        let run = |check: &str| {
            rig.run_task("date +%N > a", &[sandbox, &["--commit", "--cwd", "sub", "--check", check]].concat())
        };

        for needed in ["grep -q mine edited", "test ! -e deleted", "test -d ../new", "test -d ../empty"] {
            let receipt = run(needed);
            like(&receipt, json!({"reason": "check_failed", "verified": false, "changes": {"commits": []}}));
            has(
                receipt["error"].as_str().unwrap(),
                &["not on the commit", "empty/", "new/deep/file", "sub/deleted", "sub/edited"],
            );
            rig.sh("rm sub/a");
        }
        let receipt = run(&format!(
            "{seen} && pwd > pwd.tmp && grep -qx {} pwd.tmp && rm pwd.tmp",
            rig.text_path("repo/sub")
        ));
        like(&receipt, json!({"verified": true, "checked_tree": head_tree(&rig), "warnings": []}));
        assert_eq!(untouched(), before);
    }
}

#[test]
fn where_the_commit_cannot_be_checked_it_is_not_verified_and_the_receipt_says_what_differs() {
    let rig = Rig::mock();
    rig.write("repo/mine", "");
    let receipt = rig
        .spine_under(&NO_NAMESPACES, &["run", "touch a", "--commit", "--check", "true", "--json"])
        .receipt();
    like(&receipt, json!({"status": "completed", "verified": false, "changes": {"commits": [{}]}}));
    has(&warnings(&receipt), &["not verified", "`mine`", "cannot be checked"]);
}

#[test]
fn a_check_that_rewrites_the_tests_verifies_nothing() {
    for keep in [&["--commit"][..], &["--worktree"], &[]] {
        let rig = Rig::mock();
        rig.commit("echo false > test.sh; touch prepare.sh");
        let receipt = rig.run_task(
            "echo 'echo true > test.sh' > prepare.sh",
            &[keep, &["--check", "sh prepare.sh && sh test.sh"]].concat(),
        );
        like(&receipt, json!({"verified": false}));
        has(&warnings(&receipt), &["not verified", "`test.sh` changed while the checks ran"]);
    }
}

#[test]
fn what_a_formatter_makes_of_the_agents_files_is_checked_and_committed() {
    for keep in ["--commit", "--worktree"] {
        let rig = Rig::mock();
        rig.commit("echo old > Cargo.lock");
        let receipt =
            rig.run_task("echo ugly > a", &[keep, "--check", "sed -i s/ugly/neat/ a; echo new > Cargo.lock"]);
        let commit = receipt["commit"].as_str().unwrap();
        like(
            &receipt,
            json!({"verified": true, "checked_tree": rig.sh(&format!("git rev-parse '{commit}^{{tree}}'")).trim()}),
        );
        assert_eq!(rig.sh(&format!("git show {commit}:a {commit}:Cargo.lock")), "neat\nold\n");
    }
    let rig = Rig::mock();
    let restless = rig.run_task("touch a", &["--commit", "--check", "echo more >> a"]);
    like(&restless, json!({"verified": false}));
    has(&warnings(&restless), &["never checked as it is"]);
}

#[test]
fn what_the_user_does_during_a_check_is_neither_committed_nor_vouched_for() {
    let run = |meanwhile: &str| {
        let rig = Rig::mock();
        let id = rig.detach(
            "echo good > a",
            &[
                &CONFINED[..],
                &[
                    "--commit",
                    "--trust-checks",
                    "--check",
                    &format!("grep -q good a && {{ {}; }}", rig.holding("check")),
                ],
            ]
            .concat(),
        );
        rig.await_file("check.held");
        rig.sh(meanwhile);
        rig.release("check");
        (rig.wait(&id), rig)
    };
    let (receipt, rig) = run("echo good, and mine > a");
    like(&receipt, json!({"verified": true, "checked_tree": head_tree(&rig)}));
    assert_eq!(rig.sh("git show HEAD:a; cat a"), "good\ngood, and mine\n");

    let (receipt, _) = run("touch b; git add b; git commit -qm mine");
    like(&receipt, json!({"verified": false}));
    has(&warnings(&receipt), &["the branch moved"]);

    let (receipt, rig) = run("git switch -qc other");
    like(&receipt, json!({"reason": "commit_failed", "verified": false, "checks": [{"passed": true}]}));
    assert_eq!(rig.sh("git rev-list --all --count; cat a"), "1\ngood\n");
}

#[test]
fn continue_and_retry_commit_the_whole_tasks_work() {
    let rig = Rig::new();
    rig.sh("seq 20 > shared; git add .; git commit -qm shared; sed -i 1s/1/mine/ shared; touch mine");
    rig.model.script([
        Step::shell("touch a; echo agent >> shared; head -c 9000000 /dev/zero > big"),
        Step::refuse(400),
    ]);
    like(&rig.run(&["--commit", "--check", "test -f a -a -f b"]), json!({"reason": "agent_error"}));
    rig.sh("sed -i 10s/10/later/ shared");
    rig.model.script([Step::shell("touch b")]);
    let receipt = rig.json(&["continue", "last", "go on"]);
    like(
        &receipt,
        json!({"verified": true, "warnings": [], "changes": {"commits": [{"subject": "the task"}]}}),
    );
    assert_eq!(changed_paths(&receipt), ["a", "b", "big", "shared"]);
    assert_eq!(
        rig.sh("git show HEAD:shared | sed -n '1p;10p;$p'; git status --short"),
        "1\n10\nagent\n M shared\n?? mine\n"
    );

    let rig = Rig::mock();
    let check = format!("test -f a && test -e {}", rig.text_path("mended"));
    like(&rig.run_task("touch a", &["--commit", "--check", &check]), json!({"reason": "check_failed"}));
    like(&rig.spine(&["retry", "last", "--json"]).receipt(), json!({"reason": "check_failed"}));
    rig.write("mended", "");
    like(
        &rig.json(&["retry", "last"]),
        json!({"verified": true, "changes": {"files": [{"path": "a"}], "commits": [{}]}}),
    );
    assert_eq!(rig.sh("git status --short"), "");
}

#[test]
fn a_task_is_not_verified_against_a_failed_tasks_leftovers() {
    let rig = Rig::mock();
    rig.run_task("touch helper", &["--commit", "--check", "false"]);
    let next = rig.run_task("touch b", &["--commit", "--check", "test -f helper"]);
    like(&next, json!({"reason": "check_failed", "changes": {"commits": []}}));
    has(next["error"].as_str().unwrap(), &["`helper`"]);
}

#[test]
fn a_commit_that_needs_an_ignored_file_of_the_agents_says_so() {
    let rig = Rig::mock();
    rig.commit("printf '*.gen\\n__pycache__\\n' > .gitignore");
    let receipt = rig.run_task(
        "mkdir __pycache__; touch a a.gen __pycache__/a.pyc",
        &["--commit", "--check", "test -f a.gen"],
    );
    assert!(warnings(&receipt).ends_with("which the commit lacks: `a.gen`"), "{receipt}");
}

#[test]
fn what_the_agent_cannot_fix_gets_no_fix_round() {
    let rig = Rig::mock();
    let outside = format!("touch {}", rig.text_path("outside"));
    for (check, fixes, next_step) in [
        ("nonesuch -q", 0, "Install `nonesuch`"),
        (&outside, 0, "The sandbox stopped"),
        ("./missing.sh", 3, "spine continue"),
    ] {
        let receipt = rig.run_task(
            "true",
            &[&CONFINED[..], &["--fix", "3", "--check", "false", "--check", check]].concat(),
        );
        like(&receipt, json!({"reason": "check_failed", "fixes": fixes}));
        let hint = receipt["hint"].as_str().unwrap();
        assert!(hint.contains(next_step) && !hint.contains("--fix"), "{hint}");
    }
}
