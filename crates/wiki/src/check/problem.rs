//! What a check finds.

use serde::Serialize;
use spine_core::{text::counted, words};

words! {
    Kind {
        DeadLink = "dead-link",
        DeadAnchor = "dead-anchor",
        WrongCase = "wrong-case",
        Collision = "collision",
        NoFallback = "no-fallback",
        Incomplete = "incomplete",
        /// A link, a pipe, or a file that a page hides.
        Unserved = "unserved",
        Encoding = "encoding",
        /// Only where pages must be finished.
        Unwritten = "unwritten",
        /// The deployment does not answer as the files say.
        Live = "live",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    /// From the root.
    pub file: String,
    pub line: Option<usize>,
    pub kind: Kind,
    pub message: String,
}

impl Problem {
    pub(super) fn of(file: &str, kind: Kind, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: None, kind, message: message.into() }
    }
}

#[derive(Debug, Serialize)]
pub struct Checked {
    pub pages: usize,
    pub links: usize,
    /// Requests made to a deployment.
    pub requests: usize,
    pub problems: Vec<Problem>,
}

impl Checked {
    pub fn summary(&self) -> String {
        let problems = if self.problems.is_empty() {
            "No problems".to_owned()
        } else {
            counted(self.problems.len() as u64, "problem")
        };
        let live = if self.requests > 0 {
            format!(", with {}", counted(self.requests as u64, "live request"))
        } else {
            String::new()
        };
        let (pages, links) = (counted(self.pages as u64, "page"), counted(self.links as u64, "link"));
        format!("{problems} in {pages} and {links}{live}")
    }
}
