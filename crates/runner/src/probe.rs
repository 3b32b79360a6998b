//! Tries an agent and its sandbox without calling a model or recording anything.

use std::time::{Duration, Instant};

use spine_agents::{Driver, Invocation, Step, Steps};
use spine_core::{Error, Payload, Result, fold::Record, text::last_line};
use spine_process::{Output, Supervised, TICK};

use crate::{compare::compare, machine::Machine, prepare::PreparedAgent, run_folder::RunFolder};

const PATIENCE: Duration = Duration::from_secs(30);

/// What an agent showed when it was opened.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub enforced_by: Option<String>,
}

/// Takes an agent through a cycle's opening steps, up to the point where it would get the prompt.
pub fn probe(machine: &Machine, record: &Record) -> Result<Probe> {
    let folder = RunFolder::create(&machine.home, &machine.timeline, record.id)?;
    let probe = PreparedAgent::new(machine, record, &folder)
        .and_then(|mut agent| open(agent.driver.as_mut(), &folder, &agent.invocation));
    folder.remove();
    probe
}

fn open(driver: &mut dyn Driver, folder: &RunFolder, invocation: &Invocation) -> Result<Probe> {
    let mut process = Supervised::agent(driver.launch(), &folder.keeper_lock())?;
    let (mut probe, mut steps, started) = (Probe::default(), Steps::default(), Instant::now());
    driver.open(&mut steps).map_err(|failure| failure.error)?;
    while started.elapsed() < PATIENCE {
        for step in steps.0.drain(..) {
            match step {
                Step::Send(message) => process.send(&message),
                Step::Record(Payload::AgentConfigured(agent)) => {
                    compare(&invocation.settings, &agent.effective, driver.model_aliases())
                        .map_err(|failure| failure.error)?;
                    (probe.provider, probe.model) = (agent.provider, agent.effective.model);
                }
                Step::Record(Payload::SandboxProbed(sandbox)) => probe.enforced_by = sandbox.enforced_by,
                Step::Ready => return Ok(probe),
                _ => {}
            }
        }
        match process.next_output(TICK) {
            Output::Line(line) => {
                if let Ok(message) = serde_json::from_slice(&line) {
                    driver.receive(message, &mut steps).map_err(|failure| failure.error)?;
                }
            }
            Output::Closed => {
                let ended = process.stop();
                return Err(Error::new(format!("the agent ended before it was ready ({ended})"))
                    .hint(last_line(&ended.output)));
            }
            Output::Overlong(_) | Output::Nothing => {}
        }
    }
    Err(Error::new(format!("the agent did not answer `{}`", driver.awaiting().unwrap_or("at all")))
        .hint("Check that its `command` starts the right program."))
}
