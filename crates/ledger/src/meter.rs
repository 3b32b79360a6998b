//! Holds a running cycle to its own budget, and to those that it shares with everything else.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use spine_core::{Failure, Reason, Result, fold::Record};
use spine_timeline::Timeline;

use crate::Ledger;

/// How often what others have spent is looked at.
const POLL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Meter {
    /// How many of the cycle's usage reports have been checked.
    reports: u64,
    polled: Option<Instant>,
    warned: HashSet<String>,
}

#[derive(Default)]
pub struct Metered {
    /// Each warning is given only once in a cycle.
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
        let (mut metered, queued) = (Metered::default(), &record.queued);
        let called = std::mem::replace(&mut self.reports, reports) < reports;
        if !called && self.polled.is_some_and(|polled| polled.elapsed() < POLL) {
            return Ok(metered);
        }
        self.polled = Some(Instant::now());
        let mut unseen = 0;
        for standing in ledger.budgets_of(timeline, &queued.spec.agent, &queued.requested_by)? {
            unseen += standing.unpriced_calls;
            if standing.is_spent() {
                metered.failure =
                    Some(Reason::OverBudget.because(standing.to_string(), standing.next_step()));
            } else if standing.is_nearly_spent() && self.warned.insert(standing.name()) {
                metered.warnings.push(standing.to_string());
            }
        }
        if called && let Some(budget) = queued.spec.budget_usd {
            let spend = ledger.cycle_spend(timeline, record.id)?;
            unseen += spend.unpriced_calls;
            if spend.priced() > budget {
                let message = format!("the cycle spent {}, over its budget of {budget}", spend.priced());
                metered.failure =
                    Some(Reason::OverBudget.because(message, "Raise --budget, or use a cheaper model."));
            }
        }
        let blind = "the budget cannot see some calls, because their model has no known price";
        if unseen > 0 && self.warned.insert(blind.to_owned()) {
            metered.warnings.push(blind.to_owned());
        }
        Ok(metered)
    }
}
