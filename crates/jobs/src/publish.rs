//! A job that leaves as a pull request. Its branch on the forge only ever gains commits, so a person's are never overwritten.

use spine_core::{
    Error, Reason,
    evidence::Evidence,
    grade::Grade,
    job::JobStatus,
    kinds::{Command, JobMerging, JobPublished, JobState, MergedIn},
    text::some_of,
};
use spine_workspace::{
    merge::{commit_tree, first_with_tree, is_ancestor, tree_of},
    worktree::{changes_between, commit_of, required_commit},
};

use crate::{
    attempts::{self, Work},
    decide::{Landing, failed, ready},
    driver::{Driver, Flow, Halt},
    head::Health,
    merge_check::{Combined, OrElse},
    receipt,
};

/// What is in these runs with the repository's secrets as soon as it is pushed.
const CI_PATHS: &[&str] = &[
    ".github/workflows/",
    ".github/actions/",
    ".gitea/workflows/",
    ".gitea/actions/",
    ".forgejo/workflows/",
    ".forgejo/actions/",
    ".woodpecker",
    ".drone.",
    ".circleci/",
    ".buildkite/",
    ".gitlab-ci.yml",
    ".travis.yml",
    "azure-pipelines.yml",
    "Jenkinsfile",
];

impl Driver<'_> {
    pub fn publish(&self, landing: &Landing<'_>) -> Result<Flow, Halt> {
        let _turn = match self.join_queue()? {
            Ok(turn) => turn,
            Err(flow) => return Ok(flow),
        };
        let JobMerging { commit, head, evidence, .. } = match self.pushed_commit(landing)? {
            Ok(intent) => intent,
            Err(flow) => return Ok(flow),
        };
        let weakness = (evidence.grade < landing.least)
            .then(|| format!("its evidence is `{}`, and `{}` is required", evidence.grade, landing.least));
        let doubt = weakness.or(landing.doubt.clone());
        let mut receipt = receipt::of(self.machine, self.job)?;
        (receipt.status, receipt.waiting_for, receipt.commit) =
            (JobStatus::Ready, None, Some(commit.clone()));
        (receipt.base, receipt.evidence) = (Some(head), Some(evidence));
        let published = JobPublished {
            pull_request: self.forge.present(self.job, &receipt, doubt.as_deref()).map_err(Halt::Forge)?,
            commit,
        };
        if self.job.published.as_ref() != Some(&published) {
            self.record(&published.commit, published.clone())?;
        }
        if doubt.is_some() || !landing.is_to_merge {
            return self.stop(ready(doubt));
        }
        if self.has_new_command()? {
            return Ok(Flow::Again);
        }
        let mut job = self.job.clone();
        job.published = Some(published.clone());
        match self.forge.merge(&job, &published.commit).map_err(Halt::Forge)? {
            Some(why) => self.stop(ready(Some(why))),
            None => Ok(Flow::Again),
        }
    }

    /// The last commit that Spine put on the job's branch.
    fn last_pushed(&self, tip: Option<&str>) -> Result<Option<&JobMerging>, Halt> {
        for intent in self.job.intents.iter().rev() {
            let was_published =
                self.job.published.as_ref().is_some_and(|published| published.commit == intent.commit);
            if was_published
                || tip.map(|tip| is_ancestor(self.job.repository(), &intent.commit, tip)).transpose()?
                    == Some(true)
            {
                return Ok(Some(intent));
            }
        }
        Ok(None)
    }

    /// The work, with all that its branch on the forge has.
    fn with_tip(&self, work: &Work<'_>, tip: Option<&str>) -> Result<Combined, Halt> {
        let (repository, mut ours) = (self.job.repository(), work.commit().to_owned());
        // What was pushed is this same work in fewer commits. Git must be told, or it would merge the two.
        if let Some(pushed) = self.last_pushed(tip)?.filter(|pushed| pushed.cycle == work.step.cycle) {
            ours = commit_tree(
                repository,
                &tree_of(repository, &pushed.commit)?,
                &[&ours, &pushed.commit],
                "Take up the pull request's branch",
            )?;
        }
        self.combine(&ours, tip.unwrap_or(&ours))
    }

    /// What a builder's next round starts from.
    pub fn with_pushed_commits(&self, work: &Work<'_>) -> Result<Option<MergedIn>, Halt> {
        let tip = self.forge.fetch(self.job).map_err(Halt::Forge)?;
        let combined = self.with_tip(work, tip.as_deref())?;
        if combined.commit == work.commit() {
            Ok(None)
        } else {
            self.merged_in(combined, &self.head()?).map(Some)
        }
    }

    /// The checked commit at the tip of the job's branch, which it pushes if need be.
    fn pushed_commit(&self, landing: &Landing<'_>) -> OrElse<JobMerging> {
        let tip = self.forge.fetch(self.job).map_err(Halt::Forge)?;
        if self.landed_on_base()?.is_some() {
            return Ok(Err(Flow::Again));
        }
        let (repository, work, head, tip) =
            (self.job.repository(), &landing.work, self.head()?, tip.as_deref());
        let mut combined = self.with_tip(work, tip)?;
        if combined.conflicts.is_empty() {
            // What was pushed holds the head as it was then.
            let base = match self.last_pushed(tip)? {
                Some(pushed) if is_ancestor(repository, &work.outcome.base, &pushed.head)? => &pushed.head,
                _ => &work.outcome.base,
            };
            combined = self.combine_with_head(work, base, &combined.commit, &head)?;
        }
        let combined = match self.without_conflict(landing, combined, &head)? {
            Ok(combined) => combined,
            Err(flow) => return Ok(Err(flow)),
        };
        // A base that has only moved on is no reason to push, until it is time to merge.
        let is_current = |pushed: &&JobMerging| {
            Some(&*pushed.commit) == tip
                && pushed.cycle == work.step.cycle
                && (pushed.head == head || !landing.is_to_merge)
        };
        if let Some(pushed) = self.last_pushed(tip)?.filter(is_current) {
            return Ok(Ok(pushed.clone()));
        }
        let tree = tree_of(repository, &combined.commit)?;
        if tree == tree_of(repository, &head)? {
            return self
                .stop(failed(
                    Reason::NoChange,
                    format!("{} already has all of this change", self.job.queued.branch()),
                ))
                .map(Err);
        }
        let commit = match tip {
            Some(tip) if is_ancestor(repository, &head, tip)? && tree == tree_of(repository, tip)? => {
                tip.to_owned()
            }
            Some(tip) => {
                let parents = if is_ancestor(repository, &head, tip)? { vec![tip] } else { vec![tip, &head] };
                commit_tree(
                    repository,
                    &tree,
                    &parents,
                    &format!("Update the change\n\nSpine-Job: {}\n", self.job.id),
                )?
            }
            None => commit_tree(
                repository,
                &tree,
                &[&head],
                &self.message(&receipt::of(self.machine, self.job)?),
            )?,
        };
        let workflows = self.changed_workflows(&commit, [Some(&head), tip])?;
        let allows_push = |command: &Command| match command {
            Command::Push { commit } => commit == work.commit(),
            Command::Merge(order) => order.commit == work.commit(),
            _ => false,
        };
        if !workflows.is_empty() && !self.job.commands.iter().any(|order| allows_push(&order.command)) {
            let why = format!(
                "it was not pushed, since CI would run its changes to {} with the repository's secrets",
                some_of(&workflows)
            );
            let hint =
                format!("Read `spine diff {0}`. Then `spine approve {0}` pushes it.", self.job.id.short());
            return self.stop(JobState { hint: Some(hint), ..ready(Some(why)) }).map(Err);
        }
        let evidence = match self.grade(landing, combined, &commit, &head)? {
            Ok(evidence) => evidence.ok_or_else(|| Error::new("its project no longer has any checks"))?,
            Err(flow) => return Ok(Err(flow)),
        };
        let intent = JobMerging {
            cycle: work.step.cycle,
            into: self.job.queued.branch().to_owned(),
            head,
            commit,
            evidence,
        };
        self.record(&self.job.intents.len().to_string(), intent.clone())?;
        if !self.has_new_command()? {
            self.forge.push(self.job, &intent.commit).map_err(Halt::Forge)?;
        }
        // The base may have moved while the checks ran, so everything is looked at again.
        Ok(Err(Flow::Again))
    }

    /// Those that differ from what the forge already has.
    fn changed_workflows(&self, commit: &str, known: [Option<&str>; 2]) -> Result<Vec<String>, Halt> {
        let mut changed: Option<Vec<String>> = None;
        for known in known.into_iter().flatten() {
            let paths = changes_between(self.job.repository(), known, commit)?
                .changes
                .files
                .into_iter()
                .map(|file| file.path);
            let is_ci = |path: &String| {
                CI_PATHS.iter().any(|start| path.starts_with(start) || start.starts_with(&format!("{path}/")))
            };
            changed = Some(
                paths
                    .filter(is_ci)
                    .filter(|path| changed.as_ref().is_none_or(|earlier| earlier.contains(path)))
                    .collect(),
            );
        }
        Ok(changed.unwrap_or_default())
    }

    /// The commit with which the published tree reached the base, as that was last fetched. If its request to merge is cut
    /// off, Gitea can push that commit and leave the pull request open.
    fn landed_on_base(&self) -> Result<Option<String>, Halt> {
        let (repository, published) = (self.job.repository(), self.job.published.as_ref());
        let pushed = self
            .job
            .intents
            .iter()
            .rfind(|intent| published.is_some_and(|published| published.commit == intent.commit));
        let (Some(pushed), Some(head)) = (pushed, commit_of(repository, &self.job.queued.head_ref())?) else {
            return Ok(None);
        };
        if head == pushed.head {
            return Ok(None);
        }
        Ok(first_with_tree(repository, &tree_of(repository, &pushed.commit)?, &pushed.head, &head)?)
    }

    /// Ends the job if its pull request is merged, and none of its cycles is at work.
    pub fn merged_on_forge(&self) -> Result<Option<Flow>, Halt> {
        let Some(published) = self
            .job
            .published
            .as_ref()
            .filter(|_| self.outcomes.values().all(|cycle| cycle.status.is_final()))
        else {
            return Ok(None);
        };
        let merged = match self.forge.merged_as(self.job) {
            // Nobody must need the forge to stop a job.
            Err(_)
                if self
                    .job
                    .open_commands()
                    .any(|(_, order)| matches!(order.command, Command::Cancel | Command::Discard)) =>
            {
                None
            }
            merged => merged.map_err(Halt::Forge)?,
        };
        let merged = if merged.is_some() { merged } else { self.landed_on_base()? };
        let (Some(commit), Some(pushed)) =
            (merged, self.job.intents.iter().rfind(|intent| intent.commit == published.commit))
        else {
            return Ok(None);
        };
        self.forge.fetch(self.job).map_err(Halt::Forge)?;
        let (repository, mut intent) =
            (self.job.repository(), JobMerging { commit: commit.clone(), ..pushed.clone() });
        let mut state = JobState { commit: Some(commit.clone()), ..JobState::new(JobStatus::Merged) };
        if tree_of(repository, &commit)? == tree_of(repository, &pushed.commit)? {
            self.note_health(&commit, Health::Green)?;
        } else {
            intent.head = required_commit(repository, &format!("{commit}^"))?;
            intent.evidence = match self.check(&commit, Some(&intent.head))? {
                Ok(Some(trial)) => trial.evidence(),
                _ => Evidence::new(Grade::None, "the checks could not be run on it"),
            };
            if self.job.queued.merges_itself() || intent.evidence.grade < Grade::Passed {
                let Evidence { grade, why, .. } = &intent.evidence;
                state.error = Some(format!(
                    "the merged tree is not the one that was checked. Checked afterwards, it is `{grade}`: {why}"
                ));
            }
        }
        state.grade = Some(intent.evidence.grade);
        self.record(&format!("merged as {commit}"), intent)?;
        let latest = attempts::leader(&attempts::all(self.job, self.outcomes)).map(|work| work.step.cycle);
        state.warnings = self.remove_worktrees(Some(pushed.cycle).filter(|cycle| Some(*cycle) == latest));
        if let Err(error) = self.forge.close_merged(self.job) {
            state
                .warnings
                .push(format!("its pull request or its issue may still be open: {}", error.message));
        }
        if latest != Some(pushed.cycle) {
            state.warnings.push(format!(
                "it was merged without its last round. {}",
                self.how_to_recover().unwrap_or_default()
            ));
        }
        self.stop(state).map(Some)
    }
}
