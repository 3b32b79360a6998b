//! Finds events by agent, host, time, span and tone. Readers bring the index up to date.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    time::Duration,
};

use spine_core::{
    Event, Result, Seq, SpanId, Time, TraceId,
    event_summary::EventSummary,
    kinds::{CycleAssigned, CycleQueued, CycleStarted, MemberKind, SessionImported},
};

use crate::{
    Query, Timeline,
    derived::{BLOCK, Derived, Facet, Fault, Marks, NewMarks},
    now,
};

pub(crate) const CURSOR: &str = "facets";
/// A follower that is further behind than this uses the index, which all followers share.
const NEARLY_CAUGHT_UP: i64 = 32;
/// It does not if it would first have to index more than this many events that it has no need of.
const MAX_INDEX_LAG: i64 = 50_000;
const PAGE: usize = 4096;
/// How far ahead another machine's clock may be.
const CLOCK_SLACK: Duration = Duration::from_secs(300);
/// Kinds that are no sign of life: others write them, even while a cycle's agent and host are dead.
const PASSIVE: &[&str] = &["cycle.queued", "control.", "chat.", "digest.", "hook."];
const DAY: i64 = 24 * 3600 * 1_000_000;

/// Every condition that is set must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    /// The start of a kind.
    pub kind: Option<String>,
    pub trace: Option<TraceId>,
    /// This span of `trace`, and those below it.
    pub span: Option<SpanId>,
    pub agent: Option<String>,
    pub host: Option<String>,
    pub since: Option<Time>,
    /// The first instant that is left out.
    pub until: Option<Time>,
    pub errors: bool,
}

impl Filter {
    fn during(&self) -> Range<Time> {
        self.since.unwrap_or(Time::from_micros(i64::MIN))..self.until.unwrap_or(Time::from_micros(i64::MAX))
    }

    /// The ranges of indexed values that an event must fall in.
    fn ranges(&self) -> Vec<(Facet, String, String)> {
        let exactly = |facet, value: &String| (facet, value.clone(), value.clone());
        let during = self.during();
        let ranges = [
            self.kind.as_ref().map(|kind| (Facet::Kind, kind.clone(), format!("{kind}{}", char::MAX))),
            self.agent.as_ref().map(|agent| exactly(Facet::Agent, agent)),
            self.host.as_ref().map(|host| exactly(Facet::Host, host)),
            if self.errors { Some(exactly(Facet::Error, &String::new())) } else { None },
            self.since.or(self.until).map(|_| (Facet::Day, day(during.start), day(during.end))),
        ];
        ranges.into_iter().flatten().collect()
    }
}

/// A day's number, as text that sorts like it.
fn day(time: Time) -> String {
    format!("{:09}", time.micros().div_euclid(DAY) - i64::MIN.div_euclid(DAY))
}

/// Who an event is about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    pub agent: Option<String>,
    pub host: Option<String>,
}

/// Finds each event's agent and host, and caches the cycles that it has looked up.
pub struct Sources<'a> {
    timeline: &'a Timeline,
    heads: HashMap<TraceId, Vec<Event>>,
}

impl Sources<'_> {
    /// A cycle's own description, as it stood at the event, wins over what the event says.
    pub fn of(&mut self, event: &Event) -> Result<Source> {
        let text = |event: &Event, key: &str| Some(event.data.get(key)?.as_str()?.to_owned());
        let within = |part: &str, key: &str| Some(event.data.get(part)?.get(key)?.as_str()?.to_owned());
        let heads = self.heads(event)?.iter().rev().filter(|head| head.seq <= event.seq);
        let described = |key: &str| heads.clone().find_map(|head| text(head, key));
        let agent = (described("agent").or_else(|| described("driver")).or_else(|| text(event, "agent")))
            .or_else(|| within("attributes", "gen_ai.agent.name"))
            .or_else(|| within("resource", "service.name"))
            .or_else(|| if event.kind.ends_with("heartbeat") { text(event, "emitted_by") } else { None });
        let host =
            described("host").or_else(|| text(event, "host")).or_else(|| within("resource", "host.name"));
        Ok(Source {
            agent: agent.filter(|name| !name.is_empty()),
            host: host.filter(|name| !name.is_empty()),
        })
    }

    /// Whether the event belongs to a cycle or an imported session, and not to an outside trace.
    pub fn is_of_cycle(&mut self, event: &Event) -> Result<bool> {
        Ok(!self.heads(event)?.is_empty())
    }

    fn heads(&mut self, event: &Event) -> Result<&[Event]> {
        if event.kind.starts_with("otel.") {
            return Ok(&[]);
        }
        let Some(trace) = event.trace_id else { return Ok(&[]) };
        if !self.heads.contains_key(&trace) {
            let kinds = [CycleQueued::KIND, CycleAssigned::KIND, CycleStarted::KIND, SessionImported::KIND];
            let query = Query { limit: Some(2), ..Query::cycle(trace.into()).kinds(&kinds) };
            self.heads.insert(trace, self.timeline.read(&query)?);
        }
        Ok(self.heads.get(&trace).map_or(&[], Vec::as_slice))
    }
}

/// A filter, ready to be tried on events.
struct Matcher<'a> {
    filter: &'a Filter,
    sources: Sources<'a>,
    spans: Option<HashSet<SpanId>>,
}

impl Matcher<'_> {
    fn keep(&mut self, events: Vec<Event>, kept: &mut Vec<Event>) -> Result<()> {
        for event in events {
            if self.passes(&event)? {
                kept.push(event);
            }
        }
        Ok(())
    }

    fn passes(&mut self, event: &Event) -> Result<bool> {
        let filter = self.filter;
        if !filter.during().contains(&event.at)
            || filter.kind.as_ref().is_some_and(|kind| !event.kind.starts_with(kind))
            || (filter.errors && !EventSummary::of(event).is_error())
        {
            return Ok(false);
        }
        if let Some((trace, root)) = filter.trace.zip(filter.span) {
            let spans = match &mut self.spans {
                Some(spans) => spans,
                none => none.insert(self.sources.timeline.subtree(trace, root)?),
            };
            if !event.span_id.is_some_and(|span| spans.contains(&span)) {
                return Ok(false);
            }
        }
        if filter.agent.is_none() && filter.host.is_none() {
            return Ok(true);
        }
        let source = self.sources.of(event)?;
        let fits = |wanted: &Option<String>, actual: &Option<String>| wanted.is_none() || wanted == actual;
        Ok(fits(&filter.agent, &source.agent) && fits(&filter.host, &source.host))
    }
}

impl Timeline {
    pub fn sources(&self) -> Sources<'_> {
        Sources { timeline: self, heads: HashMap::new() }
    }

    fn matcher<'a>(&'a self, filter: &'a Filter) -> Matcher<'a> {
        Matcher { filter, sources: self.sources(), spans: None }
    }

    /// The latest `limit` matching events before `before`, newest first.
    pub fn sift(&self, filter: &Filter, before: Seq, limit: usize) -> Result<Vec<Event>> {
        let (mut matcher, mut found, ranges) = (self.matcher(filter), Vec::new(), filter.ranges());
        if filter.trace.is_some() || ranges.is_empty() {
            let mut page = if ranges.is_empty() && filter.span.is_none() { limit } else { PAGE };
            let mut until = Seq(before.0.saturating_sub(1));
            while found.len() < limit && page > 0 {
                let query = Query { until: Some(until), trace: filter.trace, ..Query::default() };
                let events = self.read(&Query { kind_prefix: filter.kind.clone(), ..query }.newest(page))?;
                match events.last() {
                    Some(last) if events.len() == page => until = Seq(last.seq.0 - 1),
                    _ => page = 0,
                }
                matcher.keep(events, &mut found)?;
            }
        } else {
            // Ever longer stretches, so that a page which fills soon reads little of the index.
            let (mut end, mut blocks) = (before.min(Seq(self.head()?.0 + 1)), 1);
            while found.len() < limit && end.0 > 0 {
                let start = Seq((end.0 / BLOCK - blocks).max(0) * BLOCK);
                let marks = self.marked(&ranges, &(start..end), &filter.during())?;
                let mut candidates = marks.newest_first(end).peekable();
                while found.len() < limit && candidates.peek().is_some() {
                    let seqs = Some(candidates.by_ref().take(limit).collect());
                    matcher
                        .keep(self.read(&Query { seqs, ..Query::default() }.newest(limit))?, &mut found)?;
                }
                (end, blocks) = (start, 8 * blocks);
            }
        }
        found.truncate(limit);
        Ok(found)
    }

    /// The next matching events after `after`, oldest first, and how far they cover the timeline.
    pub fn sift_after(&self, filter: &Filter, after: Seq, limit: usize) -> Result<(Vec<Event>, Seq)> {
        let (head, ranges) = (self.head()?.max(after), filter.ranges());
        if filter.trace.is_none() && !ranges.is_empty() && head.0 - after.0 > NEARLY_CAUGHT_UP {
            let indexed = self.derived(|derived| derived.cursor(CURSOR))?.unwrap_or_default();
            if after.0 - indexed.0 <= MAX_INDEX_LAG {
                return self.marked_after(filter, after, head.min(Seq(after.0 + MAX_INDEX_LAG)), limit);
            }
        }
        let query =
            Query { after, until: Some(head), trace: filter.trace, limit: Some(limit), ..Query::default() };
        let (events, mut found) = (self.read(&query)?, Vec::new());
        let reached = match events.last() {
            Some(last) if events.len() == limit => last.seq,
            _ => head,
        };
        self.matcher(filter).keep(events, &mut found)?;
        Ok((found, reached))
    }

    fn marked_after(
        &self,
        filter: &Filter,
        after: Seq,
        until: Seq,
        limit: usize,
    ) -> Result<(Vec<Event>, Seq)> {
        let seqs = Seq(after.0 + 1)..Seq(until.0 + 1);
        let marks = self.marked(&filter.ranges(), &seqs, &filter.during())?;
        let mut candidates: Vec<Seq> = marks.newest_first(seqs.end).take_while(|seq| *seq > after).collect();
        let (later, mut found) = (candidates.len().saturating_sub(limit), Vec::new());
        let next = candidates.split_off(later);
        let reached = next.first().copied().filter(|_| later > 0).unwrap_or(until);
        if !next.is_empty() {
            self.matcher(filter)
                .keep(self.read(&Query { seqs: Some(next), ..Query::default() })?, &mut found)?;
        }
        Ok((found, reached))
    }

    /// Every agent or host that has done something, with when it last did. A time in the future is no sign of life.
    pub fn last_active(&self, kind: MemberKind) -> Result<BTreeMap<String, Time>> {
        let facet = if kind == MemberKind::Agent { Facet::ActiveAgent } else { Facet::ActiveHost };
        Ok(self.with_facets(self.head()?, |derived| derived.latest_by(facet))?.into_iter().collect())
    }

    fn subtree(&self, trace: TraceId, root: SpanId) -> Result<HashSet<SpanId>> {
        let mut children: HashMap<SpanId, Vec<SpanId>> = HashMap::new();
        for event in self.read(&Query::cycle(trace.into()))? {
            if let Some((parent, span)) = event.parent_id.zip(event.span_id) {
                children.entry(parent).or_default().push(span);
            }
        }
        let (mut spans, mut unvisited) = (HashSet::from([root]), vec![root]);
        while let Some(span) = unvisited.pop() {
            unvisited
                .extend(children.remove(&span).into_iter().flatten().filter(|child| spans.insert(*child)));
        }
        Ok(spans)
    }

    fn marked(
        &self,
        ranges: &[(Facet, String, String)],
        seqs: &Range<Seq>,
        during: &Range<Time>,
    ) -> Result<Marks> {
        self.with_facets(Seq(seqs.end.0 - 1), |derived| {
            let mut all: Option<Marks> = None;
            for range in ranges {
                if all.as_ref().is_some_and(Marks::is_empty) {
                    break;
                }
                let mut marks = derived.marks(range, seqs, during)?;
                if let Some(others) = &all {
                    marks.keep_those_in(others);
                }
                all = Some(marks);
            }
            Ok(all.unwrap_or_default())
        })
    }

    /// Once the index has reached `head`.
    fn with_facets<T>(&self, head: Seq, read: impl Fn(&Derived<'_>) -> Result<T, Fault>) -> Result<T> {
        self.derived(|derived| {
            while self.mark_page(derived, head)? {}
            derived.reading(|| read(derived))
        })
    }

    pub fn catch_up_facets(&self) -> Result<()> {
        self.with_facets(self.head()?, |_| Ok(()))
    }

    /// Indexes one more page of events. False once there is none left.
    pub fn index_facets(&self) -> Result<bool> {
        let head = self.head()?;
        self.derived(|derived| self.mark_page(derived, head))
    }

    fn mark_page(&self, derived: &Derived<'_>, head: Seq) -> Result<bool, Fault> {
        let cursor = derived.cursor(CURSOR)?;
        if cursor.is_some_and(|cursor| cursor >= head) {
            return Ok(false);
        }
        let after = cursor.unwrap_or_default();
        let events = self.read(&Query { after, until: Some(head), limit: Some(PAGE), ..Query::default() })?;
        let (mut marks, mut sources, soon) = (NewMarks::default(), self.sources(), now().plus(CLOCK_SLACK));
        for event in &events {
            let Source { agent, host } = sources.of(event)?;
            let active = event.at <= soon && !PASSIVE.iter().any(|start| event.kind.starts_with(start));
            let mut mark = |facet, value: &str| marks.mark(facet, value, event.seq, event.at);
            mark(Facet::Kind, &event.kind);
            mark(Facet::Day, &day(event.at));
            for (name, facet, active_facet) in
                [(agent, Facet::Agent, Facet::ActiveAgent), (host, Facet::Host, Facet::ActiveHost)]
            {
                let Some(name) = name else { continue };
                mark(facet, &name);
                if active {
                    mark(active_facet, &name);
                }
            }
            if EventSummary::of(event).is_error() {
                mark(Facet::Error, "");
            }
        }
        derived.writing(|| {
            match derived.cursor(CURSOR)? {
                // Another process has done this page.
                now if now != cursor => return Ok(()),
                None => derived.clear_facets()?,
                Some(_) => {}
            }
            derived.add_marks(&marks)?;
            derived.set_cursor(CURSOR, events.last().map_or(head, |last| last.seq))
        })?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{option::of, prelude::*, test_runner::RngSeed};
    use serde_json::json;
    use spine_core::{EventId, Fact};

    use super::*;
    use crate::Redactor;

    const KINDS: [&str; 4] = ["a", "a.b", "ab", "cycle.notice"];

    fn fact(number: i64) -> Fact {
        // Out of order in time, and on both sides of 1970.
        let at = Time::from_micros((number * 7919 % 500 - 100) * DAY / 100);
        let data = json!({"agent": format!("agent-{}", number % 3), "host": format!("host-{}", number / 2100), "level": "warning", "message": ""});
        let (id, kind) =
            (EventId::derive(at, &[&number.to_be_bytes()]), KINDS[number as usize % 4].to_owned());
        Fact {
            id,
            at,
            kind,
            trace_id: None,
            span_id: None,
            parent_id: None,
            data: data.as_object().unwrap().clone(),
        }
    }

    #[test]
    fn the_index_finds_what_a_scan_finds() {
        let folder = tempfile::tempdir().unwrap();
        let timeline = Timeline::open(folder.path(), Redactor::for_variables([])).unwrap();
        timeline.append((0..3000).map(fact).collect()).unwrap();
        // So that one block is written in two parts.
        timeline.index_facets().unwrap();
        timeline.append((3000..4500).map(fact).collect()).unwrap();
        let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 60, ..ProptestConfig::default() };
        let time = || of((-2 * DAY..5 * DAY).prop_map(Time::from_micros));
        proptest!(config, |(kind in of("a|a\\.|c|z"), agent in of(0..4i64), host in of(0..3i64), since in time(), until in time(), errors: bool, before in 0..5000i64)| {
            let wanted = |number: &i64| {
                let fact = fact(*number);
                kind.as_ref().is_none_or(|kind| fact.kind.starts_with(kind))
                    && agent.is_none_or(|agent: i64| agent == number % 3)
                    && host.is_none_or(|host: i64| host == number / 2100)
                    && since.is_none_or(|since| since <= fact.at)
                    && until.is_none_or(|until| fact.at < until)
                    && (!errors || fact.kind == "cycle.notice")
            };
            let expected: Vec<Seq> = (0..4500.min(before - 1)).rev().filter(wanted).take(40).map(|number| Seq(number + 1)).collect();
            let (agent, host) = (agent.map(|agent| format!("agent-{agent}")), host.map(|host| format!("host-{host}")));
            let found = timeline.sift(&Filter { kind: kind.clone(), agent, host, since, until, errors, ..Filter::default() }, Seq(before), 40).unwrap();
            prop_assert_eq!(found.iter().map(|event| event.seq).collect::<Vec<_>>(), expected);
        });
    }
}
