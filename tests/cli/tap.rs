//! `spine wire tap`, between some other client and real Codex.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{Client, Rig, has, like, spine_program};

#[test]
fn the_tap_warns_records_and_changes_no_byte() {
    let rig = Rig::new();
    rig.write("bin/codex-tee", "#!/bin/sh\n[ $# = 1 ] && [ $1 = app-server ] || exec codex \"$@\"\ntee ../in | codex \"$@\" | tee ../out; exit 5\n");
    rig.sh("chmod +x ../bin/codex-tee");
    let line = format!(
        "tee ../sent | {{ '{}' wire tap -- codex-tee app-server; echo $? > ../code; }} | tee ../got",
        spine_program()
    );
    let mut client = Client::start(rig.program("sh").args(["-c", &line]));
    client.call("initialize", json!({"clientInfo": {"name": "mine", "version": "1"}}));
    client.write(b"  not json \r\n");
    for (key, turns) in [("sandboxPolicy", 1), ("sandbox", 2)] {
        let thread = client.call("thread/start", json!({key: "danger-full-access", "approvalPolicy": "never"}))["thread"]["id"].clone();
        for turn in 0..turns {
            rig.model.script([Step::shell(format!("touch {key}-{turn}"))]);
            client.call("turn/start", json!({"threadId": thread, "input": [{"type": "text", "text": "go"}]}));
            client.until(|message| message["method"] == "turn/completed");
        }
    }
    has(&client.finish().stderr, &["would ignore `sandboxPolicy` on thread/start", r#"use: "sandbox""#]);
    assert_eq!(rig.sh("cmp ../sent ../in && cmp ../out ../got && cat ../code"), "5\n");

    let wrote = |path: &str| json!({"status": "completed", "cost_usd": 0.0094, "usage_complete": true, "changes": {"files": [{"path": path}]}});
    let blocked = json!({"reason": "blocked", "cost_usd": 0.0094, "enforced_by": null, "config": {"effective": {"sandbox": "read-only"}}});
    let listed = rig.json(&["list"]);
    like(&listed, json!([wrote("sandbox-1"), wrote("sandbox-0"), blocked]));
    has(&listed[2]["warnings"].to_string(), &["would ignore `sandboxPolicy`"]);
}

#[test]
fn the_tap_keeps_passing_bytes_when_it_can_neither_check_nor_record() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "broken =");
    let ran = rig
        .spine_under(&["sh", "-c", r#"printf 'no \0\r newline' | "$@""#, "sh"], &["wire", "tap", "--", "cat"])
        .exits(0);
    assert_eq!(ran.stdout, "no \0\r newline");
    has(&ran.stderr, &["nothing is checked or recorded"]);
    rig.spine(&["wire", "tap", "--", "no-such-program"]).refused(&["no-such-program"]);
}
