//! `spine show`.

use clap::Args;
use spine_app::{App, Subject};
use spine_core::{
    Payload, Result,
    kinds::CheckCompleted,
    text::{one_line, printable},
};
use spine_timeline::Query;

use crate::render::{output, output::BOLD, receipt};

#[derive(Args)]
pub struct ShowArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    #[arg(default_value = "last")]
    pub id: String,
    /// Also print the output of its checks
    #[arg(long)]
    pub checks: bool,
}

pub fn show(app: &App, args: &ShowArgs, json: bool) -> Result<()> {
    let cycle = match app.subject(&args.id)? {
        Subject::Cycle(id) => receipt::print(&app.full_receipt(id)?, json).map(|()| Some(id))?,
        Subject::Job(id) => {
            let job = [app.job(id)?];
            crate::render::jobs::print(&job, json)?;
            job[0].attempts.iter().find(|attempt| attempt.chosen).map(|attempt| attempt.cycle)
        }
    };
    if let Some(id) = cycle.filter(|_| args.checks && !json) {
        for event in app.timeline.read_full(&Query::cycle(id).kinds(&[CheckCompleted::KIND]))? {
            if let Some(Payload::CheckCompleted(check)) = event.payload() {
                let (command, printed) =
                    (one_line(&check.of.title(&check.result.command), 200), printable(&check.output));
                output::line(&format!("\n{BOLD}$ {command}{BOLD:#}\n{}", printed.trim_end()))?;
            }
        }
    }
    Ok(())
}
