//! Bad input gets its cause and the next step. Nothing hangs, and nothing recorded is lost.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{FULL, Ran, Rig, has, like, spine_program};

#[test]
fn a_bad_request_is_refused_and_leaves_no_cycle() {
    let rig = Rig::new();
    rig.write("plain/file", "");
    let cases: [(&[&str], &[&str]); 14] = [
        (&["run", " \n"], &["the prompt is empty"]),
        (&["run"], &["the prompt is empty"]),
        (&["run", "--file", "nope.md"], &["cannot read nope.md", "exists"]),
        (&["run", "--file", "/dev/zero"], &["over the limit of 1 MiB"]),
        (&["run", "x", "--agent", "codx"], &["unknown agent", "did you mean `codex`?"]),
        (&["run", "x", "--cwd", "nope"], &["nope does not exist", "--cwd"]),
        (&["run", "x", "--add-dir", "README.md"], &["is not a folder"]),
        (&["run", "x", "--cwd", "../spine"], &["holds Spine's own files"]),
        (&["run", "x", "--sandbox", "readOnly"], &["did you mean `read-only`?"]),
        (&["run", "x", "--timeout", "soon"], &["not a duration"]),
        (&["run", "x", "--fix", "1"], &["Add --check"]),
        (&["run", "x", "--check", ""], &["would always pass"]),
        (&["run", "x", "--commit", "--cwd", "../plain"], &["--commit needs a git repository"]),
        (&["show", "last"], &["no cycles yet"]),
    ];
    for (args, phrases) in cases {
        rig.spine(args).refused(phrases);
    }
    assert_eq!((rig.events("").len(), rig.model.requests().len()), (0, 0));
}

#[test]
fn a_missing_agent_says_how_to_get_one() {
    let (rig, only_git) = (Rig::new(), Rig::mock());
    Ran::from(rig.command(&["run", "x"]).env("PATH", only_git.path("bin")).output().unwrap())
        .refused(&["Codex is not installed", "spine agents install codex"]);
    rig.write("spine/config.toml", "[agents.codex]\ncommand = ['/no/codex']\n");
    rig.spine(&["run", "x"]).refused(&["/no/codex, was not found", "[agents.codex]"]);
    rig.write("spine/config.toml", "[agents.codex]\ncommand = ['true']\n");
    rig.spine(&["run", "x"]).refused(&["may not be Codex"]);
}

#[test]
fn a_config_typo_names_its_file_line_and_fix() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[agents.builder]\ndriver = 'codex'\nsandbx = 'read-only'\n");
    rig.spine(&["run", "x"])
        .refused(&["config.toml: line 3: unknown key `sandbx`", "Did you mean `sandbox`?"]);
}

#[test]
fn a_garbled_line_is_kept_and_the_cycle_goes_on() {
    let rig = Rig::new();
    rig.wrap_codex(r#"codex "$@" | sed -u '/"turn\/started"/i {"cut": \xff'"#);
    let receipt = rig.run(&FULL);
    like(&receipt, json!({"status": "completed", "cost_usd": 0.0047, "usage_complete": false}));
    has(&receipt["warnings"].to_string(), &["not a JSON message"]);
    like(&json!(rig.events("cycle.notice")), json!([{"data": {"detail": "{\"cut\": \u{fffd}\n"}}]));
}

#[test]
fn an_agent_that_misbehaves_on_the_wire_ends_the_cycle() {
    let cases = [
        (r#"codex "$@" | sed -u 's/.*"turn\/completed".*/{"cut/'"#, "agent_error", "without a readable end"),
        ("exec yes", "agent_error", "keeps sending a line that is not a JSON message"),
        ("exec sleep 600", "stalled", "did not answer `initialize`"),
        ("echo 'bad flag' >&2; exit 7", "agent_exited", "before it was ready (exit 7): bad flag"),
    ];
    for (script, reason, phrase) in cases {
        let rig = Rig::new();
        rig.wrap_codex(script);
        let receipt = rig
            .run(&[&FULL[..], &["--idle-timeout", if reason == "stalled" { "1s" } else { "60s" }]].concat());
        like(&receipt, json!({"reason": reason}));
        has(receipt["error"].as_str().unwrap(), &[phrase]);
        assert_eq!(rig.processes(), []);
    }
}

#[test]
fn a_timeline_from_a_newer_version_is_left_alone() {
    let rig = Rig::new();
    rig.spine(&["list"]).exits(0);
    rusqlite::Connection::open(rig.path("spine/timeline.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    rig.spine(&["run", "x"]).refused(&["written by a newer Spine", "Upgrade Spine"]);
}

#[test]
fn a_full_disk_stops_the_agent_and_loses_nothing() {
    let rig = Rig::new();
    let fill =
        "until spine events --kind llm | grep -q llm; do sleep 0.1; done; cat /dev/zero > ../spine/filler";
    rig.model.script([
        Step::shell(fill.replace("spine events", &format!("'{}' events", spine_program()))),
        Step::shell("sleep 600"),
    ]);
    let scene = r#"mkdir ../spine && mount -t tmpfs -o size=4m none ../spine || exit
        "$1" run task --sandbox danger-full-access 2> ../errors; echo $? > ../code
        rm ../spine/filler; "$1" list --json"#;
    let listed = rig.spine_under(&["unshare", "-Urm", "sh", "-c", scene, "sh"], &[]).exits(0).json();
    has(&rig.read("errors"), &["its outcome could not be recorded", "The disk is full"]);
    like(
        &listed,
        json!([{"reason": "runner_lost", "prompt": "task", "usage": {"calls": 1}, "usage_complete": false}]),
    );
    assert_eq!((rig.read("code").as_str(), rig.processes()), ("2\n", vec![]));
}
