//! The real agents, seen on the wire, over OTLP and in their logs.

use std::{fs, process::Command};

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Ran, Rig, like,
    records::lines,
    served::{Served, TOKEN},
};

fn export_from_codex(rig: &Rig, served: &Served) {
    let exporter = |signal: &str, protocol: &str| {
        let headers = format!(r#"headers = {{ Authorization = "Bearer {TOKEN}" }}"#);
        format!(
            r#"{{ otlp-http = {{ endpoint = "{}/v1/{signal}", protocol = "{protocol}", {headers} }} }}"#,
            served.url
        )
    };
    let (logs, traces) = (exporter("logs", "binary"), exporter("traces", "json"));
    let config = rig.read("home/.codex/config.toml");
    rig.write(
        "home/.codex/config.toml",
        &format!("{config}\n[otel]\nexporter = {logs}\ntrace_exporter = {traces}\n"),
    );
}

fn export_from_claude(rig: &Rig, served: &Served) {
    let config = format!(
        r#"[agents.claude.env]
CLAUDE_CODE_ENABLE_TELEMETRY = "1"
CLAUDE_CODE_ENHANCED_TELEMETRY_BETA = "1"
OTEL_LOGS_EXPORTER = "otlp"
OTEL_TRACES_EXPORTER = "otlp"
OTEL_METRICS_EXPORTER = "otlp"
OTEL_EXPORTER_OTLP_PROTOCOL = "http/protobuf"
OTEL_EXPORTER_OTLP_ENDPOINT = "{}"
OTEL_EXPORTER_OTLP_HEADERS = "Authorization=Bearer {TOKEN}"
"#,
        served.url
    );
    rig.write("spine/config.toml", &config);
}

/// Runs a cycle and continues it. About one time in twenty, Codex ends without exporting its last span, so it has five tries.
fn exported_cycles(agent: &str, export: fn(&Rig, &Served)) -> (Rig, Served, [Value; 2]) {
    for _ in 0..5 {
        let rig = Rig::new();
        let served = Served::start(&rig);
        export(&rig, &served);
        rig.model.script([Step::shell("echo one"), Step::shell("echo two")]);
        let first = rig.run(&["--agent", agent]);
        let second = rig.spine(&["continue", "last", "and again", "--json"]).receipt();
        // A call's span counts only with its turn's, which is the one that may be lost.
        let with_spans = "SELECT count(*) AS calls FROM llm_calls WHERE sources LIKE '%otlp.span%'";
        if rig.json(&["sql", with_spans])[0]["calls"] == 4 {
            return (rig, served, [first, second]);
        }
    }
    panic!("the spans of {agent}'s four calls never all arrived");
}

/// Replays what each source saw in every order, and each source alone.
fn counts_once(agent: &str, export: fn(&Rig, &Served), cost_per_call: u64) {
    let (rig, served, [first, second]) = exported_cycles(agent, export);
    assert_eq!([&first, &second].map(|receipt| receipt["usage"]["calls"].as_u64()), [Some(3), Some(1)]);
    let total = rig.total();
    assert_eq!(total["cost_usd"], 4.0 * cost_per_call as f64 / 1e6);
    assert_eq!(rig.json(&["import"])["new_sessions"], 1);
    let everywhere = json!([{"sources": "log,otlp.log,otlp.span,wire", "calls": 4}]);
    let sources = || rig.json(&["sql", "SELECT sources, count(*) AS calls FROM llm_calls GROUP BY 1"]);
    assert_eq!(sources(), everywhere);
    let listed = json!([second, first]);
    assert_eq!((rig.total(), rig.json(&["list"])), (total.clone(), listed.clone()));

    drop(served);
    let is_ours =
        |event: &Value| [&first, &second].iter().any(|receipt| receipt["trace_id"] == event["trace_id"]);
    let events = rig.events("");
    let from = |source: &str| -> Vec<Value> {
        events.iter().filter(|event| event["data"]["source"] == source).cloned().collect()
    };
    rig.write("wire", &lines(&events.iter().filter(|event| is_ours(event)).cloned().collect::<Vec<_>>()));
    rig.write("spans", &lines(&from("otlp.span")));
    rig.write("otlp", &lines(&[from("otlp.span"), from("otlp.log")].concat()));
    let import = |source: &str| match source {
        "log" => rig.json(&["import"]),
        file => rig.json(&["import", &rig.text_path(file)]),
    };
    for order in [
        ["log", "otlp", "wire"],
        ["log", "wire", "otlp"],
        ["otlp", "log", "wire"],
        ["spans", "wire", "log"],
        ["wire", "log", "otlp"],
    ] {
        rig.forget();
        for source in order {
            import(source);
            assert_eq!(rig.total()["cost_usd"], total["cost_usd"], "{order:?}, after {source}");
            assert_eq!(rig.counts()[0], 4);
        }
        assert_eq!(rig.json(&["list"]), listed, "{order:?}");
    }
}

#[test]
fn a_codex_cycle_that_is_dispatched_exported_and_imported_counts_once() {
    counts_once("codex", export_from_codex, 4700);
}

#[test]
fn a_claude_cycle_that_is_dispatched_exported_and_imported_counts_once() {
    counts_once("claude", export_from_claude, 4620);
}

fn run(command: &mut Command) {
    Ran::from(command.output().unwrap()).exits(0);
}

#[test]
fn work_by_hand_after_a_cycle_is_listed_apart_and_so_is_a_fork() {
    let rig = Rig::new();
    let cycle = rig.run(&FULL);
    let session = cycle["session_id"].as_str().unwrap();
    rig.model.script([Step::shell("exit 3"), Step::say("by hand")]);
    run(rig.program(rig.path("bin/codex")).args(["exec", "resume", session, "go on"]));
    run(rig.program(rig.path("bin/codex")).args(["exec", "fork", session, "try another way"]));
    fs::rename(rig.path("home/.codex/sessions"), rig.path("home/.codex/archived_sessions")).unwrap();
    rig.json(&["import"]);
    like(
        &rig.json(&["list"]),
        json!([
            {"status": "imported", "prompt": "try another way", "usage": {"calls": 1}},
            {"status": "imported", "answer": "by hand", "tools": {"calls": 1, "failed": 1}, "usage": {"calls": 2}},
            {"id": cycle["id"], "usage": {"calls": 1}},
        ]),
    );
    assert_eq!(rig.total()["cost_usd"], 0.0188);
}
