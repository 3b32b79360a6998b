//! Holds a running cycle to its own budget, and to those that it shares with everything else.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use spine_core::{
    Failure, Reason, Result, Tokens,
    fold::Record,
    kinds::LlmReported,
    text::{one_line, shell_word},
};
use spine_timeline::{Timeline, now};

use crate::{Ledger, estimates::appraise};

/// How often what others have spent is looked at.
const POLL: Duration = Duration::from_millis(500);

const BLIND: &str = "the budget cannot see some calls";

#[derive(Default)]
pub struct Meter {
    /// How many of the cycle's usage reports have been checked.
    reports: u64,
    polled: Option<Instant>,
    /// The model that the agent had named at the last check.
    model: Option<String>,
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
        let model = record.work.effective.as_ref().and_then(|effective| effective.model.as_deref());
        let new_model = model.filter(|model| self.model.as_deref() != Some(model));
        if !called && new_model.is_none() && self.polled.is_some_and(|polled| polled.elapsed() < POLL) {
            return Ok(metered);
        }
        self.polled = Some(Instant::now());
        let mut unseen = 0;
        let standings = ledger.budgets_of(timeline, &queued.spec.agent, &queued.requested_by)?;
        let has_budget = queued.spec.budget_usd.is_some() || !standings.is_empty();
        if let Some(model) = new_model {
            self.model = Some(model.to_owned());
            if has_budget && is_unknown(ledger, model, record)? && self.warned.insert(BLIND.to_owned()) {
                let model = one_line(model, 100);
                metered.warnings.push(format!(
                    "{BLIND}, because {model} has no known price and no model like it has one; \
                     `spine prices {}` gives a table for the config",
                    shell_word(&model)
                ));
            }
        }
        for standing in standings {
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
            unseen += spend.unknown_calls();
            if spend.total() > budget {
                let message = format!("the cycle spent {}, over its budget of {budget}", spend.cost_text());
                metered.failure =
                    Some(Reason::OverBudget.because(message, "Raise --budget, or use a cheaper model."));
            }
        }
        if unseen > 0 && self.warned.insert(BLIND.to_owned()) {
            metered.warnings.push(format!("{BLIND}, because their model has no known price"));
        }
        Ok(metered)
    }
}

/// Whether a call to the model would have neither a price nor an estimate.
fn is_unknown(ledger: &Ledger, model: &str, record: &Record) -> Result<bool> {
    // These leave the choice to the agent, whose reports then name the real model.
    if model == "default" || model.split('-').next() == Some("auto") {
        return Ok(false);
    }
    let sample = LlmReported {
        model: Some(model.to_owned()),
        provider: record.work.provider.clone(),
        usage: Tokens { input: 1, ..Tokens::default() },
        ..LlmReported::default()
    };
    Ok(appraise(&ledger.prices().1, now(), &sample)?.figures.spend.is_unknown())
}
