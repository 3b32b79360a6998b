//! Fixes as `gcloud` commands.

use spine_core::text::shell_word;

use super::link::region_of;
use crate::{
    coverage::Listing,
    fix::{Cli, Fix},
    inventory::Address,
};

/// The schedule that is offered where a region has none.
const NEW_SCHEDULE: &str = "hourly-snapshots";

pub struct Gcloud;

impl Cli for Gcloud {
    fn command(&self, fix: Fix<'_>) -> Option<String> {
        Some(match fix {
            Fix::Schedule { drive, schedule, broken } => {
                let disk = &drive.resource.address;
                let location = region_of(disk).to_owned();
                let new = Address { location, regional: true, name: NEW_SCHEDULE.to_owned(), ..disk.clone() };
                let options = "--hourly-schedule=1 --start-time=00:00 --max-retention-days=14 \
                               --on-source-disk-delete=keep-auto-snapshots";
                // Not `&&`: the fix for another disk may have created it already.
                let create =
                    format!("{} {options}; ", on("resource-policies create snapshot-schedule", &new));
                let detach = if broken.is_empty() {
                    String::new()
                } else {
                    policies("remove", disk, &broken) + " && "
                };
                let attach = policies("add", disk, &[schedule.unwrap_or(&new)]);
                format!("{}{detach}{attach}", if schedule.is_none() { &create } else { "" })
            }
            Fix::Unschedule { drive, schedules } => policies("remove", &drive.resource.address, &schedules),
            Fix::Snapshot(drive) => on("disks snapshot", &drive.resource.address),
            Fix::KeepSnapshots(schedule) => {
                on("resource-policies update snapshot-schedule", schedule)
                    + " --on-source-disk-delete=keep-auto-snapshots"
            }
            Fix::KeepDisk { drive, machine } => {
                let disk = flag("disk", &drive.resource.name);
                format!(
                    "{}{disk} --no-auto-delete",
                    on("instances set-disk-auto-delete", &machine.resource.address)
                )
            }
            Fix::ProtectMachine(machine) => {
                on("instances update", &machine.resource.address) + " --deletion-protection"
            }
            Fix::ProtectVolume(_) => return None,
            Fix::Stop(machine) => on("instances stop", &machine.resource.address),
            Fix::NarrowScopes { machine, account } => {
                let on = |verb| on(&format!("instances {verb}"), &machine.resource.address);
                let narrow = format!(
                    "{}{} --scopes=default",
                    on("set-service-account"),
                    flag("service-account", account)
                );
                if machine.running { [on("stop"), narrow, on("start")].join(" && ") } else { narrow }
            }
            Fix::RevokeRole { project, account, role } => format!(
                "gcloud projects remove-iam-policy-binding {}{}{} --condition=None",
                operand(project),
                flag("member", &format!("serviceAccount:{account}")),
                flag("role", role)
            ),
            Fix::DeleteSnapshots(storages) => {
                let commands = storages.into_iter().map(|((project, region), names)| {
                    let names: Vec<String> = names.into_iter().map(operand).collect();
                    // Only the beta track knows regional snapshots.
                    let track = if region.is_some() { " beta" } else { "" };
                    let region = flag("region", region.as_deref().unwrap_or_default());
                    format!(
                        "gcloud{track} compute snapshots delete {}{}{region}",
                        names.join(" "),
                        flag("project", &project.name)
                    )
                });
                commands.collect::<Vec<_>>().join(" && ")
            }
            Fix::List { project, listing } => {
                let group = match listing {
                    Listing::Instances => "instances",
                    Listing::Disks => "disks",
                    Listing::Schedules => "resource-policies",
                    Listing::Snapshots => "snapshots",
                };
                format!("gcloud compute {group} list{} --format=json", flag("project", project))
            }
        })
    }
}

/// Nothing for a value that is not known.
fn flag(name: &str, value: &str) -> String {
    if value.is_empty() { String::new() } else { format!(" --{name}={}", shell_word(value)) }
}

/// No real name starts with a dash. One in a saved file must not become an option.
fn operand(name: &str) -> String {
    shell_word(&if name.starts_with('-') { format!("./{name}") } else { name.to_owned() }).into_owned()
}

fn on(command: &str, Address { project, location, regional, name }: &Address) -> String {
    let location_flag = flag(if *regional { "region" } else { "zone" }, location);
    format!("gcloud compute {command} {}{}{location_flag}", operand(name), flag("project", &project.name))
}

fn policies(verb: &str, disk: &Address, schedules: &[&Address]) -> String {
    let names: Vec<&str> = schedules.iter().map(|schedule| schedule.name.as_str()).collect();
    on(&format!("disks {verb}-resource-policies"), disk) + &flag("resource-policies", &names.join(","))
}
