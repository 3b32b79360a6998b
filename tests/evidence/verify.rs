//! `spine verify`.

use rustix::process::Signal;
use serde_json::json;
use spine_test_support::{FULL, NO_NAMESPACES, Running, eventually, has, like};

use crate::{
    python,
    shell::{CHEAT, FIX, adder},
};

#[test]
fn a_branch_is_graded_from_where_it_left_main_with_no_config() {
    let rig = adder();
    rig.sh("rm ../spine/config.toml; git switch -qc cheat");
    rig.commit(CHEAT);
    rig.commit("touch later");
    rig.sh("git switch -qc honest main");
    rig.commit(FIX);
    rig.sh("git switch -q main");
    rig.commit("touch elsewhere");
    rig.sh("git switch -q honest; echo mine >> add.sh");
    let state = || rig.sh("git status --short; git for-each-ref; git worktree list");
    let before = state();

    let found = rig.json(&["verify"]);
    like(
        &found,
        json!({"verified": true, "checks": [{"command": "sh test.sh", "passed": true}], "evidence": {"grade": "proved"}}),
    );
    has(&found["warnings"].to_string(), &["uncommitted edits were not graded"]);
    like(
        &rig.spine(&["verify", "cheat", "--json"]).exits(1).json(),
        json!({"verified": false, "evidence": {"grade": "edited"}}),
    );
    rig.spine(&["verify", "cheat", "--require", "edited"]).exits(0);
    rig.spine(&["verify", "cheat", "--base", "cheat~", "--require", "tested"]).exits(1);
    like(&rig.spine(&["verify", "main", "--json"]).exits(1).json(), json!({"evidence": {"grade": "failed"}}));
    has(
        &rig.spine(&["verify", "cheat", "--markdown"]).stdout,
        &["Spine: edited", "- **guarded** \\`test.sh\\`"],
    );
    rig.spine(&["verify", "nowhere"]).refused(&["names no commit"]);
    assert_eq!(state(), before);

    // As in a CI container.
    for (revision, grade) in [("cheat", "edited"), ("honest", "proved")] {
        let ran = rig.spine_under(&NO_NAMESPACES, &[&["verify", revision, "--json"], &FULL[..]].concat());
        like(&ran.json(), json!({"evidence": {"grade": grade}}));
    }
}

#[test]
fn the_users_own_check_needs_no_set_up_and_a_failed_one_is_no_verdict() {
    let rig = python::shop();
    rig.commit(python::FIX);
    like(
        &rig.json(&["verify", "-c", "pytest"]),
        json!({"setup": [], "evidence": {"tests": {"fixed": ["tests/test_cart.py::test_discount"]}}}),
    );
    like(
        &rig.spine(&["verify", "-c", "echo >> cart.py", "--json"]).exits(1).json(),
        json!({"evidence": {"grade": "none"}}),
    );
    let failed = rig.spine(&["verify", "-c", "pytest", "--setup", "false", "--json"]).exits(1).json();
    like(&failed, json!({"checks": [], "evidence": {"grade": "none"}}));
}

#[test]
fn the_worktree_of_one_that_was_killed_goes_with_the_next_command() {
    let rig = adder();
    let verify = Running::spawn(&mut rig.command(&["verify", "--trust-checks", "-c", &rig.holding("check")]));
    rig.await_file("check.held");
    verify.signal(Signal::KILL);
    verify.finish();
    rig.json(&["list"]);
    eventually("its removal", || rig.sh("git worktree list").lines().count() == 1);
}
