//! A digest's watch list: the inbox, with what is new in it and what has left it since the digest before.

use std::collections::{BTreeMap, HashSet};

use spine_core::Result;
use spine_runner::Machine;

use crate::{Concern, Setup, Thread, inbox};

/// An audit of a large fleet can have thousands of findings. Its own page has the rest.
const MAX_FINDINGS: usize = 100;

/// The threads that are open, and those of `before` that are no longer.
pub(crate) fn threads(
    machine: &Machine,
    setup: &Setup,
    before: &[Thread],
) -> Result<(Vec<Thread>, Vec<Thread>)> {
    let mut closed: BTreeMap<&str, &Thread> =
        before.iter().map(|thread| (thread.key.as_str(), thread)).collect();
    let (mut open, mut findings, mut cycles) = (Vec::new(), 0, HashSet::new());
    for item in inbox::everything(machine, setup)? {
        let earlier = closed.remove(item.key.as_str());
        findings += usize::from(item.concern == Concern::Audit);
        cycles.extend(item.cycle.into_iter().chain(item.job.map(|job| job.as_cycle())));
        if item.concern == Concern::Audit && findings > MAX_FINDINGS && earlier.is_none() {
            continue;
        }
        open.push(Thread {
            since: earlier.map_or(item.since, |earlier| earlier.since),
            new: earlier.is_none(),
            cycle: item.job.map(|job| job.as_cycle()).or(item.cycle),
            key: item.key,
            concern: item.concern,
            tone: item.tone,
            text: item.summary,
            path: item.path,
        });
    }
    open.sort_by_key(|thread| (thread.concern, !thread.new));
    // What is still there under another key, as a question that became a failure, is not resolved.
    Ok((
        open,
        closed
            .into_values()
            .filter(|thread| thread.cycle.is_none_or(|cycle| !cycles.contains(&cycle)))
            .cloned()
            .collect(),
    ))
}
