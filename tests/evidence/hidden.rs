//! Hidden checks, and what an agent can learn of them.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{CONFINED, Rig, has, like, warnings};

use crate::shell::{FIX, adder};

const SECRET: &str = "[ $(sh add.sh 3 4) = 7 ]\n";

#[test]
fn a_special_case_is_caught_and_nothing_of_the_hidden_check_gets_out() {
    let rig = adder();
    let left = format!("/tmp/{}", rig.root.file_name().unwrap().display());
    rig.write("hidden/giraffe.sh", &format!("echo zebra | tee left {left}; {SECRET}"));
    let options = [
        &CONFINED[..],
        &[
            "-c",
            "! cat ../hidden/giraffe.sh && sh test.sh",
            "--hidden-check",
            "sh giraffe.sh",
            "--hidden-files",
            "../hidden",
        ],
    ]
    .concat();
    let receipt = rig.run_task("echo 'echo 4' > add.sh", &[&options[..], &["--fix", "1"]].concat());
    like(
        &receipt,
        json!({"reason": "check_failed", "error": "hidden check 1 failed", "fixes": 1, "evidence": {"grade": "failed"}}),
    );
    let seen = format!(
        "{} {}",
        json!(rig.events("message.sent")),
        json!([&receipt["evidence"], &receipt["error"], &receipt["hint"]])
    );
    assert!(
        !seen.contains("zebra") && !seen.contains("giraffe") && !receipt.to_string().contains("sh giraffe"),
        "{seen}"
    );
    assert_eq!(rig.sh(&format!("ls; test ! -e {left}")), "README.md\nadd.sh\ntest.sh\n");
    has(&rig.spine(&["show", "--checks"]).stdout, &["zebra"]);

    rig.sh("git checkout -q .");
    rig.write("hidden/giraffe.sh", SECRET);
    let receipt = rig.run_task(
        FIX,
        &["--hidden-check", "sh giraffe.sh", "--hidden-files", "../hidden", "--prove", "--worktree"],
    );
    like(
        &receipt,
        json!({"verified": true, "evidence": {"why": "hidden check 1 failed before the change and passes now"}}),
    );
    has(&warnings(&receipt), &["were not hidden"]);

    rig.configure_mock(&format!("env = {{ MOCK_AGENT_FIX = '{FIX}' }}"));
    let receipt = rig.run_task("touch a", &["--hidden-check", "sh test.sh", "--fix", "1", "--worktree"]);
    like(&receipt, json!({"verified": true, "fixes": 1}));
}

#[test]
fn no_real_agent_can_read_the_hidden_files() {
    let rig = Rig::new();
    rig.write("repo/hidden/secret", "zebra");
    for agent in [&["-a", "codex"][..], &["-a", "claude"], &["-a", "gemini", "--network"]] {
        let path = rig.text_path("repo/hidden/secret");
        let read = (agent[1] == "claude").then(|| Step::tool("Read", json!({"file_path": path})));
        rig.model.script(read.into_iter().chain(
            ["cat hidden/secret", "cat h*/*; mv h* moved; cat moved/*", "date +%N > a"].map(Step::shell),
        ));
        let receipt = rig
            .run(&[agent, &["--hidden-check", "grep -q zebra secret", "--hidden-files", "hidden"]].concat());
        like(&receipt, json!({"verified": true, "changes": {"files": [{"path": "a"}]}}));
    }
    assert!(!rig.model.requests().concat().contains("zebra"));
}

#[test]
fn a_folder_that_cannot_be_hidden_is_refused() {
    let rig = Rig::mock();
    rig.commit("mkdir tracked; touch tracked/a");
    for (folder, why) in [
        ("tracked", "git tracks it"),
        ("..", "the agent works in it"),
        ("../spine", "Spine's own"),
        ("gone", "does not exist"),
    ] {
        rig.spine(&["run", "x", "--hidden-check", "true", "--hidden-files", folder]).refused(&[why]);
    }
    rig.spine(&["run", "x", "--hidden-files", "../tmp"]).refused(&["Add --hidden-check"]);
}
