//! What a person gives a command: values, text, and their name.

use std::{
    env,
    fs::File,
    io::{self, IsTerminal, Read},
    str::FromStr,
};

use spine_app::{App, MAX_PROMPT_BYTES, Subject};
use spine_core::{Context, CycleId, Error, Result, job::JobId, text::decode};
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

/// The jobs and the cycles that these ids name, each once.
pub fn find_all(app: &App, ids: &[String]) -> Result<(Vec<JobId>, Vec<CycleId>)> {
    let (mut jobs, mut cycles, mut seen) = (Vec::new(), Vec::new(), std::collections::HashSet::new());
    for text in ids {
        match app.subject(text)? {
            subject if !seen.insert(subject) => {}
            Subject::Job(id) => jobs.push(id),
            Subject::Cycle(id) => cycles.push(id),
        }
    }
    Ok((jobs, cycles))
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

/// The task, and whether it came from standard input.
pub fn task(given: Option<&str>, file: Option<&std::path::Path>) -> Result<(String, bool)> {
    match (given, file) {
        (_, Some(path)) if path.as_os_str() != "-" => {
            let name = path.display().to_string();
            Ok((read_prompt(File::open(path).context(format_args!("cannot read {name}"))?, &name)?, false))
        }
        (Some(prompt), _) if prompt != "-" => Ok((prompt.to_owned(), false)),
        (None, None) if io::stdin().is_terminal() => Ok((String::new(), false)),
        _ => Ok((read_prompt(io::stdin(), "standard input")?, true)),
    }
}
