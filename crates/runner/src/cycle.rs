//! One cycle, from its request to its outcome.

use std::sync::atomic::AtomicBool;

use spine_agents::{Agent, Driver, Job};
use spine_core::{
    CycleId, CycleSpec, Error, Fact, Reason, Result, Sandbox,
    fold::Record,
    kinds::{CycleQueued, CycleStarted, MessageSent, Purpose, WorkspaceChanged},
    text::{counted, one_line},
};
use spine_timeline::now;

use crate::{
    Host, checks,
    recorder::Recorder,
    run_folder::RunFolder,
    session::Session,
    stop::Stop,
    watch::Watch,
    workspace::{self, Workspace},
};

pub(crate) fn new_id() -> CycleId {
    ulid::Ulid::generate().into()
}

/// A recorded cycle that this process is to run.
pub struct Cycle<'a> {
    host: &'a Host,
    record: Record,
    agent: Agent,
    job: Job,
    driver: Box<dyn Driver>,
    folder: RunFolder,
}

impl Host {
    /// Checks the request against the installed agent and records it. A request that is refused leaves no trace.
    pub fn dispatch(&self, spec: CycleSpec, requested_by: &str) -> Result<Cycle<'_>> {
        let (id, agent) = (new_id(), self.agent(&spec.agent)?);
        workspace::check_possible(&spec.settings.cwd, spec.commit)?;
        self.ledger.admit(&self.timeline, &spec.agent, requested_by)?;
        let folder = RunFolder::create(&self.home, id)?;
        let queued = CycleQueued { spec, host: self.name.clone(), requested_by: requested_by.to_owned() };
        let record = Record::new(id, now(), queued);
        let prepare = || {
            let job = self.job(id, &record.queued.spec, &agent)?;
            let driver = agent.drive(job.clone())?;
            self.timeline.claim(Fact::once(id, "", record.queued_at, &record.queued.clone().into()))?;
            Ok((job, driver))
        };
        match prepare() {
            Ok((job, driver)) => Ok(Cycle { host: self, record, agent, job, driver, folder }),
            Err(error) => {
                folder.remove();
                Err(error)
            }
        }
    }

    pub(crate) fn job(&self, cycle: CycleId, spec: &CycleSpec, agent: &Agent) -> Result<Job> {
        let shield = self.home.shield(&spec.settings, &agent.program)?;
        Ok(Job { cycle, settings: spec.settings.clone(), params: spec.params.clone(), resume: None, shield })
    }
}

impl Cycle<'_> {
    pub fn id(&self) -> CycleId {
        self.record.id
    }

    /// Runs the cycle to its outcome. Setting `interrupted` cancels it. An error means that the outcome could
    /// not be recorded; the next command then closes the cycle as lost.
    pub fn run(mut self, interrupted: &AtomicBool) -> Result<()> {
        let (host, spec) = (self.host, self.record.queued.spec.clone());
        let mut recorder = Recorder::new(&host.timeline, self.record.clone());
        let mut watch = Watch::new(host, self.id(), &spec, interrupted);
        recorder.record(CycleStarted { host: host.name.clone(), pid: std::process::id() });
        let outcome =
            recorder.flush().map_err(Stop::from).and_then(|()| self.work(&spec, &mut recorder, &mut watch));
        recorder.finish(outcome).map_err(|error| {
            let message = format!(
                "cycle {} was stopped, and its outcome could not be recorded: {}",
                self.id().short(),
                error.message
            );
            Error { message, ..error }
        })?;
        self.folder.remove();
        Ok(())
    }

    fn work(
        &mut self,
        spec: &CycleSpec,
        recorder: &mut Recorder<'_>,
        watch: &mut Watch<'_>,
    ) -> Result<(), Stop> {
        let (host, lock) = (self.host, self.folder.keeper_lock());
        let mut workspace =
            Workspace::snapshot(&self.folder.path, &spec.settings, &host.home, self.driver.placeholders())?;
        workspace.warnings.drain(..).for_each(|warning| recorder.warn(warning));
        let mut opening = MessageSent { purpose: Purpose::Prompt, text: spec.prompt.clone() };
        let mut round = 0;
        let changed = loop {
            let worked =
                Session::run(host, &spec.settings, self.driver.as_mut(), recorder, watch, &lock, opening);
            let changed = workspace.changes().inspect(|changed| recorder.record(changed.clone()));
            let changed = worked.and(changed.map_err(Stop::from))?;
            let failed = checks::run(spec, round, self.driver.as_ref(), recorder, watch, &lock);
            workspace.remove_placeholders();
            let failed = failed?;
            let Some(first) = failed.first() else { break changed };
            if round == spec.fix {
                return Err(
                    checks::failure(first, &self.job, &host.timeline.redactor().text(&first.output)).into()
                );
            }
            round += 1;
            workspace.overlook_recent()?;
            opening = MessageSent { purpose: Purpose::Fix, text: checks::feedback(&failed) };
            self.driver = self
                .agent
                .drive(Job { resume: recorder.record.work.session_id.clone(), ..self.job.clone() })?;
        };
        let denied = recorder.record.work.tools.denied;
        if spec.checks.is_empty() && denied > 0 && changed.changes.is_empty() {
            return Err(blocked(spec, denied));
        }
        if spec.commit {
            self.commit(&mut workspace, changed, recorder)?;
        }
        Ok(())
    }

    fn commit(
        &self,
        workspace: &mut Workspace,
        mut changed: WorkspaceChanged,
        recorder: &mut Recorder<'_>,
    ) -> Result<()> {
        let prompt = self.host.timeline.redactor().text(&self.record.queued.spec.prompt);
        let subject =
            one_line(prompt.trim().lines().next().unwrap_or_default().trim_start_matches(['#', ' ']), 72);
        let commit = workspace.commit(&format!("{subject}\n\nSpine-Cycle: {}\n", self.id()));
        workspace.warnings.drain(..).for_each(|warning| recorder.warn(warning));
        if let Some(commit) = commit? {
            changed.changes.commits.push(commit);
            recorder.record(changed);
        }
        Ok(())
    }
}

fn blocked(spec: &CycleSpec, denied: u64) -> Stop {
    let next_step = match spec.settings.sandbox {
        Sandbox::ReadOnly => "If it should write, use --sandbox workspace-write.",
        _ => {
            "`spine follow --errors` shows what was denied. --network, --add-dir and --approvals allow more."
        }
    };
    let message =
        format!("the agent ended its turn with {} denied and nothing changed", counted(denied, "tool call"));
    Reason::Blocked.because(message, next_step).into()
}
