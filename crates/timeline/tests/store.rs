//! What any store behind the timeline must do.
#![allow(clippy::unwrap_used)]

use std::{fs, path::Path, thread, time::Duration};

use serde_json::{Value, json};
use spine_core::{EventId, Fact, Seq, SpanId, Time, TraceId};
use spine_timeline::{Query, Redactor, Timeline};

fn open(folder: &Path) -> Timeline {
    Timeline::open(folder, Redactor::for_variables([("API_KEY".into(), "known-secret-1".into())])).unwrap()
}

fn fact(name: &str, data: Value) -> Fact {
    let at = Time::from_micros(1_700_000_000_123_456);
    Fact {
        id: EventId::derive(at, &[name.as_bytes()]),
        at,
        kind: "test.fact".into(),
        trace_id: Some(TraceId([1; 16])),
        span_id: Some(SpanId([2; 8])),
        parent_id: None,
        data: data.as_object().unwrap().clone(),
    }
}

#[test]
fn a_fact_comes_back_whole_and_only_once() {
    let folder = tempfile::tempdir().unwrap();
    let timeline = open(folder.path());
    let first = fact("a", json!({"text": "é😀\"\\\n", "big": "x".repeat(100_000), "n": u64::MAX, "f": 0.1}));
    let seqs = timeline.append(vec![first.clone(), fact("a", json!({})), fact("b", json!({}))]).unwrap();
    assert_eq!(seqs, [Some(Seq(1)), None, Some(Seq(2))]);

    let reopened = open(folder.path());
    assert!(reopened.read(&Query::default()).unwrap()[0].data["big"].as_str().unwrap().len() < 1000);
    assert_eq!(reopened.read_full(&Query::default()).unwrap()[0].fact, first);
}

#[test]
fn secrets_reach_neither_rows_nor_blobs() {
    let folder = tempfile::tempdir().unwrap();
    let timeline = open(folder.path());
    let padding = "x ".repeat(10_000);
    let data =
        json!({"known-secret-1": ["known-secret-1"], "big": format!("{padding}known-secret-1{padding}")});
    timeline.append(vec![fact("a", data)]).unwrap();
    let stored = &timeline.read_full(&Query::default()).unwrap()[0];
    assert_eq!(
        json!(stored.data),
        json!({"[redacted]": ["[redacted]"], "big": format!("{padding}[redacted]{padding}")})
    );
}

#[test]
fn rival_writers_have_one_winner_and_a_follower_misses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let write = |writer: usize| {
        let timeline = open(folder.path());
        (0..100).for_each(|n| assert!(timeline.claim(fact(&format!("{writer}/{n}"), json!({}))).unwrap()));
        timeline.claim(fact("contested", json!({}))).unwrap()
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
        let timeline = open(folder.path());
        let mut follower = timeline.follow(Query::default());
        let mut seen = Vec::new();
        loop {
            let done = writers.iter().all(|writer| writer.is_finished());
            let page = follower.next_page(Duration::from_millis(20)).unwrap();
            if done && page.is_empty() {
                break;
            }
            seen.extend(page.iter().map(|event| event.seq.0));
        }
        assert_eq!(seen, (1..=801).collect::<Vec<_>>());
        assert_eq!(writers.into_iter().map(|writer| writer.join().unwrap()).filter(|won| *won).count(), 1);
    });
}

#[test]
fn a_file_that_is_not_ours_is_named_and_left_alone() {
    let cases = [
        ("PRAGMA user_version = 99; CREATE TABLE events (x)", "written by a newer Spine"),
        ("CREATE TABLE recipes (x)", "not a Spine timeline"),
    ];
    for (sql, expected) in cases {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("timeline.db");
        rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        let before = fs::read(&path).unwrap();
        let error = Timeline::open(folder.path(), Redactor::default()).err().unwrap();
        assert!(error.message.contains(expected), "{error}");
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}

#[test]
fn a_damaged_blob_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let timeline = open(folder.path());
    timeline.append(vec![fact("a", json!({"big": "x".repeat(9000)}))]).unwrap();
    let only = |folder: &Path| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    fs::write(only(&only(&folder.path().join("blobs"))), zstd::encode_all(&b"\"other\""[..], 0).unwrap())
        .unwrap();
    assert!(timeline.read_full(&Query::default()).unwrap_err().message.contains("does not match its hash"));
}
