//! The command line: one module for each command.

mod agents;
mod audit;
mod cancel;
mod check;
mod control;
mod cost;
mod cost_of;
mod db;
mod demo;
mod diff;
mod digest;
mod doctor;
mod emit;
mod events;
mod fleet;
mod help;
mod import;
mod inbox;
mod init;
mod input;
mod jobs;
mod keyboard;
mod limits;
mod list;
mod live;
mod mcp;
mod merge;
mod open;
mod options;
mod prices;
mod run;
mod schedule;
mod search;
mod serve;
mod ship;
mod show;
pub mod signals;
mod sql;
mod stats;
mod tap;
mod telegram;
mod token;
pub mod verdict;
mod verify;
mod wait;
mod wiki;
mod wire;
mod worker;
mod worktrees;

use std::{ffi::OsString, path::PathBuf};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use spine_core::Result;

use self::{
    open::{open, open_quietly},
    verdict::Verdict,
};
use crate::render::output;

/// Dispatch tasks to coding agents and get a true receipt.
///
/// Exit status: 0 for success, 1 for a bad result, 2 for a request that could not be carried out.
#[derive(Parser)]
#[command(name = "spine", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON: one document, or one per line for `events` and `follow`
    #[arg(long, global = true, display_order = 900)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Carry specs to a branch: build, prove, review and merge each
    Ship(Box<ship::ShipArgs>),
    /// List what waits for a person, each with its next command
    Inbox,
    /// Merge ready jobs or worktree cycles, each checked on the branch's head
    Merge(merge::MergeArgs),
    /// Drop jobs or worktree cycles; their work can be recovered for 30 days
    Discard(merge::DiscardArgs),
    /// Take failures off the inbox
    Dismiss(inbox::DismissArgs),
    /// List jobs, newest first
    Jobs(jobs::JobsArgs),
    /// Compare agents and models: outcomes, grades, and dollars for each merged change
    Stats(stats::StatsArgs),
    /// Give an agent a task, watch it work, and get the receipt
    Run(Box<run::RunArgs>),
    /// Go on with a finished cycle's conversation, as a new cycle
    Continue(Box<run::ContinueArgs>),
    /// Run a finished cycle's task afresh; options change its settings
    Retry(Box<run::RetryArgs>),
    /// Wait for jobs or cycles to finish, and get their receipts
    Wait(wait::WaitArgs),
    /// Say something to the agent of a running cycle
    Steer {
        /// An id, a unique prefix or suffix of one, or `last`
        id: String,
        text: String,
    },
    /// Allow what a waiting cycle asks for
    Approve(control::DecideArgs),
    /// Refuse what a waiting cycle asks for; its turn goes on
    Deny(control::DecideArgs),
    /// Answer the question that a cycle is waiting on
    Answer(control::AnswerArgs),
    /// Stop jobs, or cycles and their children, or clear the queue
    Cancel(cancel::CancelArgs),
    /// Look at this repository, try its set-up and checks, and add its table to the config
    Init(init::InitArgs),
    /// Run set-up and the checks as a cycle would, with no model
    Check(check::CheckArgs),
    /// Grade anyone's commits by what their checks really show, with no agent
    Verify(Box<verify::VerifyArgs>),
    /// Print a job's or a cycle's receipt
    Show(show::ShowArgs),
    /// List cycles, newest first
    List(list::ListArgs),
    /// Print what a cycle changed, or compare two cycles
    Diff(diff::DiffArgs),
    /// Print stored events
    Events(events::EventsArgs),
    /// Watch one cycle from its start, or everything from now on
    Follow(events::FollowArgs),
    /// Report what was spent: lately, as a rate, and by day, model, agent or project
    Cost(cost::CostArgs),
    /// Read Claude Code's and Codex's logs, OTLP/JSON files and Spine's own exports
    Import(import::ImportArgs),
    /// Find events by the words in them
    Search(search::SearchArgs),
    /// Run a read-only query on the views `cycles`, `jobs`, `llm_calls` and `tool_calls`
    Sql(sql::SqlArgs),
    /// Record usage, a heartbeat or an event of your own
    Emit(emit::EmitArgs),
    /// Show models' prices, or refresh the price list
    Prices(prices::PricesArgs),
    /// Serve the pages, the API and OTLP, and run the queue, schedules and bots
    Serve(serve::ServeArgs),
    /// Make, list or revoke the server's access tokens
    Token(token::TokenArgs),
    /// List every agent and host; exits 1 if one that should report is silent
    Fleet,
    /// Show each agent's usage windows, when they reset, and the limits that it has met
    Limits(limits::LimitsArgs),
    /// Say what finished, what failed, what it cost and what needs a person
    Digest(digest::DigestArgs),
    /// List the schedules, which `spine serve` fires
    Schedule {
        #[command(subcommand)]
        command: Option<schedule::ScheduleCommand>,
    },
    /// Set up a Telegram bot
    #[command(subcommand)]
    Telegram(telegram::Command),
    /// Check whether an agent could delete the fleet's data for good
    Audit(audit::AuditArgs),
    /// Keep the ten-register wiki
    Wiki(wiki::WikiArgs),
    /// Check messages against the installed agent's own schema
    #[command(subcommand)]
    Wire(wire::WireCommand),
    /// Run the cycles that are sent to this machine, within its config's [worker] table
    Worker,
    /// Set up, upgrade, back up, restore, copy, verify and prune the timeline
    #[command(subcommand)]
    Db(db::Command),
    /// List the cycles' worktrees
    Worktrees {
        /// Remove those whose work is all merged, with their branches
        #[arg(long)]
        prune: bool,
    },
    /// Serve cycles as MCP tools on standard input and output
    Mcp {
        /// Spine's config file, data folder and cache, for an agent that passes on no variables
        #[arg(long, hide = true, num_args = 3)]
        home: Option<Vec<PathBuf>>,
    },
    /// List agents, or install one
    Agents {
        #[command(subcommand)]
        command: Option<agents::AgentsCommand>,
    },
    /// Check that agents, log-ins and the sandbox work here
    Doctor,
    /// See Spine work on real Codex and a scripted model, with no key and no set-up
    Demo,
    /// Print a shell's completion script
    ///
    /// For bash, put `source <(spine completions bash)` in ~/.bashrc; for zsh, the same with `zsh`, after compinit.
    /// For fish, save it as ~/.config/fish/completions/spine.fish.
    Completions { shell: clap_complete::Shell },
}

pub fn run(words: Vec<OsString>) -> Result<Verdict> {
    let matches = help::grouped(Cli::command()).get_matches_from(words);
    let Cli { command, json } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if !matches!(command, Command::Serve(_) | Command::Worker) {
        spine_app::logging::to_terminal();
    }
    let done = |()| Verdict::Good;
    match command {
        Command::Ship(args) => ship::ship(&open()?, *args, json),
        Command::Inbox => inbox::inbox(&open()?, json).map(done),
        Command::Merge(args) => merge::merge(&open()?, args, json),
        Command::Discard(args) => merge::discard(&open()?, &args, json),
        Command::Dismiss(args) => inbox::dismiss(&open()?, &args, json).map(done),
        Command::Jobs(args) => jobs::list(&open()?, &args, json).map(done),
        Command::Stats(args) => stats::stats(&open()?, &args, json).map(done),
        Command::Run(args) => run::run(&open()?, *args, json),
        Command::Continue(args) => run::go_on(&open()?, *args, json),
        Command::Retry(args) => run::retry(&open()?, *args, json),
        Command::Wait(args) => wait::wait(&open()?, &args, json),
        Command::Steer { id, text } => control::steer(&open()?, &id, &text, json).map(done),
        Command::Approve(args) => control::decide(&open()?, &args, true, json).map(done),
        Command::Deny(args) => control::decide(&open()?, &args, false, json).map(done),
        Command::Answer(args) => control::answer(&open()?, &args, json).map(done),
        Command::Limits(args) => limits::limits(&open()?, &args, json).map(done),
        Command::Cancel(args) => cancel::cancel(&args, json).map(done),
        Command::Init(args) => init::init(open()?, args, json),
        Command::Check(args) => check::check(&open()?, args, json),
        Command::Verify(args) => verify::verify(&open()?, *args, json),
        Command::Show(args) => show::show(&open()?, &args, json).map(done),
        Command::List(args) => list::list(&open()?, &args, json).map(done),
        Command::Diff(args) => diff::diff(&open()?, &args, json).map(done),
        Command::Events(args) => events::events(&open()?, args, json).map(done),
        Command::Follow(args) => events::follow(&open()?, &args, json).map(done),
        Command::Cost(args) => cost::cost(&open()?, &args, json).map(done),
        Command::Import(args) => import::import(&open_quietly()?, &args, json),
        Command::Search(args) => search::search(&open()?, &args, json).map(done),
        Command::Sql(args) => sql::sql(&open()?, args, json).map(done),
        Command::Emit(args) => emit::emit(&open()?, args, json).map(done),
        Command::Prices(args) => prices::prices(&open()?, args, json).map(done),
        Command::Serve(args) => serve::serve(&args, json).map(done),
        Command::Token(args) => token::token(&open()?, args, json).map(done),
        Command::Fleet => fleet::fleet(&open()?, json),
        Command::Digest(args) => digest::digest(&open()?, args, json).map(done),
        Command::Schedule { command: _ } => schedule::list(&open()?, json).map(done),
        Command::Telegram(command) => telegram::run(&open()?, command, json),
        Command::Audit(args) => audit::audit(&open()?, args, json),
        Command::Wiki(args) => wiki::run(args, json),
        Command::Wire(wire::WireCommand::Tap { command }) => tap::tap(&command),
        Command::Wire(wire::WireCommand::Check { agent, method, params }) => {
            wire::check(&open()?, &agent, &method, params, json)
        }
        Command::Worker => worker::worker(json).map(done),
        Command::Db(command) => db::run(command, json),
        Command::Worktrees { prune } => worktrees::list(&open()?, prune, json).map(done),
        Command::Mcp { home } => mcp::mcp(home.as_deref()).map(done),
        Command::Agents { command: None } => agents::list(&open()?, json).map(done),
        Command::Agents { command: Some(agents::AgentsCommand::Install { names }) } => {
            agents::install_named(&names, json).map(done)
        }
        Command::Doctor => doctor::doctor(json),
        Command::Demo => demo::demo(json),
        Command::Completions { shell } => completions(shell).map(done),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Into memory, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "spine", &mut script);
    output::verbatim(script)
}

#[test]
fn every_command_is_in_one_group_of_the_help() {
    let mut listed: Vec<&str> = help::GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
    let cli = Cli::command();
    let mut all: Vec<&str> = cli.get_subcommands().map(clap::Command::get_name).chain(["help"]).collect();
    listed.sort_unstable();
    all.sort_unstable();
    assert_eq!(listed, all);
}
