//! Tries an agent and its sandbox without calling a model or recording anything.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use spine_agents::{Driver, Job, Step, Steps};
use spine_core::{Error, Payload, Request, Result, Sandbox, fold::Record, text::last_line};

use crate::{
    Host,
    compare::compare,
    dispatch::Crew,
    process::{Heard, Kept},
    run_folder::RunFolder,
    session::TICK,
};

const PATIENCE: Duration = Duration::from_secs(30);

/// What an agent showed when it was opened.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub enforced_by: Option<String>,
}

impl Host {
    /// Takes an agent through a cycle's opening steps in `cwd`, up to the point where it would get the prompt.
    pub fn probe(&self, agent: &str, sandbox: Sandbox, cwd: &Path) -> Result<Probe> {
        let (name, cwd) = (Some(agent.to_owned()), Some(cwd.to_owned()));
        // Only a driver that confines the whole process needs the network, and a probe uses none.
        let network = Some(self.agent(agent)?.driver == spine_core::DriverKind::Acp);
        let request = Request {
            prompt: "probe".into(),
            agent: name,
            sandbox: Some(sandbox),
            network,
            cwd,
            ..Request::default()
        };
        let task = self.resolve(request, "probe")?;
        let folder = RunFolder::create(self, task.id)?;
        let probe = self
            .crew(&Record::new(task.id, spine_timeline::now(), task.queued), &folder)
            .and_then(|Crew { job, mut driver, .. }| open(driver.as_mut(), &folder, &job));
        folder.remove();
        probe
    }
}

fn open(driver: &mut dyn Driver, folder: &RunFolder, job: &Job) -> Result<Probe> {
    let mut process = Kept::agent(driver.launch(), &folder.keeper_lock())?;
    let (mut probe, mut steps, started) = (Probe::default(), Steps::default(), Instant::now());
    driver.open(&mut steps).map_err(|failure| failure.error)?;
    while started.elapsed() < PATIENCE {
        for step in steps.0.drain(..) {
            match step {
                Step::Send(message) => process.send(&message),
                Step::Record(Payload::AgentConfigured(agent)) => {
                    compare(&job.settings, &agent.effective).map_err(|failure| failure.error)?;
                    (probe.provider, probe.model) = (agent.provider, agent.effective.model);
                }
                Step::Record(Payload::SandboxProbed(sandbox)) => probe.enforced_by = sandbox.enforced_by,
                Step::Ready => return Ok(probe),
                _ => {}
            }
        }
        match process.hear(TICK) {
            Heard::Line(line) => {
                if let Ok(message) = serde_json::from_slice(&line) {
                    driver.receive(message, &mut steps).map_err(|failure| failure.error)?;
                }
            }
            Heard::Closed => {
                let ended = process.stop();
                return Err(Error::new(format!("the agent ended before it was ready ({ended})"))
                    .hint(last_line(&ended.output)));
            }
            Heard::Overlong(_) | Heard::Nothing => {}
        }
    }
    Err(Error::new(format!("the agent did not answer `{}`", driver.awaiting().unwrap_or("at all")))
        .hint("Check that its `command` starts the right program."))
}
