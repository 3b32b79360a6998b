//! Removes a closed job's worktrees. What they hold stays under refs for 30 days.

use spine_core::{CycleId, Result, spec::Worktree};
use spine_cycles::record;
use spine_dispatch::Local;
use spine_runner::worktrees;
use spine_timeline::now;
use spine_workspace::discard;

use crate::{attempts, driver::Driver};

impl Driver<'_> {
    /// `merged` is the cycle whose work was merged. Returns a warning for each worktree that stays.
    pub fn remove_worktrees(&self, merged: Option<CycleId>) -> Vec<String> {
        let merged = merged.and_then(|cycle| {
            Some((self.worktree_of(cycle).ok()??.path, self.outcomes.get(&cycle)?.commit.as_deref()?))
        });
        let (mut seen, mut warnings) = (Vec::new(), Vec::new());
        for step in self.job.steps.iter().filter(|step| self.outcomes.contains_key(&step.cycle)) {
            let Ok(Some(worktree)) = self.worktree_of(step.cycle) else { continue };
            if seen.contains(&worktree.path) {
                continue;
            }
            let commit =
                merged.as_ref().filter(|(path, _)| *path == worktree.path).map(|(_, commit)| *commit);
            let kept = worktrees::discard(self.machine, &Local(self.machine), &worktree, commit);
            if let Some(why) = kept.map_or_else(|error| Some(error.message), |kept| kept.map(str::to_owned)) {
                warnings.push(format!("{} was not removed: {why}", worktree.path.display()));
            }
            seen.push(worktree.path);
        }
        discard::forget_old(self.job.repository(), now()).ok();
        warnings
    }

    pub fn how_to_recover(&self) -> Option<String> {
        let work = attempts::leader(&attempts::all(self.job, self.outcomes))?;
        let name = format!(
            "{}/{}",
            discard::REFS,
            self.worktree_of(work.step.cycle).ok()??.path.file_name()?.display()
        );
        spine_workspace::worktree::commit_of(self.job.repository(), &name).ok()??;
        Some(format!("For 30 days, `git branch NAME {name}` brings its work back."))
    }

    fn worktree_of(&self, cycle: CycleId) -> Result<Option<Worktree>> {
        Ok(record(&self.machine.timeline, cycle)?.queued.spec.worktree)
    }
}
