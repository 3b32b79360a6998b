//! Who is expected to report, who has not, and saying so once.

use std::{collections::BTreeMap, time::Duration};

use spine_core::{
    EventId, Fact, Payload, Result, Time, TraceId,
    kinds::{ChatDue, FleetRecovered, FleetSilent, MemberKind},
    text::{markdown_text, one_line},
    time::{Limit, rough},
};
use spine_runner::Machine;
use spine_timeline::Query;

use crate::Setup;

/// How long after its slot a scheduled agent has to show itself.
pub(crate) const GRACE: Duration = Duration::from_secs(600);

pub(crate) type Name = (MemberKind, String);

pub(crate) struct Watched {
    pub expected: String,
    pub silent: bool,
    pub last: Option<Time>,
}

impl Watched {
    pub fn complaint(&self, (kind, name): &Name, now: Time) -> String {
        let heard = self.last.map_or_else(
            || "it has never reported".to_owned(),
            |last| format!("it last reported {} ago", rough(now.since(last))),
        );
        format!("The {kind} {} is silent: {heard}, and is expected {}.", one_line(name, 80), self.expected)
    }
}

pub(crate) fn watched(machine: &Machine, setup: &Setup, now: Time) -> Result<BTreeMap<Name, Watched>> {
    // Each is a name, what is expected of it, and the time since which it must have reported.
    let mut demands: Vec<(Name, String, Option<Time>)> = Vec::new();
    let configured = machine
        .agents
        .iter()
        .filter_map(|(name, agent)| Some((MemberKind::Agent, name, agent.expect_every?)));
    let listed = [(MemberKind::Agent, &setup.fleet.agents), (MemberKind::Host, &setup.fleet.hosts)];
    let listed = listed.into_iter().flat_map(|(kind, members)| {
        members.iter().map(move |(name, member)| (kind, name, member.expect_every))
    });
    for (kind, name, every) in configured.chain(listed) {
        demands.extend(
            every.0.map(|length| ((kind, name.clone()), format!("every {every}"), Some(now.minus(length)))),
        );
    }
    for (name, schedule) in &setup.schedules {
        let Some(agent) = schedule.agent() else { continue };
        let from = spine_dispatch::schedule::history(&machine.timeline, name, schedule)?
            .added
            .unwrap_or(setup.saved);
        let slot = schedule.latest(now.minus(GRACE)).filter(|slot| *slot > from);
        demands.push(((MemberKind::Agent, agent.to_owned()), format!("by the schedule {name}"), slot));
    }
    let mut watched = BTreeMap::new();
    for worker in spine_cycles::workers::workers(&machine.timeline)? {
        let labels = worker.beat.offer.labels.iter().map(|label| format!(", {label}")).collect::<String>();
        let expected =
            format!("every {} (worker{labels})", Limit(Some(Duration::from_secs(worker.beat.interval_s))));
        watched.insert(
            (MemberKind::Host, worker.beat.host),
            Watched { expected, silent: worker.silent, last: Some(worker.seen) },
        );
    }
    for kind in [MemberKind::Agent, MemberKind::Host] {
        let ours: Vec<_> = demands.extract_if(.., |((each, _), ..)| *each == kind).collect();
        let seen = if ours.is_empty() { BTreeMap::new() } else { machine.timeline.last_active(kind)? };
        for (name, expected, since) in ours {
            let last = seen.get(&name.1).copied();
            let silent = since.is_some() && last < since;
            // Of several expectations, one that is not met is the one to show.
            if silent || !watched.contains_key(&name) {
                watched.insert(name, Watched { expected, silent, last });
            }
        }
    }
    // That is how a worker which is gone for good is let go.
    let excused = setup.fleet.hosts.iter().filter(|(_, member)| member.expect_every.0.is_none());
    for (name, _) in excused {
        watched.remove(&(MemberKind::Host, name.clone()));
    }
    Ok(watched)
}

/// Records each silence that has begun or ended, and makes its message due.
pub fn announce_silences(machine: &Machine, setup: &Setup, now: Time) -> Result<()> {
    let trace = TraceId::of_key(&["fleet"]);
    // Each one's last announcement, and whether that was of silence.
    let mut told: BTreeMap<Name, (EventId, bool)> = BTreeMap::new();
    for event in machine.timeline.read(&Query::cycle(trace.into()))? {
        match event.payload() {
            Some(Payload::FleetSilent(news)) => told.insert((news.member, news.name), (event.id, true)),
            Some(Payload::FleetRecovered(news)) => told.insert((news.member, news.name), (event.id, false)),
            _ => None,
        };
    }
    let (watched, mut facts) = (watched(machine, setup, now)?, Vec::new());
    let mut tell = |(kind, name): &Name, payload: Payload, message: String| {
        // Derived from the one before, so that two servers make one announcement.
        let before = told
            .get(&(*kind, name.clone()))
            .map_or_else(|| EventId::of_key(&["fleet", kind.as_str(), name]), |(id, _)| *id);
        let id = before.derived(payload.kind());
        facts.push(Fact::apart(id, now, &payload).on(trace));
        facts.extend(
            setup.notify.clone().map(|to| ChatDue::because(id, now, to, None, markdown_text(&message))),
        );
    };
    for (who, watch) in watched
        .iter()
        .filter(|(who, watch)| watch.silent && !told.get(who).is_some_and(|(_, silent)| *silent))
    {
        let message = watch.complaint(who, now);
        tell(
            who,
            FleetSilent { member: who.0, name: who.1.clone(), message: message.clone() }.into(),
            format!("✗ {message}"),
        );
    }
    for (who @ (kind, name), _) in told.iter().filter(|(_, (_, silent))| *silent) {
        let message = match watched.get(who) {
            Some(Watched { silent: false, last: Some(_), .. }) => {
                format!("The {kind} {} is reporting again.", one_line(name, 80))
            }
            // Another server's config may expect it, so only a report ends a silence that this one does not watch.
            _ => continue,
        };
        tell(
            who,
            FleetRecovered { member: *kind, name: name.clone(), message: message.clone() }.into(),
            format!("✓ {message}"),
        );
    }
    machine.timeline.append(facts).map(drop)
}
