//! The `spine` program. `cli` turns a command line into calls, and `render` turns their results into text.

mod cli;
mod render;

use std::{env, ffi::OsString, process::ExitCode};

use spine_process::{background::Role, keeper, ports};

use crate::cli::{signals::interrupt_flag, verdict::Verdict};

fn main() -> ExitCode {
    let words: Vec<OsString> = env::args_os().collect();
    let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    if first == keeper::ARGUMENT {
        return keeper::main(&words[2..], spine_runner::lost::note_last_changes);
    }
    if first == ports::ARGUMENT {
        return ports::main(&words[2..]);
    }
    let done = match first.parse::<Role>() {
        Ok(role) if role.as_str() == first => interrupt_flag()
            .and_then(|interrupted| spine_app::background::main(role, &words[2..], &interrupted))
            .map(|()| Verdict::Good),
        _ => cli::run(words),
    };
    match done {
        Ok(Verdict::Good) => ExitCode::SUCCESS,
        Ok(Verdict::Bad) => ExitCode::from(1),
        Ok(Verdict::Passed(code)) => ExitCode::from(code),
        Err(error) => {
            render::output::error(&error);
            ExitCode::from(2)
        }
    }
}
