//! `--commit`: where it goes, what it says, and what it refuses.

use serde_json::json;
use spine_test_support::{CONFINED, Rig, has, like, spine_program, warnings};

#[test]
fn a_queued_task_commits_on_the_branch_that_it_was_given_or_not_at_all() {
    let rig = Rig::mock();
    rig.sh("git switch -qc feature");
    rig.hold("first", &[]);
    let queued = rig.detach("touch a", &["--commit"]);
    rig.sh("git switch -q main");
    rig.release("first");
    let receipt = rig.wait(&queued);
    like(&receipt, json!({"reason": "commit_failed", "usage": {"calls": 0}}));
    has(receipt["error"].as_str().unwrap(), &["on feature", "now on main"]);

    let own_branch = rig.run_task("git switch -qc agents; touch b", &["--commit"]);
    has(&warnings(&own_branch), &["on the new branch agents"]);
    rig.sh("git switch -q --detach");
    has(&warnings(&rig.run_task("touch c", &["--commit"])), &["on no branch"]);
}

#[test]
fn a_repository_in_the_middle_of_something_is_refused_before_any_token() {
    let conflict =
        "git switch -qc other; echo 1 > README.md; git commit -qam 1; git switch -q main; echo 2 > README.md";
    let cases = [
        (format!("{conflict}; git commit -qam 2; ! git merge other"), "a merge is under way"),
        (format!("{conflict}; git stash -q; git switch -q other; ! git stash pop"), "unresolved conflicts"),
        ("git bisect start".to_owned(), "a bisect is under way"),
        ("touch .git/index.lock".to_owned(), "index.lock"),
    ];
    for (state, why) in cases {
        let rig = Rig::mock();
        rig.sh(&state);
        rig.start_task("touch a", &["--commit"]).finish().refused(&[why]);
        like(&rig.run_task("touch a", &["--worktree"]), json!({"changes": {"commits": [{}]}}));
    }
}

#[test]
fn a_commit_that_fails_is_not_verified_and_a_retry_makes_it() {
    let rig = Rig::mock();
    let receipt = rig.run_task("test -e a || touch a .git/index.lock", &["--commit", "--check", "test -e a"]);
    like(
        &receipt,
        json!({"reason": "commit_failed", "verified": false, "changes": {"files": [{"path": "a"}]}}),
    );
    rig.sh("rm .git/index.lock");
    like(&rig.json(&["retry", "last"]), json!({"verified": true, "changes": {"commits": [{}]}}));
}

#[test]
fn its_message_is_the_one_given_or_the_tasks_title() {
    let rig = Rig::mock();
    let message = |receipt: serde_json::Value| {
        rig.sh("git log -1 --format=%B").replace(receipt["id"].as_str().unwrap(), "ID")
    };
    assert_eq!(
        message(rig.run_task("touch a", &["--commit", "--message", "Add a\n\nWhy."])),
        "Add a\n\nWhy.\n\nSpine-Cycle: ID\n\n"
    );
    assert_eq!(
        message(rig.run_task("# Add the file b\ntouch b", &["--commit"])),
        "Add the file b\n\nThe task:\n\n    # Add the file b\n    touch b\n\nSpine-Cycle: ID\n\n"
    );
    rig.start_task("true", &["--message", "Nothing"]).finish().refused(&["Add --commit"]);
}

#[test]
fn hooks_that_were_not_run_are_named_and_can_be_a_check() {
    let rig = Rig::mock();
    rig.sh("printf '#!/bin/sh\\n! git diff --cached | grep TODO\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    has(
        &warnings(&rig.run_task("touch a", &["--commit"])),
        &["hooks were not run", "--check 'git hook run pre-commit'"],
    );
    let run = |text: &str| {
        rig.run_task(
            &format!("echo {text} > b"),
            &[&CONFINED[..], &["--worktree", "--check", "git hook run pre-commit"]].concat(),
        )
    };
    like(&run("TODO"), json!({"reason": "check_failed"}));
    like(&run("done"), json!({"verified": true, "warnings": []}));
}

#[test]
fn a_slow_filter_does_not_hold_up_a_timeout_or_a_cancel() {
    let rig = Rig::mock();
    rig.commit("echo '*.slow filter=slow' > .gitattributes; touch old.slow");
    rig.sh(&format!(
        "git config filter.slow.clean 'cat'; git config filter.slow.smudge '{}'",
        rig.holding("smudge")
    ));
    let checking_out = rig.detach("true", &["--worktree"]);
    rig.await_file("smudge.held");
    like(&rig.json(&["cancel", &checking_out]), json!({"status": "cancelled"}));
    assert_eq!(rig.sh("git branch --list 'spine/*'; ls ../spine/worktrees"), "");

    // The filter would never end.
    rig.sh(&format!(
        "git update-index -q --refresh; git config filter.slow.clean 'case %f in new*) {};; esac; cat'",
        rig.holding("clean")
    ));
    let receipt = rig.run_task("echo x > new.slow", &["--timeout", "3s"]);
    like(&receipt, json!({"reason": "timeout"}));
    has(&warnings(&receipt), &["not listed"]);
    assert_eq!(rig.read("repo/new.slow"), "x\n");
    rig.await_no_process();
}

#[test]
fn thousands_of_new_files_take_a_few_processes() {
    let rig = Rig::mock();
    let git = which::which("git").unwrap();
    rig.sh(&format!("rm ../bin/git; printf '#!/bin/sh\\necho >> {}\\nexec {} \"$@\"\\n' > ../bin/git; chmod +x ../bin/git", rig.text_path("calls"), git.display()));
    let receipt = rig.run_task(
        "mkdir many; cd many; for n in $(seq 5200); do echo $n > $n; done",
        &["--commit", "--check", "true"],
    );
    like(&receipt, json!({"verified": true, "warnings": []}));
    assert!(rig.read("calls").len() < 100, "{}", rig.read("calls").len());
    assert_eq!(rig.sh("git ls-files many | wc -l; git status --short; git fsck"), "5200\n");
}

#[test]
fn a_patch_that_is_not_utf8_applies_and_holds_no_secret() {
    let mut rig = Rig::mock();
    rig.variables.push(("MY_TOKEN", "s3cr3t-v4lue-9".to_owned()));
    let id = rig.run_task(r"printf 'caf\351\n' > a", &["--worktree"])["id"].take();
    for option in ["", "--branch"] {
        let spine = spine_program();
        assert_eq!(
            rig.sh(&format!("{spine} diff {id} {option} | git apply; od -An -tx1 a; rm a")),
            " 63 61 66 e9 0a\n"
        );
    }
    rig.run_task(r"printf '\351 %s\n' $MY_TOKEN > b", &["--worktree"]);
    let stored =
        [rig.spine(&["events", "--full"]).stdout, rig.spine(&["diff", "--branch", "--json"]).stdout].concat();
    assert!(stored.contains("patch_latin1") && !stored.contains("s3cr3t"));
}

#[test]
fn a_task_whose_text_is_lost_is_not_run_from_its_preview() {
    let rig = Rig::mock();
    rig.run_task(&format!("echo ran >> ../runs # {}", "long ".repeat(20_000)), &[]);
    rig.sh("rm -r ../spine/blobs/*");
    rig.spine(&["retry", "last"]).refused(&["not stored whole", "spine run"]);
    assert_eq!(rig.read("runs"), "ran\n");
}

#[test]
fn deleting_an_ignored_file_is_a_change() {
    let rig = Rig::mock();
    rig.commit("printf '.env\\nout\\n' > .gitignore");
    rig.sh("mkdir out; touch .env out/a");
    like(&rig.run_task("git clean -qfdx", &[]), json!({"changes": {"ignored_deleted": [".env", "out/"]}}));
    has(&rig.spine(&["show"]).stdout, &["only what git ignores", "deleted, and ignored by git: .env, out/"]);
}
