//! What is particular to a timeline in files. What every store must do is in the root package's `tests/fleet`.
#![allow(clippy::unwrap_used)]

use std::{fs, path::Path};

use serde_json::{Value, json};
use spine_core::{EventId, Fact, SpanId, Time, TraceId};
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
