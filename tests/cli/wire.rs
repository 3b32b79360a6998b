//! Wire checks against the real Codex's own schema.

use serde_json::json;
use spine_test_support::{Rig, has, like};

#[test]
fn the_wrong_sandbox_key_is_refused_before_anything_runs() {
    let rig = Rig::new();
    for value in [r#""danger-full-access""#, r#""dangerFullAccess""#, r#"{"type":"dangerFullAccess"}"#] {
        let ran =
            rig.spine(&["run", "task", "--param", &format!("thread/start:sandboxPolicy={value}")]).exits(2);
        assert_eq!(
            ran.stderr,
            "error: Codex would ignore `sandboxPolicy` on thread/start\n  \
             `sandboxPolicy` is a field of turn/start, where it takes an object.\n  \
             On thread/start, use: \"sandbox\": \"danger-full-access\"\n"
        );
    }
    rig.spine(&["run", "task", "--param", "thread/fork:model=x"])
        .refused(&["would have no effect", "`turn/start`"]);
    assert_eq!((rig.model.requests().len(), rig.json(&["list"])), (0, json!([])));
}

#[test]
fn a_valid_param_reaches_codex() {
    let rig = Rig::new();
    let params = [
        "--param",
        "thread/start:developerInstructions=Be brief",
        "--param",
        "thread/start:serviceTier=priority",
    ];
    like(&rig.run(&params), json!({"status": "completed", "cost_usd": 0.01175}));
    has(&rig.model.requests()[0], &["Be brief"]);
}

#[test]
fn each_kind_of_mistake_names_what_was_meant() {
    let rig = Rig::new();
    let turn = |fields: &str| format!(r#"{{"threadId":"t","input":[],{fields}}}"#);
    let cases = [
        ("turn/start", turn(r#""sandbox":"workspace-write""#)),
        ("thread/start", r#"{"sandbox":"dangerFullAccess"}"#.to_owned()),
        ("thread/start", r#"{"sandbox":{"type":"readOnly"}}"#.to_owned()),
        ("thread/start", r#"{"approval_policy":"on_request","ephemeral":"true"}"#.to_owned()),
        ("thread/start", r#"{"effort":"high"}"#.to_owned()),
        ("turn/start", turn(r#""reasoningEffort":"high""#)),
        ("turn/start", turn(r#""sandboxPolicy":{"type":"workspace-write"}"#)),
        ("turn/start", turn(r#""sandboxPolicy":{"type":"workspaceWrite","network_access":true}"#)),
        ("turn/start", turn(r#""sandboxPolicy":{"mode":"readOnly"}"#)),
        ("turn/start", r#"{"input":[{"type":"text","text":"a","model":"m"}]}"#.to_owned()),
        ("thread/strat", "{}".to_owned()),
        ("thread/start", "[]".to_owned()),
    ];
    let report = cases.map(|(method, params)| {
        format!(
            "{method} {params}\n{}",
            rig.spine(&["wire", "check", "codex", method, &params]).exits(1).stderr
        )
    });
    insta::assert_snapshot!(report.join("\n"));
}

#[test]
fn valid_messages_pass_and_free_form_values_are_left_alone() {
    let rig = Rig::new();
    let cases = [
        ("thread/start", json!({"sandbox": "read-only", "model": null, "config": {"any": {"key": 1}}})),
        ("thread/start", json!({"id": 1, "method": "thread/start", "params": {"approvalPolicy": "never"}})),
        (
            "turn/start",
            json!({"threadId": "t", "input": [{"type": "image", "url": "u"}], "outputSchema": {"type": "object"}}),
        ),
        ("initialize", json!({"clientInfo": {"name": "n", "title": "t", "version": "1"}})),
    ];
    for (method, params) in cases {
        like(
            &rig.json(&["wire", "check", "codex", method, &params.to_string()]),
            json!({"ok": true, "findings": []}),
        );
    }
    rig.spine(&["wire", "check", "codex", "thread/start", "{sandbox"]).refused(&["not JSON", "Quote them"]);
}

#[test]
fn the_schema_is_cached_per_binary() {
    let rig = Rig::new();
    let counting =
        "#!/bin/sh\n[ \"$2\" = generate-json-schema ] && echo >> \"$HOME/generated\"\nexec codex \"$@\"\n";
    rig.wrap_codex("");
    let generations = || {
        rig.spine(&["wire", "check", "codex", "thread/start", "{}"]).exits(0);
        rig.read("home/generated").len()
    };
    rig.write("bin/wrapped", counting);
    assert_eq!([generations(), generations()], [1, 1]);
    rig.write("bin/wrapped", &format!("{counting}# upgraded\n"));
    assert_eq!(generations(), 2);
    rig.sh("for cached in ../spine/cache/schemas/*; do echo damaged > $cached; done");
    assert_eq!(generations(), 3);
}
