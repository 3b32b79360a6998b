//! Commits the agent's changes, and none of the user's own uncommitted work.

use std::fs::File;

use spine_core::{Context, Error, Result, changes::Commit, text::some_of};

use crate::{
    diff::{Files, entries, tree_with},
    git::Git,
    index::Index,
    paths::shown,
    repository::Repository,
    root::Root,
    snapshot::Workspace,
};

/// What a commit would hold. Making one changes nothing in the user's repository.
pub struct PlannedCommit {
    pub tree: String,
    head: Option<String>,
    files: Files,
    left_out: Vec<String>,
}

impl Workspace {
    /// From what the agent left in the cycle's own repository, onto its head as that is now.
    pub fn plan_commit(&self) -> Result<PlannedCommit> {
        let (root, repository) = self.own_repository()?;
        let head = repository.current_head()?;
        let empty =
            if head.is_none() || repository.head.is_none() { root.empty_tree()? } else { String::new() };
        let base = head.as_ref().unwrap_or(&empty);
        let work = root.own_work(repository, repository.head.as_ref().unwrap_or(&empty), base)?;
        let tree = tree_with(&root.git(), &root.scratch, base, &work.files)?;
        Ok(PlannedCommit {
            tree,
            head,
            files: work.files,
            left_out: work.left_out.iter().map(|path| shown(path)).collect(),
        })
    }

    /// Commits to the current branch, only if its head is still the plan's. In a checkout that is `shared` with the user,
    /// what was staged meanwhile stays staged.
    pub fn commit(&mut self, planned: &PlannedCommit, message: &str, shared: bool) -> Result<Option<Commit>> {
        let (root, repository) = self.own_repository()?;
        let mut warnings = Vec::new();
        if !planned.left_out.is_empty() {
            warnings.push(format!(
                "not committed, because your own uncommitted work is in them too: {}",
                some_of(&planned.left_out)
            ));
        }
        for other in &self.roots[1..] {
            if !other.files()?.is_empty() {
                let why =
                    if other.top.starts_with(&root.top) { "a submodule" } else { "outside the repository" };
                warnings.push(format!("changes in {} are not committed: it is {why}", other.prefix));
            }
        }
        let commit = if planned.files.is_empty() {
            Ok(None)
        } else {
            root.commit(repository, planned, message, shared, &mut warnings).map(Some)
        };
        self.warnings.extend(warnings);
        commit
    }

    pub(crate) fn own_repository(&self) -> Result<(&Root, &Repository)> {
        let own = self.roots.first().and_then(|root| Some((root, root.repository.as_ref()?)));
        own.ok_or_else(|| Error::new("its folder is no longer in a git repository"))
    }
}

impl Root {
    fn commit(
        &self,
        repository: &Repository,
        planned: &PlannedCommit,
        message: &str,
        shared: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Commit> {
        repository.check_can_commit()?;
        let (real, PlannedCommit { head, files, .. }) = (repository.git(), planned);
        self.copy_blobs(&real, files)?;
        let base = head.clone().map_or_else(|| real.text(&["mktree"]), Ok)?;
        let tree = tree_with(&real, &self.scratch, &base, files)?;
        let args: Vec<&str> =
            ["commit-tree", &tree].into_iter().chain(head.iter().flat_map(|head| ["-p", head])).collect();
        let id = with_identity(&real)?.feed_text(&args, message.as_bytes())?;

        // Without this, the user's index would show the commit as undone.
        let (index, mut new, mut old, mut kept) =
            (Index::read(repository)?, Files::new(), Files::new(), Vec::new());
        for (path, entry) in entries(&real, &base, &tree)? {
            let staged = index.blob(&path);
            if shared && staged != entry.before.as_ref() && staged != entry.after.as_ref() {
                kept.push(shown(&path));
            } else {
                old.insert(path.clone(), staged.cloned());
                new.insert(path, entry.after);
            }
        }
        index.write(repository, &new, &id)?;
        let subject = message.lines().next().unwrap_or_default().to_owned();
        let moved = real.text(&[
            "update-ref",
            "-m",
            &format!("spine: {subject}"),
            "HEAD",
            &id,
            head.as_deref().unwrap_or_default(),
        ]);
        moved.inspect_err(|_| drop(index.write(repository, &old, &id)))?;
        // The commit is made, and this only saves the user's next `git status` some time.
        real.attempt(&["update-index", "-q", "--refresh"], &[], u64::MAX).ok();
        if !kept.is_empty() {
            warnings.push(format!(
                "what was staged during the cycle is still staged, and differs from the commit: {}",
                some_of(&kept)
            ));
        }
        Ok(Commit { id, subject })
    }

    /// From the scratch store to the user's, in two processes however many there are.
    fn copy_blobs(&self, real: &Git, files: &Files) -> Result<()> {
        /// As for a fetch: more than this many stay in their pack.
        const MAX_LOOSE: usize = 100;
        let blobs = files.values().flatten().filter(|blob| !blob.is_link());
        let ids: Vec<&str> = blobs.map(|blob| blob.id.as_str()).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let pack = File::open(self.pack(&ids)?).context("cannot read a pack")?;
        let args: &[&str] =
            if ids.len() > MAX_LOOSE { &["index-pack", "--stdin"] } else { &["unpack-objects", "-q"] };
        real.stream(args, pack).map(drop)
    }
}

/// The user's identity, or Spine's on a machine where git has none.
pub(crate) fn with_identity(git: &Git) -> Result<Git> {
    let known = git.succeeds(&["var", "GIT_COMMITTER_IDENT"])?;
    Ok(git.clone().config(if known { &[] } else { &["user.name=Spine", "user.email=spine@localhost"] }))
}
