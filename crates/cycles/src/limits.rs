//! Each agent's usage windows and past limits, as its cycles reported them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{
    CycleId, Payload, Result, Time,
    kinds::{ProviderFailed, ProviderUsage},
    provider::{Cause, UsageWindow},
    time::rough,
};
use spine_timeline::{Query, Timeline};

/// How many of the newest events of each kind are read.
const MAX_EVENTS: usize = 500;
const MAX_HITS: usize = 20;

/// A log-in belongs to one agent on one host.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct AgentLimits {
    pub agent: String,
    pub host: String,
    /// Set while a usage limit that it met has not reset.
    pub limited_until: Option<Time>,
    pub windows: Vec<UsageWindow>,
    /// When it last reported its windows.
    pub reported_at: Option<Time>,
    /// The latest times that its provider stopped it, newest first.
    pub hits: Vec<Hit>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "LimitHit")]
pub struct Hit {
    pub at: Time,
    pub cause: Cause,
    pub until: Option<Time>,
    pub cycle: Option<CycleId>,
    pub message: String,
}

impl AgentLimits {
    /// `5h: 82%, resets in 40m`, for each window.
    pub fn window_texts(&self, now: Time) -> Vec<String> {
        let text = |UsageWindow { name, used_percent, resets_at }: &UsageWindow| match resets_at {
            Some(reset) if *reset <= now => format!("{name}: has reset"),
            Some(reset) => format!("{name}: {used_percent}%, resets in {}", rough(reset.since(now))),
            None => format!("{name}: {used_percent}%"),
        };
        self.windows.iter().map(text).collect()
    }
}

pub fn limits(timeline: &Timeline, now: Time) -> Result<Vec<AgentLimits>> {
    let mut events = Vec::new();
    for kind in [ProviderFailed::KIND, ProviderUsage::KIND] {
        events.extend(timeline.read(&Query::default().kinds(&[kind]).newest(MAX_EVENTS))?);
    }
    // A script may emit these kinds, and its events have no trace.
    events.retain(|event| event.trace_id.is_some());
    events.sort_by_key(|event| event.seq);
    let mut all = BTreeMap::<(String, String), AgentLimits>::new();
    for event in events {
        match event.payload() {
            Some(Payload::ProviderUsage(ProviderUsage { agent, host, windows })) => {
                let limits = all.entry((agent, host)).or_default();
                if windows.is_empty() {
                    limits.limited_until = None;
                    limits.windows.retain(|window| window.used_percent < 100);
                } else {
                    (limits.windows, limits.reported_at) = (windows, Some(event.at));
                }
            }
            Some(Payload::ProviderFailed(ProviderFailed { agent, host, fault, message, .. }))
                if fault.is_agents_own() =>
            {
                let limits = all.entry((agent, host)).or_default();
                limits.limited_until = fault.until.or(limits.limited_until).filter(|until| *until > now);
                limits.hits.insert(
                    0,
                    Hit {
                        at: event.at,
                        cause: fault.cause,
                        until: fault.until,
                        cycle: event.cycle(),
                        message,
                    },
                );
                limits.hits.truncate(MAX_HITS);
            }
            _ => {}
        }
    }
    Ok(all.into_iter().map(|((agent, host), limits)| AgentLimits { agent, host, ..limits }).collect())
}
