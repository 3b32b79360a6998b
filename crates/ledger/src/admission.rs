//! Refusing work whose budget is spent.

use spine_core::{Error, Result};
use spine_timeline::{Timeline, now};

use crate::{Ledger, Standing};

impl Ledger {
    /// The budgets that a cycle falls under. With none configured, this reads nothing.
    pub(crate) fn budgets_of(
        &self,
        timeline: &Timeline,
        agent: &str,
        requester: &str,
    ) -> Result<Vec<Standing>> {
        let covers = |standing: &Standing| standing.covers(Some(agent), Some(requester));
        if !self.budgets.all().iter().any(covers) {
            return Ok(Vec::new());
        }
        let standings = self.read_index(timeline, |index| self.budgets.standings(index, now()))?;
        Ok(standings.into_iter().filter(covers).collect())
    }

    /// Refuses a new cycle if one of its budgets is spent.
    pub fn admit(&self, timeline: &Timeline, agent: &str, requester: &str) -> Result<()> {
        self.refuse_if_spent(timeline, agent, requester, "no cycle was started")
    }

    /// The same, for what makes a running cycle spend more.
    pub fn within_budgets(&self, timeline: &Timeline, agent: &str, requester: &str) -> Result<()> {
        self.refuse_if_spent(timeline, agent, requester, "nothing was done")
    }

    fn refuse_if_spent(
        &self,
        timeline: &Timeline,
        agent: &str,
        requester: &str,
        outcome: &str,
    ) -> Result<()> {
        match self.budgets_of(timeline, agent, requester)?.into_iter().find(Standing::is_spent) {
            Some(spent) => Err(Error::new(format!("{outcome}, because {spent}")).hint(spent.next_step())),
            None => Ok(()),
        }
    }
}
