//! A worktree's branch, its submodules, and the command that merges it.

use std::path::Path;

use serde_json::{Value, json};
use spine_test_support::{CONFINED, Rig, changed_paths, has, like, warnings};

fn merge(rig: &Rig, receipt: &Value) {
    rig.sh(receipt["merge"].as_str().unwrap());
}

fn id(receipt: &Value) -> &str {
    receipt["id"].as_str().unwrap()
}

#[test]
fn the_merge_command_brings_only_its_own_commit_and_goes_when_it_is_of_no_use() {
    let rig = Rig::mock();
    let good = rig.run_task("touch good", &["--worktree", "--check", "test ! -e bad"]);
    let bad = rig.spine(&["continue", "last", "touch bad", "--json"]).receipt();
    like(
        &bad,
        json!({"reason": "check_failed", "merge": null, "commit": bad["changes"]["commits"][0]["id"]}),
    );
    has(&rig.spine(&["show"]).stdout, &["its work so far", good["worktree"]["branch"].as_str().unwrap()]);
    assert_eq!(changed_paths(&json!({"changes": rig.json(&["diff", "--branch"])})), ["bad", "good"]);
    assert_eq!(changed_paths(&json!({"changes": rig.json(&["diff"])})), ["bad"]);

    merge(&rig, &rig.json(&["show", id(&good)]));
    assert_eq!(rig.sh("ls"), "README.md\ngood\n");
    like(&rig.json(&["show", id(&good)]), json!({"merge": null}));
    rig.run_task("true", &[]);
    rig.spine(&["diff", "--branch"]).refused(&["no branch of its own"]);
}

#[test]
fn a_conversation_goes_on_with_its_work_after_a_merge_and_a_prune() {
    let rig = Rig::mock();
    let first = rig.run_task("touch first", &["--worktree"]);
    merge(&rig, &first);
    rig.commit("touch users");
    like(&rig.json(&["worktrees", "--prune"]), json!([{"removed": true}]));
    let second = rig.json(&["continue", id(&first), "touch second; echo *"]);
    like(&second, json!({"answer": "README.md first second users"}));
    assert_eq!(changed_paths(&json!({"changes": rig.json(&["diff", "--branch"])})), ["second"]);

    // Removed by hand, and never merged.
    let (path, branch) =
        (second["worktree"]["path"].as_str().unwrap(), second["worktree"]["branch"].as_str().unwrap());
    rig.sh(&format!("git worktree remove {path}; git branch -qD {branch}"));
    like(&rig.json(&["show", id(&second)]), json!({"merge": null}));
    like(&rig.json(&["continue", id(&second), "echo *"]), json!({"answer": "README.md first second users"}));
}

#[test]
fn work_on_a_branch_of_the_agents_own_is_merged_all_the_same() {
    let rig = Rig::mock();
    merge(&rig, &rig.run_task("git switch -qc feature && touch a", &["--worktree", "--check", "test -e a"]));
    assert!(rig.path("repo/a").exists());
}

#[test]
fn a_branch_that_exists_is_never_taken_over_and_a_failed_checkout_leaves_none() {
    let rig = Rig::mock_with("[cycles]\nmax_running = 1\n");
    rig.hold("first", &[]);
    let queued = rig.detach("touch a", &["--worktree"]);
    rig.sh(&format!("git branch spine/{}", &queued[20..]));
    rig.release("first");
    has(rig.wait(&queued)["error"].as_str().unwrap(), &["already exists"]);
    assert_eq!(rig.sh(&format!("git rev-list --all --count; git branch -qD spine/{}", &queued[20..])), "1\n");

    rig.sh("git config filter.lock.smudge false; git config filter.lock.clean cat; git config filter.lock.required true");
    rig.commit("echo 'secret filter=lock' > .gitattributes; echo x > secret");
    like(&rig.run_task("true", &["--worktree"]), json!({"status": "failed", "usage": {"calls": 0}}));
    assert_eq!(
        rig.sh("git branch --list 'spine/*'; ls ../spine/worktrees; git worktree list | wc -l"),
        "1\n"
    );
}

#[test]
fn submodules_are_there_and_what_is_written_in_them_is_listed_and_kept() {
    let rig = Rig::mock();
    rig.commit("git clone -q . ../lib; for name in lib absent; do git -c protocol.file.allow=always submodule -q add ../lib $name; done");
    rig.sh("git submodule -q deinit absent; rm -rf ../lib");
    let config = rig.read("repo/.git/config");
    let untouched = rig.run_task("true", &["--worktree", "--check", "test -f lib/README.md"]);
    like(&untouched, json!({"verified": true}));
    has(&warnings(&untouched), &["the submodule absent is empty"]);
    assert_eq!((rig.json(&["worktrees"]), rig.read("repo/.git/config")), (json!([]), config));

    for file in ["lib/new", "absent/new"] {
        let receipt =
            rig.run_task(&format!("touch {file}"), &["--worktree", "--check", &format!("test -f {file}")]);
        like(&receipt, json!({"reason": "check_failed", "changes": {"files": [{"path": file}]}}));
        has(&warnings(&receipt), &["not committed: it is a submodule"]);
        rig.spine(&["worktrees", "--prune"]).exits(0);
        assert!(Path::new(receipt["worktree"]["path"].as_str().unwrap()).join(file).exists());
    }
}

#[test]
fn an_editable_install_of_the_main_checkout_does_not_stand_in_for_the_worktree() {
    let mut rig = Rig::mock();
    rig.commit("mkdir src; echo 'VALUE = 1' > src/shop.py; printf '.venv\\n__pycache__\\n' > .gitignore");
    rig.sh(
        "python3 -m venv --without-pip .venv; echo $PWD/src > $(echo .venv/lib/*/site-packages)/_shop.pth",
    );
    let venv = rig.text_path("repo/.venv");
    rig.variables.push(("VIRTUAL_ENV", venv.clone()));
    let check = format!("{venv}/bin/python -c 'import shop; assert shop.VALUE == 1'");
    for sandbox in [&[][..], &CONFINED] {
        let run = |work: &str| rig.run_task(work, &[sandbox, &["--worktree", "--check", &check]].concat());
        like(&run("touch other"), json!({"verified": true}));
        let broken = run(&format!(
            "echo 'VALUE = 22' > src/shop.py; {venv}/bin/python -c 'import shop; print(shop.VALUE)'"
        ));
        like(&broken, json!({"reason": "check_failed", "answer": "22"}));
        like(&run("mv src/shop.py src/moved.py"), json!({"verified": false}));
    }
}
