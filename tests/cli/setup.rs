//! `demo`, `doctor` and `agents`.

use std::{env, fs};

use serde_json::json;
use spine_agents::install::CODEX;
use spine_test_support::{
    NO_NAMESPACES, Ran, Rig, Running, agent_cache, eventually, has, like, spine_program,
};

/// A rig with no Codex on its PATH, and the pinned one already in Spine's cache.
fn with_cached_codex() -> Rig {
    let rig = Rig::new();
    rig.sh("mkdir -p ../spine/cache && rm ../bin/codex");
    std::os::unix::fs::symlink(agent_cache().join("agents"), rig.path("spine/cache/agents")).unwrap();
    rig
}

#[test]
fn the_demo_tells_its_story_and_keeps_out_of_the_ledger() {
    let rig = with_cached_codex();
    let story = [
        "scripted model",
        "would ignore `sandboxPolicy`",
        "failed: check_failed",
        "completed, verified",
        "✓ merged, tested",
        "reviewed by codex",
        "workspace-write",
    ];
    has(&rig.spine(&["demo"]).exits(0).stdout, &story);
    assert_eq!(
        (rig.json(&["list"]), rig.model.requests().len(), rig.sh("git status --short")),
        (json!([]), 0, String::new())
    );

    let ran = rig.spine_under(&NO_NAMESPACES, &["demo", "--json"]).exits(0);
    has(&ran.stderr, &["The sandbox cannot start here"]);
    like(
        &ran.json(),
        json!({"cycles": [{"reason": "check_failed"}, {"verified": true, "enforced_by": null}]}),
    );
}

#[test]
fn at_a_terminal_the_demo_ends_by_offering_its_pages() {
    let rig = with_cached_codex();
    let (mut script, line) = (rig.program("script"), format!("exec '{}' demo", spine_program()));
    let mut running =
        Running::spawn(script.args(["-qefc", &line, "../screen"]).stdin(std::process::Stdio::piped()));
    let mut keys = running.0.as_mut().unwrap().stdin.take().unwrap();
    let screen = || std::fs::read_to_string(rig.path("screen")).unwrap_or_default();
    eventually("the offer", || screen().contains("in a browser now?"));
    std::io::Write::write_all(&mut keys, b"y\n").unwrap();
    eventually("the link", || screen().contains("Ctrl-C ends"));
    let link = screen().split_whitespace().find(|word| word.contains("/login?token=")).unwrap().to_owned();
    let cycles = format!("{}/cycles", link.split("/login").next().unwrap());
    let pages = rig.sh(&format!("curl -sL -b '' '{link}' '{cycles}'"));
    has(&pages, &["<title>Inbox", "check failed", "proved", "edited"]);
    std::io::Write::write_all(&mut keys, b"\x03").unwrap();
    running.finish().exits(0);
}

#[test]
fn the_installer_fetches_the_pinned_codex() {
    let rig = Rig::new();
    Ran::from(rig.command(&["agents", "install", "codex"]).env("PATH", "/nowhere").output().unwrap())
        .refused(&["needs npm", "Node.js"]);
    rig.spine(&["agents", "install", "kodex"]).refused(&["did you mean `codex`?"]);

    // npm needs this machine's own settings to reach its registry. No agent is run with them.
    let mut install = rig.command(&["agents", "install", "codex", "--json"]);
    install.envs(env::vars_os()).env("SPINE_HOME", rig.path("spine")).env_remove("SPINE_CACHE_DIR");
    let program =
        Ran::from(install.output().unwrap()).exits(0).json()[0]["program"].as_str().unwrap().to_owned();
    assert!(program.starts_with(&rig.text_path("spine/cache")));
    has(&rig.sh(&format!("'{program}' --version")), &[CODEX.version]);
}

#[test]
fn doctor_says_what_works_and_what_to_do() {
    let rig = Rig::new();
    has(
        &rig.spine(&["doctor"]).exits(0).stdout,
        &[CODEX.version, "provider `scripted`", "workspace-write works"],
    );
    has(
        &rig.spine_under(&NO_NAMESPACES, &["doctor"]).exits(1).stdout,
        &["✗ codex sandbox", "sysctl -w user.max_user_namespaces"],
    );
    assert_eq!((rig.model.requests().len(), rig.events("").len()), (0, 0));

    // Codex's own provider, still on loopback.
    let config = rig
        .read("home/.codex/config.toml")
        .replace("model_provider = \"scripted\"", &format!("openai_base_url = '{}/v1'", rig.model.url()));
    rig.write("home/.codex/config.toml", &config);
    has(&rig.spine(&["doctor"]).exits(1).stdout, &["not logged in", "codex login"]);

    rig.write("spine/config.toml", "agents.codex.model = 'mystery-9'");
    has(&rig.spine(&["doctor"]).stdout, &["mystery-9 has no known price"]);

    fs::write(rig.path("spine/config.toml"), "[agnets.a]").unwrap();
    like(&rig.spine(&["doctor", "--json"]).exits(1).json(), json!({"ok": false}));
}
