//! The stream of events.

use std::{
    io::{BufRead, BufReader, Lines},
    thread,
};

use reqwest::blocking::Response;
use rustix::process::Signal;
use serde_json::{Value, json};
use spine_test_support::{
    FULL, Rig, has,
    served::{Served, TOKEN, answer},
};

use crate::access::token;

struct Viewer {
    lines: Lines<BufReader<Response>>,
    last_id: String,
}

impl Viewer {
    fn open(served: &Served, query: &str, last_id: &str) -> Self {
        Self::with(TOKEN, served, query, last_id)
    }

    fn with(token: &str, served: &Served, query: &str, last_id: &str) -> Self {
        let request = served
            .get(&format!("/api/v1/stream?{query}"))
            .bearer_auth(token)
            .header("last-event-id", last_id);
        Self {
            lines: BufReader::new(request.send().unwrap().error_for_status().unwrap()).lines(),
            last_id: last_id.to_owned(),
        }
    }

    fn numbers(&mut self, count: usize) -> Vec<u64> {
        let mut numbers = Vec::new();
        while numbers.len() < count {
            let line = self.lines.next().unwrap().unwrap();
            line.strip_prefix("id: ").into_iter().for_each(|id| id.clone_into(&mut self.last_id));
            let event = line.strip_prefix("data: ").map(|data| serde_json::from_str::<Value>(data).unwrap());
            numbers.extend(event.and_then(|event| event["data"]["number"].as_u64()));
        }
        numbers
    }
}

fn emit(served: &Served, kind: &str, numbers: std::ops::Range<u64>, padding: usize) {
    let events = numbers
        .map(|number| json!({"kind": kind, "data": {"number": number, "padding": "x".repeat(padding)}}));
    assert_eq!(served.post("/api/v1/events", &events.collect()).0, 200);
}

#[test]
fn a_viewer_that_keeps_dropping_out_gets_each_event_once_across_a_restart() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let (mut viewer, mut seen) = (Viewer::open(&served, "kind=wanted", ""), Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            for batch in 0..60 {
                emit(&served, "wanted", 10 * batch..10 * batch + 10, 0);
                emit(&served, "other", 0..7, 0);
            }
        });
        for count in [1, 37, 2, 250, 13] {
            seen.extend(viewer.numbers(count));
            viewer = Viewer::open(&served, "kind=wanted", &viewer.last_id);
        }
    });
    served.running.signal(Signal::TERM);
    served.running.finish().exits(0);
    rig.spine(&["emit", "wanted", r#"{"number": 600}"#]).exits(0);
    let served = Served::start(&rig);
    seen.extend(Viewer::open(&served, "kind=wanted", &viewer.last_id).numbers(601 - seen.len()));
    assert_eq!(seen, Vec::from_iter(0..601));

    let other = Rig::new();
    let elsewhere = Served::start(&other);
    emit(&elsewhere, "wanted", 0..2000, 0);
    assert_eq!(
        answer(elsewhere.get("/api/v1/stream").bearer_auth(TOKEN).header("last-event-id", viewer.last_id)).0,
        410
    );
}

#[test]
fn a_viewer_that_reads_nothing_holds_up_nobody_and_loses_nothing() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let mut stalled: Vec<Viewer> = (0..3).map(|_| Viewer::open(&served, "", "")).collect();
    let mut quick = Viewer::open(&served, "", "");
    // Far more than a connection's buffers hold.
    for batch in 0..6 {
        let numbers = 500 * batch..500 * batch + 500;
        emit(&served, "note", numbers.clone(), 7000);
        assert_eq!(quick.numbers(500), Vec::from_iter(numbers));
    }
    assert_eq!(stalled[0].numbers(3000), Vec::from_iter(0..3000));
}

#[test]
fn viewers_who_share_a_read_keep_their_own_filter_and_token() {
    let rig = Rig::new();
    let (served, reader) = (Served::start(&rig), token(&rig, "read"));
    let mut viewers = [(TOKEN, "kind=a"), (&reader, "kind=a"), (TOKEN, "kind=b")]
        .map(|(token, query)| Viewer::with(token, &served, query, ""));
    let both = json!([{"kind": "a", "data": {"number": 1}}, {"kind": "b", "data": {"number": 2}}]);
    assert_eq!(served.post("/api/v1/events", &both).0, 200);
    assert_eq!(viewers.each_mut().map(|viewer| viewer.numbers(1)), [[1], [1], [2]]);
    rig.json(&["token", "revoke", "read"]);
    emit(&served, "a", 3..4, 0);
    let [mut owner, revoked, _] = viewers;
    assert_eq!(owner.numbers(1), [3]);
    assert!(revoked.lines.map(Result::unwrap).all(|line| !line.contains("number")));
}

#[test]
fn a_refreshed_page_has_every_event_and_nothing_of_another_viewers() {
    let rig = Rig::new();
    rig.run(&FULL);
    let (served, reader) = (Served::start(&rig), token(&rig, "read"));
    let refresh = |path: &str, token: &str, zone: &str| {
        let request = served.get(path).bearer_auth(token).header("cookie", format!("spine_tz={zone}"));
        request.header("spine-refresh", "1").send().unwrap().text().unwrap()
    };
    let cycle = format!("/cycles/{}", rig.json(&["show", "last"])["id"].as_str().unwrap());
    for _ in 0..3 {
        let [owners, readers] = [TOKEN, &reader].map(|token| refresh(&cycle, token, "UTC"));
        assert_eq!([&owners, &readers].map(|page| page.contains("Retry")), [true, false]);
        assert!(!owners.contains("Log out") && !refresh(&cycle, "wrong", "UTC").contains("modeline"));
        for zone in ["Asia/Tokyo", "Europe/Oslo"] {
            has(&refresh("/spend", TOKEN, zone), &[zone]);
        }
    }
    for agent in ["first", "second", "third"] {
        served.post("/api/v1/events", &json!([{"kind": "heartbeat", "data": {"agent": agent}}]));
        has(&refresh("/fleet", TOKEN, "UTC"), &[&format!("agent={agent}")]);
    }
}
