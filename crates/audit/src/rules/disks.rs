//! The rules about one disk.

use std::{collections::HashMap, time::Duration};

use spine_core::{
    Time,
    kinds::{Rule, Severity},
    text::counted,
};

use super::judge::{About, Judge, is_labelled_retired};
use crate::{
    config::Label,
    coverage::Listing,
    fix::Fix,
    gce::region_of,
    inventory::{Address, Drive, Inventory, Kind, Machine, Schedule, Series, Snapshot, State},
    report::{Disk, Loss, Protection},
    wording::{age, moment},
};

/// A schedule that runs, with the longest time between its runs.
type Working<'a> = (Duration, &'a Address, &'a Schedule);

/// All that the inventory has on a disk.
struct Case<'a> {
    drive: &'a Drive,
    about: About<'a>,
    machines: Vec<&'a Machine>,
    /// The most frequent first.
    working: Vec<Working<'a>>,
    series: Option<&'a Series>,
    newest: Option<&'a Snapshot>,
    loss: Loss,
    all_machines: bool,
    all_policies: bool,
    all_snapshots: bool,
}

fn region(address: &Address) -> Address {
    Address {
        location: region_of(address).to_owned(),
        regional: true,
        name: String::new(),
        ..address.clone()
    }
}

fn working<'a>(inventory: &'a Inventory, address: &'a Address) -> Option<Working<'a>> {
    let schedule = inventory.schedules.get(address)?;
    Some((*schedule.interval.as_ref().ok()?, address, schedule))
}

/// The most frequent schedule of each region.
pub fn offers(inventory: &Inventory) -> HashMap<Address, &Address> {
    let mut all: Vec<Working<'_>> =
        inventory.schedules.keys().filter_map(|address| working(inventory, address)).collect();
    all.sort_by_key(|(interval, address, _)| (*interval, *address));
    all.into_iter().rev().map(|(_, address, _)| (region(address), address)).collect()
}

impl Judge<'_> {
    pub(super) fn disk(&mut self, drive: &Drive) -> Disk {
        let (inventory, resource, key) = (self.inventory, &drive.resource, drive.resource.key("disk"));
        let machines: Vec<&Machine> =
            drive.users.iter().filter_map(|user| inventory.machines.get(user)).collect();
        let mut running: Vec<Working<'_>> =
            drive.policies.iter().filter_map(|used| working(inventory, used)).collect();
        running.sort_by_key(|(interval, ..)| *interval);
        let series = inventory.series_of(drive);
        let newest = series.and_then(|series| series.ready().next_back());
        let all_snapshots = matches!(drive.kind, Kind::Volume { .. })
            || inventory.coverage.is_whole(resource.project(), Listing::Snapshots, "");
        let loss = match (newest.map(|newest| self.now.since(newest.at).as_secs()), all_snapshots) {
            (Some(seconds), true) => Loss::SinceSnapshot(seconds),
            (Some(seconds), false) => Loss::AtMost(seconds),
            (None, true) => Loss::Everything,
            (None, false) => Loss::Unknown,
        };
        let case = Case {
            drive,
            about: About(resource, &key),
            all_machines: machines.len() == drive.users.len(),
            all_policies: drive.policies.iter().all(|used| inventory.schedules.contains_key(used)),
            machines,
            working: running,
            series,
            newest,
            loss,
            all_snapshots,
        };
        if !case.all_machines {
            let rules =
                [Rule::RetiredButSnapshotted, Rule::DiskDiesWithInstance, Rule::BackupsDieWithInstance];
            self.cannot_tell(case.about, &rules);
        }
        if !case.all_policies {
            let rules = [
                Rule::NoSchedule,
                Rule::StaleSnapshot,
                Rule::RetiredButSnapshotted,
                Rule::BackupsDieWithInstance,
            ];
            self.cannot_tell(case.about, &rules);
        }
        let (retired, window) = (self.is_retired(&case), self.window(&case));
        let protection = if retired {
            self.still_snapshotted(&case);
            Protection::Retired
        } else {
            self.dies_with_machine(&case);
            match case.working.first() {
                Some(schedule) => self.freshness(&case, *schedule, window.clone()),
                None if case.all_policies => self.unscheduled(&case),
                None => Protection::Unknown,
            }
        };
        let name = |user: &Address| {
            inventory.machines.get(user).map_or(&user.name, |machine| &machine.resource.name).clone()
        };
        Disk {
            name: resource.name.clone(),
            cloud: resource.project().cloud,
            project: resource.project().name.clone(),
            location: resource.location.clone(),
            id: resource.id.clone(),
            instances: drive.users.iter().map(name).collect(),
            size_gb: drive.size_gb,
            retired,
            protection,
            loss,
            schedule: case.working.first().map(|(.., schedule)| schedule.name.clone()),
            scheduled_at: self.scheduled_at(&case),
            interval_seconds: case.working.first().map(|(interval, ..)| interval.as_secs()),
            window_seconds: window.map(|(window, _)| window.as_secs()).filter(|seconds| *seconds < u64::MAX),
            retention_days: case.working.iter().filter_map(|(.., schedule)| schedule.retention_days).max(),
            snapshots: series.map_or(0, |series| series.ready().count()),
            newest_snapshot: newest.map(|newest| newest.at),
            local: drive.kind == Kind::Local,
            key: key.clone(),
        }
    }

    /// A schedule that is attached today may be years old, so only the audit before shows that it is new to the disk.
    fn scheduled_at(&self, case: &Case<'_>) -> Option<Time> {
        let earlier = self.earlier.get(case.about.1)?;
        if case.working.is_empty() {
            None
        } else if earlier.protection == Protection::Unprotected {
            Some(self.now)
        } else {
            earlier.scheduled_at
        }
    }

    /// A disk that a live machine shares is not retired with the other.
    fn is_retired(&self, case: &Case<'_>) -> bool {
        let (About(resource, key), users) = (case.about, &case.drive.users);
        let retired = |user: &Address| match self.inventory.machines.get(user) {
            Some(machine) => self.retirement(&machine.resource).is_some(),
            // Its machine's labels cannot be seen now.
            None => {
                self.is_named_retired(user, &user.name)
                    || self.earlier.get(key).is_some_and(|disk| disk.retired)
            }
        };
        is_labelled_retired(resource) || (!users.is_empty() && users.iter().all(retired))
    }

    /// The loss that is allowed, and the label that says so. Of several labels, the strictest counts.
    fn window(&self, case: &Case<'_>) -> Option<(Duration, Option<Label>)> {
        let labelled = case.machines.iter().map(|machine| &machine.resource).chain([&case.drive.resource]);
        let fitting = (self.config.windows.iter())
            .filter(|(label, _)| labelled.clone().any(|resource| label.is_among(&resource.labels)));
        let set = fitting.map(|(label, limit)| (limit.0.unwrap_or(Duration::MAX), Some(label.clone()))).min();
        set.or_else(|| Some((case.working.first()?.0 * 2, None)))
    }

    fn unscheduled(&mut self, case: &Case<'_>) -> Protection {
        let (inventory, drive) = (self.inventory, case.drive);
        let (mut evidence, mut broken) = (Vec::new(), Vec::new());
        for (address, schedule) in
            drive.policies.iter().filter_map(|used| inventory.schedules.get_key_value(used))
        {
            evidence.extend(
                schedule.interval.as_ref().err().map(|why| format!("its policy {} {why}", schedule.name)),
            );
            if schedule.takes_snapshots {
                broken.push(address);
            }
        }
        evidence.push(match drive.kind {
            Kind::Persistent => "no working schedule is attached to the disk".to_owned(),
            Kind::Local => "backups are off".to_owned(),
            Kind::Volume { .. } => "volumes are in no backup, and have no snapshots: copy it elsewhere on a \
                                    schedule of your own, then waive this"
                .to_owned(),
        });
        evidence.extend(case.newest.map(newest_evidence));
        let attached = case
            .machines
            .iter()
            .flat_map(|machine| machine.attachments.iter().map(move |disk| (machine, disk)));
        let neighbour = attached.into_iter().find_map(|(machine, attached)| {
            let other = inventory.drives.get(&attached.disk)?;
            Some((machine, other.policies.iter().find_map(|used| working(inventory, used))?.1))
        });
        evidence.extend(neighbour.map(|(machine, _)| {
            format!("{} looks protected, but its schedule covers only its other disks", machine.resource.name)
        }));
        let outcome = match case.loss {
            Loss::Everything => {
                ", and no snapshot: if it went now, everything on it would be lost".to_owned()
            }
            Loss::SinceSnapshot(_) => format!(": if it went now, {} of work would be lost", case.loss),
            Loss::AtMost(_) | Loss::Unknown => String::new(),
        };
        let severity = if case.loss == Loss::Everything { Severity::Critical } else { Severity::High };
        let offer = self.offers.get(&region(&drive.resource.address)).copied();
        let fix =
            Fix::Schedule { drive, schedule: neighbour.map(|(_, schedule)| schedule).or(offer), broken };
        let message = format!("{} has no snapshot schedule{outcome}.", title(case));
        self.find(case.about, (Rule::NoSchedule, severity), message, evidence, fix);
        Protection::Unprotected
    }

    fn freshness(
        &mut self,
        case: &Case<'_>,
        (interval, _, schedule): Working<'_>,
        window: Option<(Duration, Option<Label>)>,
    ) -> Protection {
        let (window, label) = window.unwrap_or_default();
        let is_recent = |snapshot: &Snapshot, window| self.now.since(snapshot.at) <= window;
        let fresh = case.newest.is_some_and(|newest| is_recent(newest, window));
        let last_run = case.series.and_then(|series| series.ready().rfind(|snapshot| snapshot.scheduled));
        // A snapshot by hand hides, for a while, that the schedule has stopped.
        let stopped = last_run.is_some_and(|run| !is_recent(run, window.max(interval * 2)));
        let starts = [case.drive.resource.created, schedule.created];
        let young =
            last_run.is_none() && starts.into_iter().flatten().any(|start| self.now.since(start) <= window);
        if (fresh && !stopped) || window == Duration::MAX {
            return Protection::Protected;
        }
        let unseen_labels = !case.all_machines && !self.config.windows.is_empty();
        if !case.all_snapshots || !case.all_policies || unseen_labels {
            self.cannot_tell(case.about, &[Rule::StaleSnapshot]);
            return Protection::Unknown;
        }
        let just_attached = self.scheduled_at(case).is_some_and(|at| self.now.since(at) <= window);
        if just_attached || (young && case.newest.is_none_or(|newest| schedule.created > Some(newest.at))) {
            return Protection::Pending;
        }
        let why = label
            .map_or("twice the interval".to_owned(), |Label(label)| format!("set for the label {label}"));
        let since = case.newest.map(|newest| newest.at);
        let failed = case.series.iter().flat_map(|series| &series.snapshots);
        let failed =
            failed.filter(|snapshot| snapshot.state == State::Failed && Some(snapshot.at) > since).count();
        let mut evidence = vec![
            format!("its schedule {} should run every {}", schedule.name, age(interval)),
            case.newest.map_or("it has no finished snapshot".to_owned(), newest_evidence),
        ];
        if failed > 0 {
            evidence.push(format!("{} failed since", counted(failed as u64, "snapshot")));
        }
        evidence.push(format!("the allowed loss is {}, {why}", age(window)));
        if window < interval {
            evidence.push("the schedule runs too seldom to meet that".to_owned());
        }
        evidence.push(
            "the fix takes one snapshot now; if that fails, its error is likely the schedule's too"
                .to_owned(),
        );
        let (severity, outcome) = match (case.loss, last_run) {
            (Loss::Everything, _) => (
                Severity::Critical,
                "has produced nothing: if it went now, everything on it would be lost".to_owned(),
            ),
            (_, Some(run)) if fresh => (
                Severity::Medium,
                format!(
                    "has produced nothing for {}: only a snapshot by hand is recent",
                    age(self.now.since(run.at))
                ),
            ),
            (loss, _) => (Severity::High, format!("is behind: if it went now, {loss} of work would be lost")),
        };
        let message = format!("{} has a schedule that {outcome}.", title(case));
        self.find(case.about, (Rule::StaleSnapshot, severity), message, evidence, Fix::Snapshot(case.drive));
        Protection::Stale
    }

    fn still_snapshotted(&mut self, case: &Case<'_>) {
        let Some((interval, _, schedule)) = case.working.first() else { return };
        let mut evidence = vec![format!("its schedule {} runs every {}", schedule.name, age(*interval))];
        evidence.extend(case.newest.map(newest_evidence));
        let fix = Fix::Unschedule {
            drive: case.drive,
            schedules: case.working.iter().map(|working| working.1).collect(),
        };
        let message = format!("{} is retired, but is still being snapshotted.", title(case));
        self.find(case.about, (Rule::RetiredButSnapshotted, Severity::Medium), message, evidence, fix);
    }

    fn dies_with_machine(&mut self, case: &Case<'_>) {
        let drive = case.drive;
        let dooms = |machine: &&&Machine| {
            machine
                .attachments
                .iter()
                .any(|attached| attached.auto_delete && attached.disk == drive.resource.address)
        };
        match (drive.kind, case.machines.iter().find(dooms)) {
            (Kind::Volume { protected: false }, _) => {
                let message = format!("{} can be deleted with one call.", title(case));
                let evidence = vec!["its delete protection is off".to_owned()];
                self.find(
                    case.about,
                    (Rule::NoDeletionProtection, Severity::Medium),
                    message,
                    evidence,
                    Fix::ProtectVolume(drive),
                );
            }
            (Kind::Local, _) if !case.working.is_empty() => self.backups_die_with_server(case),
            (Kind::Persistent, Some(machine)) => {
                let name = &machine.resource.name;
                let severity = match (machine.deletion_protection, case.loss) {
                    (true, _) => Severity::Low,
                    (false, Loss::Everything) => Severity::High,
                    (false, _) => Severity::Medium,
                };
                let message =
                    format!("Deleting the machine {name} would delete its disk {}.", drive.resource.name);
                let evidence =
                    vec!["the disk is attached with auto-delete on".to_owned(), guard_evidence(machine)];
                self.find(
                    case.about,
                    (Rule::DiskDiesWithInstance, severity),
                    message,
                    evidence,
                    Fix::KeepDisk { drive, machine },
                );
                if let Some((_, address, schedule)) = case.working.first()
                    && case.working.iter().all(|(.., schedule)| schedule.expires_with_disk)
                {
                    let within =
                        schedule.retention_days.map(|days| format!(" within {}", counted(days, "day")));
                    let message = format!(
                        "After the machine {name} was deleted, the snapshots of {} would all expire{}.",
                        drive.resource.name,
                        within.unwrap_or_default()
                    );
                    let evidence = vec![
                        format!("its schedule {} has APPLY_RETENTION_POLICY", schedule.name),
                        guard_evidence(machine),
                    ];
                    self.find(
                        case.about,
                        (Rule::BackupsDieWithInstance, severity),
                        message,
                        evidence,
                        Fix::KeepSnapshots(address),
                    );
                }
            }
            _ => {}
        }
    }

    fn backups_die_with_server(&mut self, case: &Case<'_>) {
        let ready = || case.series.into_iter().flat_map(Series::ready);
        if ready().any(|snapshot| !snapshot.scheduled) {
            return;
        }
        if !case.all_snapshots {
            return self.cannot_tell(case.about, &[Rule::BackupsDieWithInstance]);
        }
        let guarded = case.machines.iter().all(|machine| machine.deletion_protection);
        let mut evidence =
            vec![format!("it has {}, and no snapshot", counted(ready().count() as u64, "backup"))];
        evidence.extend(case.machines.iter().map(|machine| guard_evidence(machine)));
        let message =
            format!("Deleting the server {} would delete all its backups with it.", case.drive.resource.name);
        let severity = if guarded { Severity::Medium } else { Severity::High };
        self.find(
            case.about,
            (Rule::BackupsDieWithInstance, severity),
            message,
            evidence,
            Fix::Snapshot(case.drive),
        );
    }
}

/// `The disk data of db-1`.
fn title(case: &Case<'_>) -> String {
    let noun = match case.drive.kind {
        Kind::Local => return format!("The server {}", case.drive.resource.name),
        Kind::Persistent => "disk",
        Kind::Volume { .. } => "volume",
    };
    let name = &case.drive.resource.name;
    match case.machines.first().map(|machine| &machine.resource.name).filter(|machine| *machine != name) {
        Some(machine) => format!("The {noun} {name} of {machine}"),
        None => format!("The {noun} {name}"),
    }
}

fn newest_evidence(newest: &Snapshot) -> String {
    format!("its newest snapshot is {}, of {}", newest.name, moment(newest.at))
}

fn guard_evidence(machine: &Machine) -> String {
    format!("the machine's deletion protection is {}", if machine.deletion_protection { "on" } else { "off" })
}
