//! One module per group of commands.

mod agents;
mod control;
mod cycles;
mod demo;
mod doctor;
mod events;
mod run;
mod tap;
mod wire;
mod worktrees;

pub use run::{person, print_receipt, read_text, run_here};

pub use crate::signals::interrupt_flag;
use spine_core::Result;

use crate::{
    Verdict,
    args::{AgentsCommand, Cli, Command, WireCommand},
    config,
};

pub fn run(command: Command, json: bool) -> Result<Verdict> {
    let done = |()| Verdict::Good;
    match command {
        Command::Run(args) => run::run(&config::open()?, *args, json),
        Command::Continue(args) => run::go_on(&config::open()?, *args, json),
        Command::Retry(args) => run::retry(&config::open()?, *args, json),
        Command::Wait(args) => control::wait(&config::open()?, &args, json),
        Command::Steer { id, text } => control::steer(&config::open()?, &id, &text, json).map(done),
        Command::Approve(args) => control::decide(&config::open()?, &args, true, json).map(done),
        Command::Deny(args) => control::decide(&config::open()?, &args, false, json).map(done),
        Command::Cancel { id } => control::cancel(&id, json).map(done),
        Command::Worktrees { prune } => worktrees::list(&config::open()?, prune, json).map(done),
        Command::Mcp { home } => mcp(home.as_deref()).map(done),
        Command::Wire(WireCommand::Tap { command }) => tap::tap(&command),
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
        Command::Audit(args) => crate::audit::audit(&config::open()?, args, json),
        Command::Wiki(args) => crate::wiki::run(args, json),
        Command::Worker => crate::worker::worker(json).map(done),
        Command::Db(command) => crate::db::run(command, json),
        Command::Routine(command) => crate::routine::run(&config::open()?, command, json),
        Command::Doctor => doctor::doctor(json),
        Command::Demo => demo::demo(json),
        Command::Completions { shell } => completions(shell).map(done),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Into memory, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut <Cli as clap::CommandFactory>::command(), "spine", &mut script);
    crate::output::verbatim(&String::from_utf8_lossy(&script))
}

fn mcp(home: Option<&[std::path::PathBuf]>) -> Result<()> {
    let capability = std::env::var(spine_runner::CAPABILITY).ok();
    let host = match home {
        // Under an agent, whatever this process started would be stopped with it, so it picks nothing up.
        Some([config_file, data, cache]) => {
            let home = spine_runner::Home {
                config_file: config_file.clone(),
                data: data.clone(),
                cache: cache.clone(),
            };
            let access = spine_runner::Capability::access(&home, capability.as_deref().unwrap_or_default());
            config::open_with(home, &access)?
        }
        _ => config::open()?,
    };
    spine_mcp::serve(host, capability.as_deref(), &run::person())
}
