//! Telegram's limits for one chat: a message a second, and in a group 20 a minute. Edits count too.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use spine_core::kinds::ChatId;

use crate::bot::LONGEST_PAUSE;

const GAP: Duration = Duration::from_millis(1050);
const MINUTE: Duration = Duration::from_secs(61);
const GROUP_LIMIT: usize = 20;
/// Progress takes at most half of what is allowed, so that an answer seldom waits.
const GROUP_PROGRESS_GAP: Duration = Duration::from_secs(6);
const DIRECT_PROGRESS_GAP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Pace {
    /// The latest calls, oldest first.
    calls: VecDeque<Instant>,
    paused_until: Option<Instant>,
    setback: Duration,
}

impl Pace {
    /// Whether a call may be made now. One that only shows progress waits longer.
    pub fn allows(&self, chat: ChatId, only_progress: bool, now: Instant) -> bool {
        let gap = match (only_progress, chat.is_direct()) {
            (false, _) => GAP,
            (true, true) => DIRECT_PROGRESS_GAP,
            (true, false) => GROUP_PROGRESS_GAP,
        };
        let full = !chat.is_direct()
            && self.calls.len() >= GROUP_LIMIT
            && self.calls.front().is_some_and(|first| now < *first + MINUTE);
        !full
            && self.paused_until.is_none_or(|until| now >= until)
            && self.calls.back().is_none_or(|last| now >= *last + gap)
    }

    pub fn called(&mut self, now: Instant) {
        self.calls.push_back(now);
        self.calls.drain(..self.calls.len().saturating_sub(GROUP_LIMIT));
        self.setback = Duration::ZERO;
    }

    pub fn pause(&mut self, now: Instant, length: Duration) {
        self.paused_until = Some(now + length);
    }

    /// Pauses for longer each time, until a call gets through.
    pub fn back_off(&mut self, now: Instant) {
        self.setback = (2 * self.setback).clamp(GAP, LONGEST_PAUSE);
        self.pause(now, self.setback);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_eager_sender_keeps_within_a_groups_limits() {
        for (only_progress, expected) in [(false, 20), (true, 10)] {
            let (mut pace, start, mut calls) = (Pace::default(), Instant::now(), Vec::new());
            for now in (0..3000).map(|tick| start + Duration::from_millis(100 * tick)) {
                if pace.allows(ChatId(-5), only_progress, now) {
                    pace.called(now);
                    calls.push(now);
                }
            }
            let in_a_minute = |from: &Instant| {
                calls.iter().filter(|call| (*from..*from + Duration::from_secs(60)).contains(call)).count()
            };
            assert_eq!(calls.iter().map(in_a_minute).max(), Some(expected));
            assert!(calls.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(1)));
        }
    }
}
