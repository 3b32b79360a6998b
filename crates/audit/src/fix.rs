//! The commands that a report offers. Spine runs none of them.

use crate::{
    coverage::Listing,
    inventory::{Address, Drive, Machine, Storage},
};

/// What a finding calls for.
pub enum Fix<'a> {
    /// Attach this schedule, or else a new one, in place of those that are `broken`.
    Schedule {
        drive: &'a Drive,
        schedule: Option<&'a Address>,
        broken: Vec<&'a Address>,
    },
    Unschedule {
        drive: &'a Drive,
        schedules: Vec<&'a Address>,
    },
    Snapshot(&'a Drive),
    KeepSnapshots(&'a Address),
    KeepDisk {
        drive: &'a Drive,
        machine: &'a Machine,
    },
    ProtectMachine(&'a Machine),
    ProtectVolume(&'a Drive),
    Stop(&'a Machine),
    NarrowScopes {
        machine: &'a Machine,
        account: &'a str,
    },
    RevokeRole {
        project: &'a str,
        account: &'a str,
        role: &'a str,
    },
    DeleteSnapshots(Vec<(&'a Storage, Vec<&'a str>)>),
    List {
        project: &'a str,
        listing: Listing,
    },
}

/// A cloud's own command line.
pub trait Cli {
    /// `None` where the cloud has no such thing.
    fn command(&self, fix: Fix<'_>) -> Option<String>;
}
