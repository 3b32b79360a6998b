//! The one way in for front doors: submit, control and read.

use std::{
    env,
    ops::Deref,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use spine_agents::install::{MORE_PACKAGES, PACKAGES};
use spine_core::{CycleId, Error, Receipt, Result, Status, fold::Record, kinds::WorkspaceChanged};
use spine_cycles::workers;
use spine_dispatch::{Submission, Submitted, control, queue::Queue, start_dispatcher};
use spine_ledger::{Ledger, PricingConfig};
use spine_runner::{Home, Machine, worktrees};
use spine_timeline::{Access, Redactor, Timeline};
use spine_workspace::worktree::changes_between;

use crate::config::Config;

/// After the dispatcher has failed to recover a cycle, readers do not start another for this long.
const RECOVERY_PAUSE: Duration = Duration::from_secs(2);

/// This machine, opened with one version of the config.
pub struct App {
    pub machine: Machine,
    pub config: Arc<Config>,
    /// False under an agent, where whatever this process started would be stopped with it.
    pub may_start_dispatcher: bool,
    failed_recovery: Mutex<Option<(Instant, Error)>>,
}

impl Deref for App {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl App {
    pub fn open(home: Home, access: &Access) -> Result<Self> {
        let config = Config::load(&home.config_file)?;
        Self::with_config(home, access, Arc::new(config))
    }

    pub fn with_config(home: Home, access: &Access, config: Arc<Config>) -> Result<Self> {
        spine_process::withhold(config.secret_variables());
        let (home, mut agents) = (home.create()?, config.agents.clone());
        for package in
            PACKAGES.iter().chain(MORE_PACKAGES.iter().filter(|package| package.is_present(&home.cache)))
        {
            agents.entry(package.name.to_owned()).or_default();
        }
        let timeline = Timeline::open_with(&home.data, access, redactor(&config, access))?;
        let role = timeline.shared().and_then(|shared| shared.role.as_ref());
        let name = role.map(|role| role.host.clone()).or_else(|| config.worker.name.clone());
        let name = name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
        let pricing = PricingConfig { prices: config.prices.clone(), budgets: config.budgets.clone() };
        let ledger = Ledger::new(&home.data, pricing);
        let machine = Machine {
            name,
            home,
            timeline,
            ledger,
            cycles: config.cycles.clone(),
            agents,
            projects: config.projects.clone(),
        };
        Ok(Self { machine, config, may_start_dispatcher: true, failed_recovery: Mutex::default() })
    }

    pub fn submit(&self, submission: Submission<'_>) -> Result<Submitted<'_>> {
        self.config.check_destination(submission.notify.as_ref())?;
        spine_dispatch::submit(self, submission)
    }

    /// Asks for a cycle and its children to be stopped.
    pub fn cancel(&self, id: CycleId, by: &str) -> Result<()> {
        control::check_cancellable(self, id)?;
        control::cancel_all(self, &[id], by)
    }

    /// The cycle that a person means by `text`.
    pub fn find(&self, text: &str) -> Result<CycleId> {
        spine_cycles::find(&self.timeline, &self.ledger, text)
    }

    /// As it is recorded, even if its runner is gone.
    pub fn record(&self, id: CycleId) -> Result<Record> {
        spine_cycles::record(&self.timeline, id)
    }

    pub fn receipt(&self, id: CycleId) -> Result<Receipt> {
        self.current(id, spine_cycles::receipt)
    }

    /// With its children and its repeats.
    pub fn full_receipt(&self, id: CycleId) -> Result<Receipt> {
        self.current(id, spine_cycles::full_receipt)
    }

    /// All that a cycle's worktree holds: its own work, and that of the conversation before it.
    pub fn branch_changes(&self, id: CycleId) -> Result<WorkspaceChanged> {
        let (record, short) = (self.record(id)?, id.short());
        let Some(worktree) = &record.queued.spec.worktree else {
            return Err(Error::new(format!("cycle {short} has no branch of its own"))
                .hint(format!("`spine diff {short}` shows its changes.")));
        };
        if record.finished.is_none() || !worktree.repository.exists() {
            return Err(Error::new(format!(
                "cycle {short} has not finished, or its repository is not on this machine"
            ))
            .hint(format!("Ask on {}, once it has finished.", record.queued.host)));
        }
        self.redacted_changes(
            &worktree.repository,
            &worktree.base,
            &worktrees::last_commit(&self.timeline, id)?,
        )
    }

    pub(crate) fn redacted_changes(
        &self,
        repository: &std::path::Path,
        base: &str,
        commit: &str,
    ) -> Result<WorkspaceChanged> {
        let mut changed = changes_between(repository, base, commit)?;
        for text in [&mut changed.patch].into_iter().chain(&mut changed.patch_latin1) {
            *text = self.timeline.redactor().text(text).into_owned();
        }
        Ok(changed)
    }

    /// A cycle whose runner is gone is closed first, so that waiting for it ends.
    pub fn has_finished(&self, id: CycleId) -> Result<bool> {
        let has_finished = || spine_cycles::has_finished(&self.timeline, id);
        Ok(has_finished()? || (self.keep_going(&[id])? && has_finished()?))
    }

    /// Whether it is in this home's queue, or has a run folder here.
    pub fn is_under_way_here(&self, id: CycleId) -> bool {
        self.home.run_folder(id).exists() || Queue::of(&self.home, &self.timeline).holds(id)
    }

    /// Has the dispatcher pick up those of these unfinished cycles that nobody owns. True if there were any.
    pub fn keep_going(&self, unfinished: &[CycleId]) -> Result<bool> {
        if !self.may_start_dispatcher {
            return Ok(false);
        }
        let mut failed = self.failed_recovery.lock().unwrap_or_else(PoisonError::into_inner);
        let unowned = start_dispatcher::unowned_cycles(self, unfinished)?;
        match &*failed {
            _ if unowned.is_empty() => Ok(false),
            Some((when, error)) if when.elapsed() < RECOVERY_PAUSE => Err(error.clone()),
            _ => {
                let picked_up = start_dispatcher::start_and_wait(self, &unowned);
                *failed = picked_up.clone().err().map(|error| (Instant::now(), error));
                picked_up.map(|()| true)
            }
        }
    }

    /// False for a cycle of this host's whose work git shows as merged.
    fn may_await_merge(&self, id: CycleId) -> bool {
        let Ok(record) = self.record(id) else { return true };
        let worktree = record.queued.spec.worktree.as_ref().filter(|_| record.queued.host == self.name);
        worktree.is_none_or(|worktree| worktrees::awaits_merge(worktree, record.work.commit.as_deref()))
    }

    fn current(
        &self,
        id: CycleId,
        read: fn(&Timeline, &Ledger, CycleId) -> Result<Receipt>,
    ) -> Result<Receipt> {
        let mut receipt = read(&self.timeline, &self.ledger, id)?;
        if receipt.status.is_final() {
            receipt.unsettled_children.retain(|child| child.failed || self.may_await_merge(child.id));
            // Git is asked only about a worktree of this home's.
            if let Some(worktree) =
                receipt.worktree.as_ref().filter(|worktree| worktree.path.starts_with(self.home.worktrees()))
                && receipt.host == self.name
            {
                receipt.merge.take_if(|_| !worktrees::awaits_merge(worktree, receipt.commit.as_deref()));
            }
            return Ok(receipt);
        }
        match self.keep_going(&[id]) {
            Ok(true) => receipt = read(&self.timeline, &self.ledger, id)?,
            Ok(false) => {}
            // On a full disk it cannot be closed yet, and must still be readable.
            Err(error) => {
                receipt
                    .warnings
                    .push(format!("its runner is gone, and that cannot be recorded: {}", error.message));
            }
        }
        if !receipt.status.is_final() && !self.is_under_way_here(id) {
            receipt.warnings.extend(workers::warnings(
                &self.timeline,
                &receipt.host,
                receipt.status == Status::Queued,
            )?);
        }
        Ok(receipt)
    }
}

fn redactor(config: &Config, access: &Access) -> Redactor {
    let inherited = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let configured = config.agents.values().flat_map(|agent| agent.env.clone());
    let withheld = spine_process::withheld_values().into_iter().map(|value| ("SECRET".to_owned(), value));
    Redactor::for_variables(inherited.chain(configured).chain(withheld).chain(access.secrets()))
}
