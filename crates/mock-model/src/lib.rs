//! A scripted model on loopback that real coding agents accept, for `spine demo`, tests and benchmarks.
//!
//! Every call reports the same usage, so totals can be checked by multiplication.

#[cfg(feature = "agent")]
pub mod agent;
mod anthropic;
mod google;
mod openai;
mod refusal;
mod script;
mod server;

pub use anthropic::claude_env;
pub use google::{GEMINI_SETTINGS, gemini_env};
pub use openai::codex_config;
pub use script::Step;
pub use server::ScriptedModel;
