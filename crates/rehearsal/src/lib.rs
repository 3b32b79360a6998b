//! A scripted model on loopback that real coding agents accept, for `spine demo`, tests and benchmarks.
//!
//! Every call reports the same usage, so totals can be checked by multiplication.

mod openai;
mod script;
mod server;

pub use openai::codex_config;
pub use script::Step;
pub use server::ScriptedModel;
