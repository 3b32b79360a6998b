//! Waiting until jobs have stopped, or can go no further without a person.

use std::{
    collections::HashSet,
    thread,
    time::{Duration, Instant},
};

use spine_core::{
    Event, Result, Seq, TraceId,
    job::{JobId, JobStatus},
    job_receipt::JobReceipt,
    kinds::{
        ApprovalRequested, Command, CycleFinished, JobCommand, JobMerging, JobPublished, JobState, JobStep,
        QuestionAsked,
    },
    waiting::WaitKind,
};
use spine_cycles::jobs;
use spine_dispatch::start_dispatcher::if_work_is_unowned;
use spine_timeline::{
    Query,
    offline::{RETRY_TIME, none_if_offline},
};

use crate::app::App;

const POLL: Duration = Duration::from_millis(20);
const RECOVERY_INTERVAL: Duration = Duration::from_millis(500);
const NEWS: &[&str] = &[
    JobStep::KIND,
    JobMerging::KIND,
    JobPublished::KIND,
    JobState::KIND,
    JobCommand::KIND,
    CycleFinished::KIND,
    QuestionAsked::KIND,
    ApprovalRequested::KIND,
];

/// Whether nothing more will happen to it until a person acts.
pub fn is_at_rest(app: &App, job: &JobReceipt) -> Result<bool> {
    let Some(why) = &job.waiting_for else { return Ok(job.status.has_stopped()) };
    // A question stays open for a moment after its job has been told to stop.
    let is_ending =
        |(_, order): (usize, &JobCommand)| matches!(order.command, Command::Cancel | Command::Discard);
    if jobs::job(&app.timeline, job.id)?.open_commands().any(is_ending) {
        return Ok(false);
    }
    Ok(match (why.kind, why.cycle) {
        (WaitKind::Job, Some(earlier)) => {
            let earlier = app.job(earlier.trace().into())?;
            if earlier.status.has_stopped() {
                earlier.status == JobStatus::Ready && !job.after.is_empty()
            } else {
                is_at_rest(app, &earlier)?
            }
        }
        (WaitKind::Branch, _) => !spine_jobs::head_has_moved(app, job.id),
        _ => why.needs_a_person(),
    })
}

pub struct JobWait<'a> {
    pub app: &'a App,
    pub jobs: &'a [JobId],
    /// Events after this one are told.
    pub after: Seq,
    /// Also tell every event of their cycles.
    pub with_cycles: bool,
}

impl<'a> JobWait<'a> {
    /// It tells nothing that has already happened.
    pub fn new(app: &'a App, jobs: &'a [JobId]) -> Result<Self> {
        Ok(Self { app, jobs, after: app.timeline.head()?, with_cycles: false })
    }

    /// False if `go_on` said to stop first. It outlasts a database's outage.
    pub fn until_at_rest(
        mut self,
        mut go_on: impl FnMut() -> bool,
        mut tell: impl FnMut(&Event),
    ) -> Result<bool> {
        let (mut resting, mut recovered) = (0, None::<Instant>);
        loop {
            let is_due = recovered.is_none_or(|when| when.elapsed() > RECOVERY_INTERVAL);
            if is_due && self.app.may_start_dispatcher {
                if_work_is_unowned(self.app).ok();
            }
            if is_due {
                recovered = Some(Instant::now());
            }
            match none_if_offline(self.look(&mut resting, is_due, &mut tell))? {
                Some(true) => return Ok(true),
                _ if !go_on() => return Ok(false),
                Some(false) => thread::sleep(POLL),
                None => thread::sleep(RETRY_TIME),
            }
        }
    }

    /// `resting` counts the jobs that were at rest when last seen, so that a long batch is not read whole each time.
    fn look(&mut self, resting: &mut usize, is_due: bool, tell: &mut impl FnMut(&Event)) -> Result<bool> {
        if !self.tell_news(tell)? && !is_due {
            return Ok(false);
        }
        let from_the_start = *resting == 0;
        while let Some(id) = self.jobs.get(*resting) {
            if !is_at_rest(self.app, &self.app.job(*id)?)? {
                return Ok(false);
            }
            *resting += 1;
        }
        // A later job's merge may have set an earlier one going again.
        if !from_the_start {
            *resting = 0;
            return self.look(resting, true, tell);
        }
        self.tell_news(tell).map(|_| true)
    }

    fn tell_news(&mut self, tell: &mut impl FnMut(&Event)) -> Result<bool> {
        let (timeline, after, head) = (&self.app.timeline, self.after, self.app.timeline.head()?);
        if head <= after {
            return Ok(false);
        }
        let (news, mut events) = (Query { after, until: Some(head), ..Query::default() }, Vec::new());
        let mut traces = HashSet::<TraceId>::from_iter(self.jobs.iter().map(|id| id.trace()));
        if self.with_cycles {
            for id in self.jobs {
                traces.extend(jobs::job(timeline, *id)?.steps.iter().map(|step| step.cycle.trace()));
            }
            for trace in &traces {
                events.extend(timeline.read(&Query { trace: Some(*trace), ..news.clone() })?);
            }
        } else {
            events = timeline.read(&news.kinds(NEWS))?;
        }
        events.sort_by_key(|event| event.seq);
        events
            .iter()
            .filter(|event| event.trace_id.is_some_and(|trace| traces.contains(&trace)))
            .for_each(tell);
        self.after = head;
        Ok(events.iter().any(|event| NEWS.contains(&event.kind.as_str())))
    }
}

/// The job's receipt once it is at rest, or as it stands after `limit`.
pub fn for_job(app: &App, id: JobId, limit: Duration) -> Result<JobReceipt> {
    let started = Instant::now();
    JobWait::new(app, &[id])?.until_at_rest(|| started.elapsed() < limit, |_| {})?;
    app.job(id)
}
