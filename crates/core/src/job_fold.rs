//! A job, as a fold over the events on its trace.

use std::path::Path;

use crate::{
    CycleId, Event, Payload, Time,
    job::{JobId, JobStatus, Role},
    kinds::{
        Command, JobCommand, JobExamined, JobMerging, JobPublished, JobQueued, JobState, JobStep, MergeOrder,
    },
};

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub queued_at: Time,
    pub queued: JobQueued,
    pub steps: Vec<JobStep>,
    pub examined: Vec<JobExamined>,
    pub intents: Vec<JobMerging>,
    pub published: Option<JobPublished>,
    pub commands: Vec<JobCommand>,
    /// The last state that was recorded, unless a step has begun since.
    state: Option<(Time, JobState)>,
    /// How many of the commands were carried out when it last stopped.
    obeyed: usize,
    /// How many states have been recorded.
    pub states: usize,
    /// How often it has stopped with something new to say, and what that last was.
    pub stops: usize,
    last_stop: Option<(usize, JobStatus, Option<String>)>,
}

impl Job {
    pub fn new(id: JobId, queued_at: Time, queued: JobQueued) -> Self {
        let adopted = |cycle: &CycleId| JobStep {
            cycle: *cycle,
            role: Role::Implement,
            attempt: 0,
            commands: 0,
            lost: 0,
            feedback: None,
        };
        let (examined, intents, published, commands, state, obeyed, states) = Default::default();
        let steps = queued.adopts.iter().map(adopted).collect();
        Self {
            id,
            queued_at,
            queued,
            steps,
            examined,
            intents,
            published,
            commands,
            state,
            obeyed,
            states,
            stops: 0,
            last_stop: None,
        }
    }

    /// `events` are in commit order, with their blobs in place. `None` if none of them queues a job.
    pub fn of(events: &[Event]) -> Option<Self> {
        let first = events.iter().find(|event| event.kind == JobQueued::KIND)?;
        let Payload::JobQueued(queued) = first.payload()? else { return None };
        let mut job = Self::new(first.trace_id?.into(), first.at, queued);
        for event in events {
            if let Some(payload) = event.payload() {
                job.apply(event.at, payload);
            }
        }
        Some(job)
    }

    pub fn apply(&mut self, at: Time, payload: Payload) {
        if self.state.as_ref().is_some_and(|(_, state)| state.status.is_closed()) {
            return;
        }
        match payload {
            Payload::JobAssigned(claim) => self.queued = claim.queued,
            Payload::JobStep(step) => {
                self.steps.push(step);
                self.state = None;
            }
            Payload::JobExamined(examined) => self.examined.push(examined),
            Payload::JobMerging(intent) => self.intents.push(intent),
            Payload::JobPublished(published) => self.published = Some(published),
            Payload::JobCommand(command) => {
                if let Command::Merge(MergeOrder { into: Some(into), .. }) = &command.command {
                    self.queued.options.into = Some(into.clone());
                }
                self.commands.push(command);
            }
            Payload::JobState(state) => {
                if state.is_idle() {
                    self.obeyed = state.commands.min(self.commands.len());
                    let stop = Some((self.steps.len(), state.status, state.error.clone()));
                    self.stops += usize::from(stop != self.last_stop);
                    self.last_stop = stop;
                }
                self.states += 1;
                self.state = Some((at, state));
            }
            _ => {}
        }
    }

    /// Where it stands and since when, unless a step or a command has come since.
    pub fn state(&self) -> Option<(Time, &JobState)> {
        let (at, state) = self.state.as_ref()?;
        (state.status.is_closed() || state.commands == self.commands.len()).then_some((*at, state))
    }

    /// Whether only a command makes it go on.
    pub fn is_idle(&self) -> bool {
        self.state().is_some_and(|(_, state)| state.is_idle())
    }

    /// A cycle's question or pause does not show here. The job's receipt has those.
    pub fn status(&self) -> JobStatus {
        match self.state() {
            Some((_, state)) => state.status,
            None if self.steps.is_empty() => JobStatus::Queued,
            None => JobStatus::Running,
        }
    }

    /// The commands that it has yet to finish with, each with its place among all of them.
    pub fn open_commands(&self) -> impl DoubleEndedIterator<Item = (usize, &JobCommand)> {
        self.commands.iter().enumerate().skip(self.obeyed)
    }

    /// A person's order to merge. On a forge it stands while the pull request waits, until changes are asked for.
    pub fn merge_order(&self) -> Option<(&MergeOrder, &str)> {
        let since = if self.queued.opens_pull_request() { 0 } else { self.obeyed };
        let last = self.commands[since..].iter().rfind(|order| order.command != Command::Refresh)?;
        if let Command::Merge(order) = &last.command { Some((order, &last.by)) } else { None }
    }

    pub fn examination(&self, cycle: CycleId) -> Option<&JobExamined> {
        self.examined.iter().find(|examined| examined.cycle == cycle)
    }

    /// Empty until a host has taken the job.
    pub fn repository(&self) -> &Path {
        self.queued.repository.as_deref().unwrap_or(Path::new(""))
    }

    /// Whether it was sent to a worker, and none has taken it.
    pub fn awaits_worker(&self) -> bool {
        self.queued.on.is_some() && self.queued.repository.is_none()
    }
}
