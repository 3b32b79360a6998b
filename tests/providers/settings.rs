//! Ordinary settings work, within the sandbox that was asked for.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, has, like};

#[test]
fn a_models_usual_spellings_are_no_mismatch() {
    let rig = Rig::subscribed();
    for (agent, model) in [
        ("codex", "default"),
        ("claude", "default"),
        ("claude", "claude-opus-4-8[1m]"),
        ("claude", "opusplan"),
    ] {
        like(
            &rig.run(&[&FULL[..], &["--agent", agent, "--model", model]].concat()),
            json!({"status": "completed"}),
        );
    }
}

#[test]
fn what_the_users_rules_open_is_closed_again() {
    let rig = Rig::new();
    rig.write("other/seed", "");
    let permissions =
        json!({"allow": ["WebFetch(domain:127.0.0.1)"], "additionalDirectories": [rig.path("other")]});
    let sandbox = json!({"filesystem": {"allowWrite": [rig.path("other")]}, "network": {"allowedDomains": ["127.0.0.1"]}});
    let fetch = format!("curl -s --noproxy '' -m 20 {}/page", rig.model.url());
    let (by_rules, by_sandbox) = (json!({"permissions": permissions}), json!({"sandbox": sandbox}));
    for (settings, options, is_reached) in
        [(&by_rules, &["--network"][..], true), (&by_rules, &[], false), (&by_sandbox, &[], false)]
    {
        rig.write("home/.claude/settings.json", &settings.to_string());
        rig.sh("rm -f fetched");
        rig.write("try.sh", &format!("{fetch} > fetched; touch ../other/written; true"));
        rig.model.script([Step::shell("sh ../try.sh")]);
        like(&rig.run(&[&["--agent", "claude"], options].concat()), json!({"status": "completed"}));
        assert_eq!(
            (rig.read("repo/fetched").contains("scripted 404"), rig.path("other/written").exists()),
            (is_reached, false)
        );
    }
}

#[test]
fn doctor_says_that_gemini_needs_the_network() {
    let rig = Rig::new();
    let report = rig.spine(&["doctor", "--json"]).json();
    let item =
        report["items"].as_array().unwrap().iter().find(|item| item["subject"] == "gemini sandbox").unwrap();
    like(item, json!({"status": "warn"}));
    has(&item["fix"].to_string(), &["--network"]);
}
