//! The ledger: from what each source reported to what was spent.

mod calls;
mod list;
mod prices;

pub use calls::{Call, count_once};
pub use prices::Prices;
use spine_core::{CycleId, Payload, Result, Spend, kinds::LlmReported};
use spine_timeline::{Query, Timeline};

#[derive(Default)]
pub struct Ledger {
    pub prices: Prices,
}

impl Ledger {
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
