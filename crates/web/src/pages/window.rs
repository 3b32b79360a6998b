//! One page of a cycle's events.

use std::collections::HashSet;

use spine_core::{
    CycleId, Event, Result, Seq, SpanId,
    kinds::{CheckCompleted, CheckStarted, ToolCompleted, ToolStarted},
};
use spine_timeline::{Query, Timeline};

const PAGE: usize = 400;
/// The ends of a page's calls are looked for among this many later ends.
const MAX_ENDS: usize = 4000;

/// Which page is wanted, by an event's `seq`.
#[derive(Clone, Copy)]
pub enum Place {
    Latest,
    Before(Seq),
    After(Seq),
    Around(Seq),
}

pub struct Window {
    /// Oldest first. After them come the ends of their calls that lie on later pages.
    pub events: Vec<Event>,
    /// Its first event, if there are earlier ones.
    pub earlier: Option<Seq>,
    /// Its last event, if there are later ones.
    pub later: Option<Seq>,
}

pub struct Pager<'a> {
    pub timeline: &'a Timeline,
    pub cycle: CycleId,
    /// For a session, whose files may have been imported in any order.
    pub by_time: bool,
    /// The stream brings what follows this.
    pub head: Seq,
}

impl Pager<'_> {
    pub fn window(&self, place: Place) -> Result<Window> {
        let anchor = match place {
            Place::Latest => None,
            Place::Before(seq) | Place::After(seq) | Place::Around(seq) => {
                self.timeline.read(&Query { seqs: Some(vec![seq]), ..Query::cycle(self.cycle) })?.pop()
            }
        };
        let (mut events, has_earlier, has_later) = match (place, anchor) {
            (Place::Before(_), Some(anchor)) => {
                let (events, more) = self.side(Some(&anchor), true, PAGE)?;
                (events, more, true)
            }
            (Place::After(_), Some(anchor)) => {
                let (events, more) = self.side(Some(&anchor), false, PAGE)?;
                (events, true, more)
            }
            (Place::Around(_), Some(anchor)) => {
                let (after, has_later) = self.side(Some(&anchor), false, PAGE / 2)?;
                let (before, has_earlier) = self.side(Some(&anchor), true, PAGE - after.len() - 1)?;
                ([before, vec![anchor], after].concat(), has_earlier, has_later)
            }
            _ => {
                let (events, more) = self.side(None, true, PAGE)?;
                (events, more, false)
            }
        };
        let earlier = events.first().filter(|_| has_earlier).map(|first| first.seq);
        let later = events.last().filter(|_| has_later).map(|last| last.seq);
        if has_later {
            events.extend(self.later_ends(&events)?);
        }
        Ok(Window { events, earlier, later })
    }

    /// The nearest events on one side of `anchor`, oldest first, and whether there are more.
    fn side(&self, anchor: Option<&Event>, backwards: bool, limit: usize) -> Result<(Vec<Event>, bool)> {
        let mut query = Query {
            until: Some(self.head),
            by_time: self.by_time,
            newest_first: backwards,
            limit: Some(limit + 1),
            ..Query::cycle(self.cycle)
        };
        match anchor {
            Some(anchor) if self.by_time => query.past = Some((anchor.at, anchor.seq)),
            Some(anchor) if backwards => query.until = Some(Seq(anchor.seq.0 - 1)),
            Some(anchor) => query.after = anchor.seq,
            None => {}
        }
        let mut events = self.timeline.read(&query)?;
        let has_more = events.len() > limit;
        events.truncate(limit);
        if backwards {
            events.reverse();
        }
        Ok((events, has_more))
    }

    fn later_ends(&self, events: &[Event]) -> Result<Vec<Event>> {
        let (starts, ends) =
            ([ToolStarted::KIND, CheckStarted::KIND], [ToolCompleted::KIND, CheckCompleted::KIND]);
        let of = |kinds: [&'static str; 2]| {
            events.iter().filter(move |event| kinds.contains(&event.kind.as_str()))
        };
        let mut ended: HashSet<Option<SpanId>> = of(ends).map(|event| event.span_id).collect();
        let (mut found, mut unread) = (Vec::new(), MAX_ENDS);
        let open: HashSet<Option<SpanId>> = of(starts).map(|event| event.span_id).collect();
        for start in of(starts) {
            // A call's end was stored after its start, and as a rule soon after.
            let (mut after, mut limit) = (start.seq, 8);
            while !ended.contains(&start.span_id) && unread > 0 {
                let later = self.timeline.read(&Query {
                    after,
                    limit: Some(limit),
                    ..Query::cycle(self.cycle).kinds(&ends)
                })?;
                let Some(last) = later.last() else { break };
                (after, limit, unread) = (last.seq, 4 * limit, unread.saturating_sub(later.len()));
                found.extend(
                    later.into_iter().filter(|end| open.contains(&end.span_id) && ended.insert(end.span_id)),
                );
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use spine_core::{
        Fact, Payload, Time,
        kinds::{Level, ToolStatus},
    };
    use spine_timeline::Redactor;

    use super::*;

    #[test]
    fn a_session_pages_by_time_and_a_call_keeps_its_end_across_pages() {
        let folder = tempfile::tempdir().unwrap();
        let (timeline, cycle) =
            (Timeline::open(folder.path(), Redactor::for_variables([])).unwrap(), CycleId::of_session("s"));
        let fact = |time: i64| {
            let payload: Payload = match time {
                150 => ToolStarted::default().into(),
                450 => ToolCompleted {
                    tool_use_id: String::new(),
                    status: ToolStatus::Ok,
                    exit_code: None,
                    output: String::new(),
                }
                .into(),
                _ => Level::Info.notice("note").into(),
            };
            Fact::once(cycle, &time.to_string(), Time::from_micros(time), &payload)
        };
        // The later file was imported first.
        timeline.append((500..1000).chain(0..500).map(fact).collect()).unwrap();
        let pager = Pager { timeline: &timeline, cycle, by_time: true, head: timeline.head().unwrap() };
        let times = |window: &Window| Vec::from_iter(window.events.iter().map(|event| event.at.micros()));

        let last = pager.window(Place::Latest).unwrap();
        let middle = pager.window(Place::Before(last.earlier.unwrap())).unwrap();
        let first = pager.window(Place::Before(middle.earlier.unwrap())).unwrap();
        assert_eq!((times(&last), last.later), (Vec::from_iter(600..1000), None));
        assert_eq!(times(&middle), Vec::from_iter(200..600));
        assert_eq!((times(&first), first.earlier), (Vec::from_iter((0..200).chain([450])), None));
        assert_eq!(times(&pager.window(Place::After(first.later.unwrap())).unwrap()), times(&middle));
        assert_eq!(times(&pager.window(Place::Around(Seq(1))).unwrap()), Vec::from_iter(301..701));
    }
}
