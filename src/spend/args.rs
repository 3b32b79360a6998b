//! Their command lines.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use spine_core::kinds::Scope;
use spine_ledger::report::Grouping;

use crate::args::parse;

#[derive(Subcommand)]
pub enum Command {
    /// Report what was spent: lately, as a rate, and by day, model, agent or project
    Cost(CostArgs),
    /// Read Claude Code's and Codex's logs, OTLP/JSON files and Spine's own exports
    Import(ImportArgs),
    /// Find events by the words in them
    Search(SearchArgs),
    /// Run a read-only query on the views `cycles`, `llm_calls` and `tool_calls`
    Sql(SqlArgs),
    /// Record usage, a heartbeat or an event of your own
    Emit(EmitArgs),
    /// Show models' prices, or refresh the price list
    Prices(PricesArgs),
    /// Serve the pages, the API and OTLP, and run the queue, schedules and bots
    Serve(ServeArgs),
    /// Make, list or revoke the server's access tokens
    Token(TokenArgs),
}

#[derive(Args)]
pub struct CostArgs {
    /// day, week, month, model, agent, project, host, requester or cycle; repeat to combine [default: day]
    #[arg(long, value_name = "GROUP", value_delimiter = ',', value_parser = parse::<Grouping>)]
    pub by: Vec<Grouping>,
    /// From this time on: 2026-01-24, 2026-01, 2026-01-24T09:30, today, or an age such as 7d
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Up to this time; a day or a month is included whole
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// The time zone that days are counted in, such as America/Los_Angeles [default: this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub tz: Option<String>,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Show every row of a long table
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct ImportArgs {
    /// Files or folders, recognised by content; `-` is standard input [default: the agents' own folders]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Keep importing what is added, until Ctrl-C
    #[arg(long)]
    pub watch: bool,
    /// Send the logs to this `spine serve`, with the token in SPINE_TOKEN, and keep no copy here
    #[arg(long, value_name = "URL")]
    pub to: Option<String>,
}

#[derive(Args)]
pub struct SearchArgs {
    /// Words that must all occur; those in double quotes must be adjacent
    #[arg(required = true)]
    pub text: Vec<String>,
    /// Only this cycle's events
    #[arg(long, value_name = "ID")]
    pub cycle: Option<String>,
    /// Show this many
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    pub limit: usize,
}

#[derive(Args)]
pub struct SqlArgs {
    /// One SELECT in SQLite's dialect, or `-` to read it from standard input
    pub query: String,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

#[derive(Args)]
pub struct EmitArgs {
    /// `llm.reported`, `heartbeat`, or a dotted name of your own
    pub kind: String,
    /// An object, or `-` to read it from standard input
    #[arg(value_name = "JSON")]
    pub data: Option<String>,
    /// When it happened: 2026-01-24T09:30, a day's start such as 2026-01-24, or an age such as 2h [default: now]
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Record it only once, however often it is sent with this id
    #[arg(long)]
    pub id: Option<String>,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct PricesArgs {
    #[command(subcommand)]
    pub command: Option<PricesCommand>,
    /// The models [default: those that have been used]
    #[arg(value_name = "MODEL")]
    pub models: Vec<String>,
    /// A service tier, such as priority, flex or batch
    #[arg(long)]
    pub tier: Option<String>,
}

#[derive(Subcommand)]
pub enum PricesCommand {
    /// Fetch the latest price list, and price every call again
    #[command(alias = "refresh")]
    Update {
        /// A file or URL in the format of genai-prices [default: that project's latest]
        #[arg(value_name = "SOURCE")]
        source: Option<String>,
    },
}

#[derive(Args)]
pub struct ServeArgs {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420")]
    pub listen: String,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct TokenArgs {
    #[command(subcommand)]
    pub command: Option<TokenCommand>,
    #[command(flatten)]
    pub new: NewToken,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token and print it, once; `spine token` alone does the same
    New(NewToken),
    /// List the tokens' names and scopes
    List,
    /// Make a token stop working, at once
    Revoke { name: String },
}

#[derive(Args)]
pub struct NewToken {
    /// Who will use it; what they send is recorded under this name
    pub name: Option<String>,
    /// ingest, read, dispatch or owner
    #[arg(long, default_value = "ingest", value_parser = parse::<Scope>)]
    pub scope: Scope,
}
