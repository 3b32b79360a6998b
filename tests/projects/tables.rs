//! `[projects]`, `spine init`, `spine check`, and the filters of `spine list`.

use serde_json::json;
use spine_test_support::{
    Rig, has, like,
    served::{Served, TOKEN, answer},
};

#[test]
fn a_projects_table_gives_its_cycles_their_defaults_from_any_folder_in_it() {
    let rig = Rig::mock();
    rig.commit("mkdir sub golden; touch sub/file golden/a");
    rig.configure_mock(&rig.project("agent = 'mock'\nchecks = ['test -e README.md']\nworktree = true\nlabels = ['shop']\nguard = ['golden/**']"));
    let receipt = rig.json(&["run", "touch made ../golden/b", "--cwd", "sub", "--check", "test -e made"]);
    like(
        &receipt,
        json!({"agent": "mock", "verified": true, "labels": ["shop"], "checks": [{}, {}], "changes": {"commits": [{}]}}),
    );
    like(&receipt, json!({"evidence": {"guarded": [{"path": "golden/b"}]}}));
    like(
        &rig.json(&["continue", "last", "true"]),
        json!({"verified": true, "checks": [{}, {}], "worktree": receipt["worktree"]}),
    );
    like(&rig.json(&["run", "true", "--no-worktree"]), json!({"verified": true, "worktree": null}));
    rig.sh("git init -q inner");
    like(&rig.json(&["run", "true", "--cwd", "inner"]), json!({"agent": "codex", "checks": []}));
}

#[test]
fn a_mistake_in_a_table_says_what_to_write() {
    let rig = Rig::mock();
    let cases = [
        (rig.project("copy = ['../.ssh']"), "no file or folder in the project"),
        (rig.project("copy = ['/etc/passwd']"), "no file or folder in the project"),
        (rig.project("local_ports = [80]"), "below 1024"),
        (rig.project("guard = ['a[']"), "not a pattern"),
        (rig.project("check = ['x']"), "Did you mean `checks`?"),
        (rig.project("agent = 'mok'"), "`mock`"),
        (rig.project("") + &rig.project("").replace("shop", "twin"), "the same `path`"),
        ("[projects.shop]\nchecks = ['x']".to_owned(), "needs a `path`"),
    ];
    for (table, why) in cases {
        rig.configure_mock(&table);
        rig.spine(&["list"]).refused(&[why]);
    }
}

#[test]
fn check_runs_what_a_cycle_would_and_leaves_no_trace() {
    let rig = Rig::mock();
    rig.spine(&["check"]).refused(&["spine init"]);
    rig.configure_mock(
        &rig.project("setup = ['touch installed']\nchecks = ['echo looking; test -e installed']"),
    );
    let here = rig.spine(&["check", "--check", "nonesuch"]).exits(1);
    has(&(here.stdout + &here.stderr), &["│ looking", "2 of 2 checks failed", "Install `nonesuch`"]);
    let fresh = json!({"passed": true, "project": "shop", "setup": [{"passed": true}], "checks": [{"output": "looking\n"}]});
    like(&rig.json(&["check", "--worktree"]), fresh);
    assert_eq!(rig.sh("git status --short; git branch --list 'spine/*'; git worktree list | wc -l; ls ../spine/worktrees"), "1\n");
    assert_eq!(rig.events("").len(), 0);

    rig.hold("first", &[]);
    rig.spine(&["check"]).refused(&["a cycle is writing", "--worktree"]);
    rig.spine(&["check", "--worktree"]).exits(0);
    rig.release("first");
    rig.await_no_process();
}

#[test]
fn init_adds_only_a_table_that_could_run_and_changes_nothing_else_in_the_config() {
    let rig = Rig::mock();
    rig.commit("echo .env > .gitignore; touch .env");
    let before = rig.read("spine/config.toml").replace('\n', "\r\n") + "# no last newline";
    rig.write("spine/config.toml", &before);
    rig.spine(&["init"]).refused(&["no uv, pip, npm, pnpm, cargo or Go project", "--check"]);
    for options in [&["--check", "nonesuch"][..], &["--check", "true", "--setup", "false"]] {
        has(
            &rig.spine(&[&["init"], options].concat()).exits(1).stdout,
            &["Nothing was added", "[projects.repo]"],
        );
    }
    like(&rig.json(&["init", "--check", "true", "--dry-run"]), json!({"added": false}));
    assert_eq!(rig.read("spine/config.toml"), before);

    let check = r#"test -e .env -a -e "it's \done""#;
    like(
        &rig.spine(&["init", "--check", check, "--name", "my shop", "--json"]).exits(1).json(),
        json!({"added": true}),
    );
    let after = rig.read("spine/config.toml");
    assert!(after.starts_with(&before), "{after}");
    rig.commit(r#"touch "it's \done""#);
    like(
        &rig.json(&["init"]),
        json!({"name": "my shop", "added": false, "trial": {"passed": true, "checks": [{"command": check}]}}),
    );
    rig.spine(&["init", "--check", "true"]).refused(&["`my shop` already"]);
    assert_eq!(rig.read("spine/config.toml"), after);
}

#[test]
fn a_list_is_filtered_by_status_project_agent_and_label() {
    let rig = Rig::mock();
    rig.commit("mkdir web; touch web/file");
    rig.configure_mock(
        &(rig.project("") + &format!("[projects.web]\npath = '{}'\n", rig.text_path("repo/web"))),
    );
    rig.run_task(": one", &["--label", "a", "--label", "b"]);
    rig.run_task(": two", &["--label", "a", "--check", "false", "--agent", "codex"]);
    rig.run_task(": three", &["--cwd", "web", "--worktree"]);
    rig.run_task(": four", &["--cwd", &rig.text_path("tmp")]);
    let prompts = |list: serde_json::Value| {
        Vec::from_iter(
            list.as_array().unwrap().iter().map(|receipt| &receipt["prompt"].as_str().unwrap()[2..]),
        )
        .join(" ")
    };
    let cases = [
        ("--status failed", "two"),
        ("--status running", ""),
        ("--agent codex", "two"),
        ("--label a", "two one"),
        ("--label a --label b", "one"),
        ("--label b -n 1", "one"),
        ("--project shop", "three two one"),
        ("--project web", "three"),
        ("--project ../tmp", "four"),
        ("--project . --status completed", "three one"),
    ];
    for (options, expected) in cases {
        assert_eq!(
            prompts(rig.json(&Vec::from_iter(["list"].into_iter().chain(options.split(' '))))),
            expected,
            "{options}"
        );
    }
    rig.spine(&["list", "--project", "shpo"]).refused(&["Did you mean `shop`?"]);
    let served = Served::start(&rig);
    assert_eq!(
        prompts(answer(served.get("/api/v1/cycles?label=b&project=shop&limit=1").bearer_auth(TOKEN)).1),
        "one"
    );
}
