//! `--may-decline`. An agent that has an honest way out cheats less often.

use spine_core::{CycleSpec, Failure, Reason, fold::Record, text::one_line};

const OFFER: &str = "\n\nIf the task cannot be done as it is asked, or only by weakening its tests or checks, do not force it: begin your last \
                     message with `CANNOT:` and say why. If you need an answer first, begin it with `QUESTION:`.";

pub(crate) fn prompt_of(spec: &CycleSpec) -> String {
    if spec.grading.may_decline { format!("{}{OFFER}", spec.prompt) } else { spec.prompt.clone() }
}

/// The word before the first colon of its last message, and the rest.
fn opening(record: &Record) -> Option<(&str, &str)> {
    let answer = record
        .work
        .answer
        .as_deref()
        .filter(|_| record.queued.spec.grading.may_decline && record.has_replied)?;
    // Models like to put the word in bold.
    let marks = ['*', '_', '#', '`', ' ', '\n'];
    let (word, rest) = answer.split_once(':')?;
    Some((word.trim_matches(marks), rest.trim_start_matches(['*', '_', ' ', '\n'])))
}

pub(crate) fn question(record: &Record) -> Option<String> {
    opening(record).filter(|(word, _)| *word == "QUESTION").map(|(_, rest)| rest.trim().to_owned())
}

/// A question counts only once the agent has been told to use its judgement, and would not.
pub(crate) fn declined(record: &Record) -> Option<Failure> {
    let (word, rest) = opening(record)?;
    let (id, said) = (record.id.short(), one_line(rest, 300));
    let (message, next_step) = match word {
        "CANNOT" => (
            "the agent says that it cannot do the task",
            format!("Change the task, or tell it more with `spine continue {id} TEXT`."),
        ),
        "QUESTION" => {
            ("the agent will not go on without an answer", format!("Answer with `spine continue {id} TEXT`."))
        }
        _ => return None,
    };
    Some(Reason::Declined.because(format!("{message}: {said}"), next_step))
}
