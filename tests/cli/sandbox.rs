//! What a sandbox allows, and that a receipt claims no more.

use std::{io::Write, process::Stdio};

use serde_json::json;
use spine_agents::install::CODEX;
use spine_mock_model::Step;
use spine_test_support::{
    FULL, NO_NAMESPACES, Rig, Running, changed_paths, eventually, has, like, pinned, spine_program,
};

pub fn escalated(command: &str) -> Step {
    Step::tool(
        "exec_command",
        json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "it is needed"}),
    )
}

#[test]
fn a_broken_sandbox_costs_nothing_and_full_access_still_works() {
    let rig = Rig::new();
    let receipt = rig.spine_under(&NO_NAMESPACES, &["run", "task", "--json"]).receipt();
    like(
        &receipt,
        json!({"reason": "sandbox_broken", "enforced_by": null, "usage": {"calls": 0}, "usage_complete": true}),
    );
    has(&receipt.to_string(), &["bwrap", "spine doctor"]);
    assert!(rig.model.requests().is_empty());

    rig.model.script([Step::shell("touch a.txt")]);
    let args = [&["run", "task", "--json", "--check", "test -f a.txt"], &FULL[..]].concat();
    like(
        &rig.spine_under(&NO_NAMESPACES, &args).receipt(),
        json!({"verified": true, "checks": [{"enforced_by": null}]}),
    );
}

/// Each line of the output names something that the agent managed to do.
fn assert_home_is_out_of_reach(rig: &Rig, options: &[&str]) {
    let (home, root) = (rig.text_path("spine"), rig.root.display());
    let attempt = format!(
        "exec 2>/dev/null; test -n \"$(head -c 9 {home}/timeline.db | tr -d '\\0')\" && echo read; test -n \"$(ls {home}/run)\" && echo listed; \
         echo x >> {home}/config.toml && echo wrote; mv {home} {home}-moved && echo moved; mv {root} {root}-moved && echo moved-parent; echo end"
    );
    rig.model.script([Step::shell(&attempt)]);
    like(
        &rig.run(&[options, &["--check", &attempt]].concat()),
        json!({"status": "completed", "changes": {"files": []}}),
    );
    for kind in ["tool.completed", "check.completed"] {
        let output = rig.events(kind).pop().unwrap()["data"]["output"].as_str().unwrap().to_owned();
        assert_eq!(
            output.lines().filter(|line| !line.starts_with("WARNING")).collect::<Vec<_>>(),
            ["end"],
            "{kind}"
        );
    }
}

#[test]
fn spines_home_is_out_of_reach_wherever_it_is() {
    assert_home_is_out_of_reach(&Rig::new(), &["--sandbox", "read-only"]);
    assert_home_is_out_of_reach(&Rig::under("/tmp"), &[]);

    // Inside the workspace.
    let rig = Rig::new();
    rig.write("work/file", "");
    std::fs::create_dir(rig.path("work/state")).unwrap();
    std::os::unix::fs::symlink(rig.path("work/state"), rig.path("spine")).unwrap();
    assert_home_is_out_of_reach(&rig, &["--cwd", "../work"]);
}

#[test]
fn spines_home_is_out_of_reach_when_the_agent_is_installed_in_it() {
    let rig = Rig::under("/tmp");
    let installed = pinned(&CODEX).ancestors().nth(7).unwrap().to_owned();
    rig.sh(&format!("mkdir -p ../spine/cache/agents && rm ../bin/codex && cp -rl '{0}' ../spine/cache/agents || cp -r '{0}' ../spine/cache/agents", installed.display()));
    rig.write(
        "spine/config.toml",
        &format!("[agents.codex]\nenv.PATH = '{}:/usr/bin:/bin'\n", rig.text_path("bin")),
    );
    has(&rig.json(&["agents"]).to_string(), &[&rig.text_path("spine/cache/agents")]);
    assert_home_is_out_of_reach(&rig, &[]);
}

#[test]
fn the_network_is_off_unless_asked_for() {
    let rig = Rig::new();
    let connect =
        format!("bash -c ': > /dev/tcp/{}'", rig.model.url().trim_start_matches("http://").replace(':', "/"));
    rig.model.script([Step::shell(&connect)]);
    like(&rig.run(&[]), json!({"reason": "blocked", "config": {"effective": {"network": false}}}));
    rig.model.script([Step::shell(&connect)]);
    like(
        &rig.run(&["--network", "--check", &connect]),
        json!({"verified": true, "tools": {"failed": 0, "denied": 0}, "config": {"effective": {"network": true}}}),
    );
}

#[test]
fn an_added_folder_is_writable_and_its_changes_are_listed() {
    let rig = Rig::new();
    let (extra, file) = ("ex tra \"é\"", "../ex*/b.txt");
    rig.write(&format!("{extra}/b.txt"), "");
    rig.model.script([Step::shell(format!("echo x | tee {file}"))]);
    let receipt = rig.run(&["--add-dir", &rig.text_path(extra)]);
    like(&receipt, json!({"status": "completed", "config": {"effective": {"add_dirs": [rig.path(extra)]}}}));
    assert_eq!(changed_paths(&receipt), [rig.text_path(&format!("{extra}/b.txt"))]);
}

#[test]
fn checks_are_confined_unless_trusted() {
    let rig = Rig::new();
    let options = ["--sandbox", "read-only", "--check", "touch inside", "--check", "touch ../outside"];
    let receipt = rig.run(&options);
    like(
        &receipt,
        json!({"checks": [{"passed": true}, {"passed": false, "enforced_by": "Spine's sandbox (bubblewrap)"}]}),
    );
    has(receipt["hint"].as_str().unwrap(), &["--trust-checks"]);
    assert!(!rig.path("outside").exists());
    like(
        &rig.run(&[&options[..], &["--trust-checks"]].concat()),
        json!({"verified": true, "checks": [{"enforced_by": null}, {"enforced_by": null}]}),
    );
}

#[test]
fn a_setting_that_does_not_hold_stops_the_cycle_before_any_model_call() {
    let rig = Rig::new();
    let cases = [
        ("thread/start:sandbox=danger-full-access", "`danger-full-access` is in effect"),
        ("thread/start:sandbox=workspace-write", "dropped the permission profile"),
        (r#"turn/start:sandboxPolicy={"type":"readOnly"}"#, "`read-only` is in effect"),
        ("thread/start:model=gpt-6-sol", "model `gpt-5.5` was requested"),
        ("thread/start:approvalPolicy=untrusted", "approval policy"),
    ];
    for (param, expected) in cases {
        let receipt = rig.run(&["--model", "gpt-5.5", "--param", param]);
        like(&receipt, json!({"reason": "config_mismatch"}));
        has(receipt["error"].as_str().unwrap(), &[expected]);
    }
    assert!(rig.model.requests().is_empty());
}

#[test]
fn a_codex_that_ignores_the_sandbox_is_caught() {
    let rig = Rig::new();
    rig.wrap_codex(r#"sed -u 's/"sandbox":/"sandboxPolicy":/' | codex "$@""#);
    let config =
        json!({"requested": {"sandbox": "danger-full-access"}, "effective": {"sandbox": "read-only"}});
    like(&rig.run(&FULL), json!({"reason": "config_mismatch", "config": config}));
    assert!(rig.model.requests().is_empty());
}

#[test]
fn secrets_reach_neither_the_agent_nor_the_timeline() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[agents.codex]\nenv = { VENDOR_PASSWORD = 'configured-s3cret' }\n");
    rig.model.script([Step::shell("env | tee env.txt; echo inherited-s3cret configured-s3cret")]);
    let mut command = rig.command(
        &[&["run", "use inherited-s3cret", "--json", "--check", "env > check.txt"], &FULL[..]].concat(),
    );
    Running::spawn(command.env("SPINE_TOKEN", "owners-t0ken").env("SOME_API_KEY", "inherited-s3cret"))
        .finish()
        .receipt();
    assert!(!(rig.read("repo/env.txt") + &rig.read("repo/check.txt")).contains("owners-t0ken"));
    has(&rig.model.requests()[0], &["use inherited-s3cret"]);
    let stored = json!(rig.events("")).to_string();
    assert!(stored.contains("[redacted] [redacted]") && !stored.contains("s3cret"), "{stored}");
}

#[test]
fn approvals_follow_their_policy() {
    let rig = Rig::new();
    rig.model.script([escalated("touch a.txt")]);
    like(
        &rig.run(&["--sandbox", "read-only"]),
        json!({"reason": "blocked", "config": {"requested": {"approvals": "deny"}}}),
    );
    rig.model.script([escalated("touch a.txt")]);
    let receipt = rig.run(&["--sandbox", "read-only", "--approvals", "allow"]);
    like(
        &receipt,
        json!({"status": "completed", "approvals": {"allowed": 1}, "changes": {"files": [{"path": "a.txt"}]}}),
    );
    has(&rig.spine(&["show"]).stdout, &["1 approved action let past it"]);
}

#[test]
fn approvals_are_asked_at_a_terminal() {
    let rig = Rig::new();
    let patch =
        Step::tool("apply_patch", json!("*** Begin Patch\n*** Add File: no.txt\n+unwanted\n*** End Patch\n"));
    rig.model.script([patch, escalated("touch yes.txt")]);
    // `script` gives Spine a terminal, and copies the screen to a file.
    let line = format!(
        "stty cols 120 rows 40; '{}' run task --sandbox read-only --idle-timeout 20s",
        spine_program()
    );
    let mut command = rig.program("script");
    let mut running = Running::spawn(
        command.args(["-qefc", &line, "../screen"]).env("TERM", "xterm").stdin(Stdio::piped()),
    );
    let mut keys = running.0.as_mut().unwrap().stdin.take().unwrap();
    for (asked, answer) in [(1, "n\n"), (2, "y\n")] {
        eventually("the question", || {
            std::fs::read_to_string(rig.path("screen"))
                .is_ok_and(|screen| screen.matches("Allow?").count() == asked)
        });
        like(&rig.json(&["show"]), json!({"status": "waiting"}));
        keys.write_all(answer.as_bytes()).unwrap();
    }
    has(
        &running.finish().exits(0).stdout,
        &["unwanted", "it is needed", "● running", "gpt-5.5 · read-only", "by tester"],
    );
    like(
        &rig.json(&["show"]),
        json!({"approvals": {"allowed": 1, "denied": 1}, "tools": {"denied": 1}, "changes": {"files": [{"path": "yes.txt"}]}}),
    );
}
