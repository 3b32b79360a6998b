//! Compute Engine fleets to audit, in the shapes that the API gives.

use jiff::{SignedDuration, Timestamp, tz::Offset};
use serde_json::{Value, json};

use crate::Rig;

pub const NOW: &str = "2026-01-24T12:00:00Z";
pub const SECRET: &str = "hunter2-in-a-startup-script";
pub const COLLECTIONS: [&str; 4] = ["instances", "disks", "resourcePolicies", "snapshots"];
const API: &str = "https://www.googleapis.com/compute/v1/projects";
const YEAR: i64 = 365 * 24 * 60;

/// What the audit of [`Fleet::ten`] must find.
pub const EXPECTED: [&str; 4] = [
    "critical no-schedule recovery-1",
    "critical no-schedule recovery-2",
    "medium retired-but-running old-builder",
    "medium retired-but-snapshotted old-builder",
];

/// As Google writes times: with an offset.
pub fn ago(minutes: i64) -> String {
    let time = NOW.parse::<Timestamp>().unwrap() - SignedDuration::from_mins(minutes);
    format!("{:.3}", time.display_with_offset(Offset::constant(-8)))
}

#[derive(Clone, Default)]
pub struct Fleet {
    pub instances: Vec<Value>,
    pub disks: Vec<Value>,
    pub policies: Vec<Value>,
    pub snapshots: Vec<Value>,
    made: u64,
}

impl Fleet {
    /// Ten machines with thirteen hourly-snapshotted disks. One of them also holds two bare recovery disks, and
    /// an eleventh is retired.
    pub fn ten() -> Self {
        let mut fleet = Self::default();
        let places = ["agents/zones/us-east1-b", "agents/zones/us-east1-c", "tools/zones/europe-west4-a"];
        fleet.policy("agents/regions/us-east1", "hourly");
        fleet.policy("tools/regions/europe-west4", "hourly");
        let names =
            (1..=9).map(|n| format!("agent-{n}")).chain(["warden".to_owned(), "old-builder".to_owned()]);
        for (index, name) in names.enumerate() {
            fleet.machine(places[index % 3], &name);
            fleet.backed_up(&name, &name, 24);
        }
        (1..=3).for_each(|n| fleet.backed_up(&format!("agent-{n}"), &format!("data-{n}"), 24));
        (1..=2).for_each(|n| fleet.attach("warden", &format!("recovery-{n}")));
        fleet.instance("old-builder")["labels"] = json!({"lifecycle": "retired"});
        fleet
    }

    /// One machine, `web`, with nothing wrong.
    pub fn one() -> Self {
        let mut fleet = Self::default();
        fleet.policy("agents/regions/us-east1", "hourly");
        fleet.machine("agents/zones/us-east1-b", "web");
        fleet.backed_up("web", "web", 3);
        fleet
    }

    /// Ids need all 64 bits, and neighbours differ only in those that a float would lose.
    fn resource(&mut self, kind: &str, link: String, more: Value) -> Value {
        self.made += 1;
        let mut resource = json!({
            "kind": format!("compute#{kind}"),
            "id": (u64::MAX - self.made).to_string(),
            "creationTimestamp": ago(YEAR),
            "name": link.splitn(if kind == "snapshot" { 10 } else { 11 }, '/').last(),
            "status": "READY",
            "selfLink": link,
        });
        resource.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        resource
    }

    pub fn policy(&mut self, place: &str, name: &str) {
        let policy = json!({"region": format!("{API}/{place}"), "snapshotSchedulePolicy": {
            "schedule": {"hourlySchedule": {"hoursInCycle": 1, "startTime": "00:00", "duration": "PT3600S"}},
            "retentionPolicy": {"maxRetentionDays": 14, "onSourceDiskDelete": "KEEP_AUTO_SNAPSHOTS"},
        }});
        let policy =
            self.resource("resourcePolicy", format!("{API}/{place}/resourcePolicies/{name}"), policy);
        self.policies.push(policy);
    }

    pub fn machine(&mut self, place: &str, name: &str) {
        let scopes = ["devstorage.read_only", "compute.readonly", "cloud-platform.read-only"];
        let machine = json!({
            "status": "RUNNING",
            "zone": format!("{API}/{place}"),
            "deletionProtection": true,
            "disks": [],
            "metadata": {"items": [{"key": "startup-script", "value": format!("export PASS={SECRET}")}]},
            "serviceAccounts": [{
                "email": "fleet@agents.iam.gserviceaccount.com",
                "scopes": scopes.map(|scope| format!("https://www.googleapis.com/auth/{scope}")),
            }],
        });
        let machine = self.resource("instance", format!("{API}/{place}/instances/{name}"), machine);
        self.instances.push(machine);
    }

    /// A disk with no schedule.
    pub fn attach(&mut self, machine: &str, name: &str) {
        let (zone, user) =
            (self.instance(machine)["zone"].clone(), self.instance(machine)["selfLink"].clone());
        let link = format!("{}/disks/{name}", zone.as_str().unwrap());
        let attached = json!({"kind": "compute#attachedDisk", "type": "PERSISTENT", "source": link, "autoDelete": false});
        self.instance(machine)["disks"].as_array_mut().unwrap().push(attached);
        let disk = self.resource("disk", link, json!({"zone": zone, "sizeGb": "200", "users": [user]}));
        self.disks.push(disk);
    }

    /// A disk whose hourly snapshots end 20 minutes ago.
    pub fn backed_up(&mut self, machine: &str, name: &str, snapshots: i64) {
        self.attach(machine, name);
        self.schedule(name, "hourly");
        for hours in 0..snapshots {
            self.snapshot(name, 20 + 60 * hours);
        }
    }

    pub fn schedule(&mut self, disk: &str, policy: &str) {
        let zone = self.disk(disk)["zone"].as_str().unwrap().replace("/zones/", "/regions/");
        // On another host than the policy's own link, as happens.
        let region = zone.rsplit_once('-').unwrap().0.replace("www.", "compute.");
        self.disk(disk)["resourcePolicies"] = json!([format!("{region}/resourcePolicies/{policy}")]);
    }

    pub fn snapshot(&mut self, disk: &str, minutes_ago: i64) -> &mut Value {
        let source = self.disk(disk).clone();
        let snapshot = json!({
            "creationTimestamp": ago(minutes_ago),
            "sourceDisk": source["selfLink"],
            "sourceDiskId": source["id"],
            "diskSizeGb": "200",
            "storageBytes": "1073741824",
            "autoCreated": true,
        });
        let link = format!("{API}/{}/global/snapshots/{disk}-{minutes_ago}", project_of(&source));
        let snapshot = self.resource("snapshot", link, snapshot);
        self.snapshots.push_mut(snapshot)
    }

    pub fn instance(&mut self, name: &str) -> &mut Value {
        self.instances.iter_mut().rfind(|instance| instance["name"] == name).unwrap()
    }

    pub fn disk(&mut self, name: &str) -> &mut Value {
        self.disks.iter_mut().rfind(|disk| disk["name"] == name).unwrap()
    }

    pub fn drop_snapshots(&mut self, disk: &str) {
        self.snapshots
            .retain(|snapshot| !snapshot["sourceDisk"].as_str().unwrap().ends_with(&format!("/{disk}")));
    }

    /// Its snapshots stay.
    pub fn delete_disk(&mut self, name: &str) {
        let link = self.disk(name)["selfLink"].clone();
        self.disks.retain(|disk| disk["name"] != name);
        for instance in &mut self.instances {
            instance["disks"].as_array_mut().unwrap().retain(|disk| disk["source"] != link);
        }
    }

    pub fn all(&self, collection: &str) -> &[Value] {
        [&self.instances, &self.disks, &self.policies, &self.snapshots]
            [COLLECTIONS.iter().position(|known| *known == collection).unwrap()]
    }

    pub fn of(&self, project: &str, collection: &str) -> Vec<Value> {
        self.all(collection).iter().filter(|item| project_of(item) == project).cloned().collect()
    }

    /// The API's pages of a listing. Page `n` is asked for with the token `n`.
    pub fn pages(&self, project: &str, collection: &str, size: usize) -> Vec<Value> {
        let (items, global) = (self.of(project, collection), collection == "snapshots");
        let kind = collection.replace("ies", "ys").trim_end_matches('s').to_owned();
        let path = format!("{project}/{}/{collection}", if global { "global" } else { "aggregated" });
        let count = items.len().div_ceil(size).max(1);
        let page = |number: usize| {
            let mut page = json!({
                "kind": format!("compute#{kind}{}List", if global { "" } else { "Aggregated" }),
                "id": format!("projects/{path}"),
                "selfLink": format!("{API}/{path}"),
            });
            if !global {
                page["items"] = json!({"zones/asia-east1-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}});
            }
            for item in items.iter().skip(number * size).take(size) {
                let scope = item["selfLink"]
                    .as_str()
                    .unwrap()
                    .split('/')
                    .skip(7)
                    .take(2)
                    .collect::<Vec<_>>()
                    .join("/");
                let list = if global { &mut page["items"] } else { &mut page["items"][scope][collection] };
                match list.as_array_mut() {
                    Some(list) => list.push(item.clone()),
                    None => *list = json!([item]),
                }
            }
            if number + 1 < count {
                page["nextPageToken"] = format!("to+page/{}=", number + 1).into();
            }
            page
        };
        (0..count).map(page).collect()
    }

    /// As `gcloud … list --format=json` writes them, a file for each project and listing.
    pub fn save(&self, rig: &Rig) {
        std::fs::remove_dir_all(rig.path("repo/saved")).ok();
        let projects: std::collections::BTreeSet<&str> = self.instances.iter().map(project_of).collect();
        for (project, collection) in
            projects.into_iter().flat_map(|project| COLLECTIONS.map(|one| (project, one)))
        {
            let text = format!("{:#}\n", json!(self.of(project, collection)));
            rig.write(&format!("repo/saved/{project}-{collection}.json"), &text);
        }
    }

    pub fn audit(&self, rig: &Rig, options: &[&str]) -> Value {
        self.save(rig);
        saved(rig, options)
    }
}

pub fn project_of(item: &Value) -> &str {
    item["selfLink"].as_str().unwrap().split('/').nth(6).unwrap()
}

/// The report, which the exit code must agree with.
#[track_caller]
pub fn report(ran: crate::Ran) -> Value {
    let report = ran.json();
    let lost = report["vanished"].as_array().unwrap().iter().any(|disk| disk["retired"] != true);
    ran.exits(i32::from(lost || report["findings"] != json!([])));
    report
}

/// Audits the folder `saved`.
#[track_caller]
pub fn saved(rig: &Rig, options: &[&str]) -> Value {
    report(rig.spine(&[&["audit", "--json", "--now", NOW, "--from", "saved"], options].concat()))
}

/// Each as `SEVERITY RULE RESOURCE`.
pub fn brief(findings: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        ["severity", "rule", "resource"].map(|key| finding[key].as_str().unwrap()).join(" ")
    };
    findings.as_array().unwrap().iter().map(line).collect()
}

pub fn found(report: &Value) -> Vec<String> {
    brief(&report["findings"])
}

pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap()
}

/// What two audits of the same fleet must agree on.
pub fn substance(report: &Value) -> Value {
    ["verdict", "complete", "instances", "disks", "findings"]
        .map(|key| (key, report[key].clone()))
        .into_iter()
        .collect()
}
