//! Compares cycles, and says what failing the same way again has cost.

use serde::Serialize;
use serde_json::json;
use spine_core::{
    CycleId, Receipt, Result,
    repeats::{Difference, Repeated, differences, requested},
};
use spine_ledger::Ledger;
use spine_timeline::Timeline;

use crate::{family::tree_spend, record::record};

/// Two cycles side by side.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub ids: [CycleId; 2],
    pub requested: Vec<Difference>,
    pub effective: Vec<Difference>,
    pub outcome: Vec<Difference>,
    pub same_failure: bool,
}

pub(crate) fn repeated(timeline: &Timeline, ledger: &Ledger, receipt: &Receipt) -> Result<Option<Repeated>> {
    if receipt.repeats.is_empty() {
        return Ok(None);
    }
    let (mut specs, mut spend) = (Vec::new(), spine_core::Spend::default());
    for id in receipt.repeats.iter().chain([&receipt.id]) {
        specs.push(requested(&record(timeline, *id)?.queued.spec));
        spend += tree_spend(timeline, ledger, *id)?;
    }
    Ok(Some(Repeated {
        times: specs.len(),
        changed: differences(&specs),
        cost_usd: spend.priced(),
        spend: Some(spend),
    }))
}

pub fn compare(timeline: &Timeline, ledger: &Ledger, ids: [CycleId; 2]) -> Result<Comparison> {
    let [first, second] = ids.map(|id| record(timeline, id));
    let records = [first?, second?];
    let [first, second] = records
        .each_ref()
        .map(|record| ledger.cycle_spend(timeline, record.id).map(|spend| record.receipt(spend)));
    let receipts = [first?, second?];
    let outcome = |receipt: &Receipt| {
        let checks: Vec<bool> = receipt.checks.iter().map(|check| check.passed).collect();
        json!({
            "status": receipt.verdict(), "error": receipt.error, "checks_passed": checks, "changes": receipt.changes.summary(),
            "tools": receipt.tools, "tokens": receipt.spend.usage.tokens.total(), "cost_usd": receipt.spend.cost_usd,
        })
    };
    Ok(Comparison {
        ids,
        requested: differences(&records.each_ref().map(|record| requested(&record.queued.spec))),
        effective: differences(&receipts.each_ref().map(|receipt| json!(receipt.config.effective))),
        outcome: differences(&receipts.each_ref().map(outcome)),
        same_failure: receipts[0].fingerprint.is_some() && receipts[0].fingerprint == receipts[1].fingerprint,
    })
}
