//! Every file of the ten registers, listed once, so that following a link touches no disk.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use spine_core::{Context, Result};

use crate::{
    Entity, Register, Wiki,
    files::{self, Kind},
    name::folded,
};

pub struct Entry {
    pub register: Register,
    /// Inside its register's folder.
    pub path: String,
    /// From the root.
    pub file: String,
    pub kind: Kind,
    /// It is among what was asked to be checked.
    pub chosen: bool,
    source: PathBuf,
}

impl Entry {
    pub fn read(&self) -> Result<Vec<u8>> {
        fs::read(&self.source).context(format_args!("cannot read {}", self.source.display()))
    }
}

pub struct Site<'a> {
    pub wiki: &'a Wiki,
    pub entries: Vec<Entry>,
    /// By register: the index of each file that would be served, under its path and under its folded path.
    exact: [HashMap<String, usize>; 10],
    folded: [HashMap<String, usize>; 10],
}

impl<'a> Site<'a> {
    pub fn read(wiki: &'a Wiki, entities: &[Entity], draft: Option<&Path>) -> Result<Self> {
        let pages: Vec<String> = entities.iter().map(|entity| entity.page().path().to_owned()).collect();
        let mut site =
            Self { wiki, entries: Vec::new(), exact: Default::default(), folded: Default::default() };
        for register in Register::ALL {
            let host = wiki.host(register);
            let mut folders = vec![(wiki.folder(register), false)];
            folders.extend(draft.map(|draft| (draft.join(&host), true)));
            // A draft is an agent's work, so not even its register's folder may be a link.
            for (folder, drafted) in
                folders.into_iter().filter(|(folder, drafted)| !(*drafted && folder.is_symlink()))
            {
                let mut found = files::list(&folder, if drafted { 1 } else { usize::MAX })?;
                found.retain(|(path, _)| drafted == (draft.is_some() && pages.contains(path)));
                found.sort_by(|a, b| a.0.cmp(&b.0));
                for (path, kind) in found {
                    if kind == Kind::File {
                        site.exact[register.index()].insert(path.clone(), site.entries.len());
                        site.folded[register.index()].insert(folded(&path), site.entries.len());
                    }
                    let (chosen, source) = (pages.is_empty() || pages.contains(&path), folder.join(&path));
                    site.entries.push(Entry {
                        register,
                        file: format!("{host}/{path}"),
                        path,
                        kind,
                        chosen,
                        source,
                    });
                }
            }
        }
        Ok(site)
    }

    pub fn find(&self, register: Register, path: &str) -> Option<usize> {
        self.exact[register.index()].get(path).copied()
    }

    pub fn find_lookalike(&self, register: Register, path: &str) -> Option<&Entry> {
        self.entries.get(*self.folded[register.index()].get(&folded(path))?)
    }
}
