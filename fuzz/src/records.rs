//! Files and requests that become events.

use std::{fs, path::Path, sync::atomic::AtomicBool};

use serde_json::{from_value, to_value};
use spine_ingest::{
    Origin, chat,
    import::{ImportPath, Importer},
    otlp::{Encoding, Signal, decode},
    sources::{Entry, Log, Sample},
};
use spine_timeline::{Query, Redactor, Timeline};

use crate::facts::{self, LEDGER, NOW};

/// An import that stops after any line, and goes on from its saved state, gives the same events.
pub fn agent_logs(bytes: &[u8]) {
    let [straight, resumed] = [false, true].map(|resumes| {
        let (mut log, mut entries, path) = (None, Vec::new(), Path::new("/a"));
        for line in bytes.split(|byte| *byte == b'\n') {
            log = log.or_else(|| Log::of(Sample::Record(&serde_json::from_slice(line).ok()?, path), path));
            if let Some(log) = &mut log {
                log.read_record(line, path, &mut entries).ok();
            }
            if resumes {
                log = from_value(to_value(log).unwrap()).unwrap();
            }
        }
        let fact = |(number, entry): (usize, Entry)| facts::fact(number, entry.at, &entry.payload);
        Vec::from_iter(entries.into_iter().enumerate().map(fact))
    });
    assert_eq!(straight, resumed);
    facts::check(straight);
}

pub fn otlp(bytes: &[u8]) {
    for signal in [Signal::Traces, Signal::Logs, Signal::Metrics] {
        for encoding in [Encoding::Protobuf, Encoding::Json] {
            if let Ok(export) = decode(signal, encoding, bytes, NOW) {
                assert!(export.rejected == 0 || !export.reason.is_empty());
                facts::check(export.facts);
            }
        }
    }
}

pub fn chat_export(bytes: &[u8]) {
    let mut facts = Vec::new();
    assert!(chat::read(bytes, &mut facts).is_err() || chat::recognises(bytes));
    assert!(facts.iter().all(|fact| fact.payload().is_some()));
    facts::check(facts);
}

/// The whole way, through a timeline. No file fails the import, and a copy of it adds nothing that has a time.
pub fn import_file(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let timeline = Timeline::open(folder.path(), Redactor::default()).unwrap();
    let importer = Importer {
        timeline: &timeline,
        ledger: &LEDGER,
        origin: Origin { host: String::new(), requested_by: String::new() },
        is_under_way: &|_| false,
        interrupted: &AtomicBool::new(false),
        relay: None,
    };
    let [first, again] = ["log.jsonl", "log.copy"].map(|name| {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        importer.import(&[ImportPath { path, is_log_folder: false }], |_, _| {}).unwrap()
    });
    assert!(again.new_events == 0 || first.files.contains_key("otlp"));
    facts::check(
        timeline.read_full(&Query::default()).unwrap().into_iter().map(|event| event.fact).collect(),
    );
}
