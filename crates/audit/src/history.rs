//! Audits on the timeline, and what changed from one to the next.

use std::{collections::HashSet, time::Duration};

use spine_core::{
    Context, EventId, Fact, Payload, Result, Time,
    kinds::{
        AuditCompleted, AuditFixed, AuditFound, AuditVanished, Cloud, DigestResolved, Finding, FindingId,
        ResourceKey, Rule,
    },
    text::counted,
};
use spine_timeline::{Query, Timeline, now};

use crate::{
    coverage::Listing,
    inventory::Inventory,
    project::Project,
    report::{Disk, Report, Unseen},
    rules::Judged,
    wording::moment,
};

/// What no audit has looked at for this long is forgotten, as after a project is taken out of the config.
const MEMORY: Duration = Duration::from_secs(30 * 24 * 3600);

/// The audit that was recorded last.
pub fn latest(timeline: &Timeline) -> Result<Option<Report>> {
    let Some(mut event) =
        timeline.read_full(&Query::default().kinds(&[AuditCompleted::KIND]).newest(1))?.pop()
    else {
        return Ok(None);
    };
    let report = event.fact.data.shift_remove("report").unwrap_or_default();
    serde_json::from_value(report)
        .map(Some)
        .context("the last audit's report is not one that this version knows")
}

/// Each disk that vanished without approval, until a person dismisses it. Nothing else can settle that.
pub fn lost_disks(timeline: &Timeline) -> Result<Vec<(EventId, Time, AuditVanished)>> {
    let mut lost = Vec::new();
    for event in timeline.read(&Query::default().kinds(&[AuditVanished::KIND]))? {
        if let Some(Payload::AuditVanished(disk)) = event.payload()
            && !disk.retired
            && timeline.event(event.id.derived(DigestResolved::KIND))?.is_none()
        {
            lost.push((event.id, event.at, disk));
        }
    }
    Ok(lost)
}

/// Appends what changed, and then the report, in one commit.
pub fn record(timeline: &Timeline, report: &Report, host: &str, by: &str) -> Result<()> {
    let completed = AuditCompleted {
        verdict: report.verdict.clone(),
        complete: report.complete,
        worst: report.worst(),
        findings: report.findings.len(),
        new: report.new.len(),
        fixed: report.fixed.len(),
        vanished: report.vanished.len(),
        lost: report.lost(),
        host: host.to_owned(),
        requested_by: by.to_owned(),
        report: serde_json::to_value(report).context("cannot encode the report")?,
    };
    let payloads = (report.new_findings().map(|finding| AuditFound { finding: finding.clone() }.into()))
        .chain(report.fixed.iter().map(|finding| AuditFixed { finding: finding.clone() }.into()))
        .chain(report.vanished.iter().cloned().map(Payload::from))
        .chain([completed.into()]);
    let at = now();
    let fact = |(index, payload): (usize, Payload)| {
        let id = EventId::derive(
            at,
            &[b"audit", host.as_bytes(), &at.micros().to_be_bytes(), &index.to_be_bytes()],
        );
        Fact::apart(id, at, &payload)
    };
    timeline.append(payloads.enumerate().map(fact).collect()).map(drop)
}

enum Fate {
    Fixed,
    /// Its resource is gone, which fixed nothing.
    Moot,
    Unseen,
}

pub fn compare(
    Judged { mut report, undecided }: Judged,
    before: Option<Report>,
    inventory: &Inventory,
) -> Report {
    let mut known = HashSet::new();
    if let Some(before) = before {
        let (now, last_seen) = (report.as_of, before.as_of);
        let is_remembered = |seen: Time| now.since(seen) <= MEMORY;
        let present: HashSet<&ResourceKey> = report
            .instances
            .iter()
            .map(|machine| &machine.key)
            .chain(report.disks.iter().map(|disk| &disk.key))
            .collect();
        let waived = report.waived.iter().map(|waived| &waived.finding);
        let open: HashSet<FindingId> = report.findings.iter().chain(waived).map(Finding::id).collect();
        let findings = before.findings.into_iter().map(|earlier| Unseen { earlier, last_seen });
        for finding in findings.chain(before.unseen_findings) {
            let id = finding.earlier.id();
            let fate = if undecided.contains(&id) {
                Fate::Unseen
            } else {
                fate(&finding.earlier, &present, inventory)
            };
            match fate {
                _ if open.contains(&id) => {}
                Fate::Fixed => report.fixed.push(finding.earlier),
                Fate::Unseen if is_remembered(finding.last_seen) => report.unseen_findings.push(finding),
                Fate::Unseen | Fate::Moot => {}
            }
            known.insert(id);
        }
        let disks =
            before.disks.into_iter().map(|earlier| Unseen { earlier, last_seen }).chain(before.unseen_disks);
        for disk in disks.filter(|disk| !present.contains(&disk.earlier.key)) {
            let Disk { cloud, project, location, local, .. } = &disk.earlier;
            let listing = if *local { Listing::Instances } else { Listing::Disks };
            if inventory.coverage.is_whole(
                &Project { cloud: *cloud, name: project.clone() },
                listing,
                location,
            ) {
                report.vanished.push(vanished(disk, inventory));
            } else if is_remembered(disk.last_seen) {
                report.unseen_disks.push(disk);
            }
        }
        report.previous = Some(last_seen);
    }
    report.new = report.findings.iter().map(Finding::id).filter(|id| !known.contains(id)).collect();
    report.verdict = report.sum_up();
    report
}

/// What became of an earlier finding that this audit does not have.
fn fate(finding: &Finding, present: &HashSet<&ResourceKey>, inventory: &Inventory) -> Fate {
    let Some((cloud, name)) = finding.cloud.zip(finding.project.clone()) else { return Fate::Fixed };
    let (project, location) = (Project { cloud, name }, finding.location.as_deref().unwrap_or_default());
    let whole = |listings: &[Listing]| {
        listings.iter().all(|listing| inventory.coverage.is_whole(&project, *listing, location))
    };
    let all = [Listing::Instances, Listing::Disks, Listing::Snapshots];
    match finding.rule {
        // One gap that gives way to another is not fixed.
        Rule::Incomplete
            if all.iter().any(|listing| inventory.coverage.has_gap(&project, *listing, location)) =>
        {
            Fate::Moot
        }
        Rule::Incomplete if inventory.coverage.includes(&project) => Fate::Fixed,
        Rule::Incomplete => Fate::Moot,
        Rule::OrphanSnapshots if whole(&[Listing::Snapshots]) => Fate::Fixed,
        Rule::OrphanSnapshots => Fate::Unseen,
        _ if present.contains(&finding.key) => Fate::Fixed,
        _ if !whole(&all[..2]) => Fate::Unseen,
        Rule::RetiredButRunning | Rule::RetiredButSnapshotted => Fate::Fixed,
        _ => Fate::Moot,
    }
}

fn vanished(Unseen { earlier: disk, last_seen }: Unseen<Disk>, inventory: &Inventory) -> AuditVanished {
    let project = Project { cloud: disk.cloud, name: disk.project.clone() };
    // A Hetzner volume has no snapshots, and its id may also be some server's.
    let is_volume = disk.cloud == Cloud::Hetzner && !disk.local;
    let series = if is_volume { None } else { inventory.series.get(&(disk.cloud, disk.id.clone())) };
    let ready = || series.into_iter().flat_map(|series| series.ready());
    let left = match ready().next_back() {
        Some(newest) => format!(
            "It left {}, the newest of {}.",
            counted(ready().count() as u64, "snapshot"),
            moment(newest.at)
        ),
        None if inventory.coverage.is_whole(&project, Listing::Snapshots, "") => {
            "No snapshot of it is left.".to_owned()
        }
        None => "Its snapshots could not be listed.".to_owned(),
    };
    let how = if disk.retired { "is gone, as approved" } else { "has vanished" };
    let message = format!("The disk {} {how}. {left}", disk.name);
    let Disk { name, cloud, project, location, retired, .. } = disk;
    AuditVanished { disk: name, cloud, project, location, retired, last_seen, message }
}
