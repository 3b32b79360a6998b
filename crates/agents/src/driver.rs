//! What the runner needs from every driver.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::Value;
use spine_core::{CycleId, Failure, Payload, Result, Settings, provider::UsageWindow, spec::Param};
use spine_process::{Launch, ProtectedPaths};

use crate::questions::{Asked, Reply};

/// The name under which an agent knows Spine's MCP server.
pub const MCP_NAME: &str = "spine";

/// How long a command may report in after its turn has ended. One that is still running then is stopped.
pub const STRAGGLERS: Duration = Duration::from_secs(5);

/// One run of an agent's process.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub cycle: CycleId,
    pub settings: Settings,
    pub params: Vec<Param>,
    /// The conversation to go on with.
    pub resume: Option<String>,
    pub protected: ProtectedPaths,
    /// 0, then one more for each fix.
    pub round: u32,
    /// How many runners the cycle had before this one.
    pub resumptions: u32,
    pub instructions: Option<String>,
    /// The JSON schema of its last message, for an agent that can be held to one.
    pub answer_schema: Option<Value>,
    /// Spine's MCP server, for an agent that may delegate.
    pub mcp: Option<Launch>,
    /// A throwaway folder in the temporary one, where its commands keep package caches.
    pub package_cache: Option<PathBuf>,
    /// A folder for the driver's own files, hidden from sandboxed commands.
    pub scratch: PathBuf,
}

/// Something that the runner must do, in order.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a step lives only until the runner has taken it")]
pub enum Step {
    /// Write this to the agent, as one line.
    Send(Value),
    Record(Payload),
    /// The agent has confirmed its settings and its sandbox works: it may be given the prompt.
    Ready,
    /// The agent no longer wants an answer to this approval.
    Withdrawn(String),
    Ask(Asked),
    /// Its plan's allowances, as they stand now.
    Windows(Vec<UsageWindow>),
    /// The provider failed a subagent, and the turn goes on.
    SubagentFailed {
        name: String,
        failure: Failure,
    },
    /// A model call may have gone unreported.
    Unreported,
    /// The agent and its subagents have stopped working.
    Done(Result<(), Failure>),
}

#[derive(Debug, Default)]
pub struct Steps(pub Vec<Step>);

impl Steps {
    pub fn push(&mut self, step: Step) {
        self.0.push(step);
    }

    pub fn record(&mut self, payload: impl Into<Payload>) {
        self.0.push(Step::Record(payload.into()));
    }
}

/// A state machine over an agent's messages. It never blocks on the agent, so the runner's deadlines hold at
/// every point, the handshake included.
pub trait Driver {
    fn launch(&self) -> Launch;

    /// Opens the conversation. It leads to [`Step::Ready`] or a failure, and costs no tokens.
    fn open(&mut self, steps: &mut Steps) -> Result<(), Failure>;

    fn receive(&mut self, message: Value, steps: &mut Steps) -> Result<(), Failure>;

    /// Called several times a second.
    fn tick(&mut self, now: Instant, steps: &mut Steps) -> Result<(), Failure>;

    /// Starts a turn, or adds to the one under way.
    fn say(&mut self, text: &str, steps: &mut Steps) -> Result<(), Failure>;

    fn answer(&mut self, approval_id: &str, allow: bool, steps: &mut Steps) -> Result<(), Failure>;

    /// Ends a request that came with [`Step::Ask`].
    fn reply(&mut self, _request: &str, _reply: Reply<'_>, _steps: &mut Steps) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether its model has asked to sleep, and still does. A message wakes it.
    fn is_sleeping(&self) -> bool {
        false
    }

    /// Once its turn has ended: the commands whose end will start another.
    fn background_commands(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether a conversation keeps a message that the provider refused to answer.
    fn keeps_refused_messages(&self) -> bool {
        true
    }

    /// Names that it takes for a model, and that are no part of that model's own.
    fn model_aliases(&self) -> &'static [&'static str] {
        &[]
    }

    /// Asks the agent to end its turn. The runner stops its processes either way.
    fn interrupt(&mut self, steps: &mut Steps) -> Result<(), Failure>;

    /// The process is gone: record whatever is still held back.
    fn close(&mut self, steps: &mut Steps);

    /// A request that the agent should have answered at once, and has not.
    fn awaiting(&self) -> Option<&str>;

    /// Names that the agent's sandbox creates, empty, in each writable folder, and leaves behind if it is killed.
    fn placeholders(&self) -> &'static [&'static str];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Login {
    /// How it is logged in.
    Present(String),
    /// What to do about it.
    Absent(String),
}
