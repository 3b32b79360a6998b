//! The real ACP agents, by name and in Spine's sandbox, seen on the wire, over OTLP and in their logs.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use spine_agents::install::{COPILOT, OPENCODE, Package, QWEN};
use spine_mock_model::Step;
use spine_test_support::{
    Rig, changed_paths, install_folder, like, pinned,
    served::{Served, TOKEN},
    skip_outside_ci,
};

fn rig_with(package: &Package, variables: &[(&'static str, &str)]) -> Rig {
    let mut rig = Rig::new();
    symlink(pinned(package), rig.path("bin").join(package.name)).unwrap();
    let url = rig.model.url().to_owned();
    rig.variables.extend(variables.iter().map(|(name, value)| (*name, value.replace("URL", &url))));
    // So that nothing but the scripted model is contacted.
    rig.variables.extend([("HTTPS_PROXY", url), ("NO_PROXY", "127.0.0.1".to_owned())]);
    rig
}

fn export_to(served: &Served, rig: &mut Rig, variables: &[(&'static str, &str)]) {
    rig.variables.push(("OTEL_EXPORTER_OTLP_HEADERS", format!("Authorization=Bearer {TOKEN}")));
    rig.variables.extend(variables.iter().map(|(name, value)| (*name, value.replace("URL", &served.url))));
}

/// Runs a cycle of two calls, and continues it for one more. Returns the receipts.
fn two_cycles(rig: &Rig, agent: &str, shell: Step) -> [Value; 2] {
    // Only the conversation itself is offered this tool.
    let mut shell = Some(shell);
    rig.model.choose(move |request| {
        Some(shell.take_if(|_| request.contains("\"command\"")).unwrap_or_else(|| Step::say("done")))
    });
    let first = rig.run(&["--agent", agent, "--network", "--approvals", "allow"]);
    like(&first, json!({"status": "completed", "answer": "done", "unpriced_calls": 0}));
    assert_eq!(changed_paths(&first), ["a.txt"]);
    let second = rig.spine(&["continue", "last", "and again", "--json"]).receipt();
    like(&second, json!({"status": "completed", "session_id": first["session_id"]}));
    [first, second]
}

fn outputs(receipts: &[Value; 2]) -> [u64; 2] {
    receipts.each_ref().map(|receipt| receipt["usage"]["output"].as_u64().unwrap())
}

/// Imports the log, and returns each call's sources. `unseen` calls were served and are on no record.
fn counts_once(rig: &Rig, agent: &str, unseen: usize) -> Value {
    like(&rig.json(&["import"]), json!({"problem_count": 0, "unknown_files": []}));
    let calls = rig.model.calls() - unseen;
    let usage = json!({"calls": calls, "cache_read": 400 * calls, "output": 50 * calls});
    like(
        &rig.json(&["cost", "--by", "agent"])["rows"],
        json!([{"key": {"agent": agent}, "usage": usage, "unpriced_calls": 0}]),
    );
    rig.json(&["sql", "SELECT DISTINCT sources FROM llm_calls ORDER BY 1"])
}

fn touch(tool: &str) -> Step {
    Step::tool(tool, json!({"command": "touch a.txt", "description": "Make it"}))
}

#[test]
fn gemini_counts_once_on_the_wire_over_otlp_and_in_its_log() {
    let mut rig = Rig::new();
    let served = Served::start(&rig);
    let variables = [
        ("GEMINI_TELEMETRY_ENABLED", "true"),
        ("GEMINI_TELEMETRY_TRACES_ENABLED", "true"),
        ("GEMINI_TELEMETRY_OTLP_PROTOCOL", "http"),
        ("GEMINI_TELEMETRY_OTLP_ENDPOINT", "URL"),
    ];
    export_to(&served, &mut rig, &variables);
    let receipts = two_cycles(&rig, "gemini", touch("run_shell_command"));
    assert_eq!(outputs(&receipts), [100, 50]);
    let total = rig.total();
    like(&total, json!({"usage": {"calls": 3, "input": 1800, "cache_read": 1200, "output": 150}}));
    assert_eq!(counts_once(&rig, "gemini", 0), json!([{"sources": "log,otlp.log"}]));
    assert_eq!(rig.total(), total);
    like(&rig.json(&["list"]), json!([{"usage": {"calls": 1}}, {"usage": {"calls": 2}}]));
}

#[test]
fn opencode_counts_once() {
    let off =
        ["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_DEFAULT_PLUGINS"];
    let rig = rig_with(&OPENCODE, &off.map(|name| (name, "1")));
    let options = json!({"baseURL": format!("{}/v1", rig.model.url()), "apiKey": "dummy"});
    let config =
        json!({"model": "anthropic/claude-sonnet-4-5", "provider": {"anthropic": {"options": options}}});
    rig.write("home/.config/opencode/opencode.json", &config.to_string());
    let receipts = two_cycles(&rig, "opencode", touch("bash"));
    assert_eq!(outputs(&receipts), [100, 50]);
    // It keeps no record of the call that gives a session its title.
    assert_eq!(counts_once(&rig, "opencode", 1), json!([{"sources": "log,wire"}]));
}

#[test]
fn qwen_counts_once() {
    let (mut rig, node) = (rig_with(&QWEN, &[]), install_folder().join("nodejs/bin/node"));
    if !node.exists() {
        return skip_outside_ci("Qwen Code needs Node 22, which scripts/prepare installs with micromamba");
    }
    rig.sh(&format!("ln -sf {} ../bin/node", node.display()));
    // A suggestion is asked for once the turn is over, so whether it is reported is a race with the end of the process.
    let settings = json!({"security": {"auth": {"selectedType": "anthropic"}}, "general": {"enableAutoUpdate": false},
                          "privacy": {"usageStatisticsEnabled": false}, "memory": {"enableManagedAutoMemory": false},
                          "ui": {"enableFollowupSuggestions": false}});
    rig.write("home/.qwen/settings.json", &settings.to_string());
    let served = Served::start(&rig);
    let variables = [
        ("QWEN_TELEMETRY_ENABLED", "true"),
        ("QWEN_TELEMETRY_OTLP_PROTOCOL", "http"),
        ("QWEN_TELEMETRY_OTLP_ENDPOINT", "URL"),
    ];
    export_to(&served, &mut rig, &variables);
    let receipts = two_cycles(&rig, "qwen", touch("run_shell_command"));
    like(&receipts[0], json!({"usage_complete": false}));
    // Only the spans have cache writes.
    assert_eq!(counts_once(&rig, "qwen", 0), json!([{"sources": "log,otlp.log,otlp.span,wire"}]));
    assert_eq!(rig.total()["usage"]["cache_write"], 200 * rig.model.calls());
}

#[test]
fn copilot_counts_once() {
    let variables = [
        ("COPILOT_AUTO_UPDATE", "false"),
        ("COPILOT_PROVIDER_BASE_URL", "URL"),
        ("COPILOT_PROVIDER_TYPE", "anthropic"),
        ("COPILOT_PROVIDER_API_KEY", "dummy"),
        ("COPILOT_MODEL", "claude-sonnet-4-5"),
        ("COPILOT_OFFLINE", "true"),
    ];
    let rig = rig_with(&COPILOT, &variables);
    let receipts = two_cycles(&rig, "copilot", touch("bash"));
    assert_eq!(outputs(&receipts), [100, 50]);
    assert_eq!(counts_once(&rig, "copilot", 0), json!([{"sources": "log"}]));
}
