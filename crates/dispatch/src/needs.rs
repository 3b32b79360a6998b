//! What a cycle must have to itself, or must have room in, while it runs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spine_core::{Approvals, CycleId, Result, Sandbox, fold::Record};
use spine_cycles::family;
use spine_timeline::Timeline;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    /// The repository or folder that it writes in. `None` if it writes nowhere.
    pub folder: Option<PathBuf>,
    /// That folder is a worktree, which is no part of the folders above it.
    pub in_worktree: bool,
    pub conversation: Option<String>,
    pub agent: String,
    /// The model that it asks for. A limit may be on that alone.
    #[serde(default)]
    pub model: Option<String>,
    pub parent: Option<CycleId>,
    /// Its parent, and every cycle on whose behalf it runs.
    pub ancestors: Vec<CycleId>,
    /// It holds its folder, and no place.
    #[serde(skip)]
    pub paused: bool,
}

impl Needs {
    pub fn of(timeline: &Timeline, record: &Record) -> Result<Self> {
        let (spec, parent) = (&record.queued.spec, record.queued.links.parent);
        let settings = &spec.settings;
        // Checks run under workspace-write, whatever the agent's level.
        let writes = settings.sandbox != Sandbox::ReadOnly
            || spec.has_checks()
            || (settings.approvals == Approvals::Allow && spec.driver.approvals_lift_sandbox());
        let folder = match &spec.worktree {
            _ if !writes => None,
            Some(worktree) => Some(worktree.path.clone()),
            None => Some(spine_workspace::root_of(&settings.cwd)?),
        };
        let owners = family::ancestors(timeline, record)?.into_iter().map(|ancestor| ancestor.id);
        Ok(Self {
            folder,
            in_worktree: spec.worktree.is_some(),
            conversation: family::conversation(timeline, record)?,
            agent: spec.agent.clone(),
            model: settings.model.clone(),
            paused: false,
            parent,
            ancestors: owners.filter(|owner| Some(*owner) != parent).chain(parent).collect(),
        })
    }
}
