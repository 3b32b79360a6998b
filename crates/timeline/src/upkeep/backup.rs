//! Backups. Pages of events are stored as blobs are, by their hash, so each backup adds only what is new. A
//! manifest, written last, lists one backup's pages.

use std::collections::HashSet;

use serde::Serialize;
use spine_core::{Context, Error, Result, Seq, kinds::is_pruned};

use super::{
    BlobFault, Progress, Source,
    archive::{Archive, BLOBS, MANIFESTS, Manifest, Page},
    transfer::BlobCopier,
};
use crate::{FORMAT_VERSION, Query, Timeline, blob_store, blobs::Blobs, now};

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
    pub fn backup(&self, location: &str) -> Result<Backup> {
        self.backup_with(location, &mut |_, _| Ok(()))
    }

    pub fn backup_with(&self, location: &str, progress: Progress<'_>) -> Result<Backup> {
        let saved = Blobs(blob_store::open(location, BLOBS, &self.access)?);
        if saved.0.get(blob_store::OWNER)?.is_some()
            || std::path::Path::new(location).join("timeline.db").exists()
        {
            return Err(Error::new(
                "a timeline keeps its own blobs there, where a prune would remove the backup",
            )
            .hint("Choose a place that nothing else uses."));
        }
        self.check_same_timeline(location)?;
        let mut copier = BlobCopier::new(&self.blobs, Some(&saved));
        copier.seen.extend(saved.list()?.into_iter().map(|(hash, _)| hash));
        let mut manifest = Manifest { format: FORMAT_VERSION, at: now(), events: 0, pages: Vec::new() };
        self.unpruned(|| {
            Source::Live(self).pages(progress, |events| {
                copier.copy(&events)?;
                let mut lines = Vec::new();
                for event in &events {
                    serde_json::to_writer(&mut lines, event).context("cannot encode an event")?;
                    lines.push(b'\n');
                }
                let hash = blake3::hash(&lines);
                if copier.seen.insert(hash) {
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
        blob_store::open(location, MANIFESTS, &self.access)?.put(&format!("{name}.json"), bytes)?;
        Ok(Backup { name, events: manifest.events, new_blobs: copier.copied, faults: copier.faults })
    }

    /// The latest backup is the one that is restored, so a run in the wrong home must not make it.
    fn check_same_timeline(&self, location: &str) -> Result<()> {
        let which = "Check SPINE_HOME and SPINE_DATABASE_URL";
        if self.head()? == Seq(0) {
            return Err(Error::new("this timeline is empty, so nothing was saved").hint(format!("{which}.")));
        }
        // A damaged backup must not prevent a new one.
        let Ok(latest) = Archive::open(location, "", &self.access) else { return Ok(()) };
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
