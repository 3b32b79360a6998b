//! The logs of other agents, as `scripts/record-logs` recorded them from the real programs on the scripted model.

use std::{fs, path::Path};

use rusqlite::Connection;
use serde_json::{Value, json};
use spine_test_support::{Rig, has, like};
use walkdir::WalkDir;

pub struct Recording {
    name: &'static str,
    /// By their places under the user's home. A store is SQL, one statement a line.
    pub files: Vec<(String, String)>,
    truth: Value,
}

impl Recording {
    pub fn named(name: &'static str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/spend/recordings").join(name);
        let files = WalkDir::new(folder.join("home"))
            .sort_by_file_name()
            .into_iter()
            .map(Result::unwrap)
            .filter(|file| file.file_type().is_file());
        let read = |file: walkdir::DirEntry| {
            (
                file.path().strip_prefix(&folder).unwrap().display().to_string(),
                fs::read_to_string(file.path()).unwrap(),
            )
        };
        let truth = serde_json::from_slice(&fs::read(folder.join("truth.json")).unwrap()).unwrap();
        Self { name, files: files.map(read).collect(), truth }
    }

    pub fn agent(&self) -> &'static str {
        self.name.trim_end_matches("-jsonl")
    }

    pub fn write(&self, rig: &Rig) {
        for (place, text) in &self.files {
            match place.strip_suffix(".sql") {
                Some(place) => store(rig, place).execute_batch(text).unwrap(),
                None => rig.write(place, text),
            }
        }
    }

    /// Writes a few lines or rows at a time, and cuts a file in mid-line. Stores stay open, with their changes in the log.
    fn write_slowly(&self, rig: &Rig, mut between: impl FnMut()) {
        const STEPS: usize = 4;
        for (place, text) in &self.files {
            let Some(place) = place.strip_suffix(".sql") else {
                for step in 1..=STEPS {
                    rig.write(place, &text[..text.floor_char_boundary(text.len() * step / STEPS)]);
                    between();
                }
                continue;
            };
            let (store, statements) = (store(rig, place), Vec::from_iter(text.lines()));
            let tables = statements.iter().filter(|statement| statement.starts_with("CREATE")).count();
            let (tables, rows) = statements.split_at(tables);
            store.execute_batch(&tables.concat()).unwrap();
            for rows in rows.chunks(rows.len().div_ceil(2 * STEPS)) {
                store.execute_batch(&rows.concat()).unwrap();
                between();
            }
        }
    }

    /// The tokens that the model served, less `unlogged` calls to Anthropic's API.
    fn served(&self, unlogged: u64) -> Value {
        let calls = |api: &str| self.truth["served"][api].as_u64().unwrap_or(0);
        let (anthropic, others) = (calls("anthropic") - unlogged, calls("google") + calls("openai"));
        // Qwen Code logs cache writes as plain input.
        let written = if self.name == "qwen" { 0 } else { 200 * anthropic };
        let all = anthropic + others;
        json!({"input": 1200 * anthropic - written + 600 * others, "cache_read": 400 * all, "cache_write": written, "output": 50 * all, "reasoning": 20 * others})
    }
}

fn store(rig: &Rig, place: &str) -> Connection {
    fs::create_dir_all(rig.path(place).parent().unwrap()).unwrap();
    let store = Connection::open(rig.path(place)).unwrap();
    store.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF").unwrap();
    store
}

fn transcript(rig: &Rig) -> Vec<String> {
    let told = rig.events("").into_iter().filter(|event| event["kind"] != "llm.reported");
    let mut events =
        Vec::from_iter(told.map(|event| json!([event["id"], event["kind"], event["trace_id"]]).to_string()));
    events.sort();
    events
}

/// `sessions` is the prompt of each, newest first.
fn reads_whole(name: &'static str, unlogged: u64, sessions: &[&str], subagents: usize) {
    let (rig, recording) = (Rig::mock(), Recording::named(name));
    recording.write(&rig);
    let listing = || rig.sh("cd ../home && find . -type f -exec cksum {} + | sort");
    let before = listing();
    assert_eq!(rig.spine(&["import"]).exits(0).stderr, "");
    assert_eq!(listing(), before, "the agent's files were changed");
    let report = rig.json(&["cost", "--by", "agent"]);
    like(
        &report,
        json!({"rows": [{"key": {"agent": recording.agent()}, "usage": recording.served(unlogged), "unpriced_calls": 0}]}),
    );
    assert_eq!(recording.truth["watched"], report["total"]["usage"], "while the real agent was writing");
    let listed = rig.json(&["list"]);
    like(
        &listed,
        sessions.iter().map(|_| json!({"agent": recording.agent(), "status": "imported"})).collect(),
    );
    for (session, prompt) in listed.as_array().unwrap().iter().zip(sessions) {
        has(session["prompt"].as_str().unwrap(), &[prompt]);
    }
    has(
        &rig.spine(&["follow", listed[sessions.len() - 1]["id"].as_str().unwrap()]).exits(0).stdout,
        &["Counted."],
    );
    let shell = rig.json(&[
        "sql",
        "SELECT summary, status, output FROM tool_calls WHERE name = 'shell' ORDER BY started_at LIMIT 1",
    ]);
    like(&shell, json!([{"status": "ok"}]));
    for column in ["summary", "output"] {
        has(shell[0][column].as_str().unwrap(), &["basket"]);
    }
    let heads = rig.events("session.imported");
    assert_eq!(heads.iter().filter(|head| head["data"]["subagent"].is_string()).count(), subagents);
    has(&rig.json(&["fleet"])["agents"].to_string(), &[&format!("\"{}\"", recording.agent())]);

    // A copy is recognised by its content, and adds nothing.
    rig.sh("cp -r ../home ../copy");
    assert_eq!(rig.json(&["import", "../copy"])["new_events"], 0);

    let slow = Rig::mock();
    recording.write_slowly(&slow, || drop(slow.spine(&["import"])));
    assert_eq!(slow.total(), rig.total());
    assert_eq!(transcript(&slow), transcript(&rig));
}

const FIRST: &str = "Count the basket";
const FORK: &str = "Another way";

#[test]
fn openclaws_store() {
    reads_whole("openclaw", 0, &[FIRST], 1);
}

#[test]
fn openclaws_older_files() {
    reads_whole("openclaw-jsonl", 0, &[FORK, "[Subagent Context]", FIRST], 0);
}

#[test]
fn gemini() {
    reads_whole("gemini", 0, &[FIRST], 1);
}

/// It keeps no record of the call that gives a session its title.
#[test]
fn opencode() {
    reads_whole("opencode", 1, &[FORK, FIRST], 1);
}

#[test]
fn pi() {
    reads_whole("pi", 0, &[FORK, FIRST], 0);
}

#[test]
fn qwen() {
    reads_whole("qwen", 0, &[FORK, FIRST], 1);
}

#[test]
fn copilot() {
    reads_whole("copilot", 0, &[FORK, FIRST], 1);
}

#[test]
fn cline() {
    reads_whole("cline", 0, &[FIRST], 1);
}

#[test]
fn hermes() {
    reads_whole("hermes", 0, &[FIRST], 1);
}

#[test]
fn copilots_totals_stand_in_where_it_recorded_no_calls() {
    let (rig, mut recording) = (Rig::mock(), Recording::named("copilot"));
    for (_, text) in &mut recording.files {
        *text = text.replace("session.usage_record", "session.other");
    }
    recording.write(&rig);
    rig.json(&["import"]);
    like(&rig.total(), json!({"usage": recording.served(0), "unpriced_calls": 0}));
}

#[test]
fn every_agents_lines_can_be_joined_into_one_file() {
    let (apart, joined, mut text) = (Rig::mock(), Rig::mock(), String::new());
    for recording in ["pi", "qwen", "copilot", "gemini", "openclaw-jsonl"].map(Recording::named) {
        recording.write(&apart);
        text.extend(
            recording
                .files
                .iter()
                .filter(|(place, _)| place.contains(".jsonl"))
                .map(|(_, text)| text.as_str()),
        );
    }
    joined.write("repo/all.jsonl", &text);
    apart.json(&["import"]);
    like(&joined.json(&["import", "all.jsonl"]), json!({"problem_count": 0}));
    assert_eq!(joined.total(), apart.total());
}

#[test]
fn a_store_that_is_locked_for_writing_or_copied_with_its_log_is_read() {
    let (rig, recording) = (Rig::mock(), Recording::named("opencode"));
    let writer = store(&rig, "live/opencode.db");
    writer.execute_batch(&recording.files[0].1).unwrap();
    rig.sh("mkdir ../copy && cp ../live/opencode.db ../live/opencode.db-wal ../copy");
    writer.execute_batch("BEGIN IMMEDIATE; DELETE FROM message").unwrap();
    for folder in ["../live", "../copy"] {
        like(&rig.json(&["import", folder]), json!({"files": {"opencode": 1}, "unknown_files": []}));
        like(&rig.total(), json!({"usage": recording.served(1)}));
        rig.forget();
    }
    writer.execute_batch("COMMIT; ALTER TABLE part DROP COLUMN time_updated").unwrap();
    has(
        &rig.spine(&["import", "../live"]).exits(1).stderr,
        &["opencode.db", "its tables are not as Spine knows them"],
    );
}

#[test]
fn a_session_that_openclaw_has_archived_is_read_and_counts_once() {
    let (rig, recording) = (Rig::mock(), Recording::named("openclaw-jsonl"));
    let store = store(&rig, "repo/agent.sqlite");
    let tables = ["session_transcript_archives", "session_transcript_cold_archives"];
    store.execute_batch("CREATE TABLE transcript_events (session_id, seq)").unwrap();
    for table in tables {
        store.execute_batch(&format!("CREATE TABLE {table} (archive_name, archive_blob)")).unwrap();
    }
    let cold = |text: &str| {
        String::from_iter(
            text.lines().map(|line| format!("{}\n", json!({"kind": "event", "row": {"event_json": line}}))),
        )
    };
    for (number, (name, text)) in recording.files.iter().enumerate() {
        let blob = if number % 2 == 0 { text.clone() } else { cold(text) };
        store
            .execute(&format!("INSERT INTO {} VALUES (?, ?)", tables[number % 2]), (name, blob.as_bytes()))
            .unwrap();
    }
    rig.json(&["import", "agent.sqlite"]);
    like(&rig.total(), json!({"usage": recording.served(0)}));
    recording.write(&rig);
    assert_eq!(rig.json(&["import"])["new_events"], 0);
}

#[test]
fn a_turn_that_openclaw_copied_from_codex_counts_once() {
    use spine_test_support::records::{at, codex, rollout};
    let rig = Rig::mock();
    let usage = json!({"input": 200, "output": 0});
    let message = json!({"role": "assistant", "model": "gpt-5.5", "content": "Done.", "usage": usage, "idempotencyKey": "codex-app-server:thread:turn:assistant"});
    rig.import(
        "agents/main/sessions/s.jsonl",
        &[json!({"type": "message", "id": "1", "timestamp": at(9), "message": message})],
    );
    assert_eq!(rig.counts(), [1, 200, 0]);
    let mut own = rollout(json!({"id": "thread"}), 0, &[100, 300]);
    own.insert(1, codex(0, "event_msg", json!({"type": "task_started", "turn_id": "turn"})));
    rig.import("rollout.jsonl", &own);
    assert_eq!(rig.counts(), [2, 300, 0]);
}
