//! The options of `run`, `continue` and `retry`.

use std::path::PathBuf;

use clap::Args;
use spine_core::{
    Approvals, Request, Sandbox, Usd, grade::Grade, kinds::Destination, spec::Param, time::Limit,
};

use crate::cli::input::parse;

#[derive(Args)]
pub struct CycleOptions {
    /// The agent, by its name in the config [default: codex]
    #[arg(long, short, value_name = "NAME", action = clap::ArgAction::Set)]
    pub agent: Vec<String>,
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

    /// Do not commit, although the project or the earlier cycle does
    #[arg(long, conflicts_with = "commit")]
    pub no_commit: bool,

    /// The message of its commit [default: the task's title or first sentence]
    #[arg(long, value_name = "TEXT")]
    pub message: Option<String>,
    /// Work on a new branch in a worktree of its own, and commit the result there
    #[arg(long)]
    pub worktree: bool,

    /// Work in the folder itself, although the project or the earlier cycle has a worktree
    #[arg(long, conflicts_with_all = ["worktree", "from"])]
    pub no_worktree: bool,
    /// Work in a worktree that starts from this revision, or from this cycle's work once it has completed
    #[arg(long, value_name = "ID|REV")]
    pub from: Option<String>,

    /// Start once this cycle has completed, and fail if it does not; it can be repeated
    #[arg(long, value_name = "ID")]
    pub after: Vec<String>,

    /// A name to find the cycle by later; it can be repeated
    #[arg(long = "label", value_name = "NAME")]
    pub labels: Vec<String>,

    /// Return at once, and leave the cycle running
    #[arg(long, short)]
    pub detach: bool,
    /// A shell command or URL that gets the receipt as JSON
    #[arg(long, value_name = "TARGET")]
    pub on_finish: Vec<String>,
    /// Show its progress and its answer in a chat, through `spine serve`
    #[arg(long, value_name = "BOT[:CHAT[:TOPIC]]")]
    pub notify: Option<Destination>,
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

    /// Also run the checks on the old code, which the grades `tested` and `proved` need
    #[arg(long, help_heading = "Evidence")]
    pub prove: bool,
    /// Fail below this grade: passed, tested or proved
    #[arg(long, value_name = "GRADE", value_parser = parse::<Grade>, help_heading = "Evidence")]
    pub require: Option<Grade>,
    /// Tell the agent that it may give up or ask, and not force the checks to pass
    #[arg(long, help_heading = "Evidence")]
    pub may_decline: bool,
    #[command(flatten)]
    pub guards: GuardOptions,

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
    /// Wait up to this long for a usage limit to reset or an outage to end, and then go on
    #[arg(long, value_name = "TIME", value_parser = parse::<Limit>, help_heading = "Limits")]
    pub wait_for_provider: Option<Limit>,
    /// Hand the task and the work so far to this agent if the provider fails; it can be repeated
    #[arg(long, value_name = "AGENT", help_heading = "Limits")]
    pub fallback: Vec<String>,
}

#[derive(Args)]
pub struct GuardOptions {
    /// Count these files as part of the checks too; it can be repeated
    #[arg(long, value_name = "GLOB", help_heading = "Evidence")]
    pub guard: Vec<String>,
    /// The change is meant to edit these tests or settings; it can be repeated
    #[arg(long, value_name = "GLOB", help_heading = "Evidence")]
    pub unguard: Vec<String>,
    /// A shell command that must pass, and that no agent is shown; it can be repeated
    #[arg(long = "hidden-check", value_name = "CMD", help_heading = "Evidence")]
    pub hidden_checks: Vec<String>,
    /// A folder that is laid over the tree for the hidden checks alone
    #[arg(long, value_name = "DIR", help_heading = "Evidence")]
    pub hidden_files: Option<PathBuf>,
}

impl CycleOptions {
    pub fn into_request(self, prompt: String, someone_is_there: bool) -> Request {
        Request {
            prompt,
            agent: self.agent.into_iter().next(),
            cwd: self.cwd,
            model: self.model,
            effort: self.effort,
            sandbox: self.sandbox,
            approvals: self.approvals,
            attended: !self.detach && someone_is_there,
            network: switch(self.network, false),
            add_dirs: if self.add_dirs.is_empty() { None } else { Some(self.add_dirs) },
            checks: self.checks,
            trust_checks: self.trust_checks,
            fix: self.fix,
            timeout: self.timeout,
            idle_timeout: self.idle_timeout,
            budget_usd: self.budget,
            params: self.params,
            commit: switch(self.commit, self.no_commit),
            message: self.message,
            worktree: switch(self.worktree, self.no_worktree),
            on_finish: self.on_finish,
            on: self.on,
            after: self.after,
            from: self.from,
            labels: self.labels,
            prove: self.prove,
            require: self.require,
            may_decline: self.may_decline,
            wait_for_provider: self.wait_for_provider,
            fallback: self.fallback,
            guard: self.guards.guard,
            unguard: self.guards.unguard,
            hidden_checks: self.guards.hidden_checks,
            hidden_files: self.guards.hidden_files,
        }
    }
}

/// `None` leaves it to the config.
pub fn switch(on: bool, off: bool) -> Option<bool> {
    if on || off { Some(on) } else { None }
}
