//! What a project's IAM policy says about deleting snapshots.

use std::collections::BTreeMap;

use crate::json::Object;

/// Roles that hold `compute.snapshots.delete`.
const DELETING: &[&str] =
    &["owner", "editor", "compute.admin", "compute.storageAdmin", "compute.instanceAdmin.v1"];

/// Beginnings of roles that do not, beside those that only view. Any other role might.
const HARMLESS: &[&str] = &[
    "artifactregistry.",
    "bigquery.",
    "browser",
    "cloudsql.",
    "cloudtrace.",
    "compute.imageUser",
    "compute.networkUser",
    "compute.osAdminLogin",
    "compute.osLogin",
    "datastore.",
    "logging.",
    "monitoring.",
    "pubsub.",
    "secretmanager.",
    "stackdriver.",
    "storage.",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    /// A role that is custom, conditional or unknown.
    Unclear(String),
    Deletes(String),
}

/// The gravest grant of each service account that has one.
pub struct Policy(BTreeMap<String, Grant>);

impl Policy {
    /// `None` if it is no policy.
    pub fn read(reply: &Object<'_>) -> Option<Self> {
        reply.raw("bindings")?;
        let mut grants: BTreeMap<String, Grant> = BTreeMap::new();
        for binding in reply.objects("bindings") {
            let role = binding.string("role")?;
            let harmless = |name: &str| {
                !name.ends_with("serviceAgent")
                    && (name.to_lowercase().ends_with("viewer")
                        || HARMLESS.iter().any(|start| name.starts_with(start)))
            };
            let grant = match role.strip_prefix("roles/") {
                Some(name) if DELETING.contains(&name) && binding.raw("condition").is_none() => {
                    Grant::Deletes(role)
                }
                Some(name) if harmless(name) => continue,
                _ => Grant::Unclear(role),
            };
            for member in binding.texts("members") {
                if let Some(account) = member.strip_prefix("serviceAccount:") {
                    let known = grants.entry(account.to_lowercase()).or_insert_with(|| grant.clone());
                    *known = grant.clone().max(known.clone());
                }
            }
        }
        Some(Self(grants))
    }

    pub fn grant(&self, account: &str) -> Option<&Grant> {
        self.0.get(&account.to_lowercase())
    }
}
