//! The stream of events.

use std::{
    io::{BufRead, BufReader, Lines},
    thread,
};

use reqwest::blocking::Response;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    rig::Rig,
    served::{Served, TOKEN, answer},
};

struct Viewer {
    lines: Lines<BufReader<Response>>,
    last_id: String,
}

impl Viewer {
    fn open(served: &Served, query: &str, last_id: &str) -> Self {
        let request = served
            .get(&format!("/api/v1/stream?{query}"))
            .bearer_auth(TOKEN)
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
