//! The layout of a backup, and reading one.

use serde::{Deserialize, Serialize};
use spine_core::{Error, Event, Fact, Result, Seq, Time, text::one_line};

use crate::{Access, FORMAT_VERSION, blob_store, blobs::Blobs};

pub(super) const MANIFESTS: &str = "backups";

pub(super) const BLOBS: &str = "blobs";

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub format: u32,
    pub at: Time,
    pub events: u64,
    pub pages: Vec<Page>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Page {
    pub last: Seq,
    pub hash: String,
}

/// One backup, open for reading.
pub struct Archive {
    pub name: String,
    pub(super) manifest: Manifest,
    pub(super) blobs: Blobs,
}

impl Archive {
    /// The latest backup in `place` whose name starts with `named`.
    pub fn open(location: &str, named: &str, access: &Access) -> Result<Self> {
        let manifests = blob_store::open(location, MANIFESTS, access)?;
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
        Ok(Self { name: name.clone(), manifest, blobs: Blobs(blob_store::open(location, BLOBS, access)?) })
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

    pub(super) fn page(&self, page: &Page) -> Result<Vec<Event>> {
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
