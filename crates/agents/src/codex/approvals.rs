//! The requests that Codex sends to Spine. Each one must be answered, or the turn hangs.

use std::collections::HashMap;

use serde_json::{Value, json};
use spine_core::kinds::ApprovalRequested;

use crate::field;

/// A request that waits for a decision.
pub struct Pending {
    pub id: Value,
    pub method: String,
    allow: Value,
    deny: Value,
}

impl Pending {
    pub fn reply(&self, allow: bool) -> &Value {
        if allow { &self.allow } else { &self.deny }
    }
}

#[derive(Default)]
pub struct Approvals {
    pending: HashMap<String, Pending>,
    /// A request to change files names only an item, so the changes are kept from that item's start.
    changes: HashMap<String, String>,
}

impl Approvals {
    pub fn item_started(&mut self, item: &Value) {
        if let (Some(id), Some(changes)) = (field(&item["id"]), item["changes"].as_array()) {
            let describe = |change: &Value| {
                let parts = [&change["kind"]["type"], &change["path"], &change["diff"]]
                    .map(|part| field(part).unwrap_or_default());
                format!("{} {}\n{}", parts[0], parts[1], parts[2])
            };
            self.changes.insert(id, changes.iter().map(describe).collect::<Vec<_>>().join("\n"));
        }
    }

    pub fn item_completed(&mut self, item: &Value) {
        self.changes.remove(item["id"].as_str().unwrap_or_default());
    }

    /// `None` if the request is not an approval.
    pub fn request(&mut self, id: &Value, method: &str, params: &Value) -> Option<ApprovalRequested> {
        let tool_use_id = field(&params["itemId"]);
        // `decline` lets the turn go on, where `cancel` would end it.
        let decisions = || (json!({"decision": "accept"}), json!({"decision": "decline"}));
        let (action, (allow, deny)) = match method {
            "item/commandExecution/requestApproval" => (field(&params["command"]), decisions()),
            "item/fileChange/requestApproval" => {
                (tool_use_id.as_ref().and_then(|id| self.changes.remove(id)), decisions())
            }
            "item/permissions/requestApproval" => (
                Some(format!("grant {}", params["permissions"])),
                (json!({"permissions": params["permissions"]}), json!({"permissions": {}})),
            ),
            "mcpServer/elicitation/request" => (
                field(&params["message"]),
                (json!({"action": "accept", "content": {}}), json!({"action": "decline"})),
            ),
            _ => return None,
        };
        // Codex numbers its requests from 0 in every process.
        let approval_id =
            format!("{}/{id}", field(&params["turnId"]).or(field(&params["threadId"])).unwrap_or_default());
        self.pending
            .insert(approval_id.clone(), Pending { id: id.clone(), method: method.to_owned(), allow, deny });
        let action = action.unwrap_or_else(|| format!("{method} {params}"));
        Some(ApprovalRequested { approval_id, tool_use_id, action, reason: field(&params["reason"]) })
    }

    pub fn take(&mut self, approval_id: &str) -> Option<Pending> {
        self.pending.remove(approval_id)
    }
}
