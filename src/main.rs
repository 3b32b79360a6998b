//! The `spine` program: arguments, configuration, terminal output and wiring.

mod args;
mod commands;
mod config;
mod output;
mod spend;
mod view;

use std::{env, ffi::OsString, process::ExitCode};

use clap::Parser;
use spine_runner::process::keeper;

/// How a command that was carried out turned out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// A failed or cancelled cycle, or findings.
    Bad,
}

impl Verdict {
    pub fn good_if(good: bool) -> Self {
        if good { Self::Good } else { Self::Bad }
    }
}

fn main() -> ExitCode {
    let words: Vec<OsString> = env::args_os().collect();
    if words.get(1).is_some_and(|word| word == keeper::ARGUMENT) {
        return keeper::main(&words[2..]);
    }
    let cli = args::Cli::parse_from(words);
    match commands::run(cli.command, cli.json) {
        Ok(Verdict::Good) => ExitCode::SUCCESS,
        Ok(Verdict::Bad) => ExitCode::from(1),
        Err(error) => {
            output::error(&error);
            ExitCode::from(2)
        }
    }
}
