//! What a person gives a command: values, text, and their name.

use std::{env, io::Read, str::FromStr};

use spine_app::{App, MAX_PROMPT_BYTES};
use spine_core::{Context, CycleId, Error, Result, text::decode};
use spine_ingest::Origin;

pub fn parse<T: FromStr<Err = Error>>(text: &str) -> Result<T> {
    text.parse()
}

/// Who is at this terminal.
pub fn person() -> String {
    let name =
        ["USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok().filter(|name| !name.is_empty()));
    name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

pub fn origin(app: &App) -> Origin {
    Origin { host: app.name.clone(), requested_by: person() }
}

/// The cycles that these ids name, each once.
pub fn find_all(app: &App, ids: &[String]) -> Result<Vec<CycleId>> {
    let (mut found, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for text in ids {
        let id = app.find(text)?;
        if seen.insert(id) {
            found.push(id);
        }
    }
    Ok(found)
}

pub fn read_prompt(source: impl Read, what: &str) -> Result<String> {
    read_at_most(source, what, MAX_PROMPT_BYTES)?.ok_or_else(|| {
        too_long(what, MAX_PROMPT_BYTES).hint("Leave the material in a file, and tell the agent to read it.")
    })
}

/// Reads text, and refuses more than `limit` bytes of it.
pub fn read_text(source: impl Read, what: &str, limit: usize) -> Result<String> {
    read_at_most(source, what, limit)?.ok_or_else(|| too_long(what, limit))
}

fn read_at_most(source: impl Read, what: &str, limit: usize) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes).context(format_args!("cannot read {what}"))?
        > limit
    {
        return Ok(None);
    }
    decode(&bytes).map(Some).map_err(|error| error.about(format_args!("cannot read {what}")))
}

fn too_long(what: &str, limit: usize) -> Error {
    Error::new(format!("{what} is over the limit of {} MiB", limit >> 20))
}
