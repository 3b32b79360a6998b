//! What holds for ACP agents, whose protocol reports no sandbox. Tried on Gemini CLI.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{Rig, has, like};

const GEMINI: [&str; 3] = ["--agent", "gemini", "--network"];

#[test]
fn a_level_that_cannot_be_honoured_is_refused_with_the_fix() {
    let rig = Rig::new();
    rig.spine(&["run", "x", "--agent", "gemini"]).refused(&["cannot be kept off the network", "--network"]);
    rig.write("spine/config.toml", "[agents.gemini]\ndelegate = ['codex']\n[agents.other]\ndriver = 'acp'\n");
    rig.spine(&[&["run", "x"], &GEMINI[..]].concat()).refused(&["cannot delegate from inside a sandbox"]);
    rig.spine(&["run", "x", "--agent", "other"]).refused(&["has no command"]);
}

#[test]
fn a_field_that_it_would_ignore_is_refused() {
    let rig = Rig::new();
    rig.spine(&[&["run", "x", "--param", "session/new:sandbox=true"], &GEMINI[..]].concat())
        .refused(&["would ignore `sandbox` on session/new"]);
    has(
        &rig.spine(&["wire", "check", "gemini", "session/new", r#"{"cwd": "/", "mcp_servers": []}"#])
            .exits(1)
            .stderr,
        &[r#"use: "mcpServers": []"#],
    );
    like(
        &rig.run(&[&GEMINI[..], &["--effort", "high"]].concat()),
        json!({"reason": "config_mismatch", "usage": {"calls": 0}}),
    );
}

#[test]
fn its_file_tools_and_its_own_settings_are_confined_too() {
    let rig = Rig::new();
    let settings = rig.read("home/.gemini/settings.json");
    rig.model.script([
        Step::tool("write_file", json!({"file_path": "a.txt", "content": "x"})),
        Step::shell("mkdir ~/.gemini/extensions; echo {} > ~/.gemini/settings.json"),
    ]);
    let receipt = rig.run(&[&GEMINI[..], &["--sandbox", "read-only"]].concat());
    like(&receipt, json!({"reason": "blocked", "tools": {"calls": 2, "denied": 2}}));
    has(receipt["enforced_by"].as_str().unwrap(), &["Spine's sandbox", "may also write to", ".gemini"]);
    assert!(!rig.path("home/.gemini/extensions").exists());
    assert_eq!((rig.read("home/.gemini/settings.json"), rig.path("repo/a.txt").exists()), (settings, false));
}
