//! Commands that an agent has left running at the end of its turn, to be woken when they end. A build is worth waiting for,
//! and a server is not, and only the agent knows which it is.

use std::time::{Duration, Instant};

use spine_core::{text::some_of, time::brief};

/// After this long, the agent is asked.
const ASKING_TIME: Duration = Duration::from_secs(120);

pub(crate) enum Verdict {
    Wait,
    Ask(String),
    /// With the receipt's warning.
    Stop(String),
}

#[derive(Default)]
pub(crate) struct Background {
    /// When it began to wait for these commands, and how long it will.
    waiting: Option<(Vec<String>, Instant, Duration)>,
    was_asked: bool,
}

impl Background {
    /// `patience` is how long a wait that began now could last.
    pub fn judge(&mut self, commands: Vec<String>, now: Instant, patience: Duration) -> Verdict {
        self.waiting.take_if(|(known, ..)| *known != commands);
        let (commands, since, patience) = self.waiting.get_or_insert((commands, now, patience));
        let (waited, names) = (now.duration_since(*since), some_of(commands));
        if waited >= *patience {
            return Verdict::Stop(format!(
                "{names} still ran in the background {} after the agent's turn, and was stopped, so the agent never saw its result; \
                 if it needed longer, raise --idle-timeout and --timeout",
                brief(waited)
            ));
        }
        if waited < ASKING_TIME || std::mem::replace(&mut self.was_asked, true) {
            return Verdict::Wait;
        }
        Verdict::Ask(format!(
            "Still running in the background: {names}. If you need its result, end your turn, and you will be woken. \
             If you do not, as with a server, stop it and give your final report."
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_is_asked_once_and_each_new_command_gets_the_whole_time() {
        let (mut background, start) = (Background::default(), Instant::now());
        let looks = [
            ("build", 0),
            ("build", 119),
            ("build", 120),
            ("build", 599),
            ("serve", 600),
            ("serve", 1199),
            ("serve", 1200),
        ];
        let verdicts = looks.map(|(command, second)| {
            match background.judge(
                vec![command.into()],
                start + Duration::from_secs(second),
                Duration::from_secs(600),
            ) {
                Verdict::Wait => '.',
                Verdict::Ask(_) => '?',
                Verdict::Stop(_) => '!',
            }
        });
        assert_eq!(String::from_iter(verdicts), "..?...!");
    }
}
