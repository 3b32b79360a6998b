//! `registers.toml`: the domain, and the registers' names. No server reads it to serve a page.

use std::{collections::BTreeMap, fs, io, path::Path};

use serde::Deserialize;
use spine_core::{
    Context, Error, Result,
    text::{decode, not_one_of},
};

use crate::registers::{Domain, Register, VOICES, Voice};

pub const FILE: &str = "registers.toml";

pub struct Settings {
    pub domain: Domain,
    pub voices: [Voice; 10],
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Written {
    domain: Option<Domain>,
    registers: BTreeMap<String, Voice>,
}

impl Settings {
    /// `None` if the folder holds no wiki.
    pub fn read(root: &Path) -> Result<Option<Self>> {
        let path = root.join(FILE);
        let in_file = |error: Error| error.about(path.display());
        let written = match fs::read(&path) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                None
            }
            read => {
                let bytes = read.context(format_args!("cannot read {}", path.display()))?;
                Some(decode(&bytes).and_then(|text| parse(&text)).map_err(in_file)?)
            }
        };
        let exists = written.is_some();
        let Written { domain, registers } = written.unwrap_or_default();
        let domain = match domain.or_else(|| domain_of_folders(root)) {
            Some(domain) => domain,
            None if exists => Domain::default(),
            None => return Ok(None),
        };
        let mut voices =
            VOICES.map(|(name, description)| Voice { name: name.into(), description: description.into() });
        for (digit, voice) in registers {
            let unknown = || in_file(Error::new(format!("`{digit}` is not a register; they are 0 to 9")));
            voices[Register::of(&digit).ok_or_else(unknown)?.index()] = voice;
        }
        Ok(Some(Self { domain, voices }))
    }
}

fn parse(text: &str) -> Result<Written> {
    toml::from_str(text).map_err(|cause| {
        let start = cause.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        let quoted: Vec<&str> = cause.message().split('`').skip(1).step_by(2).collect();
        match quoted.split_first() {
            Some((key, valid)) if cause.message().starts_with("unknown field") => {
                Error::new(format!("line {line}: the key {}", not_one_of(key, valid).message))
            }
            _ => Error::new(format!("line {line}: {}", cause.message().trim()))
                .hint("Correct that line. The file is TOML, in which text needs quotes."),
        }
    })
}

/// The domain that at least two folders such as `0.foo` share, and the most of them.
fn domain_of_folders(root: &Path) -> Option<Domain> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for entry in fs::read_dir(root).ok()?.flatten().filter(|entry| entry.path().is_dir()) {
        if let Some((_, domain)) = entry.file_name().to_str().and_then(Register::split) {
            *counts.entry(domain.to_owned()).or_default() += 1;
        }
    }
    counts.into_iter().filter(|(_, count)| *count > 1).max_by_key(|(_, count)| *count)?.0.parse().ok()
}

pub fn template(domain: &Domain) -> String {
    let line = |(digit, (name, description))| {
        format!("{digit} = {{ name = \"{name}\", description = \"{description}\" }}\n")
    };
    format!(
        "# The file 3.{domain}/Entity.html is the page 3.{domain}/Entity, and 404.html is each register's fallback.\n\
         # New starters and commissions use the names below. Editing them changes no page that exists.\n\
         domain = \"{domain}\"\n\n[registers]\n{}",
        VOICES.into_iter().enumerate().map(line).collect::<String>()
    )
}
