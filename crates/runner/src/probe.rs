//! Tries an agent and its sandbox without calling a model or recording anything.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use spine_agents::{Driver, Job, Step, Steps};
use spine_core::{Error, Payload, Result, Sandbox, text::last_line};

use crate::{
    Host, Request,
    compare::compare,
    cycle::new_id,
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
        let spec = self.resolve(Request {
            prompt: "probe".into(),
            agent: name,
            sandbox: Some(sandbox),
            cwd,
            ..Request::default()
        })?;
        let (id, agent) = (new_id(), self.agent(agent)?);
        let folder = RunFolder::create(&self.home, id)?;
        let job = self.job(id, &spec, &agent)?;
        let mut driver = agent.drive(job.clone())?;
        let mut process = Kept::agent(driver.launch(), &folder.keeper_lock())?;
        let probe = open(driver.as_mut(), &mut process, &job);
        process.stop();
        folder.remove();
        probe
    }
}

fn open(driver: &mut dyn Driver, process: &mut Kept, job: &Job) -> Result<Probe> {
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
