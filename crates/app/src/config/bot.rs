//! `[telegram.NAME]`.

use std::{env, path::PathBuf};

use serde::Deserialize;
use spine_core::{
    Approvals, Error, Result, Sandbox, Usd,
    kinds::{ChatId, Notify, UserId},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct BotConfig {
    /// The variable that holds the token.
    pub token_env: String,
    pub api_url: String,
    pub agent: String,
    pub cwd: Option<PathBuf>,
    pub sandbox: Option<Sandbox>,
    pub approvals: Option<Approvals>,
    pub worktree: Option<bool>,
    /// For each cycle.
    pub budget: Option<Usd>,
    pub labels: Vec<String>,
    /// Whether its operators may merge, and so whether a project's `merge` and `pr` apply to `/ship`.
    pub may_merge: bool,
    pub chats: Vec<ChatId>,
    pub operators: Vec<UserId>,
    /// How many earlier messages a task is given.
    pub context: usize,
    pub notify: Notify,
    pub transcribe: Option<Transcriber>,
}

impl Default for BotConfig {
    fn default() -> Self {
        Self {
            token_env: "TELEGRAM_TOKEN".to_owned(),
            api_url: "https://api.telegram.org".to_owned(),
            agent: "codex".to_owned(),
            cwd: None,
            sandbox: None,
            approvals: None,
            worktree: None,
            budget: None,
            labels: Vec::new(),
            may_merge: true,
            chats: Vec::new(),
            operators: Vec::new(),
            context: 20,
            notify: Notify::None,
            transcribe: None,
        }
    }
}

/// A command, or else an endpoint like OpenAI's.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Transcriber {
    /// `{file}` stands for the voice note. Without it, that is the last argument.
    pub command: Vec<String>,
    pub url: Option<String>,
    pub model: Option<String>,
    pub key_env: Option<String>,
}

impl BotConfig {
    /// Variables that must reach no agent.
    pub fn secret_variables(&self) -> impl Iterator<Item = String> {
        let key = self.transcribe.as_ref().and_then(|transcriber| transcriber.key_env.clone());
        [self.token_env.clone()].into_iter().chain(key)
    }

    pub fn check(&self) -> Result<()> {
        // Its value is not shown, since the mistake is to put the secret itself there.
        if self
            .secret_variables()
            .any(|name| name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            return Err(Error::new(
                "`token_env` and `key_env` take the name of an environment variable, and not the secret itself",
            ));
        }
        match &self.transcribe {
            Some(transcriber) if transcriber.command.is_empty() == transcriber.url.is_none() => {
                Err(Error::new("`transcribe` needs either a `command` or a `url`"))
            }
            _ => Ok(()),
        }
    }

    pub fn token(&self) -> Result<String> {
        let given = env::var(&self.token_env).unwrap_or_default();
        let token = given.trim().trim_matches(['"', '\'']);
        let token = token
            .strip_prefix("bot")
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
            .unwrap_or(token);
        let fault = match token.chars().all(|c| c.is_ascii_alphanumeric() || ":_-".contains(c)) {
            _ if token.is_empty() => "is not set",
            false => "does not hold a bot's token",
            true => return Ok(token.to_owned()),
        };
        Err(Error::new(format!("the variable {} {fault}", self.token_env))
            .hint("Set it to the token that @BotFather gave you, such as 123456:ABC…"))
    }
}
