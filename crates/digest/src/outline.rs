//! A report as sections of lines, each with the page that shows its events. `render.rs` writes it out.

use jiff::tz::TimeZone;
use spine_core::{
    Status, Time, Usd,
    text::{counted, grouped, one_line},
    time::rough,
    tone::Tone,
};

use crate::{
    Digest, Finished, Narrative, Thread,
    inbox::SHOWN_FINDINGS,
    roster::{Member, Roster},
};

#[derive(Clone, Debug)]
pub struct Outline {
    pub title: String,
    pub headline: String,
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub heading: String,
    pub lines: Vec<Line>,
}

/// Its texts are one printable line each.
#[derive(Clone, Debug)]
pub struct Line {
    pub tone: Tone,
    /// The words that are the link.
    pub lead: String,
    pub rest: String,
    pub detail: Option<String>,
    pub path: Option<String>,
}

impl Line {
    pub fn new(tone: Tone, lead: &str, rest: &str, path: Option<String>) -> Self {
        Self { tone, lead: one_line(lead, 300), rest: one_line(rest, 2000), detail: None, path }
    }
}

fn path(page: &str, params: &[(&str, &str)]) -> Option<String> {
    Some(format!("{page}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(params).finish()))
}

impl Outline {
    /// Sections with no lines are left out.
    pub fn new(
        title: String,
        headline: String,
        sections: impl IntoIterator<Item = (String, Vec<Line>)>,
    ) -> Self {
        let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        Self {
            title,
            headline,
            sections: sections.map(|(heading, lines)| Section { heading, lines }).collect(),
        }
    }

    pub fn of_digest(digest: &Digest, zone: &TimeZone) -> Self {
        let (since, until, cycles) = (digest.since.to_string(), digest.until.to_string(), &digest.cycles);
        let within = |page: &str, more: &[(&str, &str)]| {
            path(page, &[more, &[("since", &since), ("until", &until)]].concat())
        };
        let calls =
            |more: &[(&str, &str)]| within("/timeline", &[&[("kind", "llm.reported")], more].concat());
        let line = |lead: String, rest: String, path| Line::new(Tone::Plain, &lead, &rest, path);

        let counts = [
            (cycles.verified, "verified"),
            (cycles.completed - cycles.verified, "unverified"),
            (cycles.failed, "failed"),
            (cycles.repeated, "of those repeats"),
            (cycles.cancelled, "cancelled"),
        ];
        let counts: Vec<String> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();
        let total = (cycles.total > 0).then(|| {
            line(
                counted(cycles.total as u64, "cycle"),
                counts.join(", "),
                within("/timeline", &[("kind", "cycle.finished")]),
            )
        });
        let finished = total.into_iter().chain(cycles.listed.iter().map(finished_line));

        let mut spend = vec![
            line(
                digest.spend.cost_text(),
                format!("in {}", counted(digest.spend.usage.calls, "model call")),
                calls(&[]),
            ),
            line(
                digest.rate.clone().unwrap_or_else(|| {
                    format!("{} a day, or {} a month", digest.per_day_usd, digest.per_month_usd)
                }),
                digest.rate_basis.clone(),
                Some("/spend".to_owned()),
            ),
        ];
        if digest.late_cost_usd > Usd::ZERO {
            let earlier = path("/timeline", &[("kind", "llm.reported"), ("until", &since)]);
            spend.push(line(
                digest.late_cost_usd.to_string(),
                "more was spent earlier, and recorded late".to_owned(),
                earlier,
            ));
        }
        spend.extend(digest.agents.iter().map(|agent| {
            let name = agent.name.as_deref();
            line(
                agent.spend.cost_text(),
                format!("by {}", name.unwrap_or("no named agent")),
                calls(&[("agent", name.unwrap_or_default())]),
            )
        }));

        let speakers = digest.speakers.iter().map(|speaker| {
            let amount = format!(
                "{}, {}",
                counted(speaker.messages as u64, "message"),
                counted(speaker.words as u64, "word")
            );
            line(speaker.name.clone(), amount, within("/timeline", &[("kind", "chat.")]))
        });
        let watched = |thread: &Thread| {
            let age = if thread.new {
                "(new)".to_owned()
            } else {
                format!("(open for {})", rough(digest.until.since(thread.since)))
            };
            Line::new(thread.tone, &thread.text, &age, Some(thread.path.clone()))
        };
        let resolved = digest
            .resolved
            .iter()
            .map(|thread| Line::new(Tone::Good, &thread.text, "", Some(thread.path.clone())));

        let same_day = digest.since.local(zone, "%F") == digest.until.local(zone, "%F");
        let title = format!(
            "Digest, {} to {}",
            digest.since.local(zone, "%b %-d %H:%M"),
            digest.until.local(zone, if same_day { "%H:%M %Z" } else { "%b %-d %H:%M %Z" })
        );
        let parts = [
            Some(if cycles.total == 0 {
                "No cycle finished".to_owned()
            } else {
                format!("{} finished", counted(cycles.total as u64, "cycle"))
            }),
            (cycles.failed > 0).then(|| format!("{} failed", grouped(cycles.failed as u64))),
            Some(format!("{} spent", digest.spend.cost_text())),
            (!digest.watch.is_empty()).then(|| format!("{} to watch", grouped(digest.watch.len() as u64))),
        ];
        let sections = [
            ("Watch list".to_owned(), with_few_findings(&digest.watch, watched)),
            ("Resolved".to_owned(), resolved.collect()),
            ("Finished".to_owned(), finished.collect()),
            ("Spend".to_owned(), spend),
            ("Who spoke".to_owned(), speakers.collect()),
        ];
        Self::new(
            title,
            parts.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            sections.into_iter().chain(digest.narrative.as_ref().map(narrative_section)),
        )
    }

    pub fn of_roster(roster: &Roster, now: Time) -> Self {
        let section = |(kind, members): (spine_core::kinds::MemberKind, &[Member])| {
            let line = |member: &Member| {
                let [state, seen, _, outcome, streak, spend] = member.cells(now);
                let protection = roster
                    .protection(member)
                    .filter(|_| kind == spine_core::kinds::MemberKind::Host)
                    .map(|(_, word)| word.to_owned());
                let cells = [
                    state,
                    format!("seen {seen}"),
                    if streak.is_empty() { outcome } else { streak },
                    format!("{spend} in 7 days"),
                    protection.unwrap_or_default(),
                ];
                let rest = cells.into_iter().filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(" · ");
                Line::new(
                    member.state.tone(),
                    &member.name,
                    &rest,
                    path("/timeline", &[(kind.as_str(), &member.name)]),
                )
            };
            (
                format!("{kind}s").replacen('a', "A", 1).replacen('h', "H", 1),
                members.iter().map(line).collect(),
            )
        };
        Self::new("Fleet".to_owned(), roster.headline(), roster.groups().map(section))
    }

    /// What an audit newly found. `None` if nothing.
    pub fn of_audit(report: &spine_audit::Report) -> Option<Self> {
        let page = || Some("/audit".to_owned());
        let found = report
            .new_findings()
            .map(|finding| Line::new(finding.severity.tone(), &finding.resource, &finding.message, page()));
        let vanished = report.vanished.iter().map(|disk| {
            Line::new(if disk.retired { Tone::Plain } else { Tone::Bad }, &disk.disk, &disk.message, page())
        });
        let sections =
            [("New findings".to_owned(), found.collect()), ("Vanished".to_owned(), vanished.collect())];
        Some(Self::new("Audit".to_owned(), one_line(&report.verdict, 300), sections))
            .filter(|outline| !outline.sections.is_empty())
    }
}

impl Roster {
    pub fn headline(&self) -> String {
        let failing = self.agents.iter().filter(|agent| agent.state == crate::roster::State::Failing).count();
        let troubles =
            [(self.silent(), "silent"), (failing, "failing")].into_iter().filter(|(count, _)| *count > 0);
        let troubles: String = troubles.map(|(count, word)| format!("; {count} {word}")).collect();
        format!(
            "{} and {}{troubles}",
            counted(self.agents.len() as u64, "agent"),
            counted(self.hosts.len() as u64, "host")
        )
    }
}

/// So that an audit's findings do not bury the rest.
fn with_few_findings(threads: &[Thread], line: impl Fn(&Thread) -> Line) -> Vec<Line> {
    let (findings, others): (Vec<&Thread>, Vec<&Thread>) =
        threads.iter().partition(|thread| thread.concern == crate::Concern::Audit);
    let mut lines =
        Vec::from_iter(others.into_iter().chain(findings.iter().copied().take(SHOWN_FINDINGS)).map(line));
    if findings.len() > SHOWN_FINDINGS {
        lines.push(Line::new(Tone::Warn, "The audit has more findings", "", Some("/audit".to_owned())));
    }
    lines
}

fn finished_line(cycle: &Finished) -> Line {
    let tone = match cycle.status {
        Status::Failed => Tone::Bad,
        status if status.needs_a_look(cycle.evidence.as_ref()) => Tone::Warn,
        Status::Completed if cycle.verified => Tone::Good,
        _ => Tone::Plain,
    };
    let parts = [
        Some(cycle.status.word(cycle.reason, cycle.evidence.as_ref()).to_owned()),
        cycle
            .evidence
            .as_ref()
            .filter(|evidence| cycle.status == Status::Completed && evidence.word().is_some())
            .map(|evidence| one_line(&evidence.why, 120)),
        (cycle.repeats > 0).then(|| format!("{} times the same way", cycle.repeats + 1)),
        Some(cycle.agent.clone()),
        cycle.changes.clone(),
        Some(cycle.spend.cost_text()),
        cycle.late.then(|| "recorded late".to_owned()),
    ];
    let rest = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    Line {
        detail: cycle.error.clone().or(cycle.answer.clone()),
        ..Line::new(tone, &cycle.task, &rest, Some(format!("/cycles/{}", cycle.id)))
    }
}

fn narrative_section(narrative: &Narrative) -> (String, Vec<Line>) {
    let (author, page) = (
        narrative.model.as_deref().unwrap_or(&narrative.agent),
        narrative.cycle.map(|id| format!("/cycles/{id}")),
    );
    let line = match &narrative.text {
        Some(text) => Line {
            detail: Some(one_line(text, 2000)),
            ..Line::new(
                Tone::Plain,
                &format!("Model-written by {author}"),
                &format!("for {}, and not checked", narrative.spend.cost_text()),
                page,
            )
        },
        None => Line::new(
            Tone::Warn,
            "None was written",
            &format!(
                "({} spent): {}",
                narrative.spend.cost_text(),
                narrative.error.as_deref().unwrap_or_default()
            ),
            page,
        ),
    };
    ("Narrative".to_owned(), vec![line])
}
