//! What a cycle changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    text::{counted, grouped},
    words,
};

words! {
    FileStatus { Added = "added", Modified = "modified", Deleted = "deleted" }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// Relative to the repository's root, or to the cycle's folder outside one. Absolute in an added folder.
    pub path: String,
    pub status: FileStatus,
    /// Lines; `None` for a binary file, or one too large to compare.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Changes {
    pub files: Vec<FileChange>,
    pub commits: Vec<Commit>,
    /// Ignored files that were written, and new ignored folders. They are named, and neither compared nor committed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// Ignored files and folders that were deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored_deleted: Vec<String>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.commits.is_empty()
    }

    /// An ignored folder does not count, since merely running code makes caches.
    pub fn touches_anything(&self) -> bool {
        !self.is_empty()
            || !self.ignored_deleted.is_empty()
            || self.ignored.iter().any(|path| !path.ends_with('/'))
    }

    /// `14 files, +1,770 −212, commit 0abf1bb`.
    pub fn summary(&self) -> String {
        if self.is_empty() {
            return if self.ignored.is_empty() && self.ignored_deleted.is_empty() {
                "nothing"
            } else {
                "only what git ignores"
            }
            .to_owned();
        }
        let sum = |lines: fn(&FileChange) -> Option<u64>| grouped(self.files.iter().filter_map(lines).sum());
        let files = counted(self.files.len() as u64, "file");
        let commits = match self.commits.as_slice() {
            [] => String::new(),
            [commit] => format!(", commit {:.7}", commit.id),
            commits => format!(", {} commits", commits.len()),
        };
        format!("{files}, +{} −{}{commits}", sum(|file| file.added), sum(|file| file.removed))
    }
}
