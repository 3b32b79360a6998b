//! The commands that bring records in and report on them.

use clap::Subcommand;
use spine_core::Result;
use spine_runner::Host;

use crate::Verdict;

#[derive(Subcommand)]
pub enum Command {}

pub fn run(_host: Host, command: Command, _json: bool) -> Result<Verdict> {
    let _ = (crate::commands::interrupt_flag, crate::commands::person);
    match command {}
}
