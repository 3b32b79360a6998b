//! `spine db`. None of these picks up dead runners' work first, since that would write to the timeline.

mod args;
mod moving;
mod prune;
mod report;
mod setup;

pub use args::Command;
use report::{tell, watched};
use serde_json::json;
pub use setup::check_upgraded;
use spine_app::App;
use spine_core::Result;

use crate::cli::{open::open_as_it_is, verdict::Verdict};

pub fn run(command: Command, json: bool) -> Result<Verdict> {
    let (app, done) = (open_as_it_is, |()| Verdict::Good);
    match command {
        Command::Init { blobs } => setup::init(&app()?, blobs.as_deref(), json).map(done),
        Command::Upgrade => setup::upgrade(&app()?, json).map(done),
        Command::Role(command) => setup::role(&app()?, command, json).map(done),
        Command::Backup { place } => moving::backup(&app()?, &place, json),
        Command::Restore { place, which } => {
            moving::restore(&app()?, &moving::archive(&place, &which)?, json)
        }
        Command::Verify { place: Some(place), which } => moving::verified(
            &watched("verifying", |progress| moving::archive(&place, &which)?.verify(progress))?,
            json,
        ),
        Command::Verify { place: None, .. } => {
            moving::verified(&watched("verifying", |progress| app()?.timeline.verify(progress))?, json)
        }
        Command::Copy { target } => moving::copy(&app()?, target, json),
        Command::Prune { before, yes } => prune::prune(&app()?, &before, yes, json).map(done),
        Command::Reindex => reindex(&app()?, json).map(done),
    }
}

fn reindex(app: &App, json: bool) -> Result<()> {
    let (timeline, head) = (&app.timeline, app.timeline.head()?.0.unsigned_abs());
    timeline.forget_derived()?;
    watched("indexing", |progress| {
        app.ledger.catch_up(timeline)?;
        while let left @ 1.. = timeline.index_page()? {
            progress(head.saturating_sub(left), head)?;
        }
        Ok(())
    })?;
    tell(
        json,
        &json!({"head": head}),
        "Rebuilt the ledger and the search index. The rest follows when it is next used.",
    )
}
