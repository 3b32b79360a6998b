//! Finds what a reader would trip over.

mod html;
mod links;
mod live;
mod names;
mod site;

use std::{num::NonZeroUsize, panic, path::Path, thread};

pub use live::Deployment;
use serde::Serialize;
use spine_core::{Result, text::counted, words};

use self::site::Site;
use crate::{Entity, Wiki};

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
    fn of(file: &str, kind: Kind, message: impl Into<String>) -> Self {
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
        let live =
            (self.requests > 0).then(|| format!(", with {}", counted(self.requests as u64, "live request")));
        let (pages, links) = (counted(self.pages as u64, "page"), counted(self.links as u64, "link"));
        format!("{problems} in {pages} and {links}{}", live.unwrap_or_default())
    }
}

/// The default is the whole wiki, as files.
#[derive(Default)]
pub struct Options<'a> {
    /// Only these entities' pages.
    pub entities: &'a [Entity],
    /// Take their pages from this folder, as if they were published.
    pub draft: Option<&'a Path>,
    /// A starter or a blank page is a problem.
    pub finished: bool,
    pub deployment: Option<&'a Deployment>,
}

pub fn check(wiki: &Wiki, options: &Options<'_>) -> Result<Checked> {
    let site = Site::read(wiki, options)?;
    let mut checked = links::check(&site, options.finished)?;
    checked.problems.extend(names::check(&site, options.entities));
    if let Some(deployment) = options.deployment {
        let (requests, problems) = live::check(&site, deployment)?;
        checked.requests = requests;
        checked.problems.extend(problems);
    }
    checked.problems.sort();
    checked.problems.dedup();
    Ok(checked)
}

/// In the order of `items`. By default on a thread for each core.
fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    threads: Option<usize>,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let threads = threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads).max(1));
        let running: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<U>>())).collect();
        running
            .into_iter()
            .flat_map(|share| share.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}
