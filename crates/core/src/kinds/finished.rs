//! A cycle's outcome. A fleet runs mixed versions, so it is stored in a form that every release reads as finished,
//! and read in a way that no newer word can undo.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Reason, Status, receipt::Work};

/// Holds a reason that the first release does not know. `reason` then holds the nearest that it does.
const EXACT_REASON: &str = "exact_reason";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Map<String, Value>", into = "Stored")]
pub struct CycleFinished {
    pub status: Status,
    pub reason: Option<Reason>,
    pub error: Option<String>,
    pub hint: Option<String>,
    pub verified: bool,
    pub usage_complete: bool,
    pub work: Work,
}

#[derive(Serialize)]
struct Stored {
    status: Status,
    reason: Option<Reason>,
    exact_reason: Option<Reason>,
    error: Option<String>,
    hint: Option<String>,
    verified: bool,
    usage_complete: bool,
    #[serde(flatten)]
    work: Work,
}

impl From<CycleFinished> for Stored {
    fn from(finished: CycleFinished) -> Self {
        let CycleFinished { status, reason, error, hint, verified, usage_complete, work } = finished;
        let released = reason.map(Reason::in_first_release);
        let exact_reason = if released == reason { None } else { reason };
        Self { status, reason: released, exact_reason, error, hint, verified, usage_complete, work }
    }
}

impl CycleFinished {
    /// The status and reason in an event's data. A status that is not understood never counts as success.
    pub fn outcome_in(data: &Map<String, Value>) -> (Status, Option<Reason>) {
        let text = |key: &str| data.get(key).and_then(Value::as_str);
        let status =
            text("status").and_then(|word| word.parse().ok()).filter(|status: &Status| status.is_final());
        let reason = [EXACT_REASON, "reason"].into_iter().find_map(|key| text(key)?.parse().ok());
        match status {
            Some(Status::Failed) | None => (Status::Failed, reason.or(Some(Reason::Unknown))),
            Some(status) => (status, reason),
        }
    }
}

impl From<Map<String, Value>> for CycleFinished {
    fn from(data: Map<String, Value>) -> Self {
        let (status, reason) = Self::outcome_in(&data);
        let text = |key: &str| data.get(key).and_then(Value::as_str).map(str::to_owned);
        let is_set = |key: &str| data.get(key) == Some(&Value::Bool(true));
        let mut work = Work::deserialize(&data).unwrap_or_else(|_| readable_part(&data));
        let known = [Some(status.as_str()), reason.map(Reason::as_str)];
        let stored = [text("status"), text(EXACT_REASON).or_else(|| text("reason"))];
        for word in stored.iter().flatten() {
            if !known.contains(&Some(word)) {
                work.warnings
                    .push(format!("a newer Spine recorded its outcome as `{word}`; upgrade to read it"));
            }
        }
        Self {
            status,
            reason,
            error: text("error"),
            hint: text("hint"),
            verified: is_set("verified") && reason != Some(Reason::Unknown),
            usage_complete: is_set("usage_complete"),
            work,
        }
    }
}

/// The fields that this version can read, with a warning that names the others.
fn readable_part(data: &Map<String, Value>) -> Work {
    let (readable, unreadable): (Map<_, _>, Map<_, _>) =
        data.clone().into_iter().partition(|(key, value)| Work::deserialize(json!({key: value})).is_ok());
    let mut work = Work::deserialize(&readable).unwrap_or_default();
    let names = crate::text::listed(unreadable.keys().map(String::as_str));
    work.warnings.push(format!("this version cannot read its {names}; upgrade Spine"));
    work
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(data: Value) -> CycleFinished {
        serde_json::from_value(data).unwrap()
    }

    #[test]
    fn every_reason_is_stored_as_one_that_the_first_release_reads() {
        let released = "check_failed config_mismatch sandbox_broken agent_error agent_exited timeout stalled \
                        over_budget runner_lost blocked runner_error refused";
        for word in Reason::WORDS {
            let finished = read(json!({"status": "failed", "reason": word}));
            assert_eq!(finished.reason.unwrap().as_str(), *word);
            let stored = json!(finished);
            assert!(released.split_whitespace().any(|old| stored["reason"] == old), "{stored}");
            assert_eq!(read(stored), finished);
        }
    }

    #[test]
    fn newer_words_leave_a_cycle_finished_and_never_make_it_a_success() {
        let cases = [
            (json!({"status": "failed", "reason": "novel"}), Reason::Unknown, "`novel`"),
            (
                json!({"status": "failed", "reason": "timeout", "exact_reason": "novel"}),
                Reason::Timeout,
                "`novel`",
            ),
            (json!({"status": "novel", "verified": true}), Reason::Unknown, "`novel`"),
            (
                json!({"status": "failed", "reason": "timeout", "changes": {"files": [{"path": "a", "status": "novel"}]}}),
                Reason::Timeout,
                "`changes`",
            ),
        ];
        for (mut data, reason, warning) in cases {
            data["answer"] = json!("kept");
            let finished = read(data);
            assert_eq!(
                (finished.status, finished.reason, finished.verified),
                (Status::Failed, Some(reason), false)
            );
            assert_eq!(finished.work.answer.as_deref(), Some("kept"));
            assert!(finished.work.warnings.concat().contains(warning), "{:?}", finished.work.warnings);
        }
    }
}
