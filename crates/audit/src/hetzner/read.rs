//! Hetzner's resources and pages, as the API and `hcloud` write them.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    coverage::{Gap, Listing},
    inventory::{Address, Attachment, Drive, Inventory, Kind, Machine, Resource, Schedule, Snapshot, State},
    json::Object,
    project::Project,
};

const BACKUP_INTERVAL: Duration = Duration::from_secs(24 * 3600);
const BACKUP_SLOTS: u64 = 7;

/// Each listing's key in a page, and fields that only its items have. A server's holds an image, so it is first.
const LISTINGS: [(Listing, &str, &[&str]); 3] = [
    (Listing::Instances, "servers", &["backup_window", "server_type", "primary_disk_size", "public_net"]),
    (Listing::Disks, "volumes", &["linux_device"]),
    (Listing::Snapshots, "images", &["created_from", "bound_to", "os_flavor", "image_size"]),
];

/// What a damaged file is about.
pub fn sniff(text: &str) -> impl Iterator<Item = Listing> {
    let quoted = move |mark: &&str| text.contains(&format!("\"{mark}\""));
    LISTINGS.into_iter().filter(move |(_, _, marks)| marks.iter().any(quoted)).map(|(listing, ..)| listing)
}

/// One page of a listing.
pub struct Page {
    pub listing: Listing,
    pub ids: Vec<String>,
    pub number: u64,
    pub next: Option<u64>,
    pub last: Option<u64>,
    pub total: Option<u64>,
}

/// `None` if it is no page of a listing that the audit reads.
pub fn page(reply: &Object<'_>, project: &Project, inventory: &mut Inventory) -> Option<Page> {
    // A server has `volumes` too.
    let is_list =
        |key: &str| !reply.has("id") && reply.raw(key).is_some_and(|raw| raw.get().starts_with('['));
    let (listing, key, _) = LISTINGS.into_iter().find(|(_, key, _)| is_list(key))?;
    if reply.objects(key).next().is_some_and(|first| first.number("id").is_none()) {
        return None;
    }
    let read = |fields: Object<'_>| {
        take(&fields, listing, project, inventory);
        fields.string("id")
    };
    let (ids, pages) =
        (reply.objects(key).filter_map(read).collect(), reply.child("meta").child("pagination"));
    Some(Page {
        listing,
        ids,
        number: pages.number("page").unwrap_or(1),
        next: pages.number("next_page").filter(|next| *next > 0),
        last: pages.number("last_page"),
        total: pages.number("total_entries"),
    })
}

/// Takes in one resource that is on no page, and says what it was.
pub fn item(fields: &Object<'_>, project: &Project, inventory: &mut Inventory) -> Option<Listing> {
    let marked = LISTINGS.into_iter().find(|(_, _, marks)| marks.iter().any(|mark| fields.has(mark)));
    let listing = match marked {
        Some((listing, ..)) => listing,
        None if fields.has("size") && fields.has("server") => Listing::Disks,
        None => return None,
    };
    take(fields, listing, project, inventory);
    Some(listing)
}

fn take(fields: &Object<'_>, listing: Listing, project: &Project, inventory: &mut Inventory) {
    let read = fields.string("id").ok_or("id").and_then(|id| match listing {
        Listing::Instances => server(fields, resource(fields, project, "server", id), inventory),
        Listing::Disks => {
            volume(fields, resource(fields, project, "volume", id), inventory);
            Ok(())
        }
        Listing::Snapshots | Listing::Schedules => image(fields, project, id, inventory),
    });
    if let Err(field) = read {
        inventory.coverage.add_gap(Gap::of(project, listing), format!("an entry has no readable `{field}`"));
    }
}

fn address(project: &Project, what: &str, id: &str) -> Address {
    Address {
        project: project.clone(),
        location: String::new(),
        regional: false,
        name: format!("{what} {id}"),
    }
}

fn resource(fields: &Object<'_>, project: &Project, what: &str, id: String) -> Resource {
    let datacenter = fields.child("datacenter");
    let holders = [fields.child("location"), datacenter.child("location"), datacenter];
    let location =
        holders.iter().find_map(|holder| holder.string("name")).or_else(|| fields.string("location"));
    Resource {
        address: address(project, what, &id),
        name: fields.string("name").unwrap_or_else(|| id.clone()),
        location: location.unwrap_or_default(),
        labels: fields.labels(),
        created: fields.time("created"),
        id,
    }
}

fn server(fields: &Object<'_>, resource: Resource, inventory: &mut Inventory) -> Result<(), &'static str> {
    let status = fields.string("status").ok_or("status")?;
    let (own, project) = (resource.address.clone(), resource.project());
    let backups = fields.text("backup_window").map(|_| address(project, "backups of", &resource.id));
    let schedule = || Schedule {
        name: "backups".to_owned(),
        interval: Ok(BACKUP_INTERVAL),
        takes_snapshots: true,
        retention_days: Some(BACKUP_SLOTS),
        expires_with_disk: true,
        created: None,
    };
    inventory.schedules.extend(backups.clone().map(|address| (address, schedule())));
    inventory.add_drive(Drive {
        resource: resource.clone(),
        kind: Kind::Local,
        size_gb: fields.number("primary_disk_size").or_else(|| fields.child("server_type").number("disk")),
        users: vec![own.clone()],
        policies: backups.into_iter().collect(),
    });
    let volumes = fields.texts("volumes").map(|id| address(project, "volume", &id));
    let machine = Machine {
        running: !matches!(status.as_str(), "off" | "stopping" | "deleting"),
        status,
        deletion_protection: fields.child("protection").flag("delete"),
        attachments: [own.clone()]
            .into_iter()
            .chain(volumes)
            .map(|disk| Attachment { disk, auto_delete: false })
            .collect(),
        scratch_disks: 0,
        wide_access: None,
        resource,
    };
    inventory.machines.insert(own, machine);
    Ok(())
}

fn volume(fields: &Object<'_>, resource: Resource, inventory: &mut Inventory) {
    inventory.add_drive(Drive {
        kind: Kind::Volume { protected: fields.child("protection").flag("delete") },
        size_gb: fields.number("size"),
        users: fields.texts("server").map(|id| address(resource.project(), "server", &id)).collect(),
        policies: Vec::new(),
        resource,
    });
}

fn image(
    fields: &Object<'_>,
    project: &Project,
    id: String,
    inventory: &mut Inventory,
) -> Result<(), &'static str> {
    let (kind, from) = (fields.text("type").ok_or("type")?, fields.child("created_from"));
    let server = fields.string("bound_to").or_else(|| from.string("id"));
    let (Some(server), "backup" | "snapshot") = (server, kind.as_ref()) else {
        return Ok(());
    };
    let gigabytes = fields.text("image_size").and_then(|size| size.parse::<f64>().ok()).unwrap_or(0.0);
    let snapshot = Snapshot {
        at: fields.time("created").ok_or("created")?,
        name: id,
        storage: 0,
        state: match fields.text("status").ok_or("status")?.as_ref() {
            "available" => State::Ready,
            "creating" => State::Pending,
            "unavailable" => State::Failed,
            _ => return Err("status"),
        },
        scheduled: kind == "backup",
        protected: fields.child("protection").flag("delete"),
        bytes: (gigabytes * f64::from(1 << 30)) as u64,
    };
    let source = || Resource {
        address: address(project, "server", &server),
        id: server.clone(),
        name: from.string("name").unwrap_or_else(|| server.clone()),
        location: String::new(),
        labels: BTreeMap::new(),
        created: None,
    };
    inventory.add_snapshot(server.clone(), source, (project.clone(), None), snapshot);
    Ok(())
}
