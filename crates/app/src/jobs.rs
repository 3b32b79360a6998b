//! Jobs and the inbox, for front doors. A command only asks: [`crate::wait_for_jobs`] waits for what comes of it.

use spine_core::{
    CycleId, Error, Request, Result, job::JobId, job_receipt::JobReceipt, kinds::WorkspaceChanged,
};
use spine_digest::inbox::{self, Item};
use spine_dispatch::start_dispatcher::wake_or_start;
use spine_forge::Forges;
use spine_jobs::{
    Shipment, Shipped,
    control::{self, MergeOptions},
    find::{self, Subject},
};
use spine_timeline::derived::{JobFilter, JobHead};

use crate::{app::App, config::USUAL_URL};

impl App {
    pub fn forges(&self) -> Forges<'_> {
        Forges::new(self)
    }

    /// The job or the cycle that a person means by `text`.
    pub fn subject(&self, text: &str) -> Result<Subject> {
        find::find(self, text)
    }

    /// The job that a cycle is a step of, or that has taken its work over.
    pub fn job_of(&self, cycle: CycleId) -> Result<Option<JobId>> {
        find::job_of(self, cycle)
    }

    pub fn job(&self, id: JobId) -> Result<JobReceipt> {
        spine_jobs::receipt(self, id)
    }

    /// Newest first.
    pub fn job_ids(&self) -> Result<Vec<JobId>> {
        Ok(self.ledger.jobs(&self.timeline, JobFilter::All)?.into_iter().rev().map(|job| job.id).collect())
    }

    /// Those that are neither closed nor retried, oldest first.
    pub fn open_jobs(&self) -> Result<Vec<JobHead>> {
        self.ledger.jobs(&self.timeline, JobFilter::Open)
    }

    pub fn ship(&self, shipment: Shipment<'_>) -> Result<Vec<Shipped>> {
        self.config.check_destination(shipment.notify.as_ref())?;
        spine_jobs::ship(self, &self.forges(), shipment)
    }

    /// Returns the job that does it, which for a plain cycle is a new one.
    pub fn merge(&self, subject: Subject, options: MergeOptions, by: &str) -> Result<JobId> {
        self.woken(control::merge(self, subject, options, by))
    }

    pub fn discard(&self, subject: Subject, by: &str) -> Result<JobId> {
        self.woken(control::discard(self, subject, by))
    }

    /// Asks a job's builder for changes, or adds to a plan that waits.
    pub fn revise(&self, id: JobId, text: &str, by: &str) -> Result<()> {
        self.woken(control::revise(self, id, text, by))
    }

    /// Lets a job build from its plan, or from `spec` in its place; or lets it push a change to CI workflows.
    pub fn approve_job(&self, id: JobId, spec: Option<String>, by: &str) -> Result<()> {
        self.woken(control::approve(self, id, spec, by))
    }

    pub fn cancel_job(&self, id: JobId, by: &str) -> Result<()> {
        self.woken(control::cancel(self, id, by))
    }

    /// Returns the same job if it can go on where it stopped, or else a new one.
    pub fn retry_job(&self, id: JobId, changes: Request, by: &str) -> Result<JobId> {
        spine_jobs::retry(self, &self.forges(), id, changes, by)
    }

    fn woken<T>(&self, given: Result<T>) -> Result<T> {
        let given = given?;
        if self.may_start_dispatcher { wake_or_start(self).map(|()| given) } else { Ok(given) }
    }

    /// The cycle that an answer, an approval or a steer is for.
    pub fn cycle_at_work(&self, subject: Subject) -> Result<CycleId> {
        let job = match subject {
            Subject::Cycle(id) => return Ok(id),
            Subject::Job(id) => self.job(id)?,
        };
        let unfinished =
            Vec::from_iter(job.cycles.iter().filter(|cycle| !cycle.status.is_final()).map(|cycle| cycle.id));
        match (job.asking, &unfinished[..]) {
            (Some(id), _) | (None, &[id]) => Ok(id),
            (None, []) => Err(Error::new(format!(
                "no agent of job {} is at work: it is {}",
                job.id.short(),
                job.status
            ))
            .hint(format!(
                "`spine continue {} TEXT` sends one that has stopped back to its builder.",
                job.id.short()
            ))),
            (None, _) => Err(Error::new(format!("job {} has several cycles at work", job.id.short()))
                .hint(format!("Name one from `spine show {}`.", job.id.short()))),
        }
    }

    /// A job's whole change, or only what it changed in `guarded` files.
    pub fn job_changes(&self, job: &JobReceipt, guarded: bool) -> Result<WorkspaceChanged> {
        let Some(chosen) = job.attempts.iter().find(|attempt| attempt.chosen) else {
            return Ok(WorkspaceChanged::default());
        };
        match (&job.project, &job.base, &job.commit) {
            _ if guarded => spine_cycles::guarded_changes(&self.timeline, chosen.cycle),
            (Some(repository), Some(base), Some(commit)) if repository.exists() => {
                self.redacted_changes(repository, base, commit)
            }
            // Its repository is on another machine, and the timeline has a change that one cycle made.
            (.., Some(_))
                if job
                    .cycles
                    .iter()
                    .filter(|cycle| cycle.attempt == chosen.number && cycle.role.builds())
                    .count()
                    > 1 =>
            {
                Err(Error::new(format!("the repository of job {} is on {}", job.id.short(), job.host))
                    .hint("Ask there, or read each of its cycles' changes."))
            }
            _ => Ok(spine_cycles::changes(&self.timeline, chosen.cycle)?.unwrap_or_default()),
        }
    }

    /// What waits for a person, most pressing first.
    pub fn inbox(&self) -> Result<Vec<Item>> {
        inbox::inbox(self, &self.config.digest_setup(USUAL_URL))
    }

    /// Takes an item off the inbox, by its `id`.
    pub fn dismiss(&self, id: &str, by: &str) -> Result<()> {
        inbox::dismiss(self, id, by)
    }
}
