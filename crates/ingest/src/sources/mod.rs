//! The agents' own logs, one file for each agent. Each implements [`Source`], and is named in `log.rs`.

mod claude;
mod cline;
mod codex;
mod copilot;
mod entry;
mod folders;
mod gemini;
mod hermes;
mod log;
mod openclaw;
mod opencode;
mod pi;
mod qwen;
mod source;
mod thread;
mod values;

pub use entry::{Entry, Unread};
pub use log::{Log, is_log_name, log_folders};
pub use source::{Output, Sample};
