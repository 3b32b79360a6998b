//! The commands that keep watch over a fleet: the roster, digests, schedules and bots.

mod digest;
mod fleet;
mod schedule;
pub mod settings;
mod telegram;

use clap::Subcommand;
use spine_core::Result;
use spine_runner::Host;

use crate::{Verdict, config::Config};

#[derive(Subcommand)]
pub enum Command {
    /// List every agent and host; exits 1 if one that should report is silent
    Fleet,
    /// Say what finished, what failed, what it cost and what needs a person
    Digest(digest::DigestArgs),
    /// List the schedules, which `spine serve` fires
    Schedule {
        #[command(subcommand)]
        command: Option<ScheduleCommand>,
    },
    /// Set up a Telegram bot
    #[command(subcommand)]
    Telegram(telegram::Command),
}

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Each schedule with its last and next slot
    List,
}

pub fn run(host: &Host, command: Command, json: bool) -> Result<Verdict> {
    let config = Config::load(&host.home.config_file)?;
    let setup = settings::setup(&config, &host.home.config_file, settings::USUAL_URL);
    match command {
        Command::Fleet => return fleet::fleet(host, &setup, json),
        Command::Digest(args) => digest::digest(host, &config, setup, args, json),
        Command::Schedule { command: None | Some(ScheduleCommand::List) } => {
            schedule::list(host, &setup, json)
        }
        Command::Telegram(command) => return telegram::run(host, &config, command, json),
    }
    .map(|()| Verdict::Good)
}
