//! How the `db` commands show their progress and their results.

use serde::Serialize;
use spine_core::{Result, text::counted};
use spine_timeline::upkeep::{BlobFault, Progress};

use crate::{
    cli::verdict::Verdict,
    render::{output, progress},
};

/// `--json` has the rest.
const MAX_SHOWN: usize = 20;

/// Shows a bar while `work` goes on.
pub fn watched<T>(doing: &str, work: impl FnOnce(Progress<'_>) -> Result<T>) -> Result<T> {
    let bar = progress::bar(&format!("{doing} {{bar:30}} {{percent}}%, {{eta}} left"));
    let done = work(&mut |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        Ok(())
    });
    bar.finish_and_clear();
    done
}

pub fn tell(json: bool, value: &impl Serialize, text: &str) -> Result<()> {
    if json { output::json(value) } else { output::line(text) }
}

pub fn judge(faults: &[BlobFault]) -> Verdict {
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
