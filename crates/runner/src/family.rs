//! Parents and children.

use spine_core::{
    CycleId, Payload, Receipt, Result, Spend, Usd,
    fold::Record,
    kinds::ChildDispatched,
    receipt::{Branch, Tree},
    text::one_line,
};
use spine_timeline::Query;

use crate::Host;

/// Bounds every walk, whatever the timeline holds.
const MAX_GENERATIONS: usize = 64;

impl Host {
    /// The cycles that its agent dispatched, and those that continue it with their receipts.
    pub fn children(&self, id: CycleId) -> Result<Vec<CycleId>> {
        let events = self.timeline.read(&Query::cycle(id).kinds(&[ChildDispatched::KIND]))?;
        let child = |payload: Payload| match payload {
            // A child is younger than its parent, so the links cannot loop.
            Payload::ChildDispatched(link) if link.refused.is_none() && link.child > id => Some(link.child),
            _ => None,
        };
        Ok(events.iter().filter_map(|event| child(event.payload()?)).collect())
    }

    /// The cycles reached by following `link` from `record`, nearest first.
    pub(crate) fn chain(&self, record: &Record, link: fn(&Record) -> Option<CycleId>) -> Result<Vec<Record>> {
        let mut chain: Vec<Record> = Vec::new();
        while let Some(next) = link(chain.last().unwrap_or(record)).filter(|_| chain.len() < MAX_GENERATIONS)
        {
            chain.push(self.record(next)?);
        }
        Ok(chain)
    }

    pub(crate) fn ancestors(&self, record: &Record) -> Result<Vec<Record>> {
        self.chain(record, |record| record.queued.links.owner())
    }

    /// What a cycle and all its descendants have spent.
    pub fn tree_spend(&self, id: CycleId) -> Result<Spend> {
        let mut spend = self.ledger.cycle_spend(&self.timeline, id)?;
        for child in self.children(id)? {
            spend += self.tree_spend(child)?;
        }
        Ok(spend)
    }

    /// The least that is left of the cycle's own budget and its ancestors'. `None` if none has one.
    pub fn budget_left(&self, record: &Record) -> Result<Option<Usd>> {
        Ok(self.budgets(record)?.into_iter().map(|(_, budget, spent)| budget.saturating_sub(spent)).min())
    }

    /// Each cycle whose budget covers this one, with that budget and what its tree has spent.
    pub(crate) fn budgets(&self, record: &Record) -> Result<Vec<(CycleId, Usd, Usd)>> {
        let standing = |member: &Record| {
            let budget = member.queued.spec.budget_usd?;
            Some(self.tree_spend(member.id).map(|spend| (member.id, budget, spend.priced())))
        };
        self.ancestors(record)?.iter().chain([record]).filter_map(standing).collect()
    }

    /// A receipt with what takes other cycles to work out: its children, and its repeats.
    pub fn full_receipt(&self, id: CycleId) -> Result<Receipt> {
        let mut receipt = self.receipt(id)?;
        receipt.tree = Some(self.tree(&receipt)?).filter(|tree| !tree.children.is_empty());
        receipt.repeated = self.repeated(&receipt)?;
        Ok(receipt)
    }

    fn tree(&self, root: &Receipt) -> Result<Tree> {
        let mut tree = Tree { spend: root.spend, children: Vec::new() };
        for id in self.children(root.id)? {
            let child = self.receipt(id)?;
            let (below, task) = (self.tree(&child)?, one_line(&child.prompt, 80));
            tree.spend += below.spend;
            let Receipt { agent, status, reason, verified, .. } = child;
            tree.children.push(Branch { id, agent, status, reason, verified, task, tree: below });
        }
        Ok(tree)
    }
}
