//! The command line.

use std::{path::PathBuf, str::FromStr};

use clap::{Args, Parser, Subcommand};
use spine_core::{Approvals, Error, Sandbox, Usd, spec::Param, time::Limit};

/// Dispatch tasks to coding agents and get a true receipt.
///
/// Exit status: 0 for success, 1 for a bad result, 2 for a request that could not be carried out.
#[derive(Parser)]
#[command(name = "spine", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON: one document, or one per line for `events` and `follow`
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Give an agent a task, watch it work, and get the receipt
    Run(Box<RunArgs>),
    /// Go on with a finished cycle's conversation, as a new cycle
    Continue(Box<ContinueArgs>),
    /// Run a finished cycle's task afresh; options change its settings
    Retry(Box<RetryArgs>),
    /// Watch a cycle until it finishes, and get the receipt
    Wait(WaitArgs),
    /// Say something to the agent of a running cycle
    Steer {
        /// An id, a unique prefix or suffix of one, or `last`
        id: String,
        text: String,
    },
    /// Allow what a waiting cycle asks for
    Approve(DecideArgs),
    /// Refuse what a waiting cycle asks for; its turn goes on
    Deny(DecideArgs),
    /// Stop a cycle and its children
    Cancel {
        /// An id, a unique prefix or suffix of one, or `last`
        id: String,
    },
    /// Print a cycle's receipt
    Show(ShowArgs),
    /// List cycles, newest first
    List(ListArgs),
    /// Print what a cycle changed, or compare two cycles
    Diff(DiffArgs),
    /// Print stored events
    Events(EventsArgs),
    /// Watch one cycle from its start, or everything from now on
    Follow(FollowArgs),
    #[command(flatten)]
    Spend(crate::spend::Command),
    #[command(flatten)]
    Routine(crate::routine::Command),
    /// Check whether an agent could delete the fleet's data for good
    Audit(crate::audit::AuditArgs),
    /// Keep the ten-register wiki
    Wiki(crate::wiki::WikiArgs),
    /// Check messages against the installed agent's own schema
    #[command(subcommand)]
    Wire(WireCommand),
    /// Run the cycles that are sent to this machine, within its config's [worker] table
    Worker,
    /// Set up, back up, restore, copy, verify and prune the timeline
    #[command(subcommand)]
    Db(crate::db::Command),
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
        command: Option<AgentsCommand>,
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

#[derive(Args)]
pub struct RunArgs {
    /// The task, or `-` to read it from standard input
    pub prompt: Option<String>,
    /// Read the task from a file
    #[arg(long, short, value_name = "SPEC.md", conflicts_with = "prompt")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub options: CycleOptions,
}

#[derive(Args)]
pub struct ContinueArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    pub id: String,
    /// What to say next, or `-` to read it from standard input
    pub text: String,
    #[command(flatten)]
    pub options: CycleOptions,
}

#[derive(Args)]
pub struct RetryArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    pub id: String,
    #[command(flatten)]
    pub options: CycleOptions,
}

#[derive(Args)]
pub struct WaitArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    #[arg(default_value = "last")]
    pub id: String,
    /// Give up waiting after this long; the cycle goes on
    #[arg(long, value_name = "TIME", value_parser = parse::<Limit>)]
    pub timeout: Option<Limit>,
    /// Print only the receipt
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct DecideArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    pub id: String,
    /// Which request, by its `approval_id`; without it, the only one that is waiting
    #[arg(long, value_name = "ID")]
    pub approval: Option<String>,
}

#[derive(Args)]
pub struct CycleOptions {
    /// The agent, by its name in the config [default: codex]
    #[arg(long, short, value_name = "NAME")]
    pub agent: Option<String>,
    /// The folder to work in [default: this one]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Run it on the worker with this name or label; folders are then that machine's
    #[arg(long, value_name = "HOST_OR_LABEL")]
    pub on: Option<String>,
    /// The model [default: the agent's own]
    #[arg(long, short)]
    pub model: Option<String>,
    /// The reasoning effort, in the agent's words, such as low or high
    #[arg(long)]
    pub effort: Option<String>,
    /// Commit the agent's changes if the cycle completes
    #[arg(long)]
    pub commit: bool,
    /// Work on a new branch in a worktree of its own, and commit the result there
    #[arg(long)]
    pub worktree: bool,
    /// Return at once, and leave the cycle running
    #[arg(long, short)]
    pub detach: bool,
    /// A shell command or URL that gets the receipt as JSON
    #[arg(long, value_name = "TARGET")]
    pub on_finish: Vec<String>,
    /// Show its progress and its answer in a chat, through `spine serve`
    #[arg(long, value_name = "BOT[:CHAT[:TOPIC]]")]
    pub notify: Option<spine_core::kinds::Destination>,
    /// Add a raw field to one of the driver's messages; it is checked first
    #[arg(long = "param", value_name = "METHOD:KEY=JSON", value_parser = parse::<Param>)]
    pub params: Vec<Param>,
    /// Print only the receipt
    #[arg(long, short)]
    pub quiet: bool,

    /// A shell command that must pass; checks decide the outcome
    #[arg(long = "check", short, value_name = "CMD", help_heading = "Checks")]
    pub checks: Vec<String>,
    /// Hand failing checks back to the agent, up to N times
    #[arg(long, value_name = "N", help_heading = "Checks")]
    pub fix: Option<u32>,
    /// Run checks outside the sandbox, although they run code that the agent edited
    #[arg(long, help_heading = "Checks")]
    pub trust_checks: bool,

    /// read-only, workspace-write or danger-full-access [default: workspace-write]
    #[arg(long, value_name = "LEVEL", value_parser = parse::<Sandbox>, help_heading = "Sandbox")]
    pub sandbox: Option<Sandbox>,
    /// When the agent asks to go beyond its sandbox: ask, allow or deny [default: ask at a terminal, else deny]
    #[arg(long, value_name = "POLICY", value_parser = parse::<Approvals>, help_heading = "Sandbox")]
    pub approvals: Option<Approvals>,
    /// Let commands use the network
    #[arg(long, help_heading = "Sandbox")]
    pub network: bool,
    /// Let commands write to this folder too
    #[arg(long = "add-dir", value_name = "DIR", help_heading = "Sandbox")]
    pub add_dirs: Vec<PathBuf>,

    /// Stop after this long, checks included; `none` lifts it [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse::<Limit>, help_heading = "Limits")]
    pub timeout: Option<Limit>,
    /// Stop when the agent has been silent for this long [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse::<Limit>, help_heading = "Limits")]
    pub idle_timeout: Option<Limit>,
    /// Stop once the cycle has cost more than this, at list prices
    #[arg(long, value_name = "USD", value_parser = parse::<Usd>, help_heading = "Limits")]
    pub budget: Option<Usd>,
}

#[derive(Args)]
pub struct ShowArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    #[arg(default_value = "last")]
    pub id: String,
    /// Also print the output of its checks
    #[arg(long)]
    pub checks: bool,
}

#[derive(Args)]
pub struct ListArgs {
    /// Show this many [default: 20, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    /// Show every cycle
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
}

#[derive(Args)]
pub struct DiffArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    #[arg(default_value = "last")]
    pub id: String,
    /// Compare with this cycle's settings and outcome
    pub other: Option<String>,
}

#[derive(Args)]
pub struct EventsArgs {
    /// Only this cycle's events
    #[arg(long, value_name = "ID")]
    pub cycle: Option<String>,
    /// Only kinds that start with this, such as `tool.`
    #[arg(long, value_name = "PREFIX")]
    pub kind: Option<String>,
    /// Only events with a higher `seq`
    #[arg(long, value_name = "SEQ")]
    pub after: Option<i64>,
    /// Put large values back in place of their previews
    #[arg(long)]
    pub full: bool,
}

#[derive(Args)]
pub struct FollowArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    pub id: Option<String>,
    /// Print every event as JSON
    #[arg(long)]
    pub raw: bool,
    /// Print only failures, denials and warnings
    #[arg(long)]
    pub errors: bool,
}

#[derive(Subcommand)]
pub enum WireCommand {
    /// Exit 1 if the agent would ignore or reject any part of a message
    Check {
        /// The agent, such as codex
        agent: String,
        /// The method, such as thread/start
        method: String,
        /// Its parameters, or `-` to read them from standard input
        #[arg(value_name = "JSON")]
        params: String,
    },
    /// Stand between your own client and Codex: warn of ignored fields, and record each turn
    Tap {
        /// The command, such as `codex app-server`
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum AgentsCommand {
    /// Install the release that Spine is tested with, from npm into Spine's cache
    Install {
        /// The agents, such as codex
        #[arg(required = true)]
        names: Vec<String>,
    },
}

pub fn parse<T: FromStr<Err = Error>>(text: &str) -> Result<T, Error> {
    text.parse()
}
