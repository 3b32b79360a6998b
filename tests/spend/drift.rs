//! Logs whose usage Spine cannot read.

use serde_json::json;
use spine_test_support::{
    Rig, has, like,
    records::{assistant, codex, lines, rollout},
};

use crate::recordings::Recording;

const WARNING: &str = "no usage that Spine can read";

#[test]
fn import_cost_and_doctor_say_so_until_the_usage_is_read() {
    let rig = Rig::mock();
    let reply = json!({"type": "message", "role": "assistant", "content": [{"text": "hello"}]});
    let mut thread = rollout(json!({"id": "t"}), 0, &[100]);
    thread.insert(2, codex(1, "response_item", reply));
    let files = [
        ("a.jsonl", lines(&[assistant("s", 1, 1, 5), assistant("s", 2, 2, 5)])),
        ("b.jsonl", lines(&thread)),
    ];
    for (name, text) in &files {
        rig.write(&format!("logs/{name}"), &text.replace("put_tokens", "put_units"));
    }
    let said = [WARNING, "2 model turns of claude and 1 model turn of codex"];
    has(&rig.spine(&["import", "../logs"]).exits(0).stderr, &said);
    has(&rig.spine(&["cost"]).exits(0).stdout, &said);
    has(&rig.spine(&["doctor"]).stdout, &said);
    like(
        &rig.json(&["cost"]),
        json!({"total": {"cost_usd": null}, "unread_usage": {"claude": 2, "codex": 1}}),
    );
    for (name, text) in &files {
        rig.write(&format!("logs/{name}"), text);
    }
    assert_eq!(rig.spine(&["import", "../logs"]).exits(0).stderr, "");
    assert_eq!((rig.counts(), rig.json(&["cost"])["unread_usage"].take()), ([3, 120, 10], json!({})));
}

#[test]
fn it_is_noticed_in_every_agents_logs() {
    for (name, usage) in [
        ("openclaw-jsonl", "\"usage\""),
        ("gemini", "\"tokens\""),
        ("opencode", "\"tokens\""),
        ("pi", "\"usage\""),
        ("pi", "\"output\""),
        ("qwen", "ount\""),
        ("copilot", "Tokens\""),
        ("cline", "\"metrics\""),
        ("hermes", "put_tokens"),
    ] {
        let (rig, mut recording) = (Rig::mock(), Recording::named(name));
        for (_, text) in &mut recording.files {
            *text = text.replace(usage, &usage.replace(['t', 'T', 'u'], "x"));
        }
        recording.write(&rig);
        has(&rig.spine(&["import"]).exits(0).stderr, &[WARNING, recording.agent()]);
    }
}
