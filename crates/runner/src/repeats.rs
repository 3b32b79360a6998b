//! Finds the earlier cycles that failed the same way.

use serde::Serialize;
use serde_json::json;
use spine_core::{
    CycleId, EventId, Fact, Failure, Receipt, Result, Time,
    fold::Record,
    kinds::FailureSeen,
    repeats::{Difference, Repeated, differences, fingerprint, requested},
};
use spine_timeline::now;

use crate::Host;

/// A receipt names this many, the latest.
const MAX_REPEATS: usize = 50;
/// The time in every failure's id. No other id has it, so this is the one range where a worker chooses its own.
const FAILURES: Time = Time::from_micros(1000);

/// Two cycles side by side.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub ids: [CycleId; 2],
    pub requested: Vec<Difference>,
    pub effective: Vec<Difference>,
    pub outcome: Vec<Difference>,
    pub same_failure: bool,
}

impl Host {
    pub(crate) fn fingerprint(&self, record: &Record, failure: &Failure, evidence: Option<&str>) -> String {
        let project = record.queued.links.project.as_ref().unwrap_or(&record.queued.spec.settings.cwd);
        let text = self.timeline.redactor().text(evidence.unwrap_or(&failure.error.message));
        fingerprint(&project.to_string_lossy(), failure.reason, &text)
    }

    /// Notes a failure, and returns the earlier cycles that share its fingerprint.
    ///
    /// The nth occurrence of a fingerprint has an id derived from both, so finding them needs no search.
    pub(crate) fn note_failure(&self, failed: CycleId, fingerprint: &str) -> Result<Vec<CycleId>> {
        let mut earlier = Vec::new();
        loop {
            let id = EventId::derive(
                FAILURES,
                &[b"failure", fingerprint.as_bytes(), earlier.len().to_string().as_bytes()],
            );
            match self.timeline.event(id)?.map(|event| event.cycle()) {
                Some(Some(cycle)) if cycle != failed => earlier.push(cycle),
                Some(_) => break,
                None => {
                    let seen =
                        FailureSeen { fingerprint: fingerprint.to_owned(), occurrence: earlier.len() + 1 };
                    self.timeline.claim(Fact { id, ..Fact::once(failed, "", now(), &seen.into()) })?;
                }
            }
        }
        Ok(earlier.split_off(earlier.len().saturating_sub(MAX_REPEATS)))
    }

    pub(crate) fn repeated(&self, receipt: &Receipt) -> Result<Option<Repeated>> {
        if receipt.repeats.is_empty() {
            return Ok(None);
        }
        let (mut specs, mut cost_usd) = (Vec::new(), Default::default());
        for id in receipt.repeats.iter().chain([&receipt.id]) {
            specs.push(requested(&self.record(*id)?.queued.spec));
            cost_usd = self.tree_spend(*id)?.priced() + cost_usd;
        }
        Ok(Some(Repeated { times: specs.len(), changed: differences(&specs), cost_usd }))
    }

    pub fn compare(&self, ids: [CycleId; 2]) -> Result<Comparison> {
        let receipts = [self.receipt(ids[0])?, self.receipt(ids[1])?];
        let outcome = |receipt: &Receipt| {
            let checks: Vec<bool> = receipt.checks.iter().map(|check| check.passed).collect();
            json!({
                "status": receipt.verdict(), "error": receipt.error, "checks_passed": checks, "changes": receipt.changes.summary(),
                "tools": receipt.tools, "tokens": receipt.spend.usage.tokens.total(), "cost_usd": receipt.spend.cost_usd,
            })
        };
        Ok(Comparison {
            ids,
            requested: differences(&[
                requested(&self.record(ids[0])?.queued.spec),
                requested(&self.record(ids[1])?.queued.spec),
            ]),
            effective: differences(&receipts.each_ref().map(|receipt| json!(receipt.config.effective))),
            outcome: differences(&receipts.each_ref().map(outcome)),
            same_failure: receipts[0].fingerprint.is_some()
                && receipts[0].fingerprint == receipts[1].fingerprint,
        })
    }
}
