//! An agent's questions: who may answer them, and what the agent is told.

use serde::{Deserialize, Serialize};
use spine_agents::{Asked, Question};
use spine_core::{Approvals, fold::Record, kinds::QuestionAsked};

use crate::{decline, recorder::Recorder};

const USE_JUDGEMENT: &str = "Nobody can answer questions during this task. Use your own judgement, finish the task, and say in your last message what you assumed.";
const PASSED_ON: &str = "Your question has been passed on. Do what does not depend on it, and end your turn. The answer will come in the next message.";
/// An agent that still ends its turn with a question after this many is not told again.
const MAX_TIMES_TOLD: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Policy {
    /// Nobody is there.
    Judge,
    /// A person is, and the agent's process waits for them.
    Wait,
    /// A person will be, perhaps hours later. The cycle pauses.
    Pause,
}

impl Policy {
    pub fn of(recorder: &Recorder<'_>) -> Self {
        let queued = &recorder.record.queued;
        match queued.spec.settings.approvals {
            _ if !recorder.may_record_new_kinds() => Self::Judge,
            _ if queued.links.job.is_some() && queued.spec.grading.may_decline => Self::Pause,
            Approvals::Ask => Self::Wait,
            Approvals::Allow | Approvals::Deny => Self::Judge,
        }
    }

    /// What an agent that will get no answer in this turn is told.
    pub fn instead(self) -> Option<&'static str> {
        match self {
            Self::Judge => Some(USE_JUDGEMENT),
            Self::Wait => None,
            Self::Pause => Some(PASSED_ON),
        }
    }
}

/// Questions that were asked together, and whose answers the agent has yet to get.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Group {
    /// The agent's request, while that is blocked.
    pub request: Option<String>,
    numbers: Vec<usize>,
}

impl Group {
    fn questions<'r>(&self, record: &'r Record) -> impl Iterator<Item = &'r QuestionAsked> {
        record.work.questions.iter().filter(|question| self.numbers.contains(&question.number))
    }

    /// `None` until all are answered.
    pub fn answers(&self, record: &Record) -> Option<Vec<String>> {
        self.questions(record).map(|question| question.answer.clone()).collect()
    }

    pub fn message(&self, record: &Record) -> String {
        let pair = |question: &QuestionAsked| {
            format!(
                "\n\nYou asked: {}\nThe answer: {}",
                question.text,
                question.answer.as_deref().unwrap_or(USE_JUDGEMENT)
            )
        };
        format!(
            "Your questions have been answered. Go on with the task.{}",
            String::from_iter(self.questions(record).map(pair))
        )
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Questions {
    pub groups: Vec<Group>,
    /// It has asked without waiting, and has not been told that no answer is coming in this turn.
    pub is_owed_word: bool,
    times_told: u32,
    /// How many messages the agent had been given when its last one was read for a question.
    read_at_turn: u32,
}

impl Questions {
    pub fn ask(&mut self, recorder: &mut Recorder<'_>, asked: Asked, policy: Policy) {
        let mut numbers = Vec::new();
        for Question { text, options } in asked.questions {
            let number = recorder.record.work.questions.len() + 1;
            recorder.record(QuestionAsked {
                number,
                text,
                options,
                left_to_agent: policy == Policy::Judge,
                ..QuestionAsked::default()
            });
            numbers.push(number);
        }
        self.is_owed_word |= asked.request.is_none() && policy != Policy::Wait;
        match policy {
            Policy::Judge => {}
            Policy::Wait => self.groups.push(Group { request: asked.request, numbers }),
            Policy::Pause => self.groups.push(Group { request: None, numbers }),
        }
    }

    /// The question that a turn ended with, under `--may-decline`. Each turn's is returned once.
    pub fn in_last_message(&mut self, record: &Record) -> Option<Asked> {
        let is_new = std::mem::replace(&mut self.read_at_turn, record.work.turns) < record.work.turns;
        let text = decline::question(record).filter(|_| is_new && self.groups.is_empty())?;
        Some(Asked { request: None, questions: vec![Question { text, options: Vec::new() }] })
    }

    /// For an agent that has stopped working, or is asleep, with a question open.
    pub fn word_for_idle_agent(&mut self, policy: Policy, is_sleeping: bool) -> Option<&'static str> {
        // One that has ended its turn is paused, and needs no word.
        if !std::mem::take(&mut self.is_owed_word)
            || (policy == Policy::Pause && !is_sleeping)
            || self.times_told >= MAX_TIMES_TOLD
        {
            return None;
        }
        self.times_told += 1;
        policy.instead()
    }

    /// The agent's requests are over, so any answer reaches it as a message.
    pub fn unblock(&mut self) {
        for group in &mut self.groups {
            group.request = None;
        }
    }

    /// Whether the cycle must pause until a person has answered.
    pub fn are_awaited(&self, recorder: &Recorder<'_>) -> bool {
        !self.groups.is_empty() && Policy::of(recorder) == Policy::Pause
    }

    pub fn take_answered(&mut self, record: &Record) -> Vec<Group> {
        self.groups.extract_if(.., |group| group.answers(record).is_some()).collect()
    }
}
