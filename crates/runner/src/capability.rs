//! The right of a running cycle's agent to dispatch and control its own children, through Spine's MCP server.

use std::fs;

use spine_core::{Context, CycleId, Error, Result, job::JobId};
use spine_cycles::{family, has_finished, record};
use spine_process::{Launch, program};
use spine_timeline::{Access, Timeline};
use ulid::Ulid;

use crate::{home::Home, run_folder::RunFolder};

/// The variable that gives `spine mcp` its capability.
pub const VARIABLE: &str = "SPINE_CAPABILITY";
/// Only the token's hash is kept, and only while the cycle runs.
const HASH_FILE: &str = "capability";
/// How the MCP server reaches a shared timeline. The agent starts it, so it can be told nothing secret through its
/// environment or arguments. A sandbox hides the cycle's folder.
const ACCESS_FILE: &str = "access.json";
/// Exists once the MCP server has started.
const CONNECTED_FILE: &str = "mcp-connected";

#[derive(Clone)]
pub struct Capability {
    pub cycle: CycleId,
    token: String,
}

/// Issues a capability, and gives the command that serves it.
pub(crate) fn mcp_server(home: &Home, timeline: &Timeline, folder: &RunFolder) -> Result<Launch> {
    let token = format!("{}.{}{}", folder.id, Ulid::generate(), Ulid::generate());
    let write = |name: &str, bytes: &[u8]| {
        fs::write(folder.path.join(name), bytes).context("cannot write a capability")
    };
    write(HASH_FILE, blake3::hash(token.as_bytes()).as_bytes())?;
    if timeline.shared().is_some() {
        write(
            ACCESS_FILE,
            &serde_json::to_vec(timeline.access()).context("cannot encode the database's URL")?,
        )?;
    }
    let paths = home.arguments().map(|path| path.to_string_lossy().into_owned());
    let mut launch =
        Launch::new(program::installed(), ["mcp".to_owned(), "--home".to_owned()].into_iter().chain(paths));
    launch.env.insert(VARIABLE.to_owned(), token);
    Ok(launch)
}

pub(crate) fn was_used(folder: &RunFolder) -> bool {
    folder.path.join(CONNECTED_FILE).exists()
}

impl Capability {
    /// The timeline that the token's cycle is on.
    pub fn access(home: &Home, token: &str) -> Access {
        let file = cycle_of(token).and_then(|id| fs::read(home.run_folder(id).join(ACCESS_FILE)).ok());
        file.and_then(|file| serde_json::from_slice(&file).ok()).unwrap_or_default()
    }

    /// For the MCP server as it starts. It also tells the runner that its agent has the tools.
    pub fn connect(home: &Home, timeline: &Timeline, token: &str) -> Result<Self> {
        let capability = Self { cycle: cycle_of(token).ok_or_else(invalid)?, token: token.to_owned() };
        capability.check(home, timeline)?;
        // Without it, the receipt only has a needless warning.
        fs::write(home.run_folder(capability.cycle).join(CONNECTED_FILE), "").ok();
        Ok(capability)
    }

    /// Fails once its cycle has finished.
    pub fn check(&self, home: &Home, timeline: &Timeline) -> Result<()> {
        let known = fs::read(home.run_folder(self.cycle).join(HASH_FILE));
        let fits = known.is_ok_and(|hash| blake3::hash(self.token.as_bytes()) == *hash);
        if fits && !has_finished(timeline, self.cycle)? { Ok(()) } else { Err(invalid()) }
    }

    /// Refuses a cycle that does not descend from the holder's conversation.
    pub fn check_reach(&self, home: &Home, timeline: &Timeline, id: CycleId) -> Result<()> {
        self.check_among(home, timeline, id, || {
            Ok(family::ancestors(timeline, &record(timeline, id)?)?.iter().map(|up| up.id).collect())
        })
    }

    pub fn check_reach_of_job(&self, home: &Home, timeline: &Timeline, id: JobId) -> Result<()> {
        self.check_among(home, timeline, id.as_cycle(), || {
            let Some(parent) = spine_cycles::jobs::job(timeline, id)?.queued.parent else {
                return Ok(Vec::new());
            };
            Ok(family::ancestors(timeline, &record(timeline, parent)?)?
                .iter()
                .map(|up| up.id)
                .chain([parent])
                .collect())
        })
    }

    fn check_among(
        &self,
        home: &Home,
        timeline: &Timeline,
        id: CycleId,
        ancestors: impl FnOnce() -> Result<Vec<CycleId>>,
    ) -> Result<()> {
        self.check(home, timeline)?;
        let (holder, ancestors) = (record(timeline, self.cycle)?, ancestors()?);
        let earlier = family::chain(timeline, &holder, |record| record.queued.links.continues)?;
        if earlier.iter().chain([&holder]).any(|own| ancestors.contains(&own.id)) {
            return Ok(());
        }
        Err(Error::new(format!("cycle {id} is not one of yours"))
            .hint("You can reach only the cycles that you dispatched, and their children."))
    }
}

fn cycle_of(token: &str) -> Option<CycleId> {
    token.split_once('.')?.0.parse().ok()
}

fn invalid() -> Error {
    Error::new("this capability is not valid, or its cycle has finished")
        .hint("A runner gives one to an agent that may delegate.")
}
