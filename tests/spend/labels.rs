//! Spend by label, project and job, and the columns of the view `cycles`.

use serde_json::{Value, json};
use spine_test_support::{
    Rig, has, like,
    records::lines,
    served::{Served, TOKEN, answer},
};

/// Each row's one key, and how many calls it has.
fn rows(report: &Value) -> Value {
    let row = |row: &Value| json!([row["key"].as_object().unwrap().values().next(), row["usage"]["calls"]]);
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn cost_is_filtered_and_grouped_by_label_and_project() {
    let rig = Rig::mock();
    rig.commit("mkdir web && touch web/page");
    rig.configure_mock(&format!("[projects.web]\npath = '{}'\n", rig.text_path("repo/web")));
    rig.run_task("true", &["--label", "night", "--label", "ui", "--cwd", "web", "--worktree"]);
    rig.run_task("true", &["--label", "night"]);
    rig.emit_call(json!({"model": "gpt-5.5", "project": "helpdesk", "usage": {"input": 1}}), &[]);

    let by_label = rig.json(&["cost", "--by", "label"]);
    assert_eq!(rows(&by_label), json!([["night", 2], ["ui", 1], [null, 1]]));
    assert_eq!(by_label["total"]["usage"]["calls"], 3);
    let cases: [(&[&str], u64); 7] = [
        (&["--label", "night"], 2),
        (&["--label", "night", "--label", "ui"], 1),
        (&["--label", "nigh"], 0),
        (&["--project", "."], 2),
        (&["--project", "web"], 1),
        (&["--project", "helpdesk"], 1),
        (&["--project", "helpdesk", "--label", "night"], 0),
    ];
    for (options, calls) in cases {
        let spend = json!({"usage": {"calls": calls}});
        like(
            &rig.json(&[&["cost"], options].concat()),
            json!({"total": spend, "last_7_days": spend, "rate": {"spend": spend}}),
        );
    }
    has(&rig.spine(&["cost", "--label", "nigh"]).exits(0).stdout, &["No model calls match"]);
    let served = Served::start(&rig);
    let (_, report) = answer(served.get("/api/v1/cost?by=label&label=ui&project=web").bearer_auth(TOKEN));
    assert_eq!(rows(&report), json!([["night", 1], ["ui", 1]]));
}

#[test]
fn a_jobs_cycles_are_grouped_and_the_view_agrees_with_their_receipts() {
    const JOB: &str = "01JZZZZZZZZZZZZZZZZZZZZZZZ";
    let source = Rig::mock_with("env = { MOCK_AGENT_FIX = 'touch b' }\n");
    let fixed = source.run_task("true", &["--check", "test -e b", "--fix", "1"]);
    let failed = source.run_task("true", &["--check", "false"]);
    let mut events = source.spine(&["events", "--json", "--full"]).exits(0).json_lines();
    let queued = events.iter_mut().rfind(|event| event["kind"] == "cycle.queued").unwrap();
    (queued["data"]["job"], queued["data"]["parent"]) = (json!(JOB), fixed["id"].clone());

    let rig = Rig::mock();
    rig.write("events.jsonl", &lines(&events));
    rig.spine(&["import", "../events.jsonl"]).exits(0);
    assert_eq!(rows(&rig.json(&["cost", "--by", "job"])), json!([[null, 2], [JOB, 1]]));
    assert_eq!(
        rig.json(&[
            "sql",
            "SELECT id, verified, grade, model, fixes, parent, job FROM cycles ORDER BY queued_at"
        ]),
        json!([
            {"id": fixed["id"], "verified": 1, "grade": fixed["evidence"]["grade"], "model": "gpt-5.5", "fixes": 1, "parent": null, "job": null},
            {"id": failed["id"], "verified": 0, "grade": "failed", "model": "gpt-5.5", "fixes": 0, "parent": fixed["id"], "job": JOB},
        ])
    );
}
