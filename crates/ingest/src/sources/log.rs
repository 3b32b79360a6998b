//! The list of sources. A new one is named here.

use std::path::Path;

use serde::{Deserialize, Serialize};
use spine_agents::{AgentConfig, store::Store};
use spine_core::Result;

use super::{
    Entry, Unread,
    claude::Transcript,
    cline::Cline,
    codex::Rollout,
    copilot::Copilot,
    folders::{LogFolders, fits},
    gemini::Gemini,
    hermes::Hermes,
    openclaw::OpenClaw,
    opencode::OpenCode,
    pi::Pi,
    qwen::Qwen,
    source::{Output, Sample, Source},
};
use crate::import::ImportPath;

macro_rules! sources {
    ($($source:ident),+) => {
        /// One file's source, with its cursor.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Log {
            $($source(Box<$source>)),+
        }

        const FOLDERS: &[LogFolders] = &[$($source::FOLDERS),+];

        impl Log {
            pub fn of(sample: Sample<'_>, path: &Path) -> Option<Self> {
                $(if $source::recognises(sample) {
                    return Some(Self::$source(Box::new($source::start(path))));
                })+
                None
            }

            pub fn agent(&self) -> &'static str {
                match self { $(Self::$source(_) => $source::AGENT),+ }
            }

            fn read_own(&mut self, record: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
                match self { $(Self::$source(source) => source.read_record(record, entries)),+ }
            }

            pub fn reach_end(&mut self, entries: &mut Vec<Entry>) {
                match self { $(Self::$source(source) => source.reach_end(entries)),+ }
            }

            pub fn read_store(&mut self, store: &Store, output: &mut Output<'_>) -> Result<()> {
                match self { $(Self::$source(source) => source.read_store(store, output)),+ }
            }
        }
    };
}

// The first that recognises a file reads it. OpenClaw's format is Pi's, and Qwen Code's records look like Claude Code's.
sources!(OpenClaw, Pi, OpenCode, Hermes, Copilot, Cline, Gemini, Qwen, Rollout, Transcript);

impl Log {
    /// Changes to another source where one agent's log has been joined to another's.
    pub fn read_record(
        &mut self,
        record: &[u8],
        path: &Path,
        entries: &mut Vec<Entry>,
    ) -> Result<(), Unread> {
        match self.read_own(record, entries) {
            Err(Unread::Foreign) => {}
            read => return read,
        }
        let other = Self::of(Sample::Record(&serde_json::from_slice(record)?, path), path);
        let Some(mut other) = other.filter(|other| other.agent() != self.agent()) else { return Ok(()) };
        match other.read_own(record, entries) {
            Err(Unread::Foreign) => Ok(()),
            read => {
                std::mem::replace(self, other).reach_end(entries);
                read
            }
        }
    }
}

/// Where the agents keep their logs, for this user and for each configured agent.
pub fn log_folders<'a>(agents: impl IntoIterator<Item = &'a AgentConfig>) -> Vec<ImportPath> {
    let agents = Vec::from_iter(agents);
    let paths = FOLDERS.iter().flat_map(|folders| folders.paths(&agents));
    paths.map(|path| ImportPath { path, is_log_folder: true }).collect()
}

/// Whether a file in one of those folders is worth opening.
pub fn is_log_name(name: &str) -> bool {
    // OpenClaw keeps a second record of each run beside its transcripts.
    !name.contains(".trajectory")
        && !name.ends_with(".lock")
        && FOLDERS.iter().flat_map(|folders| folders.files).any(|pattern| fits(pattern, name))
}
