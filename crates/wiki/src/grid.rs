//! Which entities have which pages.

use std::{collections::BTreeMap, fs};

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{Result, text::counted, words};

use crate::{
    Domain, Entity, Register, Voice, Wiki,
    files::{self, Kind},
    name::folded,
    starter,
};

words! {
    State as "PageState" { Missing = "missing", Starter = "starter", Written = "written" }
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Wiki")]
pub struct Grid {
    pub domain: Domain,
    pub registers: [Voice; 10],
    pub entities: Vec<Row>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Entity")]
pub struct Row {
    pub name: Entity,
    /// By register.
    pub pages: [State; 10],
}

impl Wiki {
    pub fn grid(&self) -> Result<Grid> {
        let mut rows: BTreeMap<Entity, [State; 10]> = BTreeMap::new();
        for register in Register::ALL {
            let folder = self.folder(register);
            for (file, _) in files::list(&folder, 1)?.into_iter().filter(|(_, kind)| *kind == Kind::File) {
                let Some(entity) = Entity::of_file(&file) else { continue };
                let path = folder.join(file);
                let small = fs::metadata(&path).is_ok_and(|about| about.len() <= starter::MAX_BYTES);
                let untouched = small && fs::read(path).is_ok_and(|page| starter::is_untouched(&page));
                rows.entry(entity).or_insert([State::Missing; 10])[register.index()] =
                    if untouched { State::Starter } else { State::Written };
            }
        }
        let mut entities: Vec<Row> = rows.into_iter().map(|(name, pages)| Row { name, pages }).collect();
        entities.sort_by_cached_key(|row| folded(row.name.as_str()));
        Ok(Grid { domain: self.domain.clone(), registers: self.voices.clone(), entities })
    }
}

impl Grid {
    /// `2 entities: 12 pages written, 7 starters, 1 missing`.
    pub fn summary(&self) -> String {
        let count = |state| {
            self.entities.iter().flat_map(|row| row.pages).filter(|page| *page == state).count() as u64
        };
        format!(
            "{}: {} written, {}, {} missing",
            counted(self.entities.len() as u64, "entity").replace("entitys", "entities"),
            counted(count(State::Written), "page"),
            counted(count(State::Starter), "starter"),
            count(State::Missing)
        )
    }
}
