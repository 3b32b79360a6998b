//! The ledger: from what each source reported to what was spent.

mod calls;
mod list;
mod meter;
mod prices;

pub use calls::{Call, count_once};
pub use meter::{Meter, Metered};
pub use prices::Prices;
use spine_core::{CycleId, Payload, Result, Spend, kinds::LlmReported};
use spine_timeline::{Query, Timeline};

/// What the configuration says about money.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub prices: Overrides,
    pub budgets: Budgets,
}

pub struct Ledger {
    prices: Prices,
}

impl Ledger {
    pub fn new(_folder: &std::path::Path, _terms: Terms) -> Self {
        Self { prices: Prices::default() }
    }

    pub fn admit(&self, _timeline: &Timeline, _agent: &str, _requested_by: &str) -> Result<()> {
        Ok(())
    }

    /// What a cycle has spent so far, its agent's own subagents included.
    pub fn cycle_spend(&self, timeline: &Timeline, cycle: CycleId) -> Result<Spend> {
        let events = timeline.read(&Query::cycle(cycle).kinds(&[LlmReported::KIND]))?;
        let reports = events.iter().filter_map(|event| match event.payload() {
            Some(Payload::LlmReported(report)) => Some(Call { at: event.at, report }),
            _ => None,
        });
        let mut spend = Spend::default();
        for call in count_once(reports.collect()) {
            spend += Spend::of_call(call.report.usage, self.prices.of(&call));
        }
        Ok(spend)
    }
}

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overrides {}

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budgets {}
