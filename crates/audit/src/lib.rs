//! Could an agent delete the fleet's data for good? Cloud inventories in, findings out, and no write to a cloud.

mod api;
mod config;
mod coverage;
mod credentials;
mod endpoint;
mod fix;
mod gce;
mod hetzner;
mod history;
mod http;
mod inventory;
mod json;
mod markdown;
mod project;
mod report;
mod rules;
mod saved;
mod wording;

use std::{path::PathBuf, time::Duration};

pub use config::Config;
pub use history::{latest, lost_disks, record};
pub use markdown::markdown;
pub use report::{Disk, Instance, Loss, Protection, Report, Row, Unseen, Waived};
use spine_core::{Error, Result, Time, text::counted};
use spine_timeline::Timeline;

use crate::inventory::Inventory;

/// Snapshots go on being made while a slow listing runs.
const LISTING_TIME: Duration = Duration::from_secs(3600);

/// What to audit. The default is the configured clouds, as they are now.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Saved replies, as files or folders. With any, no cloud is called.
    pub from: Vec<PathBuf>,
    pub now: Option<Time>,
    /// Machines approved for deletion, beside those in the config.
    pub retired: Vec<String>,
}

/// Audits, and compares with the audit before. It is for the caller to [`record`] the report.
pub fn look(timeline: &Timeline, config: &Config, request: &Request) -> Result<Report> {
    // Before the listing, so that a slow one makes no snapshot look old.
    let now = request.now.unwrap_or_else(spine_timeline::now);
    let mut inventory = Inventory::default();
    if !request.from.is_empty() {
        saved::read(&request.from, request.now.is_none(), &mut inventory)?;
    } else if config.has_clouds() {
        if let Some(account) = &config.gce {
            gce::fetch(account, &mut inventory);
        }
        for (name, account) in &config.hetzner {
            hetzner::fetch(name, account, &mut inventory);
        }
    } else {
        return Err(Error::new("there is no cloud to audit")
            .hint("Add [audit.gce] with `projects`, or [audit.hetzner.NAME] with `token_env`, to the config.")
            .hint("Or save what `gcloud … --format=json` or `hcloud … -o json` lists, and use --from DIR."));
    }
    inventory.finish();
    inventory.notes.extend(later_than(now, &inventory));
    let before = latest(timeline).unwrap_or_else(|error| {
        inventory
            .notes
            .push(format!("The audit before cannot be read, so all findings count as new: {error}"));
        None
    });
    let mut judged = rules::judge(&inventory, config, &request.retired, before.as_ref(), now);
    judged.report.lost_earlier = history::lost_disks(timeline)?.into_iter().map(|(.., disk)| disk).collect();
    Ok(history::compare(judged, before, &inventory))
}

/// A snapshot from after `now` has no age, so a wrong `--now` or a slow clock would make its disk look fresh.
fn later_than(now: Time, inventory: &Inventory) -> Option<String> {
    let snapshots = inventory.series.values().flat_map(|series| &series.snapshots);
    let later = snapshots.filter(|snapshot| snapshot.at > now.plus(LISTING_TIME)).count();
    if later == 0 {
        return None;
    }

    let (count, now) = (counted(later as u64, "snapshot"), wording::moment(now));
    Some(format!(
        "Counted as just made, though dated after {now}: {count}. Check --now, or this machine's clock."
    ))
}
