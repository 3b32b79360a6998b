//! What made an amount: the cycles, sessions and traces behind it.

use std::{cmp::Reverse, collections::HashMap, hash::Hash, ops::Range};

use spine_core::{CycleId, Result, Spend, Time, TraceId};
use spine_timeline::{Timeline, derived::Labels};

use crate::Ledger;

/// Each call has exactly one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// A cycle, or an imported session.
    Cycle(CycleId),
    Trace(TraceId),
    /// Calls that belong to neither, by the agent that they name.
    Sender(Option<String>),
}

/// Each list is dearest first, and adds up to the total.
#[derive(Debug)]
pub struct Breakdown {
    pub total: Spend,
    pub causes: Vec<(Cause, Spend)>,
    pub models: Vec<(Option<String>, Spend)>,
    pub agents: Vec<(Option<String>, Spend)>,
}

impl Ledger {
    /// Splits what was spent within `range` on the calls that are `wanted`. A session's other calls are left out.
    pub fn breakdown(
        &self,
        timeline: &Timeline,
        range: Range<Time>,
        wanted: impl Fn(&Labels<'_>) -> bool,
    ) -> Result<Breakdown> {
        self.read_index(timeline, |index| {
            let (mut total, mut causes) = (Spend::default(), HashMap::<_, Spend>::new());
            let (mut models, mut agents) = (HashMap::<_, Spend>::new(), HashMap::<_, Spend>::new());
            index.spent_in(range.clone(), |row| {
                let (labels, spend) = (row.labels, row.figures.spend);
                if !wanted(&labels) {
                    return;
                }
                let cause = match (labels.cycle, labels.trace) {
                    (Some(cycle), _) => Cause::Cycle(cycle),
                    (None, Some(trace)) => Cause::Trace(trace),
                    (None, None) => Cause::Sender(labels.agent.map(str::to_owned)),
                };
                total += spend;
                *causes.entry(cause).or_default() += spend;
                *models.entry(labels.model.map(str::to_owned)).or_default() += spend;
                *agents.entry(labels.agent.map(str::to_owned)).or_default() += spend;
            })?;
            Ok(Breakdown {
                total,
                causes: dearest_first(causes),
                models: dearest_first(models),
                agents: dearest_first(agents),
            })
        })
    }
}

fn dearest_first<K: Ord + Hash>(sums: HashMap<K, Spend>) -> Vec<(K, Spend)> {
    let rank = |spend: &Spend| Reverse((spend.total(), spend.usage.tokens.total()));
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by(|(a, ours), (b, theirs)| (rank(ours), a).cmp(&(rank(theirs), b)));
    sums
}
