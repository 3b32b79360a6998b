//! `config.toml`. Nothing is read from the repository being worked on.

mod bot;
mod file;
mod server;
mod syntax;

pub use bot::{BotConfig, Transcriber};
pub(crate) use file::FileVersion;
pub use file::{Config, USUAL_URL};
