//! Commits the agent's changes, and none of the user's own uncommitted work.

use std::{collections::BTreeMap, fs};

use spine_core::{
    Context, Error, Result,
    changes::{Commit, FileStatus},
};

use crate::{
    diff::{Blob, Entry, entries, index_info, tree_with, unread_changes},
    git::Git,
    repository::Repository,
    root::Root,
};

type Files = BTreeMap<Vec<u8>, Option<Blob>>;

impl Root {
    /// Commits to the current branch. Files that cannot be parted from the user's edits go to `left_out`.
    pub fn commit(
        &self,
        repository: &Repository,
        message: &str,
        left_out: &mut Vec<String>,
    ) -> Result<Option<Commit>> {
        let (scratch, real) = (self.git(), repository.git());
        if ["MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply"]
            .iter()
            .any(|name| repository.git_dir.join(name).exists())
        {
            return Err(Error::new("nothing was committed, because a merge or rebase is under way")
                .hint("The changes are in place. Finish it, and commit them yourself."));
        }
        let empty = scratch.text(&["mktree"])?;
        let head = repository.current_head()?;
        let base = head.as_ref().unwrap_or(&empty);
        let mut files = self.own_files(repository.head.as_ref().unwrap_or(&empty), base, left_out)?;
        let ids: String = files.values().flatten().map(|blob| format!("{}\n", blob.id)).collect();
        if !ids.is_empty() {
            real.feed(
                &["unpack-objects", "-q"],
                &scratch.feed(&["pack-objects", "-q", "--stdout"], ids.as_bytes())?,
            )?;
        }
        for (path, status) in unread_changes(&self.before, &self.latest) {
            match status {
                FileStatus::Added => {
                    drop(files.insert(path.clone().into_bytes(), Some(self.store_large(&real, path)?)))
                }
                FileStatus::Modified => left_out.push(path.clone()),
                FileStatus::Deleted => {}
            }
        }
        if files.is_empty() {
            return Ok(None);
        }
        let tree = tree_with(&real, &self.scratch, base, &files)?;
        let parents = head.iter().flat_map(|head| ["-p", head]);
        let args: Vec<&str> = ["commit-tree", &tree].into_iter().chain(parents).collect();
        let id = with_identity(&real)?.feed_text(&args, message.as_bytes())?;
        // Without this, the user's index would show the commit as undone.
        real.feed(&["update-index", "-z", "--index-info"], &index_info(&files, base))?;
        let subject = message.lines().next().unwrap_or_default().to_owned();
        real.text(&[
            "update-ref",
            "-m",
            &format!("spine: {subject}"),
            "HEAD",
            &id,
            head.as_deref().unwrap_or_default(),
        ])?;
        real.attempt(&["update-index", "-q", "--refresh"], &[], u64::MAX)?;
        Ok(Some(Commit { id, subject }))
    }

    /// The agent's version of each file that is not yet committed.
    fn own_files(&self, first_head: &str, head: &str, left_out: &mut Vec<String>) -> Result<Files> {
        let git = self.git();
        let users = entries(&git, first_head, &self.first_tree)?;
        let uncommitted = entries(&git, head, &self.latest.tree)?;
        let mut files = Files::new();
        for (path, own) in entries(&git, &self.before.tree, &self.latest.tree)? {
            let Some(against_head) = uncommitted.get(&path) else { continue };
            let is_staged = self.before.staged.contains(String::from_utf8_lossy(&path).as_ref());
            if !users.contains_key(&path) && !is_staged {
                files.insert(path, own.after);
            } else if !is_staged && let Some(merged) = self.replay(&own, against_head.before.as_ref())? {
                files.insert(path, Some(merged));
            } else {
                left_out.push(String::from_utf8_lossy(&path).into_owned());
            }
        }
        Ok(files)
    }

    /// The agent's edit to a file, applied to the committed version. `None` if it touches the user's edit.
    fn replay(&self, own: &Entry, committed: Option<&Blob>) -> Result<Option<Blob>> {
        let (Some(committed), Some(before), Some(after)) = (committed, &own.before, &own.after) else {
            return Ok(None);
        };
        let git = self.git();
        let mut args = vec!["merge-file".into(), "--stdout".into()];
        for (name, blob) in [("committed", committed), ("before", before), ("after", after)] {
            let path = self.scratch.join(name);
            fs::write(&path, git.feed(&["cat-file", "blob", &blob.id], &[])?)
                .context("cannot write a file to merge")?;
            args.push(path);
        }
        let merged = git.attempt(&args, &[], u64::MAX)?;
        if !merged.success {
            return Ok(None);
        }
        let mode = if before.mode == after.mode { &committed.mode } else { &after.mode };
        Ok(Some(Blob {
            mode: mode.clone(),
            id: git.feed_text(&["hash-object", "-w", "--stdin"], &merged.stdout)?,
        }))
    }

    fn store_large(&self, real: &Git, path: &str) -> Result<Blob> {
        use std::os::unix::fs::PermissionsExt;
        let full = self.top.join(path);
        let file = fs::symlink_metadata(&full).context(format_args!("cannot read {path}"))?;
        if file.is_symlink() {
            let target = fs::read_link(&full).context(format_args!("cannot read {path}"))?;
            let id =
                real.feed_text(&["hash-object", "-w", "--stdin"], target.as_os_str().as_encoded_bytes())?;
            return Ok(Blob { mode: "120000".to_owned(), id });
        }
        let mode = if file.permissions().mode() & 0o100 == 0 { "100644" } else { "100755" };
        Ok(Blob { mode: mode.to_owned(), id: real.text(&["hash-object", "-w", "--", path])? })
    }
}

/// The user's identity, or Spine's on a machine where git has none.
fn with_identity(git: &Git) -> Result<Git> {
    let known = git.succeeds(&["var", "GIT_COMMITTER_IDENT"])?;
    Ok(git.clone().config(if known { &[] } else { &["user.name=Spine", "user.email=spine@localhost"] }))
}
