//! A local copy of a shared timeline's events, so that `spine sql` has one dialect and no query reaches the
//! fleet's database.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use spine_core::{Context, Result, kinds::Pruned};

use crate::{Prepared, Query, Timeline, sqlite::Sqlite, store::Store};

const FILE: &str = "mirror.db";

pub struct Mirror {
    pub path: PathBuf,
    store: Sqlite,
    /// Stops another query from rebuilding the copy while this one reads it.
    _lock: File,
}

impl Mirror {
    pub fn open(timeline: &Timeline) -> Result<Self> {
        let (path, _lock) = (timeline.folder.join(FILE), lock_mirror(timeline)?);
        if let Ok(store) = Sqlite::open(&path) {
            let (last, pruned) =
                (store.read(&Query::default().newest(1)), Query::default().kinds(&[Pruned::KIND]));
            let until = Some(store.head().unwrap_or_default());
            let ids = |events: Vec<spine_core::Event>| {
                Vec::from_iter(events.iter().map(|event| (event.seq, event.id)))
            };
            if last.map(ids) == Ok(ids(timeline.read(&Query { until, ..Query::default() }.newest(1))?))
                && store.read(&pruned).map(ids) == Ok(ids(timeline.read(&pruned)?))
            {
                return Ok(Self { path, store, _lock });
            }
        }
        remove_files(&path);
        Ok(Self { store: Sqlite::open(&path)?, path, _lock })
    }

    pub fn remove(timeline: &Timeline) -> Result<()> {
        lock_mirror(timeline).map(|_lock| remove_files(&timeline.folder.join(FILE)))
    }

    pub fn catch_up(&self, timeline: &Timeline) -> Result<()> {
        self.store.widen_cache()?;
        timeline.pages(self.store.head()?, timeline.head()?, |events| {
            let copies = events.into_iter().map(Prepared::copy).collect::<Result<Vec<_>>>()?;
            self.store.append(&copies).map(drop)
        })
    }
}

fn lock_mirror(timeline: &Timeline) -> Result<File> {
    let path = timeline.folder.join("mirror.lock");
    let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
    lock.context(format_args!("cannot lock {}", path.display()))
}

fn remove_files(path: &Path) {
    for extension in ["db-wal", "db-shm", "db"] {
        fs::remove_file(path.with_extension(extension)).ok();
    }
}
