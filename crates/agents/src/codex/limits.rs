//! Codex's usage windows, and the cause of a failed turn.

use std::collections::BTreeMap;

use serde_json::Value;
use spine_core::{
    Failure, Time,
    provider::{Cause, ProviderFault, UsageWindow},
};

use crate::{Step, Steps};

#[derive(Default)]
pub struct Limits {
    /// By name. Updates are sparse, so each adds to those before.
    windows: BTreeMap<String, UsageWindow>,
}

impl Limits {
    pub fn update(&mut self, limits: &Value, steps: &mut Steps) {
        let before = self.windows.clone();
        for slot in ["primary", "secondary"] {
            let Some(used) = limits[slot]["usedPercent"].as_f64() else { continue };
            let length = match limits[slot]["windowDurationMins"].as_u64() {
                Some(minutes) if minutes % 1440 == 0 => format!("{}d", minutes / 1440),
                Some(minutes) if minutes % 60 == 0 => format!("{}h", minutes / 60),
                Some(minutes) => format!("{minutes}m"),
                None => slot.to_owned(),
            };
            let name = match limits["limitId"].as_str() {
                None | Some("codex") => length,
                Some(other) => format!("{length} {other}"),
            };
            let resets_at = limits[slot]["resetsAt"].as_i64().map(Time::from_seconds);
            self.windows.insert(name.clone(), UsageWindow { name, used_percent: used as u64, resets_at });
        }
        if self.windows != before {
            steps.push(Step::Windows(self.windows.values().cloned().collect()));
        }
    }

    pub fn turn_outcome(&self, turn: &Value) -> Result<(), Failure> {
        match &turn["error"] {
            _ if turn["status"] == "completed" => Ok(()),
            error @ Value::Object(_) => Err(self.fault(error).failure(&error_text(error))),
            _ => Err(ProviderFault::from(Cause::Other)
                .failure(&format!("Codex ended its turn as {}", turn["status"]))),
        }
    }

    /// `codexErrorInfo` is a word, or an object with one key.
    fn fault(&self, error: &Value) -> ProviderFault {
        let cause = match (error["codexErrorInfo"].as_str(), http_status(error)) {
            (Some("usageLimitExceeded"), _) => return self.usage_limit(),
            (
                Some(
                    "apiKeySpendLimitExceeded"
                    | "projectSpendLimitExceeded"
                    | "organizationSpendLimitExceeded",
                ),
                _,
            ) => Cause::NoCredit,
            (Some("rateLimitExceeded"), _) => Cause::RateLimit,
            (
                Some(
                    "serverOverloaded"
                    | "internalServerError"
                    | "flexUnavailable"
                    | "policyCapacityUnavailable",
                ),
                _,
            ) => Cause::Overloaded,
            (Some("unauthorized"), _) => Cause::Login,
            (Some("cyberPolicy" | "bioPolicy" | "misalignmentPolicyViolation"), _) => Cause::Refusal,
            (_, Some(status)) => Cause::of_status(status),
            _ if broke_off(error) => Cause::Overloaded,
            _ => Cause::Other,
        };
        cause.into()
    }

    /// The same word is sent for no credit and for the wrong plan. Then no window is full.
    fn usage_limit(&self) -> ProviderFault {
        let full = Vec::from_iter(self.windows.values().filter(|window| window.used_percent >= 100));
        if full.is_empty() {
            return Cause::NoCredit.into();
        }
        let until = full.iter().filter_map(|window| window.resets_at).max();
        ProviderFault {
            cause: Cause::UsageLimit,
            until,
            model_only: full.iter().all(|window| window.name.contains(' ')),
        }
    }
}

pub fn error_text(error: &Value) -> String {
    let parts = ["message", "additionalDetails"].into_iter().filter_map(|key| error[key].as_str());
    parts.collect::<Vec<_>>().join(": ")
}

fn http_status(error: &Value) -> Option<u64> {
    error["codexErrorInfo"].as_object()?.values().find_map(|detail| detail["httpStatusCode"].as_u64())
}

/// Whether a call ended with no status, as when its connection was lost.
pub fn broke_off(error: &Value) -> bool {
    error["codexErrorInfo"].is_object() && http_status(error).is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_full_window_makes_a_usage_limit_and_the_latest_full_one_ends_it() {
        let (mut limits, mut steps) = (Limits::default(), Steps::default());
        let error = json!({"codexErrorInfo": "usageLimitExceeded"});
        let window = |used: u64, minutes: u64| json!({"usedPercent": used, "windowDurationMins": minutes, "resetsAt": minutes});
        let updates = [
            (json!({"primary": window(99, 300), "secondary": window(41, 10080)}), Cause::NoCredit, None),
            (json!({"primary": window(100, 300)}), Cause::UsageLimit, Some(300)),
            (json!({"primary": null, "secondary": null}), Cause::UsageLimit, Some(300)),
            (json!({"secondary": window(100, 10080)}), Cause::UsageLimit, Some(10080)),
        ];
        for (update, cause, until) in updates {
            limits.update(&update, &mut steps);
            assert_eq!(
                limits.fault(&error),
                ProviderFault { cause, until: until.map(Time::from_seconds), model_only: false }
            );
        }
        assert_eq!(steps.0.len(), 3);
    }
}
