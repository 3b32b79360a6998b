//! The files that were replaced.

use std::{cmp::Reverse, fs, path::PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{Context, Error, Result, Time};

use crate::{
    Item, Register, Wiki,
    files::{self, Kind, read_limited},
    name::{MAX_PARTS, PAGE, folded},
};

/// Beside the registers' folders, so never served.
const HISTORY: &str = ".history";

/// A file as it was before it was replaced.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "WikiVersion")]
pub struct Version {
    pub version: u64,
    pub replaced_at: Time,
    pub bytes: u64,
    pub path: PathBuf,
}

/// A file that has earlier versions.
pub struct Revised {
    pub register: Register,
    pub item: Item,
    pub last: Version,
}

impl Wiki {
    /// Oldest first.
    pub fn versions(&self, register: Register, item: &Item) -> Result<Vec<Version>> {
        let folder = self.history(register, item);
        let read = |(name, _): (String, Kind)| {
            let (path, version) = (folder.join(&name), name.split('.').next()?.parse().ok()?);
            let about = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
            Some(Version { version, replaced_at: about.modified().ok()?.into(), bytes: about.len(), path })
        };
        let mut versions: Vec<Version> = files::list(&folder, 1)?.into_iter().filter_map(read).collect();
        versions.sort_by_key(|version| version.version);
        Ok(versions)
    }

    /// The contents of a version, by default the last.
    pub fn read_version(&self, register: Register, item: &Item, version: Option<u64>) -> Result<Vec<u8>> {
        let versions = self.versions(register, item)?;
        let Some(found) = versions.iter().rfind(|known| version.is_none_or(|wanted| wanted == known.version))
        else {
            let which = version.map_or("earlier version".to_owned(), |version| format!("version {version}"));
            return Err(Error::new(format!("{}/{} has no {which}", self.host(register), item.path()))
                .hint("`spine wiki history` lists what `put` and `commission` have replaced."));
        };
        fs::read(&found.path).context(format_args!("cannot read {}", found.path.display()))
    }

    /// The contents that readers get now. `None` if there is no such file.
    pub fn read_current(&self, register: Register, item: &Item) -> Result<Option<Vec<u8>>> {
        let file = files::open(&self.folder(register), item.path().as_bytes());
        file.map(|file| read_limited(file, item.path())).transpose()
    }

    /// Every file that has a history, the last to be replaced first.
    pub fn revised(&self) -> Result<Vec<Revised>> {
        let mut revised = Vec::new();
        for register in Register::ALL {
            for (path, kind) in files::list(&self.root.join(HISTORY).join(self.host(register)), MAX_PARTS)? {
                if kind == Kind::Folder
                    && let Ok(item) = Item::asset(&path)
                    && let Some(last) = self.versions(register, &item)?.pop()
                {
                    revised.push(Revised { register, item, last });
                }
            }
        }
        revised.sort_by_key(|file| Reverse(file.last.replaced_at));
        Ok(revised)
    }

    /// The file whose history a person means by `name`: an asset if that has versions, and else a page.
    pub fn item_named(&self, register: Register, name: &str, is_asset: bool) -> Result<Item> {
        let asset = Item::asset(name)?;
        if is_asset || name.contains('/') || !self.versions(register, &asset)?.is_empty() {
            return Ok(asset);
        }
        let page = Item::page(name)?;
        let files = files::list(&self.folder(register), 1)?;
        if files.iter().any(|(file, _)| file == page.path() || file == asset.path())
            || !self.versions(register, &page)?.is_empty()
        {
            return Ok(page);
        }
        let wanted = [folded(page.path()), folded(asset.path())];
        match files.iter().find(|(file, _)| wanted.contains(&folded(file))) {
            Some((file, _)) => Err(Error::new(format!("{} has no {}", self.host(register), asset.path()))
                .hint(format!(
                    "Did you mean `{}`? Letter case counts.",
                    file.strip_suffix(PAGE).unwrap_or(file)
                ))),
            None => Ok(page),
        }
    }

    pub(crate) fn history(&self, register: Register, item: &Item) -> PathBuf {
        self.root.join(HISTORY).join(self.host(register)).join(item.path())
    }
}
