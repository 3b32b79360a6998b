//! A blob store of files.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind::NotFound, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use spine_core::{Context, Result, Time};
use walkdir::WalkDir;

use super::{BlobStore, Item};

/// Added to the name of a file that is being deleted.
const LEAVING: &str = ".leaving";

pub struct Folder(pub PathBuf);

impl BlobStore for Folder {
    fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        let path = self.0.join(key);
        let write = || {
            let folder = path.parent().unwrap_or(&self.0);
            create_durably(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&bytes)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(folder)?.sync_all()
        };
        write().context(format_args!("cannot write {}", path.display()))
    }

    fn renew(&self, key: &str) -> bool {
        let path = self.0.join(key);
        // Looked for again, since `discard` may have moved it away after it was opened.
        File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).is_ok() && path.exists()
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        match fs::read(self.0.join(key)).or_else(|cause| fs::read(self.0.join(leaving(key))).or(Err(cause))) {
            Err(cause) if cause.kind() == NotFound => Ok(None),
            read => read.map(Some).context(format_args!("cannot read {}", self.name(key))),
        }
    }

    fn list(&self) -> Result<Vec<Item>> {
        let item = |entry: walkdir::Result<walkdir::DirEntry>| {
            let entry = entry?;
            let (file, key) =
                (entry.metadata()?, entry.path().strip_prefix(&self.0).ok().and_then(Path::to_str));
            let (written, bytes) = (file.modified()?.into(), file.len());
            if !file.is_file() {
                return Ok(None);
            }
            io::Result::Ok(key.map(|key| Item { key: key.to_owned(), written, bytes }))
        };
        let items = WalkDir::new(&self.0).into_iter().filter_map(|entry| item(entry).transpose());
        items
            .filter(|item| !item.as_ref().is_err_and(|cause| cause.kind() == NotFound))
            .collect::<io::Result<_>>()
            .context(format_args!("cannot list {}", self.0.display()))
    }

    fn discard(&self, key: &str, before: Time) -> Result<bool> {
        let (path, aside) = (self.0.join(key), self.0.join(leaving(key)));
        // It is moved before its age is read, so that a writer cannot renew it in between.
        let discard = || {
            fs::rename(&path, &aside)?;
            let old = Time::from(aside.metadata()?.modified()?) < before;
            if old { fs::remove_file(&aside) } else { fs::rename(&aside, &path) }.map(|()| old)
        };
        match discard() {
            Err(cause) if cause.kind() == NotFound => Ok(false),
            done => done.context(format_args!("cannot remove {}", path.display())),
        }
    }

    fn name(&self, key: &str) -> String {
        self.0.join(key).display().to_string()
    }
}

fn leaving(key: &str) -> String {
    format!("{}{LEAVING}", key.trim_end_matches(LEAVING))
}

fn create_durably(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let Some(parent) = folder.parent() else { return Ok(()) };
    create_durably(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    File::open(parent)?.sync_all()
}
