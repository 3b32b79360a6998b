//! The rules about one machine.

use std::collections::BTreeMap;

use spine_core::kinds::{Rule, Severity};

use super::judge::{About, Judge};
use crate::{
    fix::Fix,
    gce::iam::Grant,
    inventory::{Address, Machine},
    report::{Disk, Instance, Loss, Protection},
};

impl Judge<'_> {
    pub(super) fn machine(&mut self, machine: &Machine, disks: &mut BTreeMap<&Address, Disk>) -> Instance {
        let (resource, key) = (&machine.resource, machine.resource.key("machine"));
        let (about, name, retirement) = (About(resource, &key), &resource.name, self.retirement(resource));
        match retirement {
            Some(why) if machine.running => {
                let message = format!("The machine {name} is approved for deletion, but still runs.");
                let evidence = vec![why.to_owned(), format!("its status is {}", machine.status)];
                self.find(
                    about,
                    (Rule::RetiredButRunning, Severity::Medium),
                    message,
                    evidence,
                    Fix::Stop(machine),
                );
            }
            None if !machine.deletion_protection => {
                let message = format!("The machine {name} can be deleted with one call.");
                let evidence = vec!["its deletion protection is off".to_owned()];
                self.find(
                    about,
                    (Rule::NoDeletionProtection, Severity::Medium),
                    message,
                    evidence,
                    Fix::ProtectMachine(machine),
                );
            }
            _ => {}
        }
        let exposed = self.can_delete_backups(machine, about);
        let (mut names, mut worst, mut loss) = (Vec::new(), None, None);
        for attachment in &machine.attachments {
            let mut disk = disks.get_mut(&attachment.disk);
            if let Some(disk) =
                disk.as_mut().filter(|disk| exposed && disk.protection == Protection::Protected)
            {
                disk.protection = Protection::Exposed;
            }
            names.extend(disk.as_ref().map(|disk| disk.name.clone()));
            let (protection, lost) =
                disk.map_or((Protection::Unknown, Loss::Unknown), |disk| (disk.protection, disk.loss));
            (worst, loss) = (worst.max(Some(protection)), loss.max(Some(lost)));
        }
        Instance {
            name: name.clone(),
            cloud: resource.project().cloud,
            project: resource.project().name.clone(),
            location: resource.location.clone(),
            id: resource.id.clone(),
            status: machine.status.clone(),
            running: machine.running,
            retired: retirement.is_some(),
            deletion_protection: machine.deletion_protection,
            protection: if retirement.is_some() {
                Protection::Retired
            } else {
                worst.unwrap_or(Protection::Unknown)
            },
            loss: loss.unwrap_or(Loss::Unknown),
            disks: names,
            scratch_disks: machine.scratch_disks,
            key: key.clone(),
        }
    }

    /// It takes both a wide scope and a role. Without the project's policy, only the scope is known.
    fn can_delete_backups(&mut self, machine: &Machine, about: About<'_>) -> bool {
        let Some((account, scope)) = &machine.wide_access else { return false };
        let (iam, own) = (&self.inventory.iam, &machine.resource.project().name);
        let grants = iam.iter().filter_map(|(project, policy)| Some((policy.grant(account)?, project)));
        let narrow = Fix::NarrowScopes { machine, account };
        let (severity, verb, role, fix) = match grants
            .max_by_key(|(grant, project)| (*grant, *project == own))
        {
            Some((Grant::Deletes(role), project)) => (
                Severity::Critical,
                "can",
                format!(
                    "that account has {role} on {project}, and the fix takes it from every machine that shares it"
                ),
                Fix::RevokeRole { project, account, role },
            ),
            Some((Grant::Unclear(role), project)) => (
                Severity::High,
                "may be able to",
                format!("that account has {role} on {project}, which may allow it"),
                narrow,
            ),
            None if iam.contains_key(own) => return false,
            None => (
                Severity::High,
                "may be able to",
                "the project's IAM policy, which would settle it, was not read".to_owned(),
                narrow,
            ),
        };
        let mut evidence = vec![format!("it runs as {account}, with the {scope} scope"), role];
        if machine.running && matches!(fix, Fix::NarrowScopes { .. }) {
            evidence.push("scopes change only while a machine is stopped, so the fix restarts it".to_owned());
        }
        let message = format!("Anything that runs on {} {verb} delete snapshots.", machine.resource.name);
        self.find(about, (Rule::CanDeleteBackups, severity), message, evidence, fix);
        true
    }
}
