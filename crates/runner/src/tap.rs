//! Records another client's turns with Codex as cycles.

use std::collections::HashMap;

use serde_json::Value;
use spine_agents::{
    Agent, Step,
    codex::tap::{Tap, Turn},
    wire::Finding,
};
use spine_core::{
    CycleSpec, Fact, Links, Reason, Request, Result,
    fold::Record,
    kinds::{CycleQueued, CycleStarted, MessageSent, Purpose},
    time::Limit,
};
use spine_timeline::{now, offline::NO_RETRY};
use spine_workspace::{Workspace, root_of};

use crate::{
    machine::Machine,
    outcome::{blocked, conclude},
    prepare::excluded_folders,
    recorder::Recorder,
    run_folder::RunFolder,
    stop::Stop,
};

struct Open<'a> {
    recorder: Recorder<'a>,
    folder: RunFolder,
    workspace: Option<Workspace>,
}

pub struct Tapped<'a> {
    machine: &'a Machine,
    agent: Agent,
    by: String,
    tap: Tap,
    /// The cycle of each conversation that is in a turn.
    open: HashMap<String, Open<'a>>,
}

impl<'a> Tapped<'a> {
    pub fn new(machine: &'a Machine, agent: Agent, tap: Tap, by: String) -> Self {
        Self { machine, agent, by, tap, open: HashMap::new() }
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
        for open in self.open.values_mut() {
            open.recorder.flush_due()?;
        }
        Ok(())
    }

    /// Codex has gone, and with it any turn that was under way.
    pub fn close(mut self) -> Result<()> {
        for open in self.open.values_mut() {
            open.recorder.usage_complete = false;
        }
        let exited = Reason::AgentExited
            .because("Codex ended in mid-turn", "Its client may have closed the connection.");
        for thread in self.open.keys().cloned().collect::<Vec<_>>() {
            self.end(&thread, Err(exited.clone().into()))?;
        }
        Ok(())
    }

    fn begin(&mut self, turn: Turn) -> Result<()> {
        let (machine, id) = (self.machine, self.machine.new_cycle_id());
        let folder = RunFolder::create(&machine.home, &machine.timeline, id)?;
        let excluded = excluded_folders(&machine.home, &self.agent);
        let workspace = Workspace::snapshot(&folder.path, &turn.settings, &excluded, &[])
            .and_then(|mut workspace| workspace.agent_starts().map(|()| workspace));
        let links = Links { project: root_of(&turn.settings.cwd).ok(), tapped: true, ..Links::default() };
        let (prompt, none) = (turn.prompt.clone(), Some(Limit(None)));
        let request = Request { prompt, timeout: none, idle_timeout: none, ..Request::default() };
        let spec = request.into_spec(self.agent.name.clone(), self.agent.driver, None)?;
        let spec = CycleSpec { settings: turn.settings, ..spec };
        let record = Record::new(
            id,
            now(),
            CycleQueued { spec, links, host: machine.name.clone(), requested_by: self.by.clone() },
        );
        machine.timeline.claim(Fact::once(id, "", record.queued_at, &record.queued.clone().into()))?;
        let mut recorder = Recorder::new(&machine.timeline, record, &folder);
        recorder.record(CycleStarted { host: machine.name.clone(), pid: std::process::id(), base: None });
        recorder.record(turn.configured);
        recorder.record(MessageSent { purpose: Purpose::Prompt, text: turn.prompt });
        for finding in turn.findings {
            recorder.warn(format!("{}. {}", finding.message, finding.hints.join(" ")));
        }
        let workspace = workspace
            .inspect_err(|error| recorder.warn(format!("its changes are not listed: {}", error.message)))
            .ok();
        self.open.insert(turn.thread, Open { recorder, folder, workspace });
        Ok(())
    }

    fn end(&mut self, thread: &str, outcome: Result<(), Stop>) -> Result<()> {
        let Some(Open { mut recorder, folder, workspace }) = self.open.remove(thread) else { return Ok(()) };
        match workspace.map(|mut workspace| workspace.changes()).transpose() {
            Ok(Some(changed)) => recorder.record(changed),
            Ok(None) => {}
            Err(error) => recorder.warn(format!("its changes are not listed: {}", error.message)),
        }
        let outcome = outcome.and_then(|()| blocked(&mut recorder));
        conclude(&self.machine.timeline, recorder, outcome, &NO_RETRY).map(|()| folder.remove())
    }
}
