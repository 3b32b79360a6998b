//! What a paused cycle's next runner must know. It lies in the run folder, beside the snapshot.

use std::{fs, io::Write, time::Duration};

use serde::{Deserialize, Serialize};
use spine_core::{Context, Result, Seq, kinds::MessageSent, provider::Cause};

use crate::{questions::Questions, run_folder::RunFolder};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Paused {
    pub carried: Carried,
    /// The message of the round that was cut short.
    pub message: MessageSent,
    /// The conversation never got that message.
    pub must_repeat: bool,
    /// Steers that the agent had yet to get.
    pub steers: Vec<String>,
    /// `None` if it waits for an answer.
    pub cause: Option<Cause>,
    pub worked: Duration,
    pub order: Option<u64>,
    pub usage_complete: bool,
    /// How far its control events have been acted on.
    pub control: Seq,
}

/// The part of a run that outlasts its runner.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Carried {
    /// 0, then one more for each fix.
    pub round: u32,
    pub was_told_of_edits: bool,
    /// The branches that there were before its agent ran, if it commits in the user's checkout.
    pub old_branches: Vec<String>,
    pub questions: Questions,
    pub resumptions: u32,
    /// Provider failures in a row, with no model call between them.
    pub failures: u32,
    /// The waits for its provider that it has begun.
    pub waited: Duration,
    /// Agents that it will not try again.
    pub given_up: Vec<String>,
}

impl Paused {
    pub fn read(folder: &RunFolder) -> Result<Self> {
        let bytes = fs::read(folder.paused_file()).context("cannot read where the paused cycle stood")?;
        serde_json::from_slice(&bytes).context("the paused cycle's state is damaged")
    }

    /// Everything else in the folder reaches the disk first, since it may have to outlast a reboot.
    pub fn write(&self, folder: &RunFolder) -> Result<()> {
        let write = || {
            let draft = folder.path.join("paused.draft");
            let mut file = fs::File::create(&draft)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            rustix::fs::syncfs(&file)?;
            fs::rename(draft, folder.paused_file())?;
            fs::File::open(&folder.path)?.sync_all()
        };
        write().context("cannot save where the cycle stands")
    }
}
