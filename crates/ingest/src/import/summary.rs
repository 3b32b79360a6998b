//! What an import has done, and what its readers report on the way.

use std::{collections::BTreeMap, fmt, ops::AddAssign, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spine_core::{
    Seq,
    kinds::{LlmReported, SessionImported},
};
use spine_timeline::Prepared;

/// Problems beyond this many are only counted.
const MAX_PROBLEMS: usize = 1000;

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    /// Files of a known format, by format, whether or not they had anything new.
    pub files: BTreeMap<&'static str, u64>,
    pub unchanged_files: u64,
    pub new_events: u64,
    /// Log files that were seen for the first time, subagents' included.
    pub new_sessions: u64,
    pub new_reports: u64,
    /// Lines that could not be read, and files that could not be read to their end.
    pub problems: Vec<Problem>,
    pub problem_count: u64,
    /// Files that end in mid-line, as one does while it is being written.
    pub unfinished: Vec<Problem>,
    pub unknown_files: Vec<PathBuf>,
    pub unreadable_files: u64,
    pub interrupted: bool,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub file: PathBuf,
    pub line: Option<u64>,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file.display(), self.message)
    }
}

/// What was new in one commit.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Imported")]
pub struct Counts {
    pub(super) new_events: u64,
    pub(super) new_sessions: u64,
    pub(super) new_reports: u64,
}

impl Counts {
    pub(super) fn of<'a>(seqs: Vec<Option<Seq>>, kinds: impl Iterator<Item = &'a str>) -> Self {
        let new: Vec<&str> =
            seqs.into_iter().zip(kinds).filter_map(|(seq, kind)| seq.and(Some(kind))).collect();
        let count = |wanted| new.iter().filter(|kind| **kind == wanted).count() as u64;
        Self {
            new_events: new.len() as u64,
            new_sessions: count(SessionImported::KIND),
            new_reports: count(LlmReported::KIND),
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.new_events += more.new_events;
        self.new_sessions += more.new_sessions;
        self.new_reports += more.new_reports;
    }
}

/// What a reader tells the committer, in the order of its file.
pub(super) enum Update {
    Events {
        events: Vec<Prepared>,
        /// Instead of `events`, when the import goes to a server.
        records: Vec<String>,
        bytes_read: u64,
        bookmark: Option<(PathBuf, String)>,
    },
    Problem(Problem),
    Unfinished(Problem),
    Unreadable(Problem),
    Done {
        file: PathBuf,
        format: Option<&'static str>,
    },
    /// The timeline itself failed.
    Failed(spine_core::Error),
}

impl Summary {
    pub(super) fn take(&mut self, update: Update) {
        self.unreadable_files += u64::from(matches!(update, Update::Unreadable(_)));
        match update {
            Update::Problem(problem) | Update::Unreadable(problem) => {
                self.problem_count += 1;
                if self.problems.len() < MAX_PROBLEMS {
                    self.problems.push(problem);
                }
            }
            Update::Unfinished(problem) => self.unfinished.push(problem),
            Update::Done { format: Some(format), .. } => *self.files.entry(format).or_default() += 1,
            Update::Done { file, format: None } => self.unknown_files.push(file),
            Update::Events { .. } | Update::Failed(_) => {}
        }
    }
}
