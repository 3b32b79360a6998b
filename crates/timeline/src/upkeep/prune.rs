//! The only thing that deletes: the bulk of old events, and blobs that nothing names.

use std::{
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    time::Duration,
};

use serde::Serialize;
use spine_core::{
    CycleId, Event, EventId, Fact, Payload, Result, Seq, Time, TraceId,
    kinds::{
        CycleFinished, CycleQueued, Pruned, Tallied, ToolCompleted, ToolStarted, WorkerHeartbeat, is_pruned,
    },
};

use super::{Progress, Source};
use crate::{Query, Timeline, now, spill};

const SHORT_OF_ROOM: u64 = 1 << 20;

pub struct Pruning {
    pub before: Time,
    /// A blob is written before the event that names it, so one as new as this stays.
    pub grace: Duration,
    /// Who is removing. `None` only counts.
    pub by: Option<String>,
}

impl Pruning {
    pub const GRACE: Duration = Duration::from_secs(24 * 3600);
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Removal {
    /// By kind.
    pub events: BTreeMap<String, u64>,
    pub blobs: u64,
    pub blob_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Running,
    Finished,
    /// An imported session, whose receipt is counted from its events.
    Nobody,
}

#[derive(Default)]
struct Known {
    cycles: HashMap<CycleId, Owner>,
    /// Each host's latest heartbeat.
    heartbeats: HashMap<Option<TraceId>, Option<Seq>>,
}

impl Timeline {
    /// Removing takes a little room too. On a full disk, derived data gives up its own.
    pub fn prune(&self, pruning: &Pruning, progress: Progress<'_>) -> Result<Removal> {
        let mut removal = Removal::default();
        match self.sweep(pruning, progress, &mut removal) {
            Err(_) if pruning.by.is_some() && self.shared.is_none() && self.is_short_of_room() => {
                self.derived.discard();
                self.sweep(pruning, progress, &mut removal).map_err(|error| {
                error.hint("A prune needs a little room to work in. `spine db backup` to another disk needs none.")
            })?;
            }
            swept => swept?,
        }
        Ok(removal)
    }

    fn is_short_of_room(&self) -> bool {
        rustix::fs::statvfs(&self.folder)
            .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < SHORT_OF_ROOM)
    }

    fn sweep(&self, pruning: &Pruning, progress: Progress<'_>, removal: &mut Removal) -> Result<()> {
        let Pruning { before, grace, by } = pruning;
        let written_before = Time::from_micros(now().micros().saturating_sub(grace.as_micros() as i64));
        // The first marker is for importers, and the second tells derived data to begin again.
        let mark = |events| {
            let Some(by) = by.clone() else { return Ok(()) };
            let (at, marker) = (now(), Pruned { before: *before, events, by }.into());
            let id = EventId::derive(at, &[Pruned::KIND.as_bytes(), &at.micros().to_be_bytes()]);
            self.claim(Fact::apart(id, at, &marker)).map(drop)
        };
        mark(None)?;
        let (mut in_use, mut owners) = (HashSet::new(), Known::default());
        let swept = Source::Live(self).pages(progress, |page| {
            let (mut seqs, mut kinds, mut tallies) = (Vec::new(), Vec::new(), BTreeMap::new());
            for event in page {
                let owner = if is_pruned(&event, Some(*before)) {
                    Some(self.owner(&event, &mut owners)?)
                } else {
                    None
                };
                if owner.is_none_or(|owner| owner == Owner::Running) {
                    in_use.extend(spill::hashes(&event.data));
                    continue;
                }
                if owner == Some(Owner::Nobody) {
                    tally(&event, &mut tallies);
                }
                seqs.push(event.seq);
                kinds.push(event.fact.kind);
            }
            if by.is_some() && !seqs.is_empty() {
                let instead = tallies.into_iter().map(|(session, (at, tallied)): (_, (_, Tallied))| {
                    self.prepare(Fact::once(session, &tallied.first.to_string(), at, &tallied.into()))
                });
                self.store.replace(&seqs, &instead.collect::<Result<Vec<_>>>()?)?;
            }
            for kind in kinds {
                *removal.events.entry(kind).or_default() += 1;
            }
            Ok(())
        });
        swept.and(mark(Some(removal.events.values().sum())))?;
        for (hash, item) in self.blobs.list()? {
            if item.written < written_before
                && !in_use.contains(&hash)
                && (by.is_none() || self.blobs.0.discard(&item.key, written_before)?)
            {
                removal.blobs += 1;
                removal.blob_bytes += item.bytes;
            }
        }
        Ok(())
    }

    /// Importers leave out what [`is_pruned`] by this time, so that it does not return.
    pub fn pruned_before(&self) -> Result<Option<Time>> {
        Ok(self.prunes()?.into_iter().map(|(_, before)| before).max())
    }

    /// Each marker's id, and the time that it pruned up to.
    pub(super) fn prunes(&self) -> Result<Vec<(EventId, Time)>> {
        let read = |marker: &Event| match marker.payload()? {
            Payload::Pruned(pruned) => Some((marker.id, pruned.before)),
            _ => None,
        };
        Ok(self.read(&Query::default().kinds(&[Pruned::KIND]))?.iter().filter_map(read).collect())
    }

    fn owner(&self, event: &Event, known: &mut Known) -> Result<Owner> {
        if event.kind == WorkerHeartbeat::KIND {
            // Each host's latest heartbeat stays, so that a silent host is still listed.
            let latest =
                Query { trace: event.trace_id, ..Query::default() }.kinds(&[WorkerHeartbeat::KIND]).newest(1);
            let host = event.trace_id;
            if let Entry::Vacant(unknown) = known.heartbeats.entry(host) {
                unknown.insert(self.read(&latest)?.first().map(|heartbeat| heartbeat.seq));
            }
            return Ok(if known.heartbeats.get(&host) == Some(&Some(event.seq)) {
                Owner::Running
            } else {
                Owner::Finished
            });
        }
        let id = match event.cycle() {
            Some(id) if event.kind.starts_with("tool.") => id,
            _ => return Ok(Owner::Finished),
        };
        if let Some(owner) = known.cycles.get(&id) {
            return Ok(*owner);
        }
        let owner = match self.read(&Query::cycle(id).kinds(&[CycleQueued::KIND, CycleFinished::KIND]))?.len()
        {
            0 => Owner::Nobody,
            1 => Owner::Running,
            _ => Owner::Finished,
        };
        Ok(*known.cycles.entry(id).or_insert(owner))
    }
}

/// Keeps what a session's receipt needs of a tool call: its count, and its time.
fn tally(event: &Event, tallies: &mut BTreeMap<CycleId, (Time, Tallied)>) {
    if ![ToolStarted::KIND, ToolCompleted::KIND].contains(&event.kind.as_str()) {
        return;
    }
    let Some(session) = event.cycle() else { return };
    let new = (event.at, Tallied { tools: Default::default(), first: event.id });
    let (at, Tallied { tools, .. }) = tallies.entry(session).or_insert(new);
    let status = event.data.get("status").and_then(|status| status.as_str());
    *at = event.at.max(*at);
    tools.calls += u64::from(event.kind == ToolStarted::KIND);
    tools.failed += u64::from(status == Some("failed"));
    tools.denied += u64::from(status == Some("denied"));
}
