//! `[projects.NAME.forge]`.

use serde::Deserialize;
use spine_core::{Error, Result, text::is_web_address, time::Limit, words};

words! {
    ForgeKind { Github = "github", Gitea = "gitea", Forgejo = "forgejo" }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgeConfig {
    pub kind: ForgeKind,
    /// Where its pages are. For GitHub it may be left out.
    url: Option<String>,
    /// `owner/name`.
    pub repo: String,
    /// The variable that holds the token.
    pub token_env: String,
    /// An issue with this label becomes a job.
    pub label: Option<String>,
    /// Whose labels and comments count.
    #[serde(default)]
    pub operators: Vec<String>,
    pub poll: Option<Limit>,
    /// How often comments and failed CI runs may send one job back.
    pub rounds: Option<usize>,
}

impl ForgeConfig {
    pub const GITHUB: &str = "https://github.com";

    pub fn url(&self) -> &str {
        self.url.as_deref().unwrap_or(Self::GITHUB).trim_end_matches('/')
    }

    pub fn is_operator(&self, login: &str) -> bool {
        self.operators.iter().any(|operator| operator.trim_start_matches('@').eq_ignore_ascii_case(login))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_name = |name: &str, marks: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let fault = if self.url.is_none() && self.kind != ForgeKind::Github {
            "it needs a `url`, such as \"https://git.example.com\""
        } else if !is_web_address(self.url()) || self.url().contains('@') {
            "`url` must be an http or https address with no password in it"
        } else if !self
            .repo
            .split_once('/')
            .is_some_and(|(owner, name)| is_name(owner, "._-") && is_name(name, "._-"))
        {
            "`repo` must be \"owner/name\""
        } else if !is_name(&self.token_env, "_") {
            "`token_env` takes the name of an environment variable, and not the token itself"
        } else if self.label.is_some() && self.operators.is_empty() {
            "a `label` needs `operators`, since only their labels count"
        } else {
            return Ok(());
        };
        Err(Error::new(format!("forge: {fault}")))
    }
}
