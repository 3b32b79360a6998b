//! Fixes as `hcloud` commands.

use spine_core::text::shell_word;

use crate::{
    coverage::Listing,
    fix::{Cli, Fix},
    inventory::{Kind, Resource},
};

pub struct Hcloud;

impl Cli for Hcloud {
    fn command(&self, fix: Fix<'_>) -> Option<String> {
        let snapshot =
            |server: &Resource| format!("hcloud server create-image --type snapshot {}", named(server));
        Some(match fix {
            Fix::Schedule { drive, .. } if drive.kind == Kind::Local => {
                format!("hcloud server enable-backup {}", named(&drive.resource))
            }
            Fix::Schedule { drive, .. } => {
                let id: u64 = drive.resource.id.parse().ok()?;
                let Some(server) = drive.users.first() else {
                    return Some(format!("hcloud volume attach --automount --server SERVER {id}"));
                };
                let server: u64 = server.name.strip_prefix("server ")?.parse().ok()?;
                let copy =
                    format!("tar -cz -C \"$(findmnt -nfo TARGET /dev/disk/by-id/scsi-0HC_Volume_{id})\" .");
                format!("hcloud server ssh {server} {} > volume-{id}.tar.gz", shell_word(&copy))
            }
            // Turning backups off deletes them, so a last copy comes first.
            Fix::Unschedule { drive, .. } => {
                format!(
                    "{} && hcloud server disable-backup {}",
                    snapshot(&drive.resource),
                    named(&drive.resource)
                )
            }
            Fix::Snapshot(drive) => snapshot(&drive.resource),
            Fix::ProtectMachine(machine) => {
                format!("hcloud server enable-protection {} delete rebuild", named(&machine.resource))
            }
            Fix::ProtectVolume(drive) => {
                format!("hcloud volume enable-protection {} delete", named(&drive.resource))
            }
            Fix::Stop(machine) => format!("hcloud server shutdown {}", named(&machine.resource)),
            Fix::DeleteSnapshots(storages) => {
                let ids =
                    storages.into_iter().flat_map(|(_, ids)| ids).filter_map(|id| id.parse::<u64>().ok());
                ids.map(|id| format!("hcloud image delete {id}")).collect::<Vec<_>>().join(" && ")
            }
            Fix::List { listing: Listing::Instances, .. } => "hcloud server list -o json".to_owned(),
            Fix::List { listing: Listing::Disks, .. } => "hcloud volume list -o json".to_owned(),
            Fix::List { .. } => "hcloud image list -o json".to_owned(),
            Fix::KeepSnapshots(_)
            | Fix::KeepDisk { .. }
            | Fix::NarrowScopes { .. }
            | Fix::RevokeRole { .. } => {
                return None;
            }
        })
    }
}

/// By its id, where `hcloud` would take the name for an option or for another's id.
fn named(Resource { name, id, .. }: &Resource) -> String {
    let misread = name.starts_with('-') || name.parse::<i64>().is_ok() || name.contains(char::is_control);
    shell_word(if misread { id.trim_start_matches('-') } else { name }).into_owned()
}
