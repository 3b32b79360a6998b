//! Fetches from a forge and pushes to it. The token is given to git alone, in its environment.

use std::path::Path;

use spine_core::{Error, Result, text::one_line};

use crate::git::{Git, Output};

pub struct Remote<'a> {
    pub repository: &'a Path,
    pub url: String,
    /// The value of the `Authorization` header.
    pub authorization: String,
}

impl Remote<'_> {
    /// Fetches a branch to a ref of Spine's own, and returns its commit. `None` if the forge has no such branch.
    pub fn fetch(&self, branch: &str, to: &str) -> Result<Option<String>> {
        let refspec = format!("+refs/heads/{branch}:{to}");
        let output = self.run(&[
            "fetch",
            "-q",
            "--no-tags",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
            &self.url,
            &refspec,
        ])?;
        if output.stderr.contains("couldn't find remote ref") {
            return Ok(None);
        }
        self.succeeded("fetch", &output)?;
        Git::in_folder(self.repository).answer(&["rev-parse", "--verify", to])
    }

    /// Never by force. False if the branch has commits that `commit` lacks.
    pub fn push(&self, commit: &str, branch: &str) -> Result<bool> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let output = self.run(&[
            "push",
            "-q",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
            &self.url,
            &refspec,
        ])?;
        if output.stderr.contains("! [rejected]") {
            return Ok(false);
        }
        self.succeeded("push", &output).map(|()| true)
    }

    fn run(&self, args: &[&str]) -> Result<Output> {
        Git::in_folder(self.repository)
            .config(&["credential.helper=", "http.followRedirects=false", "maintenance.auto=false"])
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_CONFIG_COUNT", "1")
            .env("GIT_CONFIG_KEY_0", format!("http.{}.extraHeader", self.url))
            .env("GIT_CONFIG_VALUE_0", format!("Authorization: {}", self.authorization))
            .attempt(args, &[], u64::MAX)
    }

    fn succeeded(&self, what: &str, output: &Output) -> Result<()> {
        if output.success {
            return Ok(());
        }
        Err(Error::new(format!("`git {what}` failed for {}: {}", self.url, one_line(&output.stderr, 300))))
    }
}
