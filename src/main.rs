//! The `spine` program: arguments, configuration, terminal output and wiring.

mod args;
mod audit;
mod commands;
mod config;
mod db;
mod output;
mod routine;
mod serve;
mod signals;
mod spend;
mod view;
mod wiki;
mod worker;

use std::{env, ffi::OsString, process::ExitCode};

use clap::Parser;
use spine_runner::{detached, process::keeper};

/// How a command that was carried out turned out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// A failed or cancelled cycle, or findings.
    Bad,
    /// The exit code of a program that Spine stood in front of.
    Passed(u8),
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
    let done = if words.get(1).is_some_and(|word| word == detached::RUNNER || word == detached::COURIER) {
        signals::interrupt_flag()
            .and_then(|interrupted| detached::main(&words[1..], config::open_at, &interrupted))
            .map(|()| Verdict::Good)
    } else {
        let cli = args::Cli::parse_from(words);
        commands::run(cli.command, cli.json)
    };
    match done {
        Ok(Verdict::Good) => ExitCode::SUCCESS,
        Ok(Verdict::Bad) => ExitCode::from(1),
        Ok(Verdict::Passed(code)) => ExitCode::from(code),
        Err(error) => {
            output::error(&error);
            ExitCode::from(2)
        }
    }
}
