//! Counts new reports with only those older ones that they can affect, so that a call costs the same however long
//! its session is.

use std::collections::{BTreeSet, HashMap, HashSet, hash_map::Entry};

use spine_core::{CycleId, Result, Seq, Time};
use spine_timeline::{
    Query, Timeline,
    derived::{CallRow, Claim, Derived, Fault, Key, Labels, Mark, Recounts, Scope, Search, Sender},
};

use crate::{
    calls::{Call, Context, count_once},
    estimates::{agent_price, appraise},
    keys::Report,
    marks::{self, AGENT_PRICE, COPIED, FORK, REPORT, SUM},
    period::LATEST,
    prices::Prices,
    sums,
};

/// This many older reports are read from the timeline at once.
const READ_AT_ONCE: usize = 500;

/// What is known about a session or a trace, kept for one transaction.
struct ScopeState {
    senders: Vec<Sender>,
    has_sums: bool,
    /// The time of its last report, before this transaction and now.
    was_last_seen: Option<Time>,
    last_seen: Option<Time>,
    /// These two are read when they are first needed, which is after every event has been entered.
    holders: Option<Vec<Claim>>,
    agent_prices: Option<Vec<Report>>,
}

impl ScopeState {
    /// Only a report with no id is paired by its counts, and only with another source's.
    fn pairs_by_counts(&self) -> bool {
        self.senders.iter().any(|sender| !sender.has_id)
            && self.senders.iter().any(|sender| sender.source != self.senders[0].source)
    }
}

/// One transaction's work on the calls.
pub struct Recount<'a> {
    index: &'a Derived<'a>,
    timeline: &'a Timeline,
    prices: &'a Prices,
    /// The reports to count again.
    touched: BTreeSet<Seq>,
    /// Those that have been read and are not yet counted.
    loaded: HashMap<Seq, Report>,
    /// Those that have never been counted, and so have no call to remove.
    fresh: HashSet<Seq>,
    /// Those whose keys may have links.
    linked: HashSet<Seq>,
    keys: Vec<(Key, Seq)>,
    scopes: HashMap<Scope, ScopeState>,
    /// Read when first needed, which is after every event has been entered.
    handovers: HashMap<CycleId, Vec<(Time, String)>>,
    sums: Recounts,
}

impl<'a> Recount<'a> {
    pub fn new(index: &'a Derived<'a>, timeline: &'a Timeline, prices: &'a Prices) -> Self {
        Self {
            index,
            timeline,
            prices,
            touched: BTreeSet::new(),
            loaded: HashMap::new(),
            fresh: HashSet::new(),
            linked: HashSet::new(),
            keys: Vec::new(),
            scopes: HashMap::new(),
            handovers: HashMap::new(),
            sums: Recounts::default(),
        }
    }

    pub fn add_report(&mut self, report: Report) -> Result<(), Fault> {
        let seq = report.seq;
        for mark in marks::marks(&report) {
            // Read before the mark is there, so that it shows how things stood.
            let state = self.state(mark.scope)?;
            state.has_sums |= mark.tag == SUM;
            if mark.tag == REPORT {
                state.last_seen = state.last_seen.max(Some(mark.at));
            }
            self.index.add_mark(mark, seq)?;
        }
        if report.body.session_id.is_some() || report.trace.is_some() {
            self.add_sender(&report)?;
        }
        if let Some(session) = report.body.session_id.as_ref().filter(|_| report.body.agent_price.is_some()) {
            self.touched.extend(self.index.unpriced_calls(session)?);
        }
        self.keys
            .extend(report.keys().into_iter().chain(report.replay_keys()).map(|key| (Key::of(&key), seq)));
        self.touched.insert(seq);
        self.fresh.insert(seq);
        self.loaded.insert(seq, report);
        Ok(())
    }

    pub fn add_claim(&mut self, cycle: CycleId, session: &str, turn: Option<&str>) -> Result<(), Fault> {
        if self.index.add_claim(cycle, session, None)?
            && let [Some(began), _] = self.index.lifetime(cycle)?
        {
            self.touch_calls_of(cycle, began)?;
        }
        if let Some(id) = turn
            && self.index.add_claim(cycle, session, turn)?
        {
            self.touch(&marks::all(Scope::of(session), marks::turn(id)))?;
        }
        Ok(())
    }

    /// For when a cycle is found to have begun or ended at `since`.
    pub fn touch_calls_of(&mut self, cycle: CycleId, since: Time) -> Result<(), Fault> {
        for scope in self.index.claimed_by(cycle)? {
            self.touch(&Search { at: since..=LATEST, ..marks::all(scope, REPORT) })?;
        }
        Ok(())
    }

    /// Leaves the keys so far for the end of a long count. Until then, some calls count more than once.
    pub fn put_off_keys(&mut self) -> Result<(), Fault> {
        self.index.add_late_keys(std::mem::take(&mut self.keys))
    }

    pub fn take_up_late_keys(&mut self) -> Result<(), Fault> {
        self.keys.extend(self.index.take_late_keys()?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Fault> {
        self.linked.extend(self.index.add_keys(std::mem::take(&mut self.keys))?);
        self.touched.extend(&self.linked);
        self.follow_sessions()?;
        while let Some(&seq) = self.touched.first() {
            if !self.loaded.contains_key(&seq) {
                self.load(&Vec::from_iter(self.touched.iter().take(READ_AT_ONCE).copied()))?;
            }
            let reports = self.gather(seq)?;
            self.count(reports)?;
        }
        self.index.update_sums(self.sums)
    }

    fn touch(&mut self, search: &Search) -> Result<(), Fault> {
        self.touched.extend(self.index.search(search)?);
        Ok(())
    }

    fn state(&mut self, scope: Scope) -> Result<&mut ScopeState, Fault> {
        let vacant = match self.scopes.entry(scope) {
            Entry::Occupied(state) => return Ok(state.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let last_seen = self.index.latest_mark(scope, REPORT)?;
        Ok(vacant.insert(ScopeState {
            senders: self.index.senders(scope)?,
            has_sums: last_seen.is_some() && self.index.latest_mark(scope, SUM)?.is_some(),
            was_last_seen: last_seen,
            last_seen,
            holders: None,
            agent_prices: None,
        }))
    }

    fn add_sender(&mut self, report: &Report) -> Result<(), Fault> {
        let (index, scope) = (self.index, report.scope());
        let sender = Sender { source: report.body.source.clone(), has_id: report.has_id() };
        let senders = &mut self.state(scope)?.senders;
        if !senders.contains(&sender) {
            index.add_sender(scope, &sender)?;
            senders.push(sender);
        }
        Ok(())
    }

    /// Two rules look at a whole session: whether a fork's parent is known, and which of two copies went on longer.
    fn follow_sessions(&mut self) -> Result<(), Fault> {
        let times = self.scopes.iter().map(|(scope, state)| (*scope, state.was_last_seen, state.last_seen));
        for (scope, before, after) in Vec::from_iter(times.filter(|(_, before, after)| before != after)) {
            if before.is_none() {
                self.touch(&marks::all(scope, FORK))?;
                continue;
            }
            for rival in self.index.rivals(scope)? {
                let theirs = self.state(rival)?;
                if before.cmp(&theirs.was_last_seen) != after.cmp(&theirs.last_seen) {
                    self.touch(&marks::all(scope, COPIED))?;
                }
            }
        }
        Ok(())
    }

    fn read(&self, seqs: &[Seq]) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        for seqs in seqs.chunks(READ_AT_ONCE) {
            let events = self.timeline.read(&Query { seqs: Some(seqs.to_vec()), ..Query::default() })?;
            reports.extend(events.iter().filter_map(Report::of));
        }
        Ok(reports)
    }

    fn load(&mut self, seqs: &[Seq]) -> Result<()> {
        let missing = Vec::from_iter(seqs.iter().copied().filter(|seq| !self.loaded.contains_key(seq)));
        let reports = self.read(&missing)?;
        self.loaded.extend(reports.into_iter().map(|report| (report.seq, report)));
        Ok(())
    }

    /// The report, and all that can be reached from it by keys and marks.
    fn gather(&mut self, first: Seq) -> Result<Vec<Report>, Fault> {
        let (mut reports, mut found, mut searched) = (Vec::new(), HashSet::from([first]), HashSet::new());
        let mut next = vec![first];
        while !next.is_empty() {
            self.load(&next)?;
            let (mut searches, mut reached) = (Vec::new(), Vec::new());
            for seq in next {
                self.touched.remove(&seq);
                let Some(report) = self.loaded.remove(&seq) else { continue };
                if !self.fresh.contains(&seq) || self.linked.contains(&seq) {
                    reached.extend(self.index.linked(seq)?);
                }
                searches.extend(self.searches(&report)?);
                reports.push(report);
            }
            // A part gets its session from its sum, so only then can it be filed beside that session's calls.
            for part in sums::adoptable(&reports) {
                let (scope, tag) = (part.scope(), marks::counts(&part));
                self.index.add_mark(Mark { scope, tag, began: part.began(), at: part.at }, part.seq)?;
                self.add_sender(&part)?;
                searches.extend(self.by_counts(&part)?);
            }
            for search in searches {
                if searched.insert(search.clone()) {
                    reached.extend(self.index.search(&search)?);
                }
            }
            reached.retain(|seq| found.insert(*seq));
            next = reached;
        }
        Ok(reports)
    }

    fn by_counts(&mut self, report: &Report) -> Result<Option<Search>, Fault> {
        let scope = report.scope();
        Ok(if self.state(scope)?.pairs_by_counts() {
            Some(marks::all(scope, marks::counts(report)))
        } else {
            None
        })
    }

    fn searches(&mut self, report: &Report) -> Result<Vec<Search>, Fault> {
        let mut searches = marks::around_span(report);
        if report.body.session_id.is_some() || report.trace.is_some() {
            searches.extend(self.by_counts(report)?);
        }
        for scope in marks::session_of(report).into_iter().chain(marks::trace_of(report)) {
            if self.state(scope)?.has_sums {
                searches.extend(marks::around_sums(report, scope));
            }
        }
        Ok(searches)
    }

    fn context(&mut self, reports: &[Report]) -> Result<Context, Fault> {
        let (index, mut context) = (self.index, Context::default());
        let turns = BTreeSet::from_iter(
            reports
                .iter()
                .filter_map(|report| Some((report.body.session_id.as_ref()?, report.body.turn_id.as_ref()))),
        );
        let parents = reports.iter().filter_map(|report| Some(&report.body.forked_from.as_ref()?.session_id));
        for session in BTreeSet::from_iter(turns.iter().map(|(session, _)| *session).chain(parents)) {
            let scope = Scope::of(session);
            let state = self.state(scope)?;
            context.last_seen.extend(state.last_seen.map(|at| (session.clone(), at)));
            let holders = match &mut state.holders {
                Some(holders) => holders,
                unread => unread.insert(index.claims(scope, None)?),
            };
            context.claims.extend(holders.iter().cloned());
        }
        if !context.claims.is_empty() {
            for (session, turn) in turns.into_iter().filter(|(_, turn)| turn.is_some()) {
                context.claims.extend(index.claims(Scope::of(session), turn.map(String::as_str))?);
            }
        }
        Ok(context)
    }

    /// Files the reports whose session only [`Context::last_seen`] can decide.
    fn note_copies(&self, reports: &[Report]) -> Result<(), Fault> {
        let in_sessions = reports.iter().filter_map(|report| Some((report, marks::session_of(report)?)));
        let mut by_time: HashMap<_, Vec<_>> = HashMap::new();
        for (report, scope) in in_sessions {
            by_time.entry((report.at, report.body.forked_from.is_some())).or_default().push((report, scope));
        }
        for copies in by_time.into_values() {
            let scopes = BTreeSet::from_iter(copies.iter().map(|(_, scope)| *scope));
            for (report, scope) in copies.into_iter().filter(|_| scopes.len() > 1) {
                self.index
                    .add_mark(Mark { scope, tag: COPIED, began: report.at, at: report.at }, report.seq)?;
                for other in scopes.range(..scope) {
                    self.index.add_rivals(scope, *other)?;
                }
            }
        }
        Ok(())
    }

    fn count(&mut self, reports: Vec<Report>) -> Result<(), Fault> {
        for report in &reports {
            if !self.fresh.remove(&report.seq) {
                self.index.remove_call(report.seq, &mut self.sums)?;
            }
        }
        if reports.len() > 1 {
            self.note_copies(&reports)?;
        }
        let context = self.context(&reports)?;
        for call in count_once(reports, context) {
            self.add_call(call)?;
        }
        Ok(())
    }

    /// The agent that had taken the call's cycle over by then.
    fn fallback_of(&mut self, call: &Call) -> Result<Option<String>, Fault> {
        let Some(cycle) = call.cycle else { return Ok(None) };
        let handovers = match self.handovers.entry(cycle) {
            Entry::Occupied(read) => read.into_mut(),
            Entry::Vacant(unread) => unread.insert(self.index.handovers(cycle)?),
        };
        Ok(handovers.iter().rfind(|(at, _)| *at <= call.at).map(|(_, agent)| agent.clone()))
    }

    fn add_call(&mut self, mut call: Call) -> Result<(), Fault> {
        let mut appraisal = appraise(self.prices, call.at, &call.report)?;
        if appraisal.figures.spend.unpriced_calls > 0
            && let Some(scope) = call.report.session_id.as_ref().map(Scope::of)
        {
            let priced = match self.state(scope)?.agent_prices.take() {
                Some(priced) => priced,
                None => self.read(&self.index.search(&marks::all(scope, AGENT_PRICE))?)?,
            };
            call.report.agent_price = agent_price(&priced, &call.report);
            self.state(scope)?.agent_prices = Some(priced);
            if call.report.agent_price.is_some() {
                appraisal = appraise(self.prices, call.at, &call.report)?;
            }
        }
        let fallback = self.fallback_of(&call)?;
        let report = &call.report;
        let labels = Labels {
            cycle: call.cycle,
            model: report.model.as_deref(),
            agent: report.agent.as_deref(),
            project: report.project.as_deref(),
            host: report.host.as_deref(),
            requester: report.requested_by.as_deref(),
            basis: appraisal.basis.as_deref(),
            fallback: fallback.as_deref(),
            trace: call.trace,
        };
        let row = CallRow {
            seq: call.seq,
            at: call.at,
            labels,
            figures: appraisal.figures,
            session: report.session_id.as_deref(),
            provider: report.provider.as_deref(),
            tier: report.tier.as_deref(),
            sources: &call.sources,
        };
        self.index.add_call(&row, &mut self.sums)
    }
}

#[cfg(test)]
mod tests;
