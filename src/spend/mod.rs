//! The commands that bring records in and report on them.

mod args;
mod chart;
mod cost;
mod csv;
mod emit;
mod import;
mod prices;
mod search;

mod sql;
mod token;

use std::io::Read;

pub use args::Command;
use spine_core::{Context, Error, Result, text::decode};
use spine_ingest::Origin;
use spine_runner::Host;

use crate::{Verdict, commands::person};

pub fn run(mut host: Host, command: Command, json: bool) -> Result<Verdict> {
    if matches!(command, Command::Import(_) | Command::Serve(_)) {
        // These count in the background, where a bar would run into their own output.
        host.ledger.tell_of_long_counts(drop);
    }
    match command {
        Command::Import(args) => return import::import(&host, &args, json),
        Command::Cost(args) => cost::cost(&host, &args, json),
        Command::Prices(args) => prices::prices(&host, args, json),
        Command::Search(args) => search::search(&host, &args, json),
        Command::Sql(args) => sql::sql(&host, args, json),
        Command::Emit(args) => emit::emit(&host, args, json),
        Command::Serve(args) => crate::serve::serve(host, &args.listen, json),
        Command::Token(args) => token::token(&host, args, json),
    }
    .map(|()| Verdict::Good)
}

fn origin(host: &Host) -> Origin {
    Origin { host: host.name.clone(), requested_by: person() }
}

/// Reads text, and refuses more than `limit` bytes of it.
fn read_text(source: impl Read, what: &str, limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes).context(format_args!("cannot read {what}"))?
        > limit
    {
        return Err(Error::new(format!("{what} is over the limit of {} MiB", limit >> 20)));
    }
    decode(&bytes).map_err(|error| error.about(what))
}
