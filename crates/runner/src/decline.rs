//! `--may-decline`. An agent that has an honest way out cheats less often.

use spine_core::{CycleSpec, Failure, Reason, fold::Record, text::one_line};

const OFFER: &str = "\n\nIf the task cannot be done as it is asked, or only by weakening its tests or checks, do not force it: begin your last \
                     message with `CANNOT:` and say why. If you need an answer first, begin it with `QUESTION:`.";

pub(crate) fn prompt_of(spec: &CycleSpec) -> String {
    if spec.grading.may_decline { format!("{}{OFFER}", spec.prompt) } else { spec.prompt.clone() }
}

pub(crate) fn declined(record: &Record) -> Option<Failure> {
    let answer = record.work.answer.as_deref().filter(|_| record.queued.spec.grading.may_decline)?;
    // Models like to put the word in bold.
    let marks = ['*', '_', '#', '`', ' ', '\n'];
    let (word, rest) = answer.split_once(':')?;
    let (id, said) = (record.id.short(), one_line(rest.trim_start_matches(marks), 300));
    let (message, next_step) = match word.trim_matches(marks) {
        "CANNOT" => (
            "the agent says that it cannot do the task",
            format!("Change the task, or tell it more with `spine continue {id} TEXT`."),
        ),
        "QUESTION" => ("the agent asks", format!("Answer with `spine continue {id} TEXT`.")),
        _ => return None,
    };
    Some(Reason::Declined.because(format!("{message}: {said}"), next_step))
}
