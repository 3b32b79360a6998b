//! OpenClaw's transcripts: `agents/*/agent/openclaw-agent.sqlite`, and before 2026.8 `agents/*/sessions/*.jsonl`.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader, Read},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_agents::store::{Row, Store, params};
use spine_core::Result;

use super::{
    Entry, Unread,
    folders::LogFolders,
    pi::{self, Pi},
    source::{Output, Sample, Source},
    thread::Thread,
    values::folder_name,
};
use crate::json;

/// Of one record, once decompressed.
const MAX_RECORD_BYTES: u64 = 64 << 20;
/// A session that was reset, deleted or long idle moves to one of these tables.
const ARCHIVES: [&str; 2] = ["session_transcript_archives", "session_transcript_cold_archives"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenClaw {
    thread: Thread,

    /// For each session of a store: which writing of it was read, and up to which row.
    read: BTreeMap<String, (Option<String>, i64)>,
    archives: BTreeSet<String>,
}

impl Source for OpenClaw {
    const AGENT: &'static str = "openclaw";
    const FOLDERS: LogFolders = LogFolders {
        variable: "OPENCLAW_STATE_DIR",
        defaults: &[".openclaw"],
        logs: &[
            "agents/*/agent/openclaw-agent.sqlite",
            "agents/*/sessions",
            "agents/*/agent/codex-home/sessions",
        ],
        files: &["*.jsonl*"],
    };

    fn recognises(sample: Sample<'_>) -> bool {
        let (record, path) = match sample {
            Sample::Store(store) => return store.has_tables(&["transcript_events"]),
            Sample::Record(record, path) => (record, path),
        };
        // Only its place and its folder tell an older transcript from Pi's.
        let is_in_place = folder_name(path) == "sessions"
            && path.ancestors().nth(3).is_some_and(|agents| agents.ends_with("agents"));
        let works_in_place = record["cwd"].as_str().is_some_and(|cwd| cwd.contains("/.openclaw/"));
        is_cold_head(record) || (Pi::recognises(sample) && (is_in_place || works_in_place))
    }

    fn start(path: &Path) -> Self {
        Self {
            thread: Thread::new(Self::AGENT, pi::session_in(path)),
            read: BTreeMap::new(),
            archives: BTreeSet::new(),
        }
    }

    fn read_record(&mut self, record: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
        read(&mut self.thread, record, entries).map(drop)
    }

    fn reach_end(&mut self, entries: &mut Vec<Entry>) {
        self.thread.check_usage(entries);
    }

    fn read_store(&mut self, store: &Store, output: &mut Output<'_>) -> Result<()> {
        let sql = "SELECT session_id, max(seq) AS last FROM transcript_events GROUP BY session_id";
        let sessions = store.all(sql, [], |row| row.text("session_id").zip(row.integer("last")))?;
        let mut now_read = BTreeMap::new();
        for (session, last) in sessions.into_iter().flatten() {
            let sql = "SELECT generation FROM transcript_rewrite_watermarks WHERE session_id = ?";
            let writing =
                store.all(sql, [&session], |row| row.text("generation")).unwrap_or_default().pop().flatten();
            let after = self
                .read
                .get(&session)
                .filter(|(ours, seq)| *ours == writing && *seq <= last)
                .map_or(-1, |(_, seq)| *seq);
            if after < last {
                read_session(store, &session, after, output)?;
            }
            now_read.insert(session, (writing, last));
        }
        self.read = now_read;
        for table in ARCHIVES.into_iter().filter(|table| store.has_tables(&[table])) {
            let names = store
                .all(&format!("SELECT archive_name FROM {table}"), [], |row| row.text("archive_name"))?;
            for name in names.into_iter().flatten().filter(|name| self.archives.insert(name.clone())) {
                store.each(&format!("SELECT * FROM {table} WHERE archive_name = ?"), [&name], |row| {
                    read_archive(store, row, &name, output)
                })?;
            }
        }
        Ok(())
    }
}

fn is_cold_head(record: &Value) -> bool {
    record["kind"] == "header" && record["sessionId"].is_string() && record.get("generation").is_some()
}

/// Says whether the record began a session.
fn read(thread: &mut Thread, record: &[u8], entries: &mut Vec<Entry>) -> Result<bool, Unread> {
    let mut line = json::parse(record)?;
    // The archive of an idle session has whole rows of several tables.
    if is_cold_head(&line) || line["row"].is_object() {
        let Some(event) = line["row"]["event_json"].as_str().filter(|_| line["kind"] == "event") else {
            return Ok(false);
        };
        line = json::parse(event.as_bytes())?;
    }
    pi::read(OpenClaw::AGENT, thread, &line, entries).map(|()| pi::is_head(&line))
}

/// A parent is named by a key, which passes from session to session. The one that held it at the time is meant.
fn parent_in_store(store: &Store, session: &str) -> Option<String> {
    let sql = "SELECT parent.session_id FROM session_windows own JOIN session_windows parent
               ON parent.session_key = own.spawned_by AND parent.created_at <= own.created_at
               WHERE own.session_id = ? ORDER BY parent.created_at DESC LIMIT 1";
    store.all(sql, [session], |row| row.text("session_id")).ok()?.pop()?
}

fn read_session(store: &Store, session: &str, after: i64, output: &mut Output<'_>) -> Result<()> {
    let mut thread = Thread::new(OpenClaw::AGENT, session.to_owned());
    // The first row is the session's head.
    let sql = "SELECT * FROM transcript_events WHERE session_id = ?1 AND seq = 0 AND ?2 >= 0
               UNION ALL SELECT * FROM transcript_events WHERE session_id = ?1 AND seq > ?2 ORDER BY seq";
    store.each(sql, params![session, after], |row| {
        let mut record = Vec::new();
        let bytes = row.bytes("event_json").or(row.bytes("event_zstd")).ok_or(Unread::Lacks("event_json"));
        let unpacked = bytes.and_then(|bytes| {
            unpack(bytes)
                .and_then(|reader| reader.take(MAX_RECORD_BYTES).read_to_end(&mut record))
                .map_err(Unread::Damaged)
        });
        let read = unpacked.and_then(|_| read_stored(store, &mut thread, &record, &mut output.entries));
        output.note(|| format!("row {} of session {session}", row.integer("seq").unwrap_or_default()), read)
    })?;
    thread.check_usage(&mut output.entries);
    Ok(())
}

fn read_stored(
    store: &Store,
    thread: &mut Thread,
    record: &[u8],
    entries: &mut Vec<Entry>,
) -> Result<(), Unread> {
    if read(thread, record, entries)?
        && let Some(parent) = parent_in_store(store, &thread.session)
    {
        thread.subagent = Some(std::mem::replace(&mut thread.session, parent));
    }
    Ok(())
}

fn read_archive(store: &Store, row: &Row<'_>, name: &str, output: &mut Output<'_>) -> Result<()> {
    // With no blob it is a file in `sessions`, which is read as any other.
    let Some(blob) = row.bytes("archive_blob") else { return Ok(()) };
    let mut thread = Thread::new(OpenClaw::AGENT, row.text("session_id").unwrap_or_default());
    let place = || format!("the archive {name}");
    let mut reader = match unpack(blob) {
        Ok(reader) => reader,
        Err(cause) => return output.note(place, Err(Unread::Damaged(cause))),
    };
    loop {
        let mut line = Vec::new();
        match reader.by_ref().take(MAX_RECORD_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => break,
            Ok(_) if line.trim_ascii().is_empty() => {}
            Ok(_) => {
                let read = read_stored(store, &mut thread, &line, &mut output.entries);
                output.note(place, read)?;
            }
            Err(cause) => return output.note(place, Err(Unread::Damaged(cause))),
        }
    }
    thread.check_usage(&mut output.entries);
    Ok(())
}

fn unpack(bytes: &[u8]) -> std::io::Result<Box<dyn BufRead + '_>> {
    if bytes.starts_with(&[0x28, 0xb5, 0x2f, 0xfd]) {
        Ok(Box::new(BufReader::new(zstd::Decoder::with_buffer(bytes)?)))
    } else {
        Ok(Box::new(bytes))
    }
}
