//! Which agents this host knows to be limited. Their queued cycles wait until that is over.
//!
//! Each hold is a file, since it is about this host's own log-in, and must be there before the next cycle is planned.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};
use spine_core::{Context, Result, Time, provider::Cause};

use crate::home::Home;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub agent: String,
    /// Set if only cycles that ask for this model are held. Empty for the agent's default.
    pub model: Option<String>,
    pub cause: Cause,
    pub since: Time,
    pub until: Time,
}

impl Hold {
    pub fn covers(&self, agent: &str, model: Option<&str>) -> bool {
        self.agent == agent && self.model.as_deref().is_none_or(|held| held == model.unwrap_or_default())
    }

    /// An overload does not replace a usage limit, since each cause has its own file.
    fn file(&self, home: &Home) -> PathBuf {
        let name = blake3::hash(format!("{:?}", (&self.agent, &self.model, self.cause)).as_bytes());
        folder(home).join(&name.to_hex()[..16]).with_extension("json")
    }

    pub(crate) fn save(&self, home: &Home) -> Result<()> {
        let (file, draft) = (self.file(home), folder(home).join(format!("{}.draft", std::process::id())));
        let save = || {
            fs::create_dir_all(folder(home))?;
            fs::write(&draft, serde_json::to_vec(self)?)?;
            fs::rename(&draft, file)
        };
        save().context("cannot note that the agent is limited")
    }
}

fn folder(home: &Home) -> PathBuf {
    home.runs().join("holds")
}

/// Those that are not over at `now`.
pub fn current(home: &Home, now: Time) -> Vec<Hold> {
    let files = fs::read_dir(folder(home)).into_iter().flatten().flatten();
    let holds = files.filter_map(|file| serde_json::from_slice::<Hold>(&fs::read(file.path()).ok()?).ok());
    holds.filter(|hold| hold.until > now).collect()
}

/// Ends the holds that `is_over` picks, and says whether there were any.
pub fn lift(home: &Home, now: Time, is_over: impl Fn(&Hold) -> bool) -> bool {
    let over = current(home, now).into_iter().filter(is_over);
    over.filter(|hold| fs::remove_file(hold.file(home)).is_ok()).count() > 0
}
