//! What is particular to a timeline in files. What every store must do is in the root package's `tests/fleet`.
#![allow(clippy::unwrap_used)]

use std::{fs, path::Path, thread, time::Duration};

use spine_core::{EventId, Fact, kinds::ToolOutput};
use spine_timeline::{Query, Redactor, Timeline, now};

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
    let timeline = Timeline::open(folder.path(), Redactor::default()).unwrap();
    let output = ToolOutput { tool_use_id: "a".to_owned(), text: "x".repeat(9000) };
    timeline.claim(Fact::apart(EventId::of_key(&["a"]), now(), &output.into())).unwrap();
    let only = |folder: &Path| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    fs::write(only(&only(&folder.path().join("blobs"))), zstd::encode_all(&b"\"other\""[..], 0).unwrap())
        .unwrap();
    assert!(timeline.read_full(&Query::default()).unwrap_err().message.contains("does not match its hash"));
}

#[test]
fn a_read_does_not_wait_for_a_write_that_is_held_up() {
    let folder = tempfile::tempdir().unwrap();
    let timeline = Timeline::open(folder.path(), Redactor::default()).unwrap();
    let other = rusqlite::Connection::open(folder.path().join("timeline.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let output = ToolOutput { tool_use_id: "a".to_owned(), text: String::new() };
    thread::scope(|scope| {
        let writer =
            scope.spawn(|| timeline.claim(Fact::apart(EventId::of_key(&["a"]), now(), &output.into())));
        thread::sleep(Duration::from_millis(200));
        assert_eq!(timeline.read(&Query::default()).unwrap().len(), 0);
        other.execute_batch("ROLLBACK").unwrap();
        assert_eq!(writer.join().unwrap(), Ok(true));
    });
    assert_eq!(timeline.read(&Query::default()).unwrap().len(), 1);
}
