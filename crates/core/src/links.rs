//! How a cycle stands to other cycles, and to the worker that it was sent to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    CycleId, Request,
    job::{JobId, Role},
    target::Target,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// The repository that it works on, or its folder outside one.
    pub project: Option<PathBuf>,
    /// The cycle whose agent dispatched it.
    pub parent: Option<CycleId>,
    /// The cycle whose conversation it goes on with.
    pub continues: Option<CycleId>,
    pub retries: Option<CycleId>,
    /// The job that it is a step of.
    pub job: Option<JobId>,
    pub role: Option<Role>,
    /// It continues a parent with its child's receipt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub woken: bool,
    /// Another client runs it, and `spine wire tap` only listens.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tapped: bool,
    /// Spine made this task, for a folder of its own, so no project's table applies.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outside_projects: bool,
    /// The [`Target`] that it was sent to.
    pub on: Option<String>,
    /// What was asked of the worker, less the prompt. Until one takes it, the cycle's spec is only a forecast.
    pub request: Option<Box<Request>>,
}

impl Links {
    /// The host or label that it was sent to.
    pub fn sent_to(&self) -> Option<&str> {
        self.on.as_deref().map(|on| Target::parse(on).name)
    }

    /// The cycle on whose behalf this one runs, and whose budget and cancellation cover it.
    pub fn owner(&self) -> Option<CycleId> {
        if self.woken { self.continues } else { self.parent }
    }
}
