//! `orphan-snapshots`: snapshots whose disk is gone.

use std::collections::{BTreeMap, HashSet};

use spine_core::{
    kinds::{Cloud, Rule, Severity},
    text::counted,
};

use super::judge::{About, Judge};
use crate::{
    coverage::Listing,
    fix::Fix,
    inventory::{Kind, Snapshot, Storage},
    wording::{gigabytes, moment},
};

/// How many snapshots one fix names.
const MAX_NAMED: usize = 100;

impl Judge<'_> {
    pub(super) fn orphans(&mut self) {
        let inventory = self.inventory;
        let copied = inventory.drives.values().filter(|drive| !matches!(drive.kind, Kind::Volume { .. }));
        let living: HashSet<(Cloud, &str)> =
            copied.map(|drive| (drive.resource.project().cloud, drive.resource.id.as_str())).collect();
        for ((cloud, id), series) in &inventory.series {
            let (source, loose) = (&series.source, series.ready().filter(|snapshot| !snapshot.protected));
            let loose: Vec<&Snapshot> =
                if living.contains(&(*cloud, id)) { continue } else { loose.collect() };
            let Some(newest) = loose.last() else { continue };
            let (key, listing) = (
                source.key("orphans"),
                if *cloud == Cloud::Hetzner { Listing::Instances } else { Listing::Disks },
            );
            if !inventory.coverage.is_whole(source.project(), listing, &source.location) {
                self.cannot_tell(About(source, &key), &[Rule::OrphanSnapshots]);
                continue;
            }
            let mut storages: BTreeMap<&Storage, Vec<&str>> = BTreeMap::new();
            for snapshot in loose.iter().take(MAX_NAMED) {
                storages.entry(&series.storages[snapshot.storage]).or_default().push(&snapshot.name);
            }
            let bytes = loose.iter().fold(0, |sum: u64, snapshot| sum.saturating_add(snapshot.bytes));
            let mut evidence = vec![format!(
                "the newest is of {}, and together they take {}",
                moment(newest.at),
                gigabytes(bytes)
            )];
            if inventory.drives.contains_key(&source.address) {
                evidence.push("a new disk has the same name, and they hold none of its data".to_owned());
            }
            evidence.push(
                "they may be the last copy: keep them and waive this, or delete them for good".to_owned(),
            );
            if loose.len() > MAX_NAMED {
                evidence.push(format!("the fix deletes the oldest {MAX_NAMED}"));
            }
            let message =
                format!("{} is gone, and has left {}.", source.name, counted(loose.len() as u64, "snapshot"));
            let fix = Fix::DeleteSnapshots(storages.into_iter().collect());
            self.find(About(source, &key), (Rule::OrphanSnapshots, Severity::Low), message, evidence, fix);
        }
    }
}
