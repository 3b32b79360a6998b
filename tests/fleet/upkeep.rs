//! Backups, copies and prunes, as a user runs them.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use serde_json::{Value, json};
use spine_core::Error;
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Rig, eventually,
    fleet::{Fleet, OFFER, id},
    has, like,
    postgres::Cluster,
    records::{assistant, operation, span, traces, user, with},
    seaweed::{KEYS, Seaweed},
    served::{Served, TOKEN},
};
use spine_timeline::{Access, Query, Redactor, Timeline, upkeep::Archive};

use crate::conformance::{Store, fact};

/// A session whose last record is a failed tool call, with enough output for a blob.
pub fn session() -> Vec<Value> {
    let call = json!([{"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "make"}}]);
    let result = json!([{"type": "tool_result", "tool_use_id": "t1", "is_error": true, "content": "walrus \0 ".repeat(2000)}]);
    vec![
        user("s", 0, json!("build the 😀")),
        assistant("s", 1, 1, 50),
        with(assistant("s", 2, 2, 70), "message/content", call),
        user("s", 9, result),
    ]
}

/// Gives a timeline a cycle, a session and a trace. Returns the cycle's id.
fn live_a_little(rig: &Rig) -> String {
    rig.import("session.jsonl", &session());
    rig.import("trace.json", &[traces(&[span(1, 0, (0, 2), operation("chat", 1000))])]);
    rig.model.script([Step::shell("seq 4000 | tee numbers")]);
    id(&rig.run(&[&FULL[..], &["--check", "true"]].concat())).to_owned()
}

/// What every reading command says.
fn answers(rig: &Rig, cycle: &str) -> Vec<Value> {
    let sql = |view: &str| rig.json(&["sql", &format!("SELECT * FROM {view} ORDER BY 1, 2")]);
    let cost = rig.json(&["cost", "--by", "model,host,cycle"]);
    let commands: [&[&str]; 4] = [&["list"], &["show", &cycle[20..]], &["diff"], &["db", "verify"]];
    let found: Vec<Value> = rig
        .spine(&["search", "walrus", "--json"])
        .exits(0)
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|hit| hit["seq"].clone())
        .collect();
    let others = [json!(rig.events("")), cost["rows"].clone(), cost["total"].clone(), json!(found)];
    let views =
        ["cycles", "llm_calls", "events", "(SELECT cycle, started_at, name, status, output FROM tool_calls)"]
            .map(sql);
    commands.map(|command| rig.json(command)).into_iter().chain(others).chain(views).collect()
}

#[test]
fn backups_and_copies_give_identical_events_and_totals_on_every_store() {
    let Some(bucket) = Seaweed::start() else { return };
    let (cluster, mut first) = (Cluster::start(), Rig::on(""));
    let cycle = live_a_little(&first);
    let expected = answers(&first, &cycle);
    like(&json!([expected[3], expected[6]]), json!([{"blobs": 3, "faults": []}, {"usage": {"calls": 5}}]));

    // SQLite, copied to PostgreSQL with a bucket.
    let shared = Rig::on(&cluster.url());
    shared.spine(&["db", "init", "--blobs", &bucket.url("live")]).exits(0);
    first.write("url", &format!("\u{feff}{}\r\n", cluster.url()));
    let copied =
        first.spine_under(&["sh", "-c", r#""$@" < ../url"#, "sh"], &["db", "copy", "-", "--json"]).exits(0);
    like(&copied.json(), json!({"new_events": expected[3]["events"], "new_blobs": 3}));
    assert_eq!(answers(&shared, &cycle), expected);
    let again = first.spine(&["db", "copy", &cluster.url(), "--json"]).exits(0);
    like(&again.json(), json!({"new_events": 0, "new_blobs": 0}));
    has(&again.stderr, &["spine db copy -"]);

    // Saved to a bucket, and restored to PostgreSQL with its blobs in a table.
    like(&shared.json(&["db", "backup", &bucket.url("saved")]), json!({"new_blobs": 3}));
    like(&shared.json(&["db", "backup", &bucket.url("saved")]), json!({"new_blobs": 0}));
    let restored = Rig::on(&cluster.create("restored"));
    restored.spine(&["db", "restore", &bucket.url("saved")]).exits(0);
    assert_eq!(answers(&restored, &cycle), expected);

    // Saved to a folder and restored to SQLite, and copied to SQLite.
    let (from_folder, from_copy) = (Rig::new(), Rig::new());
    restored.spine(&["db", "backup", &first.text_path("saved")]).exits(0);
    from_folder.spine(&["db", "restore", &first.text_path("saved")]).exits(0);
    restored.spine(&["db", "copy", &from_copy.text_path("spine")]).exits(0);
    from_copy.spine(&["db", "reindex"]).exits(0);
    assert_eq!([&from_folder, &from_copy].map(|rig| answers(rig, &cycle)), [expected.clone(), expected]);

    // The pages are served from either.
    for served in [&first, &shared].map(Served::start) {
        let pages = [
            ("/cycles", "the task"),
            (&format!("/cycles/{cycle}"), "numbers"),
            ("/timeline?kind=tool.", "make"),
            ("/spend", "gpt-5.5"),
        ];
        for (path, expected) in pages {
            has(
                &served
                    .get(path)
                    .bearer_auth(TOKEN)
                    .send()
                    .unwrap()
                    .error_for_status()
                    .unwrap()
                    .text()
                    .unwrap(),
                &[expected],
            );
        }
    }

    shared
        .spine(&["db", "backup", &bucket.url("x").replace("s3://spine", "s3://spine?bad=1&")])
        .refused(&["unknown option"]);
    first.variables[1].1 = "wrong-s3cret".to_owned();
    first.spine(&["db", "backup", &bucket.url("saved")]).refused(&["cannot use s3://spine/saved"]);
    first.variables.clear();
    first.spine(&["db", "backup", &bucket.url("saved")]).refused(&["there are no keys", KEYS[0].0]);
}

#[test]
fn a_backup_is_one_moment_and_a_stopped_copy_or_restore_goes_on() {
    let (store, folder, stop) = (Store::postgres(), tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let (timeline, place) = (store.open(), folder.path().join("saved").display().to_string());
    let numbered = |n: usize| {
        fact(
            &n.to_string(),
            json!({"text": n.to_string().repeat(if n.is_multiple_of(500) { 9000 } else { 1 })}),
        )
    };
    timeline.append((0..4500).map(numbered).collect()).unwrap();
    let backup = thread::scope(|scope| {
        scope.spawn(|| {
            let writer = store.open();
            (4500..)
                .take_while(|_| !stop.load(Ordering::Relaxed))
                .for_each(|n| assert!(writer.claim(numbered(n)).unwrap()));
        });
        // Events arrive between its pages.
        let backup = timeline.backup_with(&place, &mut |_, _| {
            let head = timeline.head()?;
            eventually("a write", || timeline.head().unwrap() > head);
            Ok(())
        });
        stop.store(true, Ordering::Relaxed);
        backup.unwrap()
    });
    let (all, archive) = (
        timeline.read_full(&Query::default()).unwrap(),
        Archive::open(&place, "", &Access::default()).unwrap(),
    );
    assert!((4500..all.len() as u64).contains(&backup.events));

    let [restored, copied] = ["restored", "copied"].map(|name| {
        fs::create_dir(folder.path().join(name)).unwrap();
        Timeline::open(&folder.path().join(name), Redactor::default()).unwrap()
    });
    let (mut halt, mut go) = (|_, _| Err(Error::new("stopped")), |_, _| Ok(()));
    assert!(
        restored.restore_from(&archive, &mut halt).is_err() && timeline.copy_to(&copied, &mut halt).is_err()
    );
    assert_eq!(restored.restore_from(&archive, &mut go).unwrap().new_events, backup.events - 2000);
    assert_eq!(timeline.copy_to(&copied, &mut go).unwrap().new_events, all.len() as u64 - 2000);
    assert_eq!(restored.read_full(&Query::default()).unwrap(), all[..backup.events as usize]);
    assert_eq!(copied.read_full(&Query::default()).unwrap(), all);
}

#[test]
fn damage_is_found_and_named_and_costs_nothing_else() {
    let (rig, empty) = (Rig::new(), Rig::new());
    let saved = rig.text_path("saved");
    empty.spine(&["db", "restore", &saved]).refused(&["no finished backup"]);
    rig.import("session.jsonl", &session());
    let name = rig.json(&["db", "backup", &saved])["name"].as_str().unwrap().to_owned();
    rig.spine(&["db", "backup", &rig.text_path("spine")]).refused(&["keeps its own blobs there"]);
    rig.spine(&["emit", "note"]).exits(0);
    rig.spine(&["db", "restore", &saved]).refused(&["nothing was restored"]);

    let blob = rig.sh("ls ../spine/blobs/*/*");
    fs::write(rig.path("repo").join(blob.trim()), "noise").unwrap();
    has(&rig.spine(&["db", "verify"]).exits(1).stderr, &["does not match its hash"]);
    rig.sh("rm ../spine/blobs/*/*");
    has(&rig.spine(&["db", "backup", &rig.text_path("later")]).exits(1).stderr, &["is missing"]);
    like(
        &rig.spine(&["db", "verify", &rig.text_path("later"), "--json"]).exits(1).json(),
        json!({"events": 8, "faults": [{"seq": 7}]}),
    );
    rig.sh(&format!("cp {} {}", blob.trim().replace("/spine/", "/saved/"), blob.trim()));
    rig.spine(&["db", "verify"]).exits(0);

    let latest = rig.json(&["db", "backup", &saved])["name"].as_str().unwrap().to_owned();
    rig.write(&format!("saved/backups/{latest}.json"), "{");
    empty.spine(&["db", "restore", &saved]).refused(&["is damaged", "--at"]);
    empty.spine(&["db", "restore", &saved, "--at", "1999"]).refused(&["no backup there is named", &name]);
    empty.spine(&["db", "restore", &saved, "--at", &name]).exits(0);
    assert_eq!(empty.total(), rig.total());
    rig.sh("rm ../saved/blobs/*/*");
    rig.spine(&["db", "verify", &saved, "--at", &name]).refused(&["is damaged", "is missing"]);
}

#[test]
fn a_restore_does_not_offer_old_work_to_workers_again() {
    let (rig, restored) = (Rig::new(), Rig::new());
    rig.write("spine/config.toml", &format!("{OFFER}name = 'here'\n"));
    drop(rig.work());
    let cycle = rig.detach("task", &["--on", "here"]);
    rig.spine(&["db", "backup", &rig.text_path("saved")]).exits(0);
    like(&restored.json(&["db", "restore", &rig.text_path("saved")]), json!({"cancelled": 1}));
    like(
        &restored.json(&["show", &cycle]),
        json!({"status": "cancelled", "error": "cancelled by a restore"}),
    );

    // Nor does an export.
    let (exported, importer) = (rig.events(""), Rig::new());
    importer.import("export.jsonl", &exported);
    let kinds: Vec<Value> =
        importer.events("").iter().map(|event| json!([event["kind"], event["data"]["on"]])).collect();
    assert_eq!(kinds, [json!(["cycle.queued", null])]);
}

#[test]
fn a_prune_shows_first_and_keeps_receipts_and_the_ledger() {
    let fleet = Fleet::start();
    for (rig, other) in [(&Rig::new(), None), (&fleet.hq, Some(Rig::on(&fleet.cluster.url())))] {
        live_a_little(rig);
        let other = other.as_ref().unwrap_or(rig);
        let kept = || (other.json(&["list"]), other.total(), other.json(&["diff"]));
        let found = || other.json(&["search", "walrus"]).as_array().unwrap().len();
        let (before, events) = (kept(), rig.events(""));
        assert_eq!(found(), 1);
        like(
            &before.0,
            json!([{"tools": {"calls": 1}}, {"status": "imported", "tools": {"calls": 1, "failed": 1}}]),
        );

        has(
            &rig.spine(&["db", "prune", "--before", "now"]).exits(0).stdout,
            &["This would remove", "tool.completed", "--yes"],
        );
        rig.spine(&["db", "prune", "--before", "2999-01-01", "--yes"]).refused(&["in the future"]);
        assert_eq!(rig.events(""), events);
        let removed = json!({"removed": true, "events": {"otel.span": 1, "tool.started": 2, "tool.completed": 2}, "blobs": 0});
        like(&rig.json(&["db", "prune", "--before", "now", "--yes"]), removed);
        assert_eq!(
            (kept(), found(), other.json(&["sql", "SELECT * FROM tool_calls"])),
            (before.clone(), 0, json!([]))
        );

        // Neither a reindex nor an import brings them back.
        rig.spine(&["db", "reindex"]).exits(0);
        like(
            &rig.json(&["import", "../session.jsonl", "../trace.json"]),
            json!({"unchanged_files": 0, "new_events": 0}),
        );
        assert_eq!(kept(), before);
        rig.spine(&["db", "verify"]).exits(0);
    }
}

#[test]
fn a_copy_between_pruned_and_unpruned_timelines_counts_each_call_once() {
    for pruned in [0, 1] {
        let rigs = [Rig::new(), Rig::new()];
        rigs[0].import("session.jsonl", &session());
        rigs[1].spine(&["emit", "note"]).exits(0);
        let copy = || rigs[0].spine(&["db", "copy", &rigs[1].text_path("spine")]).exits(0);
        copy();
        rigs[pruned].spine(&["db", "prune", "--before", "now", "--yes"]).exits(0);
        copy();
        assert_eq!(rigs[1].json(&["list"]), rigs[0].json(&["list"]));
        like(&rigs[1].json(&["list"]), json!([{"tools": {"calls": 1, "failed": 1}}]));
        assert_eq!(rigs[1].events("note").len(), 1);
    }
}

#[test]
fn blobs_share_their_place_with_nothing() {
    let fleet = Fleet::start();
    let (hq, other) = (&fleet.hq, Rig::on(&fleet.cluster.create("other")));
    let (place, saved) = (hq.text_path("disk/blobs"), hq.text_path("saved"));
    hq.spine(&["db", "init", "--blobs", "disk"]).refused(&["relative path"]);
    hq.spine(&["db", "init", "--blobs", &place]).exits(0);
    hq.import("session.jsonl", &session());
    hq.spine(&["db", "init", "--blobs", &place]).exits(0);
    hq.spine(&["db", "backup", &saved]).exits(0);
    for taken in [&place, &hq.text_path("saved/blobs")] {
        other.spine(&["db", "init", "--blobs", taken]).refused(&["is in use"]);
    }
    hq.spine(&["db", "backup", &hq.text_path("disk")]).refused(&["keeps its own blobs there"]);
    hq.spine(&["db", "copy", &saved]).refused(&["holds backups"]);
    hq.spine(&["db", "copy", "owner:s3cret@db/x"]).refused(&["neither a URL nor a folder"]);

    hq.sh("mv ../disk ../unmounted");
    fleet.machine("far", &[], OFFER).spine(&["worker"]).refused(&["blobs are not in", "mounted"]);
}

#[test]
fn one_home_keeps_two_timelines_apart() {
    let (cluster, mut rig) = (Cluster::start(), Rig::new());
    // Both end with the same events at the same `seq`, so a cursor alone could not tell them apart.
    let stores = [(String::new(), 100), (cluster.url(), 5000)];
    for (url, input) in &stores {
        rig.point_at(url);
        rig.emit_call(json!({"model": "gpt-5.5", "usage": {"input": input}}), &[]);
        rig.import("session.jsonl", &session());
    }
    for (url, input) in stores.iter().chain(&stores) {
        rig.point_at(url);
        assert_eq!(rig.counts(), [3, input + 20, 120]);
    }
}

#[test]
fn a_backup_from_the_wrong_home_does_not_become_the_latest() {
    let rig = Rig::new();
    rig.spine(&["emit", "deploy.finished"]).exits(0);
    rig.spine(&["db", "backup", "../saved"]).exits(0);
    rig.forget();
    rig.spine(&["db", "backup", "../saved"]).refused(&["this timeline is empty", "SPINE_HOME"]);
    rig.spine(&["emit", "deploy.started"]).exits(0);
    rig.spine(&["db", "backup", "../saved"]).refused(&["of another timeline"]);
    rig.forget();
    rig.spine(&["db", "restore", "../saved"]).exits(0);
    assert_eq!(rig.events("deploy.finished").len(), 1);
    rig.spine(&["db", "backup", "../saved"]).exits(0);
}
