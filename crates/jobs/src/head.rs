//! Whether the checks pass on a branch's head. It is found out once for a batch, before anything is paid for.

use std::{fs, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use spine_core::{
    Result, Time,
    text::{last_line, one_line},
    waiting::{WaitKind, WaitingFor},
};
use spine_cycles::jobs;
use spine_dispatch::{job_folder, step::placement};
use spine_process::lock::Lock;
use spine_runner::{Machine, trial::Trial};
use spine_timeline::now;

use crate::{
    driver::{Driver, Flow, Halt},
    wake::Wake,
};

/// A head that is not green is tried again after this long, since the cause may lie outside the repository.
const RECHECK: Duration = Duration::from_secs(600);
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Health {
    Green,
    Red(String),
    CannotRun(String),
}

#[derive(Serialize, Deserialize)]
struct Known {
    health: Health,
    at: Time,
}

fn folder(machine: &Machine) -> PathBuf {
    machine.home.runs().join("heads")
}

/// So that held jobs try their branch again now.
pub(crate) fn forget_results(machine: &Machine) {
    fs::remove_dir_all(folder(machine)).ok();
}

fn health_of(trial: &Trial) -> Health {
    if let Some(failed) = trial.setup.iter().find(|tried| !tried.result.passed) {
        return Health::CannotRun(format!(
            "`{}` fails: {}",
            one_line(&failed.result.command, 100),
            one_line(last_line(&failed.output), 200)
        ));
    }
    match trial.checks.iter().find_map(|tried| Some((tried, tried.hint.as_ref()?))) {
        Some((tried, hint)) => Health::CannotRun(format!(
            "`{}` says: {}. {hint}",
            one_line(&tried.result.command, 100),
            one_line(last_line(&tried.output), 200)
        )),
        None if trial.passed => Health::Green,
        None => Health::Red(trial.evidence().why),
    }
}

impl Driver<'_> {
    /// `None` if the job may start. On a red head only the first of a batch does, since mending that may be its task.
    pub fn await_green_head(&self) -> Result<Option<Flow>, Halt> {
        if self.job.queued.opens_pull_request() {
            self.forge.fetch(self.job).map_err(Halt::Forge)?;
        }
        let head = self.head()?;
        let Some(health) = self.health(&head)? else {
            return Ok(Some(Flow::Sleep(Wake::on_lock(self.branch_file("head")))));
        };
        match (&health, self.job.queued.first) {
            (Health::Green, _) | (Health::Red(_), None) => Ok(None),
            (Health::Red(why), Some(first)) if !jobs::job(&self.machine.timeline, first)?.is_idle() => {
                let message = format!(
                    "the checks fail on {} ({why}), and job {} may mend that",
                    self.job.queued.branch(),
                    first.short()
                );
                let why =
                    WaitingFor { cycle: Some(first.as_cycle()), ..WaitingFor::new(WaitKind::Job, message) };
                self.wait(why, Wake { traces: vec![first.as_cycle()], ..self.until_moved(&head) }).map(Some)
            }
            _ => self.hold(&head, &health).map(Some),
        }
    }

    /// Waits for a person to mend the branch.
    pub fn hold(&self, head: &str, health: &Health) -> Result<Flow, Halt> {
        let branch = self.job.queued.branch();
        let message = match health {
            Health::Green => return Ok(Flow::Again),
            Health::Red(why) => format!("the checks fail on {branch} itself: {why}"),
            Health::CannotRun(why) => format!("the checks cannot run on {branch}: {why}"),
        };
        self.wait(WaitingFor::new(WaitKind::Branch, message), self.until_moved(head))
    }

    fn until_moved(&self, head: &str) -> Wake {
        Wake {
            head: Some((self.job.repository().to_owned(), self.job.queued.head_ref(), head.to_owned())),
            ..Wake::after(RECHECK)
        }
    }

    /// `None` while another job is finding out.
    pub fn health(&self, head: &str) -> Result<Option<Health>, Halt> {
        let (file, queued_at) = (self.result_file(head)?, self.job.queued_at);
        let known = || {
            let Known { health, at } = job_folder::read(&file)?;
            let is_fresh = if health == Health::Green {
                at >= queued_at.minus(RECHECK)
            } else {
                at >= queued_at && now().since(at) < RECHECK
            };
            is_fresh.then_some(health)
        };
        if let Some(health) = known() {
            return Ok(Some(health));
        }
        let Some(_lock) = Lock::attempt(&self.branch_file("head"))? else { return Ok(None) };
        let health = match known() {
            Some(health) => return Ok(Some(health)),
            None => match self.check(head, None)? {
                Ok(trial) => trial.as_ref().map_or(Health::Green, health_of),
                Err(error) => Health::CannotRun(one_line(&error.sentences(), 400)),
            },
        };
        spine_workspace::forget_older(&folder(self.machine), KEPT_FOR);
        self.note_health(head, health.clone())?;
        Ok(Some(health))
    }

    pub fn note_health(&self, commit: &str, health: Health) -> Result<()> {
        job_folder::write_private(&self.result_file(commit)?, &Known { health, at: now() }, true)
    }

    /// Its name covers the commit, and all that decides how the checks run on it.
    fn result_file(&self, commit: &str) -> Result<PathBuf> {
        let request = &self.job.queued.request;
        let placed = placement(self.machine, request, Some(self.job.repository()))?;
        let agent = self.machine.agent_config(&placed.agent)?;
        let access = (request.sandbox, request.network, request.trust_checks, agent.sandbox, agent.network);
        let all =
            format!("{commit} {:?}", (&placed.cwd, &placed.project, &request.checks, &agent.checks, access));
        Ok(folder(self.machine).join(&blake3::hash(all.as_bytes()).to_hex()[..32]))
    }
}
