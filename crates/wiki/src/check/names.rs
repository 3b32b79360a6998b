//! What the list of files alone shows: collisions, gaps, and files that would not be served.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Problem, site::Site};
use crate::{
    Entity, Register, files,
    name::{FALLBACK, PAGE, difference, folded},
};

pub fn check(site: &Site<'_>, chosen: &[Entity]) -> Vec<Problem> {
    let (wiki, mut problems) = (site.wiki, Vec::new());
    let mut entities: BTreeSet<Entity> = chosen.iter().cloned().collect();
    // An entity must be spelled alike in all registers; any other name need only be unique in its own.
    let mut spellings: BTreeMap<(Option<Register>, String), BTreeMap<&str, &str>> = BTreeMap::new();
    for entry in &site.entries {
        let entity = if entry.kind == files::Kind::File { Entity::of_file(&entry.path) } else { None };
        let within = if entity.is_none() { Some(entry.register) } else { None };
        spellings.entry((within, folded(&entry.path))).or_default().entry(&entry.path).or_insert(&entry.file);
        if !entry.chosen {
            continue;
        }
        entities.extend(entity);
        let unserved = match entry.kind {
            files::Kind::Link => Some("it is a symbolic link, which is never followed"),
            files::Kind::Odd => Some("it is not a regular file, or its name is not UTF-8"),
            files::Kind::Folder => None,
            files::Kind::File => (site.find(entry.register, &format!("{}{PAGE}", entry.path)))
                .map(|_| "a page of the same name has its address"),
        };
        problems.extend(unserved.map(|why| Problem::of(&entry.file, Kind::Unserved, why)));
    }
    let wanted: BTreeSet<String> = chosen.iter().map(|entity| folded(entity.page().path())).collect();
    for (_, spelled) in spellings.iter().filter(|((_, name), _)| wanted.is_empty() || wanted.contains(name)) {
        for ((one, first), (other, second)) in spelled.iter().zip(spelled.iter().skip(1)) {
            let message = format!(
                "it differs from {first} only in {}, so some disks cannot hold both",
                difference(one, other)
            );
            problems.push(Problem::of(second, Kind::Collision, message));
        }
    }
    for entity in entities {
        let page = entity.page();
        let missing: Vec<Register> = Register::ALL
            .into_iter()
            .filter(|register| site.find(*register, page.path()).is_none())
            .collect();
        if let Some(first) = missing.first() {
            let hosts: Vec<String> = missing.iter().map(|register| wiki.host(*register)).collect();
            let message =
                format!("{entity} has no page in {}; `spine wiki new` adds starters", hosts.join(", "));
            problems.push(Problem::of(
                &format!("{}/{}", wiki.host(*first), page.path()),
                Kind::Incomplete,
                message,
            ));
        }
    }
    for register in Register::ALL
        .into_iter()
        .filter(|register| chosen.is_empty() && site.find(*register, FALLBACK).is_none())
    {
        let (file, message) = (
            format!("{}/{FALLBACK}", wiki.host(register)),
            "the fallback is missing; `spine wiki init` writes a new one",
        );
        problems.push(Problem::of(&file, Kind::NoFallback, message));
    }
    problems
}
