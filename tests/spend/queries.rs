//! `spine search` and `spine sql`.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{Rig, has, like, records::user};

#[test]
fn search_finds_words_in_blobs_and_takes_no_operators() {
    let rig = Rig::new();
    let long = format!("{0} the Needle-in.haystack {0}", "filler ".repeat(5000));
    rig.import("a.jsonl", &[user("s", 1, json!(long)), user("s", 2, json!("café NOT 数据库迁移失败"))]);
    let found = |text: &str| rig.json(&["search", text]).as_array().unwrap().len();
    let cases = [
        ("needle", 1),
        ("haystack filler", 1),
        ("\"the needle\"", 1),
        ("\"needle the\"", 0),
        ("needle-in.haystack", 1),
        ("needle OR cafe", 0),
        ("cafe NOT", 1),
        ("迁移", 1),
        ("text: \"(needle*'; DROP TABLE words", 0),
    ];
    for (text, hits) in cases {
        assert_eq!(found(text), hits, "{text}");
    }
    has(
        &rig.spine(&["search", "needle"]).exits(0).stdout,
        &["message.sent", "filler the Needle-in.haystack"],
    );
    rig.import("b.jsonl", &[user("t", 3, json!("another needle"))]);
    like(&rig.json(&["search", "needle"]), json!([{"excerpt": "another needle"}, {"kind": "message.sent"}]));
    like(&rig.json(&["search", "needle", "--cycle", "t"]), json!([{"excerpt": "another needle"}]));
    rig.spine(&["search", "*"]).refused(&["no word"]);
}

#[test]
fn the_views_agree_with_the_receipt_after_its_log_is_imported() {
    let rig = Rig::new();
    rig.model.script([Step::shell("echo oops; exit 3")]);
    let receipt = rig.run(&["--check", "false"]);
    rig.json(&["import"]);
    let select = |view: &str| rig.json(&["sql", &format!("SELECT * FROM {view}")]);
    let id = &receipt["id"];
    like(
        &select("cycles"),
        json!([{"id": id, "status": "failed", "reason": "check_failed", "prompt": "the task", "calls": 2, "cost_usd": 0.0094, "queued_at": receipt["queued_at"]}]),
    );
    let call = json!({"cycle": id, "model": "gpt-5.5", "input": 600, "cost_usd": 0.0047, "sources": "log,wire", "project": rig.path("repo")});
    like(&select("llm_calls"), json!([call, call]));
    like(
        &select("tool_calls"),
        json!([{"cycle": id, "name": "shell", "status": "failed", "exit_code": 3, "output": "oops\n"}]),
    );
    like(
        &select("events WHERE kind = 'cycle.queued'"),
        json!([{"trace_id": receipt["trace_id"], "data": {"prompt": "the task"}}]),
    );
    like(
        &rig.json(&["cost"]),
        json!({"failed": {"cycles": 1, "cost_usd": 0.0094}, "cache_saved_usd": 0.0036}),
    );
    assert_eq!(
        rig.spine(&["sql", "--csv", "SELECT -1 AS n, '-1,\"' AS t, NULL AS z"]).stdout,
        "n,t,z\n-1,\"'-1,\"\"\",\n"
    );
    assert_eq!(rig.json(&["sql", "PRAGMA table_info(tool_calls)"])[0]["name"], "cycle");
}

#[test]
fn sql_changes_nothing() {
    let rig = Rig::new();
    rig.spine(&["emit", "heartbeat"]).exits(0);
    let writes = [
        "DELETE FROM events",
        "DROP TABLE events",
        "DELETE FROM derived.calls",
        "CREATE TEMP TABLE t (x)",
        "PRAGMA user_version = 9",
        "ATTACH 'made.db' AS made",
        "VACUUM INTO 'made.db'",
        "WITH t AS (SELECT 1) DELETE FROM events",
        "SELECT 1; DELETE FROM events",
    ];
    for sql in writes {
        rig.spine(&["sql", sql]).refused(&["read-only"]);
    }
    rig.spine(&["sql", "SELECT * FROM calls_made"]).refused(&["no such table", "`llm_calls`"]);
    assert_eq!((rig.events("").len(), rig.path("repo/made.db").exists()), (1, false));
}
