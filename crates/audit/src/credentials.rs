//! Where a cloud's token comes from. Only the one source that the config names is ever asked.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use reqwest::Url;
use spine_core::{
    Context, Error, Result,
    text::{decode, last_line, one_line},
};
use spine_process::Launch;

use crate::gce;

#[derive(Clone, Debug)]
pub enum Credentials {
    Variable(String),
    File(PathBuf),
    Command {
        program: PathBuf,
        args: Vec<String>,
        cwd: PathBuf,
    },
    /// A Google service account's key.
    Key(PathBuf),
    /// The service account of the Compute Engine machine that Spine runs on.
    Metadata(Url),
}

/// It has no `Debug` or `Display`, so that it cannot be printed.
pub struct Token(String);

impl Token {
    fn new(text: &str, source: &str) -> Result<Self> {
        let text = text.trim();
        if text.is_empty() || !text.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::new(format!("{source} is not a token: it must be one word and nothing else")));
        }
        Ok(Self(text.to_owned()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// A server may quote the token that it refuses.
    pub fn scrub(&self, text: &str) -> String {
        text.replace(&self.0, "[redacted]")
    }
}

impl Credentials {
    pub fn token(&self) -> Result<Token> {
        match self {
            Self::Variable(name) => match env::var(name) {
                Ok(value) => Token::new(&value, &format!("the variable {name}")),
                Err(_) => Err(Error::new(format!("the variable {name} is not set"))),
            },
            Self::File(path) => Token::new(&read(path)?, &path.display().to_string()),
            Self::Command { program, args, cwd } => {
                // Its arguments and output stay out of errors, since either may hold a secret.
                let name = format!("`{}`", program.display());
                let ran = Launch::new(program, args).in_folder(cwd).run();
                let ran =
                    ran.map_err(|_| Error::new(format!("{name} could not be run, or did not finish")))?;
                if ran.status.success() {
                    return Token::new(&ran.stdout, &format!("what {name} printed"));
                }
                let complaint = ran.stderr.lines().find(|line| line.starts_with("ERROR"));
                let said = complaint.unwrap_or_else(|| last_line(&ran.stderr)).to_owned();
                let said = ran.stdout.split_whitespace().fold(said, |said, word| said.replace(word, "…"));
                let said = spine_timeline::Redactor::default().text(&said).into_owned();
                Err(Error::new(format!("{name} failed ({}): {}", ran.status, one_line(&said, 200))))
            }
            Self::Key(path) => {
                let token = gce::login::with_key(&read(path)?).map_err(|error| {
                    error.about(format_args!("the key in {} gave no token", path.display()))
                });
                Token::new(&token?, "what Google answered")
            }
            Self::Metadata(url) => {
                Token::new(&gce::login::from_metadata(url)?, "what the metadata server answered")
            }
        }
    }
}

fn read(path: &Path) -> Result<String> {
    decode(&fs::read(path).context(format_args!("cannot read {}", path.display()))?)
}
