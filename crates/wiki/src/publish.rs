//! Writing to the wiki. A reader sees the old file or the new, and what is replaced is kept.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, SystemTime},
};

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{Context, Error, Result, words};

use crate::{
    Accent, Entity, Item, Register, Wiki, files,
    name::{PAGE, difference, folded},
    starter,
};

pub const ASK_TO_REPLACE: &str =
    "To replace it, add --force. The old one is kept, and `spine wiki restore` brings it back.";

/// Whether a file that somebody wrote may be replaced. An untouched starter always may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    Never,
    Asked,
}

words! {
    Outcome { Created = "created", Replaced = "replaced", Unchanged = "unchanged", Kept = "kept" }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Published {
    pub register: Register,
    /// From the root.
    pub file: String,
    pub address: String,
    pub outcome: Outcome,
    /// The version under which what it replaced is kept.
    pub replaced: Option<u64>,
    /// What readers have lost with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Wiki {
    /// Writes a starter wherever the entity has no page.
    pub fn start(&self, entity: &Entity, accent: &Accent) -> Result<Vec<Published>> {
        let page = entity.page();
        for register in Register::ALL {
            self.refuse_lookalikes(register, &page)?;
        }
        let add =
            |register| self.add(register, &page, starter::page(self, register, entity, accent).as_bytes());
        Register::ALL.into_iter().map(add).collect()
    }

    pub fn put(&self, register: Register, item: &Item, bytes: &[u8], replace: Replace) -> Result<Published> {
        if bytes.is_empty() {
            return Err(Error::new(format!("the new {} is empty, so it was not published", item.path()))
                .hint("Check the file, or the command that made it."));
        }
        let _lock = self.lock()?;
        let old = self.check_writable(register, item, bytes, replace)?;
        self.install(register, item, bytes, old)
    }

    /// Ten pages, none of which is written unless all may be.
    pub(crate) fn put_all(
        &self,
        entity: &Entity,
        pages: &[Vec<u8>],
        replace: Replace,
    ) -> Result<Vec<Published>> {
        let (_lock, item) = (self.lock()?, entity.page());
        let pages = || Register::ALL.into_iter().zip(pages);
        let olds = pages().map(|(register, page)| self.check_writable(register, &item, page, replace));
        let olds: Vec<Option<Vec<u8>>> = olds.collect::<Result<_>>()?;
        pages().zip(olds).map(|((register, page), old)| self.install(register, &item, page, old)).collect()
    }

    /// Writes the file unless one is already there.
    pub(crate) fn add(&self, register: Register, item: &Item, bytes: &[u8]) -> Result<Published> {
        let _lock = self.lock()?;
        if self.folder(register).join(item.path()).symlink_metadata().is_ok() {
            return Ok(self.published(register, item, Outcome::Kept, None));
        }
        self.install(register, item, bytes, None)
    }

    /// Puts back a version, by default the last. What it replaces becomes a version too.
    pub fn restore(&self, register: Register, item: &Item, version: Option<u64>) -> Result<Published> {
        self.put(register, item, &self.read_version(register, item, version)?, Replace::Asked)
    }

    /// Two writers must not both find a name free.
    fn lock(&self) -> Result<File> {
        File::open(&self.root)
            .and_then(|root| root.lock().map(|()| root))
            .context(format_args!("cannot lock {}", self.root.display()))
    }

    /// Fails if the item may not be written. Otherwise gives the contents that it would replace.
    pub(crate) fn check_writable(
        &self,
        register: Register,
        item: &Item,
        new: &[u8],
        replace: Replace,
    ) -> Result<Option<Vec<u8>>> {
        let is_page = Entity::of_file(item.path()).is_some();
        for other in Register::ALL {
            if is_page || other == register {
                self.refuse_lookalikes(other, item)?;
            }
        }
        let (folder, file) = (self.folder(register), format!("{}/{}", self.host(register), item.path()));
        for (index, part) in
            Path::new(item.path()).ancestors().enumerate().filter(|(_, part)| *part != Path::new(""))
        {
            let fits = |about: fs::Metadata| if index == 0 { about.is_file() } else { about.is_dir() };
            if !folder.join(part).symlink_metadata().map_or(true, fits) {
                return Err(Error::new(format!(
                    "{file} cannot be written: {} is in the way",
                    part.display()
                ))
                .hint("It is a link, or a folder where a file must be, or the reverse. Move it first."));
            }
        }
        if folder.join(format!("{}{PAGE}", item.path())).is_file() {
            return Err(Error::new(format!("{file} would never be served: a page has that address"))
                .hint("Give the asset another name."));
        }
        let old = match fs::read(folder.join(item.path())) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.context(format_args!("cannot read {file}"))?,
        };
        if replace == Replace::Never && old != new && !starter::is_untouched(&old) {
            return Err(Error::new(format!("{file} already exists")).hint(ASK_TO_REPLACE));
        }
        Ok(Some(old))
    }

    /// A name that differs from another only in case or normalisation would overwrite it on some disks.
    fn refuse_lookalikes(&self, register: Register, item: &Item) -> Result<()> {
        let mut folder = self.folder(register);
        for part in item.path().split('/') {
            let (names, wanted) = (files::list(&folder, 1)?, folded(part));
            let lookalike = names.iter().find(|(name, _)| folded(name) == wanted);
            if let Some((name, _)) = lookalike
                && names.iter().all(|(name, _)| name != part)
            {
                let how = difference(name, part);
                return Err(Error::new(format!(
                    "{} has {name}, which differs from {part} only in {how}",
                    self.host(register)
                ))
                .hint("Some disks cannot hold both. Use that spelling, or rename that file first."));
            }
            folder.push(part);
        }
        Ok(())
    }

    fn install(
        &self,
        register: Register,
        item: &Item,
        bytes: &[u8],
        old: Option<Vec<u8>>,
    ) -> Result<Published> {
        let path = self.folder(register).join(item.path());
        let Some(old) = old else {
            write(&path, bytes, None)?;
            return Ok(self.published(register, item, Outcome::Created, None));
        };
        if old == bytes {
            return Ok(self.published(register, item, Outcome::Unchanged, None));
        }
        let version = self.versions(register, item)?.last().map_or(1, |last| last.version.saturating_add(1));
        let ending =
            crate::media::extension(item.path()).map(|ending| format!(".{ending}")).unwrap_or_default();
        write(&self.history(register, item).join(format!("{version}{ending}")), &old, None)?;
        let before = fs::metadata(&path).context(format_args!("cannot read {}", path.display()))?;
        write(&path, bytes, Some(&before))?;
        let mut published = self.published(register, item, Outcome::Replaced, Some(version));
        if self.has_nav(register, &old) && !self.has_nav(register, bytes) {
            published.warning = Some(format!(
                "the new {} lacks the nav that links the ten registers; version {version} has it",
                published.file
            ));
        }
        Ok(published)
    }

    /// Whether a page links to each of the other nine registers.
    fn has_nav(&self, register: Register, page: &[u8]) -> bool {
        let page = String::from_utf8_lossy(page);
        let mut others = Register::ALL.into_iter().filter(|other| *other != register);
        others.all(|other| page.contains(&format!("//{}/", self.host(other))))
    }

    fn published(
        &self,
        register: Register,
        item: &Item,
        outcome: Outcome,
        replaced: Option<u64>,
    ) -> Published {
        let file = format!("{}/{}", self.host(register), item.path());
        Published { register, file, address: self.address(register, item), outcome, replaced, warning: None }
    }
}

/// Writes a whole file or none. It overwrites an existing file only if `replacing` is set.
pub(crate) fn write(path: &Path, bytes: &[u8], replacing: Option<&fs::Metadata>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || {
        fs::create_dir_all(folder)?;
        // A dotfile, so that it is not served; and as readable as any new file, since nginx is another user.
        let mut draft = tempfile::Builder::new()
            .prefix(".put-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        draft.write_all(bytes)?;
        if let Some(old) = replacing {
            draft.as_file().set_permissions(old.permissions())?;
            // Caches tell versions apart by whole seconds.
            draft.as_file().set_modified(SystemTime::now().max(old.modified()? + Duration::from_secs(1)))?;
        }
        draft.as_file().sync_all()?;
        if replacing.is_some() { draft.persist(path) } else { draft.persist_noclobber(path) }?;
        File::open(folder)?.sync_all()
    };
    write().context(format_args!("cannot write {}", path.display()))
}
