//! The one list of what waits for a person. An item leaves it only when its cause is settled, or a person dismisses it.

mod dismiss;
mod dismissed;
mod failures;
mod fleet;
mod item;
mod work;

pub use dismiss::{dismiss, dismiss_failures_before};
pub use item::{Item, Kind};
use spine_core::{Result, text::counted, tone::Tone};
use spine_runner::Machine;

use crate::{Concern, Setup};

pub(crate) const SHOWN_FINDINGS: usize = 5;

/// Most pressing first, with most of an audit's findings as one item.
pub fn inbox(machine: &Machine, setup: &Setup) -> Result<Vec<Item>> {
    start_of_inbox(machine, setup, usize::MAX).map(|(items, _)| items)
}

/// At least its first `count` items, and how many of the later ones were left out to save time.
pub fn start_of_inbox(machine: &Machine, setup: &Setup, count: usize) -> Result<(Vec<Item>, usize)> {
    let ((mut items, unread), mut findings) = (gather(machine, setup, count)?, 0);
    items.retain(|item| {
        let is_finding = item.concern == Concern::Audit && !item.can_be_dismissed;
        findings += usize::from(is_finding);
        !is_finding || findings <= SHOWN_FINDINGS
    });
    if findings > SHOWN_FINDINGS {
        let summary =
            format!("The audit has {}", counted((findings - SHOWN_FINDINGS) as u64, "more finding"));
        items.push(Item::new(Kind::Audit, "findings", Tone::Warn, summary, "spine audit", "/audit"));
    }
    Ok((items, unread))
}

pub(crate) fn everything(machine: &Machine, setup: &Setup) -> Result<Vec<Item>> {
    gather(machine, setup, usize::MAX).map(|(items, _)| items)
}

fn gather(machine: &Machine, setup: &Setup, count: usize) -> Result<(Vec<Item>, usize)> {
    let dismissed = dismissed::Dismissed::read(&machine.timeline)?;
    let mut items = work::waiting_cycles(machine)?;
    let (jobs, unread) = work::jobs(machine, &dismissed, count)?;
    items.extend(jobs);
    items.extend(work::unmerged_cycles(machine, &dismissed)?);
    items.extend(failures::failures(machine, &dismissed)?);
    items.extend(fleet::troubles(machine, setup)?);
    items.sort_by_key(|item| item.kind);
    Ok((items, unread))
}
