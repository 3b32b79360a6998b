//! Finds dead links, missing pages, and files that would not be served.

mod html;
mod links;
mod live;
mod names;
mod parallel;
mod problem;
mod site;

use std::path::Path;

pub use live::Deployment;
pub use problem::{Checked, Kind, Problem};
use spine_core::Result;

use self::site::Site;
use crate::{Entity, Wiki};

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
    let site = Site::read(wiki, options.entities, options.draft)?;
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
