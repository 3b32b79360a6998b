//! What the clouds hold, in types that fit any cloud.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use spine_core::{
    Time,
    kinds::{Cloud, ResourceKey},
    text::counted,
};

use crate::{
    coverage::{Coverage, Gap, Listing},
    gce::iam::Policy,
    project::Project,
};

/// How one resource refers to another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub project: Project,
    /// Empty where references do not tell it.
    pub location: String,
    pub regional: bool,
    pub name: String,
}

/// What machines, disks and the sources of snapshots have in common.
#[derive(Clone, Debug)]
pub struct Resource {
    pub address: Address,
    pub id: String,
    pub name: String,
    pub location: String,
    pub labels: BTreeMap<String, String>,
    pub created: Option<Time>,
}

impl Resource {
    pub fn project(&self) -> &Project {
        &self.address.project
    }

    /// `what` tells a machine from its disk, which may share the rest.
    pub fn key(&self, what: &str) -> ResourceKey {
        let Address { project, location, name, .. } = &self.address;
        // A Hetzner project has only the name that the config gives it, and ids are unique without it.
        let project = if project.cloud == Cloud::Hetzner { "" } else { &project.name };
        key(&[what, project, location, name, &self.id])
    }
}

pub fn key(parts: &[&str]) -> ResourceKey {
    ResourceKey(blake3::hash(parts.join("\0").as_bytes()).to_hex()[..16].to_owned())
}

pub struct Machine {
    pub resource: Resource,
    pub status: String,
    pub running: bool,
    pub deletion_protection: bool,
    pub attachments: Vec<Attachment>,
    /// Disks that no snapshot can be taken of.
    pub scratch_disks: usize,
    /// Its account, and the scope that lets the account's rights to snapshots be used.
    pub wide_access: Option<(String, String)>,
}

pub struct Attachment {
    pub disk: Address,
    pub auto_delete: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It stands alone, and takes snapshots of its own.
    Persistent,
    /// Part of its machine, as are its backups.
    Local,
    /// The cloud cannot copy it, but can protect it from deletion.
    Volume { protected: bool },
}

pub struct Drive {
    pub resource: Resource,
    pub kind: Kind,
    pub size_gb: Option<u64>,
    pub users: Vec<Address>,
    pub policies: Vec<Address>,
}

pub struct Schedule {
    pub name: String,
    /// The longest time between two runs, or why there are none.
    pub interval: Result<Duration, String>,
    /// It is a snapshot schedule, even if a broken one.
    pub takes_snapshots: bool,
    pub retention_days: Option<u64>,
    /// Once the disk is gone, its snapshots still expire.
    pub expires_with_disk: bool,
    pub created: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Ready,
    Failed,
    Pending,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Snapshot {
    pub at: Time,
    pub name: String,
    /// An index into its series' `storages`.
    pub storage: usize,
    pub state: State,
    pub scheduled: bool,
    /// The owner has protected it, so it is kept on purpose.
    pub protected: bool,
    pub bytes: u64,
}

/// Where snapshots are kept: a project, and a region unless they are global.
pub type Storage = (Project, Option<String>);

/// The snapshots of one disk, oldest first.
pub struct Series {
    pub source: Resource,
    pub storages: Vec<Storage>,
    pub snapshots: Vec<Snapshot>,
}

impl Series {
    pub fn ready(&self) -> impl DoubleEndedIterator<Item = &Snapshot> {
        self.snapshots.iter().filter(|snapshot| snapshot.state == State::Ready)
    }

    pub fn add(&mut self, storage: Storage, snapshot: Snapshot) {
        let index = self.storages.iter().position(|known| *known == storage).unwrap_or_else(|| {
            self.storages.push(storage);
            self.storages.len() - 1
        });
        self.snapshots.push(Snapshot { storage: index, ..snapshot });
    }
}

#[derive(Default)]
pub struct Inventory {
    pub machines: BTreeMap<Address, Machine>,
    pub drives: BTreeMap<Address, Drive>,
    pub schedules: BTreeMap<Address, Schedule>,
    /// By the id of their disk, since a disk that is made again keeps its name.
    pub series: HashMap<(Cloud, String), Series>,
    pub iam: BTreeMap<String, Policy>,
    pub coverage: Coverage,
    pub notes: Vec<String>,
}

impl Inventory {
    pub fn series_of(&self, drive: &Drive) -> Option<&Series> {
        // A volume's id may also be some server's.
        if matches!(drive.kind, Kind::Volume { .. }) {
            return None;
        }
        self.series.get(&(drive.resource.project().cloud, drive.resource.id.clone()))
    }

    pub fn add_snapshot(
        &mut self,
        id: String,
        source: impl FnOnce() -> Resource,
        storage: Storage,
        snapshot: Snapshot,
    ) {
        let new = || Series { source: source(), storages: Vec::new(), snapshots: Vec::new() };
        self.series.entry((storage.0.cloud, id)).or_insert_with(new).add(storage, snapshot);
    }

    /// Of two that were saved under one name, the one that was made later stands.
    pub fn add_drive(&mut self, drive: Drive) {
        let address = drive.resource.address.clone();
        if self.drives.get(&address).is_none_or(|known| known.resource.created <= drive.resource.created) {
            self.drives.insert(address, drive);
        }
    }

    /// Drops what was listed twice, and checks the listings against each other.
    pub fn finish(&mut self) {
        for series in self.series.values_mut() {
            series.snapshots.sort_unstable();
            series.snapshots.dedup_by(|a, b| (a.at, &a.name, a.storage) == (b.at, &b.name, b.storage));
        }
        for machine in self.machines.values() {
            for attachment in &machine.attachments {
                let address = &machine.resource.address;
                if let Some(drive) = self.drives.get_mut(&attachment.disk)
                    && !drive.users.contains(address)
                {
                    drive.users.push(address.clone());
                }
            }
        }
        self.note_dangling_references();
    }

    /// A reference to something that is not listed proves that its listing lacks a part, and does not say which.
    fn note_dangling_references(&mut self) {
        let drives = self.drives.values();
        let disks =
            self.machines.values().flat_map(|machine| &machine.attachments).map(|attached| &attached.disk);
        // A backup is deleted with its server.
        let bound = self.series.values().filter(|series| {
            series.source.project().cloud == Cloud::Hetzner
                && series.snapshots.iter().any(|image| image.scheduled)
        });
        let users =
            drives.clone().flat_map(|drive| &drive.users).chain(bound.map(|series| &series.source.address));
        let policies = drives.flat_map(|drive| &drive.policies);
        let dangling = (disks
            .filter(|disk| !self.drives.contains_key(disk))
            .map(|disk| (Listing::Disks, disk)))
        .chain(users.filter(|user| !self.machines.contains_key(user)).map(|user| (Listing::Instances, user)))
        .chain(
            policies.filter(|used| !self.schedules.contains_key(used)).map(|used| (Listing::Schedules, used)),
        );
        let mut missing: BTreeMap<Gap, BTreeSet<&str>> = BTreeMap::new();
        for (listing, address) in dangling {
            if !self.coverage.has_gap(&address.project, listing, &address.location) {
                missing.entry(Gap::of(&address.project, listing)).or_default().insert(&address.name);
            }
        }
        for (gap, names) in missing {
            let others = if names.len() > 1 {
                format!(", like {}", counted(names.len() as u64 - 1, "other"))
            } else {
                String::new()
            };
            let first = names.first().unwrap_or(&"");
            self.coverage.add_gap(gap, format!("{first} is in use but is not listed{others}"));
        }
    }
}
