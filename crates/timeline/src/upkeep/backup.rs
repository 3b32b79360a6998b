//! Backups. Pages of events are stored as blobs are, by their hash, so each backup adds only what is new. A
//! manifest, written last, lists one backup's pages.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use spine_core::{Context, Error, Event, Fact, Result, Seq, Time, kinds::is_pruned, text::one_line};

use super::{BlobFault, Progress, Source, transfer::Carrier};
use crate::{Access, FORMAT_VERSION, Query, Timeline, blobs::Blobs, now, shelf};

const MANIFESTS: &str = "backups";
const BLOBS: &str = "blobs";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    at: Time,
    events: u64,
    pages: Vec<Page>,
}

#[derive(Serialize, Deserialize)]
struct Page {
    last: Seq,
    hash: String,
}

#[derive(Debug, Serialize)]
pub struct Backup {
    /// Its time, which `restore` can choose it by.
    pub name: String,
    pub events: u64,
    pub new_blobs: u64,
    /// Blobs that were already lost. Everything else is saved all the same.
    pub faults: Vec<BlobFault>,
}

impl Timeline {
    /// Saves the timeline as it is now to a folder or an `s3://` URL, while others go on writing.
    pub fn backup(&self, place: &str) -> Result<Backup> {
        self.backup_with(place, &mut |_, _| Ok(()))
    }

    pub fn backup_with(&self, place: &str, progress: Progress<'_>) -> Result<Backup> {
        let saved = Blobs(shelf::at(place, BLOBS, &self.access)?);
        if saved.0.get(shelf::OWNER)?.is_some() || std::path::Path::new(place).join("timeline.db").exists() {
            return Err(Error::new(
                "a timeline keeps its own blobs there, where a prune would remove the backup",
            )
            .hint("Choose a place that nothing else uses."));
        }
        self.check_kinship(place)?;
        let mut carrier = Carrier::new(&self.blobs, Some(&saved));
        carrier.seen.extend(saved.list()?.into_iter().map(|(hash, _)| hash));
        let mut manifest = Manifest { format: FORMAT_VERSION, at: now(), events: 0, pages: Vec::new() };
        self.unpruned(|| {
            Source::Live(self).pages(progress, |events| {
                carrier.carry(&events)?;
                let mut lines = Vec::new();
                for event in &events {
                    serde_json::to_writer(&mut lines, event).context("cannot encode an event")?;
                    lines.push(b'\n');
                }
                let hash = blake3::hash(&lines);
                if carrier.seen.insert(hash) {
                    saved.write(hash, &lines)?;
                }
                manifest.events += events.len() as u64;
                manifest
                    .pages
                    .extend(events.last().map(|last| Page { last: last.seq, hash: hash.to_string() }));
                Ok(())
            })
        })?;
        let name = manifest.at.to_string().replace(':', "");
        let bytes = serde_json::to_vec_pretty(&manifest).context("cannot encode a manifest")?;
        shelf::at(place, MANIFESTS, &self.access)?.put(&format!("{name}.json"), bytes)?;
        Ok(Backup { name, events: manifest.events, new_blobs: carrier.carried, faults: carrier.faults })
    }

    /// The latest backup is the one that is restored, so a run in the wrong home must not make it.
    fn check_kinship(&self, place: &str) -> Result<()> {
        let which = "Check SPINE_HOME and SPINE_DATABASE_URL";
        if self.head()? == Seq(0) {
            return Err(Error::new("this timeline is empty, so nothing was saved").hint(format!("{which}.")));
        }
        // Damage there is the more reason for a new backup.
        let Ok(latest) = Archive::open(place, "", &self.access) else { return Ok(()) };
        let Some(Ok(saved)) = latest.manifest.pages.first().map(|page| latest.page(page)) else {
            return Ok(());
        };
        let seqs = Some(saved.iter().map(|event| event.seq).collect());
        let ours: HashSet<_> = self
            .read(&Query { seqs, ..Query::default() })?
            .iter()
            .map(|event| (event.seq, event.id))
            .collect();
        let pruned = self.pruned_before()?;
        if saved.iter().any(|event| ours.contains(&(event.seq, event.id)))
            || saved.iter().all(|event| is_pruned(event, pruned))
        {
            return Ok(());
        }
        Err(Error::new("the backups there are of another timeline, so nothing was saved")
            .hint(format!("{which}, or give this timeline a place of its own.")))
    }
}

/// One backup, open for reading.
pub struct Archive {
    pub name: String,
    manifest: Manifest,
    pub(super) blobs: Blobs,
}

impl Archive {
    /// The latest backup in `place` whose name starts with `named`.
    pub fn open(place: &str, named: &str, access: &Access) -> Result<Self> {
        let manifests = shelf::at(place, MANIFESTS, access)?;
        let keys = manifests.list()?.into_iter().map(|item| item.key);
        let mut names: Vec<String> =
            keys.filter_map(|key| Some(key.strip_suffix(".json")?.to_owned())).collect();
        names.retain(|name| name.starts_with(|c: char| c.is_ascii_digit()));
        names.sort();
        let Some(name) = names.iter().rfind(|name| name.starts_with(&named.replace(':', ""))) else {
            return Err(match names.first().zip(names.last()) {
                Some((first, last)) => {
                    Error::new(format!("no backup there is named `{}`", one_line(named, 40)))
                        .hint(format!("They go from {first} to {last}."))
                }
                None => Error::new(format!("there is no finished backup in {}", manifests.name("")))
                    .hint("Give the folder or URL that `spine db backup` was given."),
            });
        };
        let key = format!("{name}.json");
        let damaged = |why: String| {
            Error::new(format!("{} is damaged: {why}", manifests.name(&key)))
                .hint("--at chooses an earlier backup.")
        };
        let text = spine_core::text::decode(&manifests.get(&key)?.unwrap_or_default())
            .map_err(|error| damaged(error.message))?;
        let manifest: serde_json::Value =
            serde_json::from_str(&text).map_err(|cause| damaged(cause.to_string()))?;
        if manifest["format"].as_u64() > Some(FORMAT_VERSION.into()) {
            return Err(
                Error::new(format!("the backup {name} was made by a newer Spine")).hint("Upgrade Spine.")
            );
        }
        let manifest = serde_json::from_value(manifest).map_err(|cause| damaged(cause.to_string()))?;
        Ok(Self { name: name.clone(), manifest, blobs: Blobs(shelf::at(place, BLOBS, access)?) })
    }

    pub(super) fn head(&self) -> Seq {
        self.manifest.pages.last().map(|page| page.last).unwrap_or_default()
    }

    pub(super) fn has(&self, event: &Event) -> Result<bool> {
        let Some(page) = self.manifest.pages.iter().find(|page| page.last >= event.seq) else {
            return Ok(false);
        };
        Ok(self.page(page)?.iter().any(|saved| (saved.seq, saved.id) == (event.seq, event.id)))
    }

    pub(super) fn pages(&self, mut visit: impl FnMut(Vec<Event>) -> Result<()>) -> Result<()> {
        let mut events = 0;
        for page in &self.manifest.pages {
            let page = self.page(page)?;
            events += page.len() as u64;
            visit(page)?;
        }
        let expected = self.manifest.events;
        if events == expected {
            Ok(())
        } else {
            Err(self.damaged(&format!("it has {events} of {expected} events")))
        }
    }

    fn page(&self, page: &Page) -> Result<Vec<Event>> {
        #[derive(Deserialize)]
        struct Saved {
            seq: Seq,
            #[serde(flatten)]
            fact: Fact,
        }
        let lines = self.blobs.find(&page.hash)?.map_err(|problem| self.damaged(&problem))?;
        let events = serde_json::Deserializer::from_slice(&lines).into_iter();
        events
            .map(|saved| saved.map(|Saved { seq, fact }| Event { seq, fact }))
            .collect::<Result<_, _>>()
            .map_err(|cause| self.damaged(&cause.to_string()))
    }

    fn damaged(&self, why: &str) -> Error {
        Error::new(format!("the backup {} is damaged: {why}", self.name))
            .hint("Use another copy of it, or an earlier backup with --at.")
    }
}
