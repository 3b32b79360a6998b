//! A disk that is full or read-only, a damaged index, and a clock that was wrong.

use std::{fs, time::Duration};

use serde_json::json;
use spine_test_support::{Rig, like};

/// Runs `script` with a copy of the home on a small disk of its own. `spine` is the program.
fn on_small_disk(rig: &Rig, script: &str) -> String {
    let scene = format!(
        r#"set -e; program=$1; spine() {{ "$program" "$@"; }}
        cp -a ../spine ../copy; mount -t tmpfs -o size=16m none ../spine; cp -a ../copy/. ../spine; rm -r ../copy
        fill() {{ cat /dev/zero > ../spine/filler 2> /dev/null || true; }}
        {script}"#
    );
    rig.spine_under(&["unshare", "-Urm", "sh", "-c", &scene, "sh"], &[]).exits(0).stdout
}

#[test]
fn a_full_or_read_only_disk_can_be_read_and_backed_up_and_a_full_one_pruned() {
    let rig = Rig::mock();
    rig.run_task("touch made; seq 1 60000", &[]);
    rig.await_no_process();
    let reads =
        "spine list --json; spine show last --json; spine db verify --json; spine events --json --full";
    let backup = "rm -rf ../saved; spine db backup ../saved > /dev/null; spine db verify ../saved --json";
    let expected = on_small_disk(&rig, &format!("{reads}; {backup}"));
    for mishap in ["fill", "mount -o remount,ro ../spine"] {
        let script = format!("{mishap}; {reads}; {backup}; if spine emit note; then exit 9; fi");
        assert_eq!(on_small_disk(&rig, &script), expected, "{mishap}");
    }

    // The last commit is only in the log, as in a snapshot of a disk.
    let held = rusqlite::Connection::open(rig.path("spine/timeline.db")).unwrap();
    held.query_row("SELECT count(*) FROM events", [], |_| Ok(())).unwrap();
    rig.spine(&["emit", "logged"]).exits(0);
    let script = "test -s ../spine/timeline.db-wal; rm ../spine/*-shm; mount -o remount,ro ../spine; spine events --json --kind logged";
    like(&on_small_disk(&rig, script).parse().unwrap(), json!({"kind": "logged"}));
    drop(held);

    rig.json(&["db", "reindex"]);
    let pruned = on_small_disk(&rig, "fill; spine db prune --before 0s --yes --json");
    like(&pruned.parse().unwrap(), json!({"removed": true, "events": {"tool.started": 1}}));
}

#[test]
fn sql_replaces_a_damaged_index() {
    let rig = Rig::mock();
    rig.run_task("true", &[]);
    rig.await_no_process();
    let query = ["sql", "SELECT count(model) AS calls FROM llm_calls"];
    assert_eq!(rig.json(&query), json!([{"calls": 1}]));
    let path = rig.path("spine/derived.db");
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'calls'";
    let page: u32 = rusqlite::Connection::open(&path).unwrap().query_row(root, [], |row| row.get(0)).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes[(page as usize - 1) * 4096..][..4096].fill(0xff);
    fs::write(&path, bytes).unwrap();
    assert_eq!(rig.json(&query), json!([{"calls": 1}]));
}

#[test]
fn a_cycle_that_is_dated_a_year_ahead_is_last_only_until_the_next() {
    let (rig, ahead) = (Rig::mock(), Duration::from_secs(365 * 86_400).as_micros() as i64);
    let first = rig.run_task("true", &[]);
    let shift = format!("DROP TRIGGER events_append_only; UPDATE events SET at = at + {ahead}");
    rusqlite::Connection::open(rig.path("spine/timeline.db")).unwrap().execute_batch(&shift).unwrap();
    assert_eq!(rig.json(&["show", "last"])["id"], first["id"]);
    let second = rig.run_task("true", &[]);
    assert_eq!(rig.json(&["show", "last"])["id"], second["id"]);
}
