//! Silences, schedules, budgets and audits that need a person.

use jiff::tz::TimeZone;
use spine_core::{
    Result,
    kinds::MemberKind,
    text::{one_line, shell_word},
    tone::Tone,
};
use spine_ledger::report::Question;
use spine_runner::Machine;
use spine_timeline::now;

use super::item::{Item, Kind};
use crate::{Concern, Setup, roster::only_errors, silence};

pub(super) fn troubles(machine: &Machine, setup: &Setup) -> Result<Vec<Item>> {
    let (timeline, mut items) = (&machine.timeline, Vec::new());
    let head = timeline.head()?;
    for (who @ (kind, name), watch) in &silence::watched(machine, setup, now())? {
        if watch.silent {
            items.push(Item::new(
                Kind::Silent,
                &format!("{kind} {name}"),
                Tone::Bad,
                watch.complaint(who, now()),
                "spine fleet",
                "/fleet",
            ));
        } else if *kind == MemberKind::Agent
            && let Some(trouble) = only_errors(machine, name, head)?
        {
            let summary = format!("The agent {} is failing: {trouble}", one_line(name, 80));
            items.push(Item::new(
                Kind::Failed,
                &format!("agent {name}"),
                Tone::Bad,
                summary,
                "spine fleet",
                "/fleet",
            ));
        }
    }
    for (name, schedule) in &setup.schedules {
        if let Some(error) =
            spine_dispatch::schedule::history(timeline, name, schedule)?.last.and_then(|last| last.error)
        {
            let (summary, key) = (
                format!("The schedule {name} could not run: {error}"),
                format!("{} {name}", Concern::Schedule),
            );
            let item = Item::new(
                Kind::Failed,
                name,
                Tone::Bad,
                summary,
                "spine schedule",
                "/timeline?kind=schedule",
            );
            items.push(Item { id: key.clone(), key, concern: Concern::Schedule, ..item });
        }
    }
    for name in machine.projects.iter().filter(|(_, project)| project.forge.is_some()).map(|(name, _)| name) {
        if let Some(why) = spine_dispatch::job_folder::read::<String>(&machine.home.forge_trouble(name)) {
            items.push(Item::new(
                Kind::Held,
                &format!("forge {name}"),
                Tone::Bad,
                format!("The forge of {name} is not being followed: {why}"),
                "spine doctor",
                "/fleet",
            ));
        }
    }
    let question =
        Question { by: Vec::new(), since: Some(now()), until: None, zone: TimeZone::UTC, now: now() };
    for budget in
        machine.ledger.report(timeline, &question)?.budgets.iter().filter(|budget| budget.is_nearly_spent())
    {
        let tone = if budget.is_spent() { Tone::Bad } else { Tone::Warn };
        items.push(Item::new(
            Kind::Budget,
            &budget.name(),
            tone,
            budget.to_string().replacen("the", "The", 1),
            "spine cost",
            "/spend",
        ));
    }
    for (event, since, disk) in spine_audit::lost_disks(timeline)? {
        let (id, next) = (event.to_string(), format!("spine dismiss {}", shell_word(&event.to_string())));
        items.push(Item {
            id: id.clone(),
            since,
            can_be_dismissed: true,
            ..Item::new(Kind::Audit, &id, Tone::Bad, disk.message, &next, "/audit")
        });
    }
    if let Some(audit) = spine_audit::latest(timeline)? {
        // One that the last audit could not see is not thereby fixed.
        for finding in audit.findings.iter().chain(audit.unseen_findings.iter().map(|unseen| &unseen.earlier))
        {
            let (name, summary) = (
                format!("{} {}", finding.rule, finding.key.0),
                one_line(&format!("{}: {}", finding.resource, finding.message), 200),
            );
            items.push(Item::new(
                Kind::Audit,
                &name,
                finding.severity.tone(),
                summary,
                "spine audit",
                "/audit",
            ));
        }
    }
    Ok(items)
}
