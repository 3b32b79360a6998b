//! Records another client's turns with Codex as cycles.

use std::collections::HashMap;

use serde_json::Value;
use spine_agents::{
    Agent, Step,
    codex::tap::{Tap, Turn},
    wire::Finding,
};
use spine_core::{
    CycleSpec, Fact, Links, Reason, Result,
    fold::Record,
    kinds::{CycleQueued, CycleStarted, MessageSent, Purpose},
    time::Limit,
};
use spine_timeline::now;

use crate::{
    Host,
    outage::AT_ONCE,
    outcome::blocked,
    recorder::Recorder,
    run_folder::RunFolder,
    stop::Stop,
    workspace::{self, Workspace},
};

struct Open<'a> {
    recorder: Recorder<'a>,
    folder: RunFolder,
    workspace: Option<Workspace>,
}

pub struct Tapped<'a> {
    host: &'a Host,
    agent: Agent,
    by: String,
    tap: Tap,
    /// The cycle of each conversation that is in a turn.
    open: HashMap<String, Open<'a>>,
}

impl<'a> Tapped<'a> {
    pub fn new(host: &'a Host, agent: Agent, tap: Tap, by: String) -> Self {
        Self { host, agent, by, tap, open: HashMap::new() }
    }

    /// Call this before the message is passed on, so that a turn's snapshot comes before its work.
    pub fn client_says(&mut self, message: &Value) -> (Vec<Finding>, Result<()>) {
        let (findings, turn) = self.tap.client_says(message);
        (findings, turn.map_or(Ok(()), |turn| self.begin(turn)))
    }

    pub fn codex_says(&mut self, message: &Value) -> Result<()> {
        let Some((thread, steps)) = self.tap.codex_says(message) else { return Ok(()) };
        for step in steps.0 {
            let Some(open) = self.open.get_mut(&thread) else { break };
            match step {
                Step::Record(payload) => open.recorder.record(payload),
                Step::Unreported => open.recorder.usage_complete = false,
                Step::Done(outcome) => self.end(&thread, outcome.map_err(Stop::from))?,
                _ => {}
            }
        }
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.open.values_mut().try_for_each(|open| open.recorder.flush_due())
    }

    /// Codex has gone, and with it any turn that was under way.
    pub fn close(mut self) -> Result<()> {
        self.open.values_mut().for_each(|open| open.recorder.usage_complete = false);
        let exited = Reason::AgentExited
            .because("Codex ended in mid-turn", "Its client may have closed the connection.");
        self.open
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .try_for_each(|thread| self.end(thread, Err(exited.clone().into())))
    }

    fn begin(&mut self, turn: Turn) -> Result<()> {
        let (host, id) = (self.host, self.host.new_id());
        let folder = RunFolder::create(host, id)?;
        let workspace = Workspace::snapshot(&folder.path, &turn.settings, &host.not_work(&self.agent), &[]);
        let links =
            Links { project: workspace::root_of(&turn.settings.cwd).ok(), tapped: true, ..Links::default() };
        let spec = CycleSpec {
            agent: self.agent.name.clone(),
            driver: self.agent.driver,
            prompt: turn.prompt.clone(),
            settings: turn.settings,
            params: Vec::new(),
            checks: Vec::new(),
            trust_checks: false,
            fix: 0,
            timeout: Limit(None),
            idle_timeout: Limit(None),
            budget_usd: None,
            commit: false,
            after: Vec::new(),
            from: None,
            worktree: None,
        };
        let record = Record::new(
            id,
            now(),
            CycleQueued { spec, links, host: host.name.clone(), requested_by: self.by.clone() },
        );
        host.timeline.claim(Fact::once(id, "", record.queued_at, &record.queued.clone().into()))?;
        let mut recorder = Recorder::new(&host.timeline, record, &folder);
        recorder.record(CycleStarted { host: host.name.clone(), pid: std::process::id(), base: None });
        recorder.record(turn.configured);
        recorder.record(MessageSent { purpose: Purpose::Prompt, text: turn.prompt });
        turn.findings
            .into_iter()
            .for_each(|finding| recorder.warn(format!("{}. {}", finding.message, finding.hints.join(" "))));
        let workspace = workspace
            .inspect_err(|error| recorder.warn(format!("its changes are not listed: {}", error.message)))
            .ok();
        self.open.insert(turn.thread, Open { recorder, folder, workspace });
        Ok(())
    }

    fn end(&mut self, thread: &str, outcome: Result<(), Stop>) -> Result<()> {
        let Some(Open { mut recorder, folder, workspace }) = self.open.remove(thread) else { return Ok(()) };
        match workspace.map(|mut workspace| workspace.changes()).transpose() {
            Ok(changed) => changed.into_iter().for_each(|changed| recorder.record(changed)),
            Err(error) => recorder.warn(format!("its changes are not listed: {}", error.message)),
        }
        let outcome = outcome.and_then(|()| blocked(&mut recorder));
        self.host.conclude(recorder, outcome, &AT_ONCE).map(|()| self.host.let_go(folder))
    }
}
