//! A day's use of every feature, in one home.

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Ran,
    gce::{self, Fleet},
    group::Group,
    has, records,
    steps::escalated,
};

/// A key of each table.
const CONFIG: &str = r#"
[cycles]
max_running = 8
on_finish = ["cat > /dev/null"]

[agents.builder]
driver = "codex"
instructions = "Keep changes small."
timeout = "10m"
budget = 5

[prices."llama-4-*"]
input = 0.2
output = 0.6

[budgets]
month = 1000

[schedules.nightly]
cron = "30 3 1 1 *"
timezone = "Europe/Berlin"
run = "digest"

[fleet]
agents.scraper.expect_every = "1h"

[worker]
name = "build-1"

[audit]
retired = ["old-builder"]

[wiki]
root = "wiki"
"#;

/// Each command's JSON, under a name.
pub type Printed = Vec<(String, Value)>;

pub fn play() -> (Group, Printed) {
    let (group, mut printed) = (Group::new(CONFIG), Printed::new());
    let rig = &group.rig;
    let mut spine = |name: &str, more: &[&str]| {
        let args: Vec<&str> = name.split(' ').chain(more.iter().copied()).chain(["--json"]).collect();
        let ran = Ran::from(group.command(&args).output().unwrap());
        assert!(matches!(ran.code, Some(0 | 1)), "{args:?}: {ran:?}");
        let documents = ran.json_documents();
        printed.extend(documents.iter().map(|document| (name.to_owned(), document.clone())));
        documents.into_iter().next().unwrap()
    };

    rig.model.script([
        Step::shell("seq 4000; echo three >> README.md"),
        escalated("touch /denied"),
        Step::say("Added."),
    ]);
    let first =
        spine("run", &["Add a line", "--agent", "builder", "--check", "grep three README.md", "--commit"]);
    assert_eq!(first["verified"], true, "{first:#}");
    let id = first["id"].as_str().unwrap();
    spine("continue", &[id, "Is that all?"]);
    let failed = spine("run", &[&["Fail", "--agent", "claude", "--check", "false"], &FULL[..]].concat());
    spine("digest resolve", &[failed["id"].as_str().unwrap()]);
    let served = group.serve();
    group.ask("Say done");
    has(&group.hear("✓ completed").to_string(), &["done"]);
    group.flush();
    served
        .post("/v1/traces", &records::traces(&[records::span(1, 0, (0, 1), records::operation("chat", 70))]));
    drop(served);

    rig.write(
        "repo/log.jsonl",
        &(records::lines(&[records::user("s", 0, json!("Hello")), records::assistant("s", 1, 1, 5)]) + "{\n"),
    );
    spine("import", &["log.jsonl"]);
    spine("emit", &["llm.reported", r#"{"model": "llama-4-scout", "usage": {"input": 1000}}"#]);
    spine("emit", &["heartbeat", r#"{"agent": "scraper"}"#]);
    spine("token new", &["scraper"]);
    spine("token revoke", &["scraper"]);
    spine("token new", &["reader", "--scope", "read"]);
    let mut cloud = Fleet::one();
    cloud.attach("web", "bare");
    for _ in 0..2 {
        cloud.save(rig);
        spine("audit", &["--from", "saved", "--now", gce::NOW]);
        cloud.attach("web", "later");
    }
    spine("wiki init", &[]);
    spine("wiki new", &["Noma"]);
    rig.write(
        "repo/page.html",
        "<!doctype html><meta charset=utf-8><title>Noma</title><a href=/Gone>Gone</a>",
    );
    spine("wiki put", &["3", "Noma", "page.html", "--force"]);
    spine("wiki history", &["3", "Noma"]);
    spine("digest", &["--issue"]);
    spine("db backup", &["../backup"]);
    spine("db copy", &["../copy"]);
    spine("wire check", &["codex", "thread/start", r#"{"sandboxPolicy": "x"}"#]);
    spine("search", &["three"]);
    spine("sql", &["SELECT * FROM events LIMIT 1"]);
    spine("prices", &["gpt-5.5"]);
    for name in ["show", "wait", "diff"] {
        spine(name, &[id]);
    }
    let plain = "list,cost,fleet,agents,doctor,worktrees,schedule list,token list,wiki list,wiki check,db verify,db prune,db reindex";
    for name in plain.split(',') {
        spine(name, &[]);
    }
    rig.await_no_process();
    spine("events", &["--full"]);
    (group, printed)
}
