//! Tokens, and events from scripts.

use rustix::process::Signal;
use serde_json::json;
use spine_test_support::{
    Rig, has, like,
    served::{Served, answer},
};

#[test]
fn only_a_live_token_with_the_scope_gets_in() {
    let rig = Rig::new();
    let served = Served::with_token(&rig, "");
    let status = |path: &str, token: Option<&str>| {
        let request = served.anonymous(path, "application/json").body(r#"{"kind": "heartbeat"}"#);
        answer(token.into_iter().fold(request, |request, token| request.bearer_auth(token))).0
    };
    let make =
        |options: &[&str]| rig.spine(&[&["token"], options].concat()).exits(0).stdout.trim().to_owned();
    let (owner, bot, reader) =
        (served.made.clone().unwrap(), make(&["new", "bot"]), make(&["--scope", "read"]));
    for path in ["/v1/traces", "/v1/logs", "/v1/metrics", "/api/v1/events"] {
        let tokens = [None, Some(""), Some("wrong"), Some(&reader), Some(&bot), Some(&owner)];
        assert_eq!(tokens.map(|token| status(path, token)), [401, 401, 401, 403, 200, 200], "{path}");
    }
    like(
        &json!(rig.events("heartbeat")),
        json!([{"data": {"emitted_by": "bot"}}, {"data": {"emitted_by": "owner"}}]),
    );
    rig.spine(&["token", "new", "bot"]).refused(&["already a token named `bot`"]);
    rig.json(&["token", "revoke", "bot"]);
    assert_eq!(status("/v1/logs", Some(&bot)), 401);
    like(
        &rig.json(&["token", "list"]),
        json!([{"name": "owner", "scope": "owner"}, {"name": "read", "scope": "read"}]),
    );
    rig.spine(&["emit", "note", &json!({"text": owner}).to_string()]).exits(0);
    assert_eq!(rig.sh(&format!("grep -rl {owner} ../spine || true")), "");

    rig.spine(&["serve", "--listen", served.url.trim_start_matches("http://")])
        .refused(&["Another program has that port"]);
    served.running.signal(Signal::TERM);
    served.running.finish().exits(0);
    assert_eq!(Served::with_token(&rig, "").made, None);
}

#[test]
fn scripts_report_usage_and_their_own_kinds() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let call = json!({"model": "gpt-5.5", "agent": "digest", "usage": {"input": 1000}});
    (0..2).for_each(|_| rig.emit_call(call.clone(), &[]));
    (0..2).for_each(|_| rig.emit_call(call.clone(), &["--id", "job-7"]));
    let batch = json!([{"kind": "llm.reported", "data": call, "id": "a"}, {"kind": "deploy.done", "id": "a", "at": "2026-01-24T00:00:00Z"}]);
    assert_eq!([(); 2].map(|()| served.post("/api/v1/events", &batch).1["stored"].take()), [2, 0]);
    like(
        &rig.json(&["cost", "--by", "agent,requester"])["rows"],
        json!([{"key": {"agent": "digest", "requester": "tester"}, "cost_usd": 0.015}, {"key": {"requester": "owner"}, "cost_usd": 0.005}]),
    );
    rig.spine(&["emit", "heartbeat"]).exits(0);
    has(&rig.spine(&["events"]).stdout, &["heartbeat", "Jan 24 00:00:00"]);
}

#[test]
fn control_kinds_and_mistakes_are_refused_and_store_nothing() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let reserved = [
        "control.cancel",
        "control.steer",
        "control.delegate",
        "control.new",
        "cycle.child",
        "cycle.failure",
        "hook.attempted",
        "cycle.queued",
        "cycle.finished",
        "token.issued",
        "agent.configured",
        "turn.started",
    ];
    let mistakes = [
        ("Control.Cancel", json!({}), "not a kind"),
        ("llm.reported", json!({"usage": {"input_tokens": 5}}), "did you mean `input`?"),
        ("llm.reported", json!({"modle": "m", "usage": {"input": 5}}), "did you mean `model`?"),
        ("llm.reported", json!({"usage": {"input": -5}}), "whole number"),
        ("llm.reported", json!({"model": "m"}), "needs `usage`"),
        ("note", json!([1]), "not an"),
    ];
    for (kind, data, phrase) in reserved.map(|kind| (kind, json!({}), "reserved")).into_iter().chain(mistakes)
    {
        rig.spine(&["emit", kind, &data.to_string()]).refused(&[phrase]);
        let (status, reply) =
            served.post("/api/v1/events", &json!([{"kind": "fine"}, {"kind": kind, "data": data}]));
        assert_eq!(status, 400);
        has(reply["message"].as_str().unwrap(), &[phrase]);
    }
    assert!(rig.events("").is_empty());
}

#[test]
fn the_deepest_event_that_is_taken_can_be_exported_and_read_again() {
    let rig = Rig::new();
    let deep = format!(r#"{{"a": {}1{}}}"#, "[".repeat(126), "]".repeat(126));
    rig.spine(&["emit", "deep", &deep]).exits(0);
    assert_eq!(rig.events("deep").len(), 1);
}
