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
        let report = &call.report;
        let labels = Labels {
            cycle: call.cycle,
            model: report.model.as_deref(),
            agent: report.agent.as_deref(),
            project: report.project.as_deref(),
            host: report.host.as_deref(),
            requester: report.requested_by.as_deref(),
            basis: appraisal.basis.as_deref(),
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
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};
    use spine_core::{EventId, Fact, SpanId, Spend, TraceId};

    use super::*;
    use crate::Ledger;

    fn at(second: u8) -> Time {
        Time::from_seconds(1_798_000_000 + 10 * i64::from(second))
    }

    fn cycle(number: u8) -> CycleId {
        TraceId([number + 1; 16]).into()
    }

    fn fact(number: usize, second: u8, kind: &str, trace: Option<TraceId>, data: Value) -> Fact {
        let (at, data) = (at(second), data.as_object().unwrap().clone());
        let id = EventId::derive(at, &[&number.to_le_bytes()]);
        Fact { id, at, kind: kind.to_owned(), trace_id: trace, span_id: None, parent_id: None, data }
    }

    /// Every field is drawn from a few values, so that reports often meet under each rule.
    fn report(number: usize, dice: [u8; 16]) -> Fact {
        let some = |index: usize, one_in: u8, values: u8| {
            dice[index].is_multiple_of(one_in).then_some(dice[index] / one_in % values)
        };
        let name = |index, one_in, values, prefix: &str| {
            some(index, one_in, values).map(|value| format!("{prefix}{value}"))
        };
        let (source, second) =
            (["wire", "log", "otlp.log", "otlp.span", "otlp.span"][usize::from(dice[0] % 5)], dice[1] % 12);
        let unread = dice[15] < 12;
        let data = json!({
            "source": source,
            "model": name(2, 1, 2, "model-"),
            "usage": {"input": if unread { 0 } else { 100 * (1 + u64::from(dice[3] % 3)) }},
            "usage_is_unread": unread,
            "session_id": (dice[4] > 50).then(|| format!("s{}", dice[4] % 3)),
            "turn_id": name(5, 3, 2, "t"),
            "response_id": name(6, 3, 4, "a-response-with-a-long-id-"),
            "running_total": some(7, 3, 2),
            "forked_from": name(8, 4, 5, "s").map(|session| json!({"session_id": session, "at": at(6)})),
            "began": some(9, 2, 4).map(|length| at(second.saturating_sub(length))),
            "extent": some(10, 3, 2).map(|extent| ["sum", "part"][usize::from(extent)]),
            "ancestor": some(11, 5, 5).map(|span| SpanId([span + 1; 8])),
            "agent_price": (dice[12] < 20).then(|| json!({"usage": {"input": 1000}, "usd": 1})),
        });
        let trace = (!dice[12].is_multiple_of(4)).then(|| cycle(4 + dice[12] % 2).trace());
        let span = |index, one_in| some(index, one_in, 5).map(|span| SpanId([span + 1; 8]));
        Fact {
            span_id: span(13, 1),
            parent_id: span(14, 2),
            ..fact(number, second, "llm.reported", trace, data)
        }
    }

    /// Two cycles, each with one turn of one session.
    fn cycles() -> (Vec<Fact>, Vec<Claim>) {
        let (mut facts, mut claims) = (Vec::new(), Vec::new());
        for (number, from, until) in [(0, 2, 5), (1, 7, 9)] {
            let (cycle, session, turn) = (cycle(number), format!("s{number}"), format!("t{number}"));
            facts.extend([
                fact(100, from, "cycle.queued", Some(cycle.trace()), json!({"agent": "builder"})),
                fact(
                    101,
                    from,
                    "turn.started",
                    Some(cycle.trace()),
                    json!({"session_id": session, "turn_id": turn}),
                ),
                fact(102, until, "cycle.finished", Some(cycle.trace()), json!({"status": "completed"})),
            ]);
            claims.push(Claim {
                from: Some(at(from)),
                until: Some(at(until)),
                cycle,
                session,
                turn: Some(turn),
            });
        }
        (facts, claims)
    }

    fn scene() -> impl Strategy<Value = Vec<Fact>> {
        let facts = |dice: Vec<[u8; 16]>| {
            Vec::from_iter(
                dice.into_iter().enumerate().map(|(number, dice)| report(number, dice)).chain(cycles().0),
            )
        };
        vec(any::<[u8; 16]>(), 2..24).prop_map(facts).prop_shuffle()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn counting_a_few_at_a_time_gives_what_counting_all_at_once_does(facts in scene(), batch in 1..4usize) {
            let folder = tempfile::tempdir().unwrap();
            let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
            let ledger = Ledger::new(folder.path(), Default::default());
            for facts in facts.chunks(batch) {
                timeline.append(facts.to_vec()).unwrap();
                ledger.catch_up(&timeline).unwrap();
            }
            let events = timeline.read(&Query::default()).unwrap();
            let reports = Vec::from_iter(events.iter().filter_map(Report::of));
            let context = Context { claims: cycles().1, ..Context::of(&reports) };
            let row = |call: Call| json!([call.seq, call.cycle.map(|cycle| cycle.to_string()), call.report.session_id, call.sources]).to_string();
            let wanted = BTreeSet::from_iter(count_once(reports, context).into_iter().map(row));
            let mut stored = BTreeSet::new();
            timeline.sql("SELECT seq, ulid(cycle), session, sources FROM derived.calls", |_, row| Ok(stored.insert(json!(row).to_string()))).unwrap();
            prop_assert_eq!(stored, wanted);
            let sums = ledger.read_index(&timeline, |index| {
                let mut sums = [Spend::default(); 2];
                index.spent_in(at(0).minus(std::time::Duration::from_secs(9000))..LATEST, |row| sums[0] += row.figures.spend)?;
                index.totals_in(at(0).minus(std::time::Duration::from_secs(9000))..LATEST, |row| sums[1] += row.figures.spend)?;
                Ok(sums)
            });
            prop_assert_eq!(sums.unwrap(), [ledger.spend_of(&events).unwrap(); 2]);
        }
    }

    #[test]
    fn a_new_call_is_counted_with_none_of_its_sessions_others() {
        let folder = tempfile::tempdir().unwrap();
        let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
        let ledger = Ledger::new(folder.path(), Default::default());
        let call = |number: usize, source: &str| {
            let id = (source == "wire").then(|| format!("r{number}"));
            let data =
                json!({"source": source, "session_id": "s", "response_id": id, "usage": {"input": number}});
            fact(2 * number + source.len() % 2, 1, "llm.reported", None, data)
        };
        timeline
            .append((1..50).flat_map(|number| [call(number, "wire"), call(number, "log")]).collect())
            .unwrap();
        let prices = ledger.prices().1;
        let gathered = ledger
            .read_index(&timeline, |index| Ok(Recount::new(index, &timeline, &prices).gather(Seq(7))?.len()));
        assert_eq!(gathered.unwrap(), 2);
    }
}
