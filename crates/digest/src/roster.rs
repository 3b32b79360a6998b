//! Every agent and host, and how it stands. Only one that is expected and has reported is called well.

use spine_core::{Seq, event_summary::EventSummary, kinds::LlmReported};
use spine_timeline::Filter;
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;
use spine_audit::Protection;
use spine_core::{
    CycleId, Reason, Result, Spend, Status, Time, kinds::MemberKind, time::rough, tone::Tone, words,
};
use spine_cycles::limits::{AgentLimits, limits};
use spine_ledger::report::{Grouping, Question};
use spine_runner::Machine;
use spine_timeline::derived::{CycleFilter, Head, Stage};

use crate::{Setup, silence};

/// A streak is counted no further back than this.
const MAX_STREAK: usize = 100;
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

words! {
    /// Ordered by how much it needs a person.
    State as "MemberState" {
        /// Expected to report, and has not.
        Silent = "silent",
        /// Its last cycle failed, or its worker cannot take any.
        Failing = "failing",
        Running = "running",
        /// Expected to report, and has.
        Reporting = "reporting",
        /// Nothing is expected of it, so nothing is known.
        Unwatched = "unwatched",
        /// Its schedule has had no slot yet.
        Awaited = "awaited",
    }
}

impl State {
    pub fn tone(self) -> Tone {
        match self {
            Self::Silent => Tone::Bad,
            Self::Failing => Tone::Warn,
            Self::Reporting => Tone::Good,
            Self::Running => Tone::Plain,
            Self::Unwatched | Self::Awaited => Tone::Quiet,
        }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "LastOutcome")]
pub struct Outcome {
    pub cycle: CycleId,
    pub status: Status,
    pub reason: Option<Reason>,
    pub at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Member {
    pub name: String,
    pub state: State,
    pub last_activity: Option<Time>,
    /// `every 1h`, or `by the schedule nightly`.
    pub expected: Option<String>,
    pub last_outcome: Option<Outcome>,
    pub failure_streak: usize,
    pub unfinished: usize,
    pub last_7_days: Spend,
    /// For a host, as the last audit found it.
    pub protection: Option<Protection>,
    /// Why a host's worker takes no cycle, why an agent's schedule cannot run, or the error that is all it reports.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Roster {
    pub agents: Vec<Member>,
    pub hosts: Vec<Member>,
    /// When the hosts' protection was last audited.
    pub audited_at: Option<Time>,
    /// The usage windows and past limits of the agents that report any.
    pub limits: Vec<AgentLimits>,
}

impl Member {
    pub const HEADINGS: [&str; 6] =
        ["state", "last activity", "expected", "last outcome", "streak", "7 days"];

    /// Under [`Self::HEADINGS`].
    pub fn cells(&self, now: Time) -> [String; 6] {
        let outcome = self.last_outcome.as_ref().map(|last| last.status.word(last.reason, None).to_owned());
        [
            self.state.to_string(),
            self.last_activity
                .map_or_else(|| "never".to_owned(), |at| format!("{} ago", rough(now.since(at)))),
            self.expected.clone().unwrap_or_default(),
            outcome.unwrap_or_default(),
            if self.failure_streak > 0 { format!("{} failed", self.failure_streak) } else { String::new() },
            self.last_7_days.cost_text(),
        ]
    }
}

impl Roster {
    pub fn groups(&self) -> [(MemberKind, &[Member]); 2] {
        [(MemberKind::Agent, &self.agents), (MemberKind::Host, &self.hosts)]
    }

    pub fn silent(&self) -> usize {
        self.agents.iter().chain(&self.hosts).filter(|member| member.state == State::Silent).count()
    }

    /// `None` before any audit. Afterwards, a host that the audit did not find says so.
    pub fn protection(&self, host: &Member) -> Option<(Tone, &'static str)> {
        self.audited_at.map(|_| {
            host.protection.map_or((Tone::Quiet, "not audited"), |found| (found.tone(), found.as_str()))
        })
    }
}

pub fn roster(machine: &Machine, setup: &Setup, now: Time) -> Result<Roster> {
    let by = vec![Grouping::Agent, Grouping::Host];
    let week = machine.ledger.report(
        &machine.timeline,
        &Question { by, since: Some(now.minus(WEEK)), until: None, zone: TimeZone::UTC, now },
    )?;
    let (audit, watched) = (spine_audit::latest(&machine.timeline)?, silence::watched(machine, setup, now)?);
    let head = machine.timeline.head()?;
    let members = |kind: MemberKind, column: usize| -> Result<Vec<Member>> {
        let (seen, mut spent) = (machine.timeline.last_active(kind)?, BTreeMap::<&str, Spend>::new());
        for (name, spend) in
            week.rows.iter().filter_map(|row| Some((row.key[column].1.as_deref()?, row.spend)))
        {
            *spent.entry(name).or_default() += spend;
        }
        let configured = machine
            .agents
            .iter()
            .filter(|(_, agent)| kind == MemberKind::Agent && agent.driver.is_some())
            .map(|(name, _)| name);
        let expected = watched.keys().filter(|(each, _)| *each == kind).map(|(_, name)| name);
        let names: BTreeSet<&str> = seen
            .keys()
            .chain(configured)
            .chain(expected)
            .map(String::as_str)
            .chain(spent.keys().copied())
            .collect();
        let named = |name: &str, wanted: MemberKind| (kind == wanted).then(|| name.to_owned());
        let filters = Vec::from_iter(names.iter().map(|name| CycleFilter {
            agent: named(name, MemberKind::Agent),
            host: named(name, MemberKind::Host),
            dispatched: true,
            ..CycleFilter::default()
        }));
        let cycles = machine.ledger.cycles_of_each(&machine.timeline, &filters, Some(MAX_STREAK))?;
        let member = |(name, cycles): (&str, Vec<Head>)| {
            let (watch, last_activity) = (watched.get(&(kind, name.to_owned())), seen.get(name).copied());
            let (last_outcome, failure_streak, unfinished) = outcomes(cycles);
            let worker = if kind == MemberKind::Host {
                spine_cycles::workers::worker(&machine.timeline, name)?
            } else {
                None
            };
            let trouble = match kind {
                MemberKind::Host => worker.and_then(|worker| worker.trouble()),
                MemberKind::Agent if last_outcome.is_none() && unfinished == 0 => {
                    broken_schedule(machine, setup, name)?.or(only_errors(machine, name, head)?)
                }
                MemberKind::Agent => broken_schedule(machine, setup, name)?,
            };
            let state = match watch {
                Some(watch) if watch.silent => State::Silent,
                _ if failure_streak > 0 || trouble.is_some() => State::Failing,
                // A queued cycle, or one on a host that has gone, is no sign of life.
                _ if unfinished > 0 && last_activity.is_some_and(|at| now.since(at) < silence::GRACE) => {
                    State::Running
                }
                Some(_) if last_activity.is_some() => State::Reporting,
                Some(_) => State::Awaited,
                None => State::Unwatched,
            };
            let audited =
                audit.as_ref().filter(|_| kind == MemberKind::Host).and_then(|audit| audit.machine(name));
            Ok(Member {
                name: name.to_owned(),
                state,
                last_activity,
                expected: watch.map(|watch| watch.expected.clone()),
                last_outcome,
                failure_streak,
                unfinished,
                last_7_days: spent.get(name).copied().unwrap_or_default(),
                protection: audited.map(|audited| audited.protection),
                trouble,
            })
        };
        let mut members = names.into_iter().zip(cycles).map(member).collect::<Result<Vec<_>>>()?;
        members.sort_by_key(|member| member.state);
        Ok(members)
    };
    Ok(Roster {
        agents: members(MemberKind::Agent, 0)?,
        hosts: members(MemberKind::Host, 1)?,
        audited_at: audit.as_ref().map(|audit| audit.as_of),
        limits: limits(&machine.timeline, now)?,
    })
}

fn broken_schedule(machine: &Machine, setup: &Setup, agent: &str) -> Result<Option<String>> {
    for (name, schedule) in setup.schedules.iter().filter(|(_, schedule)| schedule.agent() == Some(agent)) {
        if let Some(error) = spine_dispatch::schedule::history(&machine.timeline, name, schedule)?
            .last
            .and_then(|last| last.error)
        {
            return Ok(Some(format!("its schedule {name} could not run: {error}")));
        }
    }
    Ok(None)
}

/// For an agent that Spine does not run. A model call's usage says nothing of how it went.
pub(crate) fn only_errors(machine: &Machine, agent: &str, until: Seq) -> Result<Option<String>> {
    const RECENT: usize = 10;
    let recent = machine.timeline.sift(
        &Filter { agent: Some(agent.to_owned()), ..Filter::default() },
        Seq(until.0 + 1),
        RECENT,
    )?;
    let said = Vec::from_iter(
        recent.iter().filter(|event| event.kind != LlmReported::KIND).map(|event| EventSummary::of(event)),
    );
    let is_outside =
        recent.iter().all(|event| event.kind.starts_with("otel.") || event.kind == LlmReported::KIND);
    Ok(said
        .first()
        .filter(|_| is_outside && said.iter().all(EventSummary::is_error))
        .map(|last| format!("it reports only errors: {}", last.text)))
}

/// The last outcome, the failures since the last success, and how many cycles are unfinished.
fn outcomes(mut heads: Vec<Head>) -> (Option<Outcome>, usize, usize) {
    heads.sort_by_key(|head| std::cmp::Reverse(head.finished_at));
    let ended = heads
        .iter()
        .filter_map(|head| if let Stage::Ended(status) = head.stage { Some((head, status)) } else { None });
    let streak = ended
        .clone()
        .take_while(|(_, status)| *status != Status::Completed)
        .filter(|(_, status)| *status == Status::Failed)
        .count();
    let last = ended.clone().next().map(|(head, status)| Outcome {
        cycle: head.id,
        status,
        reason: head.reason,
        at: head.finished_at,
    });
    (last, streak, heads.len() - ended.count())
}
