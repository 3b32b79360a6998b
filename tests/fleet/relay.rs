//! `spine import --to`: a laptop's logs reach the timeline through a server.

use rustix::process::Signal;
use serde_json::{Value, json};
use spine_test_support::{
    Rig, Running, eventually,
    fleet::Fleet,
    has, like,
    records::{assistant, at, lines, operation, span, traces, user},
    served::{Served, answer},
};

use crate::{
    line::{Line, State},
    upkeep::session,
};

fn laptop_of(server: &Rig) -> Rig {
    let mut laptop = Rig::new();
    let token =
        server.json(&["token", "new", "ana", "--scope", "ingest"])["token"].as_str().unwrap().to_owned();
    laptop.variables = vec![("SPINE_TOKEN", token), ("LAPTOP_KEY", "laptop-s3cret".to_owned())];
    laptop
}

#[test]
fn a_laptop_sends_what_it_would_have_imported_and_catches_up_after_a_break() {
    let fleet = Fleet::start();
    let (served, laptop) = (Served::start(&fleet.hq), laptop_of(&fleet.hq));
    let line = Line::to(served.url.rsplit(':').next().unwrap().parse().unwrap());
    let (mut log, path) = (session(), "home/.claude/projects/p/s.jsonl");
    log.push(user("s", 10, json!("my key is laptop-s3cret")));
    laptop.write(path, &lines(&log));
    laptop.write(
        "home/.claude/projects/trace.jsonl",
        &lines(&[traces(&[span(1, 0, (0, 2), operation("chat", 1000))])]),
    );
    let watcher =
        Running::spawn(&mut laptop.command(&["import", "--watch", "--to", &line.route(&served.url)]));
    eventually("the first calls", || fleet.hq.counts() == [3, 1020, 120]);

    line.set(State::Cut);
    log.push(assistant("s", 11, 3, 5));
    laptop.write(path, &lines(&log));
    laptop.spine(&["import", "--to", &line.route(&served.url)]).refused(&["cannot reach", "Nothing is lost"]);
    // The watcher has now met the outage too.
    line.await_refusals(1);
    line.set(State::Open);
    eventually("the last call", || fleet.hq.counts() == [4, 1030, 125]);
    watcher.signal(Signal::INT);
    watcher.finish().exits(0);
    like(
        &fleet.hq.json(&["list"]),
        json!([{"status": "imported", "requested_by": "ana", "tools": {"failed": 1}}]),
    );

    // It kept no copy, and its own import is still whole, and the same.
    assert_eq!(laptop.events(""), [Value::Null; 0]);
    laptop.spine(&["import"]).exits(0);
    let facts = |rig: &Rig| {
        let events = rig.events("").into_iter().filter(|event| event["kind"] != "token.issued");
        let mut facts: Vec<Value> = events
            .map(|event| json!([event["id"], event["data"]["text"], event["data"]["output"]]))
            .collect();
        facts.sort_by_key(Value::to_string);
        facts
    };
    assert_eq!(facts(&fleet.hq), facts(&laptop));
    has(&json!(facts(&fleet.hq)).to_string(), &["my key is [redacted]"]);
}

#[test]
fn an_ingest_token_sends_logs_and_nothing_else() {
    let server = Rig::new();
    let (served, mut laptop) = (Served::start(&server), laptop_of(&server));
    let send = |kind: &str, data: Value| {
        let record = json!({"log": {"session": "s", "at": at(0), "which": "1", "kind": kind, "data": data}});
        let request =
            served.anonymous("/api/v1/import", "application/json").bearer_auth(&laptop.variables[0].1);
        answer(request.body(json!({"host": "laptop", "records": [record]}).to_string())).0
    };
    assert_eq!(send("control.approval", json!({"approval_id": "0", "allow": true, "by": "me"})), 400);
    assert_eq!(send("token.issued", json!({"name": "me", "scope": "owner", "hash": "0", "by": "me"})), 400);
    assert_eq!(send("llm.reported", json!({"usage": {"input": u64::MAX, "output": u64::MAX}})), 400);
    assert_eq!(server.events("").len(), 1);
    assert_eq!(send("message.sent", json!({"purpose": "user", "text": "hello"})), 200);

    laptop.write("export.jsonl", &lines(&server.events("")));
    laptop.write("session.jsonl", &lines(&session()));
    has(
        &laptop.spine(&["import", "../export.jsonl", "--to", &served.url]).exits(1).stderr,
        &["spine db copy"],
    );
    laptop.spine(&["import", "../session.jsonl", "--to", "example"]).refused(&["--to takes the address"]);
    laptop.variables[0].1 = "wrong".to_owned();
    laptop
        .spine(&["import", "../session.jsonl", "--watch", "--to", &served.url])
        .refused(&["401", "--scope ingest"]);
    laptop.variables.clear();
    laptop.spine(&["import", "../session.jsonl", "--to", &served.url]).refused(&["needs a token"]);
}
