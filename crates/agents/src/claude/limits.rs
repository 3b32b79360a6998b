//! Claude Code's usage windows, and the cause of a failed turn.

use serde_json::Value;
use spine_core::{
    Time,
    provider::{Cause, ProviderFault, UsageWindow},
};

use crate::{Step, Steps, field, items};

#[derive(Default)]
pub struct Limits {
    windows: Vec<UsageWindow>,
    /// The reset in the latest `rate_limit_event`, if that was a refusal.
    rejected_until: Option<Time>,
    /// What its own message about this turn's failure says, which is more than the result does.
    fault: Option<ProviderFault>,
}

impl Limits {
    pub fn event(&mut self, info: &Value, steps: &mut Steps) {
        let is_rejected = info["status"] == "rejected" && info["isUsingOverage"] != true;
        self.rejected_until =
            if is_rejected { info["resetsAt"].as_i64().map(Time::from_seconds) } else { None };
        let window = |(name, window): (&String, &Value)| {
            Some(UsageWindow {
                name: name.replacen("five_hour", "5h", 1).replacen("seven_day", "7d", 1).replace('_', " "),
                used_percent: (window["utilization"].as_f64()? * 100.0).round() as u64,
                resets_at: window["resetsAt"].as_i64().map(Time::from_seconds),
            })
        };
        let windows =
            Vec::from_iter(info["unifiedWindows"].as_object().into_iter().flatten().filter_map(window));
        if !windows.is_empty() && windows != self.windows {
            self.windows.clone_from(&windows);
            steps.push(Step::Windows(windows));
        }
    }

    pub fn assistant(&mut self, line: &Value, steps: &mut Steps) {
        let fault = (line["is_api_error_message"] == true).then(|| self.fault_in(line));
        match (field(&line["parent_tool_use_id"]), fault) {
            (None, _) => self.fault = fault,
            (Some(id), Some(fault)) => {
                let said = items(&line["message"]["content"]).find_map(|block| block["text"].as_str());
                let name = field(&line["task_description"]).unwrap_or(id);
                steps.push(Step::SubagentFailed { name, failure: fault.failure(said.unwrap_or_default()) });
            }
            (Some(_), None) => {}
        }
    }

    pub fn of_failed_result(&mut self, result: &Value) -> ProviderFault {
        self.fault.take().filter(|fault| fault.cause != Cause::Other).unwrap_or_else(|| self.fault_in(result))
    }

    fn fault_in(&self, line: &Value) -> ProviderFault {
        let is_refusal = [line, &line["message"]].iter().any(|part| part["stop_reason"] == "refusal");
        let cause = match (line["api_error"].as_str(), line["error"].as_str()) {
            (Some("usage_limit_reached"), _) => return self.usage_limit(&line["api_error_params"]),
            _ if is_refusal => Cause::Refusal,
            (_, Some("billing_error")) => Cause::NoCredit,
            (_, Some("authentication_failed")) => Cause::Login,
            (_, Some("rate_limit")) => Cause::RateLimit,
            (Some("connection_failed"), _) | (_, Some("server_error")) => Cause::Overloaded,
            _ => line["api_error_status"].as_u64().map_or(Cause::Other, Cause::of_status),
        };
        cause.into()
    }

    fn usage_limit(&self, params: &Value) -> ProviderFault {
        let until =
            params["rate_limit_info"]["resetsAt"].as_i64().map(Time::from_seconds).or(self.rejected_until);
        match params["limit_kind"].as_str() {
            // A person must raise these.
            Some(kind) if kind.contains("spend") || kind.contains("credit") => Cause::NoCredit.into(),
            kind => ProviderFault { cause: Cause::UsageLimit, until, model_only: kind == Some("model") },
        }
    }
}
