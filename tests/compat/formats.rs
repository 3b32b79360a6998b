//! `formats/N` holds what format N stored: a home, its backup, the same in PostgreSQL, and what Spine answered then.
//! A released one never changes.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use spine_test_support::{Rig, like, postgres::Cluster};
use spine_timeline::FORMAT_VERSION;

use crate::scene;

/// These follow today's prices, a store's order of keys, and where and when the files were copied.
const UNSTORED: [&str; 4] = ["cost_usd", "excerpt", "path", "replaced_at"];

const QUESTIONS: [&str; 6] = [
    "events --full",
    "list",
    "token list",
    "search three",
    "db verify",
    "sql SELECT(count(*)),sum(input),sum(output)FROM(llm_calls)",
];

fn kept(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/compat/formats/{format}"))
}

fn answers(rig: &Rig, more: &[&str]) -> Value {
    let answer = |question: &&str| {
        let ran = rig.spine(&Vec::from_iter(question.split(' ').chain(["--json"]))).exits(0);
        let mut documents = ran.json_documents();
        for item in documents[0].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            item.retain(|key, _| !UNSTORED.contains(&key.as_str()));
        }
        ((*question).to_owned(), json!(documents))
    };
    QUESTIONS.iter().chain(more).map(answer).collect()
}

/// Runs `open` on a copy of each format's files, and expects every answer to have all that it had.
fn each_format(more: &[&str], open: impl Fn(&mut Rig)) {
    for format in 1..=FORMAT_VERSION {
        let mut rig = Rig::new();
        rig.sh(&format!("cp -R '{}' ../kept", kept(format).display()));
        open(&mut rig);
        let mut expected: Value = serde_json::from_str(&rig.read("kept/answers.json")).unwrap();
        expected
            .as_object_mut()
            .unwrap()
            .retain(|question, _| QUESTIONS.iter().chain(more).any(|asked| asked == question));
        like(&answers(&rig, more), expected);
        rig.spine(&["emit", "deploy.finished"]).exits(0);
    }
}

const WIKI: [&str; 2] = ["wiki list", "wiki history 3 Noma"];

#[test]
fn each_formats_home_opens_whole() {
    each_format(&WIKI, |rig| drop(rig.sh("mv ../kept/home ../spine")));
}

#[test]
fn each_formats_backup_is_restored_whole() {
    each_format(&[], |rig| {
        rig.sh("mkdir ../spine && mv ../kept/home/config.toml ../spine");
        rig.spine(&["db", "restore", "../kept/backup"]).exits(0);
    });
}

#[test]
fn each_formats_database_opens_whole() {
    let cluster = Cluster::start();
    each_format(&[], |rig| {
        rig.sh("mkdir ../spine && mv ../kept/home/config.toml ../spine");
        cluster.sql(&cluster.url(), "DROP SCHEMA IF EXISTS spine CASCADE").unwrap();
        rig.sh(&format!("psql -Xq -v ON_ERROR_STOP=1 -f ../kept/postgres.sql '{}'", cluster.url()));
        rig.variables.push(("SPINE_DATABASE_URL", cluster.url()));
    });
}

#[test]
#[ignore = "run once for each new format"]
fn keep_this_format() {
    let ((group, _), cluster, target) = (scene::play(), Cluster::start(), kept(FORMAT_VERSION));
    let (rig, url) = (&group.rig, cluster.url());
    fs::create_dir(&target).unwrap();
    rig.spine(&["db", "backup", target.join("backup").to_str().unwrap()]).exits(0);
    rig.spine(&["db", "copy", &url]).exits(0);
    fs::write(target.join("answers.json"), answers(rig, &WIKI).to_string() + "\n").unwrap();
    // Newer clients add commands that older ones refuse.
    let dump =
        rig.sh(&format!(r"pg_dump --no-owner --no-privileges '{url}' | grep -vE '^\\(un)?restrict|^--|^$'"));
    fs::write(target.join("postgres.sql"), dump).unwrap();
    rusqlite::Connection::open(rig.path("spine/timeline.db"))
        .unwrap()
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    fs::create_dir(target.join("home")).unwrap();
    let stored = ["config.toml", "timeline.db", "derived.db", "blobs", "wiki"]
        .map(|name| rig.path("spine").join(name));
    assert!(Command::new("cp").arg("-R").args(stored).arg(target.join("home")).status().unwrap().success());
}
