//! Holds a running cycle to its budgets.

use spine_core::{Failure, Reason, Result, fold::Record};
use spine_timeline::Timeline;

use crate::Ledger;

#[derive(Default)]
pub struct Meter {
    /// How many of the cycle's usage reports have been checked.
    reports: u64,
    warned_unpriced: bool,
}

#[derive(Default)]
pub struct Metered {
    /// Each is given once.
    pub warnings: Vec<String>,
    pub failure: Option<Failure>,
}

impl Meter {
    /// Cheap enough to call on every tick. `reports` is how many the cycle has committed.
    pub fn check(
        &mut self,
        ledger: &Ledger,
        timeline: &Timeline,
        record: &Record,
        reports: u64,
    ) -> Result<Metered> {
        let mut metered = Metered::default();
        let Some(budget) = record.queued.spec.budget_usd.filter(|_| self.reports < reports) else {
            return Ok(metered);
        };
        self.reports = reports;
        let spend = ledger.cycle_spend(timeline, record.id)?;
        if spend.unpriced_calls > 0 && !std::mem::replace(&mut self.warned_unpriced, true) {
            metered
                .warnings
                .push("the budget cannot see some calls, because their model has no known price".into());
        }
        if spend.priced() > budget {
            let message = format!("the cycle spent {}, over its budget of {budget}", spend.priced());
            metered.failure =
                Some(Reason::OverBudget.because(message, "Raise --budget, or use a cheaper model."));
        }
        Ok(metered)
    }
}
