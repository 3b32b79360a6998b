//! Compute Engine's resources and pages, as the API and `gcloud` write them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::value::RawValue;
use spine_core::text::one_line;

use super::link::{Link, region_of};
use crate::{
    coverage::{Gap, Listing},
    inventory::{Address, Attachment, Drive, Inventory, Kind, Machine, Resource, Schedule, Snapshot, State},
    json::{self, Object},
    project::Project,
};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const WEEKDAYS: [&str; 7] = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"];
/// With one of these, a machine may use whatever rights to snapshots its account has.
const WIDE_SCOPES: [&str; 2] = ["cloud-platform", "compute"];

fn listing_of(kind: &str) -> Option<Listing> {
    match kind.strip_prefix("compute#")? {
        "instance" => Some(Listing::Instances),
        "disk" => Some(Listing::Disks),
        "snapshot" => Some(Listing::Snapshots),
        "resourcePolicy" | "resourcePolicies" | "resource_policies" => Some(Listing::Schedules),
        _ => None,
    }
}

/// What a damaged file, or an error, is about.
pub fn sniff(text: &str) -> impl Iterator<Item = Listing> {
    let after = |mark: &'static str| {
        text.split(mark).skip(1).filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphabetic()).next())
    };
    let kind = |kind: &str| {
        listing_of(&format!("compute#{}", kind.trim_end_matches("List").trim_end_matches("Aggregated")))
    };
    after("compute#")
        .filter_map(kind)
        .chain(after("'compute.").filter_map(|permission| Link::parse(permission).listing()))
}

/// One page of a listing.
pub struct Page {
    pub listing: Listing,
    pub projects: BTreeSet<Project>,
    /// Set when it is of one zone or region.
    pub location: Option<String>,
    pub next: Option<String>,
}

/// `None` if it is no page of a listing that the audit reads. `asked` is the project that was asked for.
pub fn page(reply: &Object<'_>, asked: Option<&Project>, inventory: &mut Inventory) -> Option<Page> {
    let kind = reply.text("kind");
    let own = reply.text("selfLink").or_else(|| reply.text("id")).unwrap_or_default();
    let own = Link::parse(&own);
    let mut listing = match &kind {
        Some(kind) => Some(listing_of(kind.strip_suffix("List")?.trim_end_matches("Aggregated"))?),
        None if own.name.is_some() => return None,
        None => own.listing(),
    };
    let project = asked.cloned().or_else(|| own.project.map(super::project));
    let mut projects: BTreeSet<Project> = project.iter().cloned().collect();
    let mut read = |items: Vec<&RawValue>, inventory: &mut Inventory| {
        for fields in items.into_iter().filter_map(json::object) {
            if let Some((project, found)) = item(&fields, listing, project.as_ref(), inventory) {
                listing = Some(found);
                projects.insert(project);
            }
        }
    };
    let mut unreached: Vec<(Option<String>, String)> =
        trouble(reply).map(|why| (None, why)).into_iter().collect();
    let last_part = |scope: &str| scope.rsplit('/').next().map(str::to_owned).filter(|name| name != "global");
    match reply.raw("items").and_then(json::object) {
        None => read(reply.list("items"), inventory),
        Some(scopes) => {
            for (scope, inside) in
                scopes.fields().filter_map(|(scope, raw)| Some((scope, json::object(raw)?)))
            {
                for items in inside.fields().filter_map(|(_, raw)| json::array(raw)) {
                    read(items, inventory);
                }
                unreached.extend(trouble(&inside).map(|why| (last_part(scope), why)));
            }
        }
    }
    unreached.extend(
        reply.texts("unreachables").map(|scope| (last_part(&scope), "it was unreachable".to_owned())),
    );
    // A warning about the whole page only repeats those that name a location.
    if unreached.iter().any(|(location, _)| location.is_some()) {
        unreached.retain(|(location, _)| location.is_some());
    }
    let listing = listing?;
    for (location, reason) in unreached {
        // Snapshots that are kept in one location may be of disks in any.
        let location = if listing == Listing::Snapshots { None } else { location };
        let project = project.as_ref().map(|project| project.name.clone());
        let gap = Gap { project, location, ..Gap::of(&super::project(""), listing) };
        inventory.coverage.add_gap(gap, reason);
    }
    let location = own.location.map(|(name, _)| name.to_owned());
    Some(Page { listing, projects, location, next: reply.string("nextPageToken") })
}

fn trouble(holder: &Object<'_>) -> Option<String> {
    let warning = holder.child("warning");
    let code = warning.text("code")?;
    if !matches!(code.as_ref(), "UNREACHABLE" | "PARTIAL_SUCCESS" | "LIST_OVERHEAD_QUOTA_EXCEED") {
        return None;
    }
    Some(one_line(&format!("the API warns {code} {}", warning.text("message").unwrap_or_default()), 300))
}

/// Takes in one resource, and says what it was. `listing` and `project` are those of the page that it is on.
pub fn item(
    fields: &Object<'_>,
    listing: Option<Listing>,
    project: Option<&Project>,
    inventory: &mut Inventory,
) -> Option<(Project, Listing)> {
    let own = fields.text("selfLink").unwrap_or_default();
    let own = Link::parse(&own);
    let by_fields = || {
        let marks = [
            ("sourceDiskId", "sizeGb", Listing::Snapshots),
            ("sizeGb", "", Listing::Disks),
            ("machineType", "", Listing::Instances),
            ("snapshotSchedulePolicy", "", Listing::Schedules),
        ];
        marks
            .into_iter()
            .find(|(with, without, _)| fields.has(with) && !fields.has(without))
            .map(|mark| mark.2)
    };
    let listing = match fields.text("kind") {
        Some(kind) => listing_of(&kind)?,
        None if own.name.is_some() => own.listing()?,
        None => listing.or_else(by_fields)?,
    };
    let zone_or_region =
        ["zone", "region"].into_iter().find_map(|key| Some((fields.text(key)?, key == "region")));
    let zone_or_region = zone_or_region
        .as_ref()
        .map(|(text, regional)| (Link::parse(text), text.rsplit('/').next(), *regional));
    let source = fields.text("sourceDisk").unwrap_or_default();
    let named = own.project.or_else(|| zone_or_region?.0.project);
    let project = (named.map(super::project).or_else(|| project.cloned()))
        .unwrap_or_else(|| super::project(Link::parse(&source).project.unwrap_or_default()));
    let (location, regional) =
        own.location.or_else(|| Some((zone_or_region?.1?, zone_or_region?.2))).unwrap_or_default();
    let name = fields.string("name").or_else(|| own.name.map(str::to_owned));
    let read = name.ok_or("name").and_then(|name| {
        let address = Address { project: project.clone(), location: location.to_owned(), regional, name };
        match listing {
            Listing::Instances => machine(fields, address, inventory),
            Listing::Disks => drive(fields, address, inventory),
            Listing::Schedules => schedule(fields, address, inventory),
            Listing::Snapshots => snapshot(fields, address, &source, inventory),
        }
    });
    if let Err(field) = read {
        inventory.coverage.add_gap(Gap::of(&project, listing), format!("an entry has no readable `{field}`"));
    }
    Some((project, listing))
}

/// The error names the field that is missing or unreadable.
type Read = Result<(), &'static str>;

fn resource(fields: &Object<'_>, address: Address) -> Resource {
    Resource {
        id: fields.string("id").unwrap_or_default(),
        name: address.name.clone(),
        location: address.location.clone(),
        labels: fields.labels(),
        created: fields.time("creationTimestamp"),
        address,
    }
}

fn machine(fields: &Object<'_>, address: Address, inventory: &mut Inventory) -> Read {
    let status = fields.string("status").ok_or("status")?;
    let (scratch, persistent): (Vec<_>, Vec<_>) =
        fields.objects("disks").partition(|disk| disk.text("type").as_deref() == Some("SCRATCH"));
    let attach = |disk: &Object<'_>| {
        let source = disk.text("source")?;
        Some(Attachment {
            disk: Link::parse(&source).address(&address),
            auto_delete: disk.flag("autoDelete"),
        })
    };
    let wide_access = fields.objects("serviceAccounts").find_map(|account| {
        let mut scopes =
            account.texts("scopes").filter_map(|scope| scope.rsplit('/').next().map(str::to_owned));
        let scope = scopes.find(|scope| WIDE_SCOPES.contains(&scope.as_str()))?;
        Some((account.string("email").unwrap_or_default(), scope))
    });
    let stopped = ["TERMINATED", "STOPPED", "STOPPING", "SUSPENDED", "SUSPENDING", "DEPROVISIONING"];
    let machine = Machine {
        running: !stopped.contains(&status.as_str()),
        status,
        deletion_protection: fields.flag("deletionProtection"),
        attachments: persistent.iter().filter_map(attach).collect(),
        scratch_disks: scratch.len(),
        wide_access,
        resource: resource(fields, address.clone()),
    };
    inventory.machines.insert(address, machine);
    Ok(())
}

fn drive(fields: &Object<'_>, address: Address, inventory: &mut Inventory) -> Read {
    fields.text("id").ok_or("id")?;
    let region = Address { location: region_of(&address).to_owned(), regional: true, ..address.clone() };
    let links = |key, near| fields.texts(key).map(|link| Link::parse(&link).address(near)).collect();
    inventory.add_drive(Drive {
        kind: Kind::Persistent,
        size_gb: fields.number("sizeGb"),
        users: links("users", &address),
        policies: links("resourcePolicies", &region),
        resource: resource(fields, address.clone()),
    });
    Ok(())
}

fn schedule(fields: &Object<'_>, address: Address, inventory: &mut Inventory) -> Read {
    let policy = fields.child("snapshotSchedulePolicy");
    let takes_snapshots = fields.raw("snapshotSchedulePolicy").is_some();
    let interval = match fields.text("status").as_deref() {
        _ if !takes_snapshots => Err("is not a snapshot schedule".to_owned()),
        None | Some("READY" | "CREATING") => {
            interval(&policy.child("schedule")).ok_or("never runs".to_owned())
        }
        Some(status @ ("INVALID" | "EXPIRED" | "DELETING")) => Err(format!("is {status}")),
        Some(_) => return Err("status"),
    };
    let retention = policy.child("retentionPolicy");
    let schedule = Schedule {
        name: address.name.clone(),
        interval,
        takes_snapshots,
        retention_days: retention.number("maxRetentionDays"),
        expires_with_disk: retention.text("onSourceDiskDelete").as_deref() == Some("APPLY_RETENTION_POLICY"),
        created: fields.time("creationTimestamp"),
    };
    inventory.schedules.insert(address, schedule);
    Ok(())
}

fn interval(schedule: &Object<'_>) -> Option<Duration> {
    let cycle = |key, count, unit: Duration| {
        let count = json::object(schedule.raw(key)?)?.number(count).unwrap_or(1);
        Some(unit * u32::try_from(count.max(1)).ok()?)
    };
    let weekly = || {
        let number =
            |run: Object<'_>| WEEKDAYS.iter().position(|day| run.text("day").as_deref() == Some(day));
        let days: BTreeSet<usize> =
            schedule.child("weeklySchedule").objects("dayOfWeeks").filter_map(number).collect();
        let next = days.iter().copied().skip(1).chain(days.first().map(|first| first + 7));
        Some(DAY * u32::try_from(days.iter().zip(next).map(|(day, next)| next - day).max()?).ok()?)
    };
    cycle("hourlySchedule", "hoursInCycle", HOUR)
        .or_else(|| cycle("dailySchedule", "daysInCycle", DAY))
        .or_else(weekly)
}

fn snapshot(fields: &Object<'_>, address: Address, source: &str, inventory: &mut Inventory) -> Read {
    let state = match fields.text("status").ok_or("status")?.as_ref() {
        "READY" => State::Ready,
        "FAILED" => State::Failed,
        "CREATING" | "UPLOADING" | "DELETING" => State::Pending,
        _ => return Err("status"),
    };
    let Some(id) = fields.string("sourceDiskId") else {
        // One that was never of a disk protects none.
        return if source.is_empty() || state != State::Ready { Ok(()) } else { Err("sourceDiskId") };
    };
    let region = if address.regional { Some(address.location.clone()) } else { None };
    let storage = (address.project.clone(), region);
    let snapshot = Snapshot {
        at: fields.time("creationTimestamp").ok_or("creationTimestamp")?,
        name: address.name.clone(),
        storage: 0,
        state,
        scheduled: fields.flag("autoCreated"),
        protected: false,
        bytes: fields.number("storageBytes").unwrap_or(0),
    };
    let disk = || {
        let address = Link::parse(source).address(&address);
        let name = if address.name.is_empty() { format!("disk {id}") } else { address.name.clone() };
        let location = address.location.clone();
        Resource { address, id: id.clone(), name, location, labels: BTreeMap::new(), created: None }
    };
    inventory.add_snapshot(id.clone(), disk, storage, snapshot);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_interval_is_the_longest_wait() {
        let weekly = |days: &[&str]| json!({"weeklySchedule": {"dayOfWeeks": days.iter().map(|day| json!({"day": day})).collect::<Vec<_>>()}});
        let cases = [
            (json!({"hourlySchedule": {"hoursInCycle": 6}}), Some(6)),
            (json!({"dailySchedule": {"daysInCycle": 1}}), Some(24)),
            (weekly(&["SUNDAY"]), Some(7 * 24)),
            (weekly(&["FRIDAY", "MONDAY", "WEDNESDAY"]), Some(3 * 24)),
            (weekly(&["INVALID"]), None),
        ];
        for (schedule, hours) in cases {
            let text = schedule.to_string();
            assert_eq!(
                interval(&serde_json::from_str(&text).unwrap()),
                hours.map(|hours| HOUR * hours),
                "{text}"
            );
        }
    }
}
