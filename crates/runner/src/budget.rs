//! Holds a running cycle to its own budget, its family's and the shared ones.

use spine_core::{Failure, Reason, Result, fold::Record};
use spine_cycles::family;
use spine_ledger::Meter;
use spine_timeline::offline::none_if_offline;

use crate::{machine::Machine, recorder::Recorder, stop::Stop};

#[derive(Default)]
pub(crate) struct Budgets {
    meter: Meter,
    /// How many of its usage reports have been priced without the ledger.
    priced: usize,
}

impl Budgets {
    /// Also called once the agent has named its model, before it gets the prompt.
    pub fn check(&mut self, machine: &Machine, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        if recorder.is_holding_back() {
            return self.check_alone(machine, recorder);
        }
        let metered =
            self.meter.check(&machine.ledger, &machine.timeline, &recorder.record, recorder.reports);
        let Some(metered) = none_if_offline(metered)? else { return self.check_alone(machine, recorder) };
        for warning in metered.warnings {
            recorder.warn(warning);
        }
        metered.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Holds the cycle to its own budget by its own reports. Budgets that it shares must wait for the database.
    fn check_alone(&mut self, machine: &Machine, recorder: &Recorder<'_>) -> Result<(), Stop> {
        let is_new = std::mem::replace(&mut self.priced, recorder.spending.len()) < recorder.spending.len();
        let (Some(budget), true) = (recorder.record.queued.spec.budget_usd, is_new) else { return Ok(()) };
        let spent = machine.ledger.spend_of(&recorder.spending)?;
        if spent.total() <= budget {
            return Ok(());
        }
        let message = format!("the cycle spent {}, over its budget of {budget}", spent.cost_text());
        Err(Reason::OverBudget.because(message, "Raise --budget, or use a cheaper model.").into())
    }
}

/// A budget covers a cycle's descendants too, also once the cycle itself has ended.
pub(crate) fn overspent_family(machine: &Machine, record: &Record) -> Result<Option<Failure>> {
    let budgets = family::budgets(&machine.timeline, &machine.ledger, record)?;
    let overspent = budgets.into_iter().find(|budget| budget.spent.total() > budget.limit);
    Ok(overspent.map(|family::Budget { owner, limit, spent }| {
        let (owner, spent) = (owner.short(), spent.cost_text());
        let message = format!("cycle {owner} and its children spent {spent}, over its budget of {limit}");
        Reason::OverBudget.because(message, "Raise that cycle's --budget, or use cheaper models.")
    }))
}
