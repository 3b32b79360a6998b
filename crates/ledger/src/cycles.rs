//! Finding cycles and jobs in the ledger index, and what each has spent.

use spine_core::{CycleId, Estimate, Event, Result, Spend};
use spine_timeline::{
    Timeline,
    derived::{CycleFilter, Head, JobFilter, JobHead},
};

use crate::{
    Ledger,
    calls::{Context, count_once},
    estimates::{agent_price, appraise},
    keys::Report,
};

impl Ledger {
    /// What a cycle has spent so far, its agent's own subagents included.
    pub fn cycle_spend(&self, timeline: &Timeline, cycle: CycleId) -> Result<Spend> {
        self.read_index(timeline, |index| index.spent_by(cycle))
    }

    /// The sum for each of these sets of cycles.
    pub fn spend_of_each(&self, timeline: &Timeline, sets: &[&[CycleId]]) -> Result<Vec<Spend>> {
        self.read_index(timeline, |index| {
            let mut sums = vec![Spend::default(); sets.len()];
            for (sum, cycles) in sums.iter_mut().zip(sets) {
                for cycle in *cycles {
                    *sum += index.spent_by(*cycle)?;
                }
            }
            Ok(sums)
        })
    }

    /// For each cycle, up to `limit` that completed after it and may have had its task, oldest first.
    pub fn later_successes(
        &self,
        timeline: &Timeline,
        cycles: &[CycleId],
        limit: usize,
    ) -> Result<Vec<Vec<CycleId>>> {
        self.read_index(timeline, |index| {
            cycles.iter().map(|cycle| index.later_successes(*cycle, limit)).collect()
        })
    }

    /// Oldest first.
    pub fn jobs(&self, timeline: &Timeline, filter: JobFilter) -> Result<Vec<JobHead>> {
        self.read_index(timeline, |index| index.job_heads(filter))
    }

    /// What the estimates in a cycle's spend rest on.
    pub fn cycle_estimates(&self, timeline: &Timeline, cycle: CycleId) -> Result<Vec<Estimate>> {
        self.read_index(timeline, |index| index.estimates_of(cycle))
    }

    /// What these reports come to by themselves, for when the timeline is out of reach.
    pub fn spend_of(&self, events: &[Event]) -> Result<Spend> {
        let (mut spend, (_, prices)) = (Spend::default(), self.prices());
        let reports = Vec::from_iter(events.iter().filter_map(Report::of));
        let (context, priced) = (
            Context::of(&reports),
            Vec::from_iter(reports.iter().filter(|report| report.body.agent_price.is_some()).cloned()),
        );
        for mut call in count_once(reports, context) {
            call.report.agent_price = agent_price(&priced, &call.report);
            spend += appraise(&prices, call.at, &call.report)?.figures.spend;
        }
        Ok(spend)
    }

    /// Cycles and imported sessions, newest first. A session that Spine ran appears only as its cycles.
    pub fn listed(&self, timeline: &Timeline, limit: Option<usize>) -> Result<Vec<CycleId>> {
        self.read_index(timeline, |index| index.listed(limit))
    }

    /// The cycles and imported sessions whose ids begin or end with `part`, and the session that it names.
    pub fn fitting(&self, timeline: &Timeline, part: &str) -> Result<Vec<CycleId>> {
        self.read_index(timeline, |index| index.fitting(part))
    }

    /// The matching cycles and imported sessions, newest first.
    pub fn cycles(
        &self,
        timeline: &Timeline,
        filter: &CycleFilter,
        limit: Option<usize>,
    ) -> Result<Vec<Head>> {
        self.read_index(timeline, |index| index.heads(filter, limit))
    }

    /// The same for each filter. While events pour in, this catches up once, where a question for each would do so each time.
    pub fn cycles_of_each(
        &self,
        timeline: &Timeline,
        filters: &[CycleFilter],
        limit: Option<usize>,
    ) -> Result<Vec<Vec<Head>>> {
        self.read_index(timeline, |index| filters.iter().map(|filter| index.heads(filter, limit)).collect())
    }
}
