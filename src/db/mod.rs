//! `spine db`. None of these picks up dead runners' work first, since that would write to the timeline.

mod args;
mod moving;
mod prune;
mod setup;

pub use args::Command;

use serde::Serialize;
use serde_json::json;
use spine_core::{Result, text::counted};
use spine_runner::Host;
use spine_timeline::upkeep::{BlobFault, Progress};

use crate::{Verdict, config, output, view::progress};

/// `--json` has the rest.
const MAX_SHOWN: usize = 20;

pub fn run(command: Command, json: bool) -> Result<Verdict> {
    let (host, done) = (|| config::open_at(config::home()?), |()| Verdict::Good);
    match command {
        Command::Init { blobs } => setup::init(&host()?, blobs.as_deref(), json).map(done),
        Command::Role(command) => setup::role(&host()?, command, json).map(done),
        Command::Backup { place } => moving::backup(&host()?, &place, json),
        Command::Restore { place, which } => {
            moving::restore(&host()?, &moving::archive(&place, &which)?, json)
        }
        Command::Verify { place: Some(place), which } => moving::verified(
            &watched("verifying", |progress| moving::archive(&place, &which)?.verify(progress))?,
            json,
        ),
        Command::Verify { place: None, .. } => {
            moving::verified(&watched("verifying", |progress| host()?.timeline.verify(progress))?, json)
        }
        Command::Copy { target } => moving::copy(&host()?, target, json),
        Command::Prune { before, yes } => prune::prune(&host()?, &before, yes, json).map(done),
        Command::Reindex => reindex(&host()?, json).map(done),
    }
}

fn reindex(host: &Host, json: bool) -> Result<()> {
    let (timeline, head) = (&host.timeline, host.timeline.head()?.0.unsigned_abs());
    timeline.forget_derived()?;
    watched("indexing", |progress| {
        host.ledger.catch_up(timeline)?;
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

/// Shows a bar while `work` goes on.
fn watched<T>(doing: &str, work: impl FnOnce(Progress<'_>) -> Result<T>) -> Result<T> {
    let bar = progress::bar(&format!("{doing} {{bar:30}} {{percent}}%, {{eta}} left"));
    let done = work(&mut |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        Ok(())
    });
    bar.finish_and_clear();
    done
}

fn tell(json: bool, value: &impl Serialize, text: &str) -> Result<()> {
    if json { output::json(value) } else { output::line(text) }
}

fn judge(faults: &[BlobFault]) -> Verdict {
    for fault in faults.iter().take(MAX_SHOWN) {
        output::warning(&format!("event {}: {}", fault.seq.0, fault.problem));
    }
    if !faults.is_empty() {
        output::warning(&format!(
            "{} lost or damaged. Their events keep a preview. To mend one, copy the file of that name from another copy's blobs/.",
            counted(faults.len() as u64, "blob")
        ));
    }
    Verdict::good_if(faults.is_empty())
}
