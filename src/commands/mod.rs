//! One module per group of commands.

mod agents;
mod cycles;
mod demo;
mod doctor;
mod events;
mod run;
mod wire;

pub use run::{interrupt_flag, person};
use spine_core::Result;

use crate::{
    Verdict,
    args::{AgentsCommand, Command, WireCommand},
    config,
};

pub fn run(command: Command, json: bool) -> Result<Verdict> {
    let done = |()| Verdict::Good;
    match command {
        Command::Run(args) => run::run(&config::open()?, *args, json),
        Command::Show(args) => cycles::show(&config::open()?, &args, json).map(done),
        Command::List(args) => cycles::list(&config::open()?, &args, json).map(done),
        Command::Diff(args) => cycles::diff(&config::open()?, &args, json).map(done),
        Command::Events(args) => events::events(&config::open()?, args, json).map(done),
        Command::Follow(args) => events::follow(&config::open()?, &args, json).map(done),
        Command::Wire(WireCommand::Check { agent, method, params }) => {
            wire::check(&config::open()?, &agent, &method, params, json)
        }
        Command::Agents { command: None } => agents::list(&config::open()?, json).map(done),
        Command::Agents { command: Some(AgentsCommand::Install { names }) } => {
            agents::install_named(&names, json).map(done)
        }
        Command::Spend(command) => crate::spend::run(config::open()?, command, json),
        Command::Doctor => doctor::doctor(json),
        Command::Demo => demo::demo(json),
    }
}
