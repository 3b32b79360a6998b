//! How a waiting cycle stands to the limits on its agents.

use serde::{Deserialize, Serialize};
use spine_core::{Time, fold::Record};
use spine_runner::{Machine, holds::Hold};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub agent: String,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderWait {
    /// The agents that may run it, best first. Empty if it has only its own.
    pub candidates: Vec<Candidate>,
    /// From then on, it tries whatever is known.
    pub gives_up_at: Option<Time>,
}

impl ProviderWait {
    pub(crate) fn of(
        machine: &Machine,
        record: &Record,
        agents: &[String],
        gives_up_at: Option<Time>,
    ) -> Self {
        let spec = &record.queued.spec;
        let candidate = |agent: &String| {
            let usual = machine.agents.get(agent).and_then(|config| config.model.clone());
            Candidate {
                agent: agent.clone(),
                model: if *agent == spec.agent { spec.settings.model.clone() } else { usual },
            }
        };
        Self { candidates: agents.iter().map(candidate).collect(), gives_up_at }
    }

    /// The first that is free, or else the one that will be first.
    pub(crate) fn choose(&self, holds: &[Hold]) -> Option<&Candidate> {
        self.candidates.iter().min_by_key(|candidate| {
            longest(holds, &candidate.agent, candidate.model.as_deref()).map(|hold| hold.until)
        })
    }
}

pub(crate) fn longest<'h>(holds: &'h [Hold], agent: &str, model: Option<&str>) -> Option<&'h Hold> {
    holds.iter().filter(|hold| hold.covers(agent, model)).max_by_key(|hold| hold.until)
}
