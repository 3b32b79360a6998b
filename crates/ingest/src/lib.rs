//! Turns outside records into events: agents' logs, OTLP, Spine's own exports, and what scripts emit.

pub mod chat;
pub mod emit;
pub mod import;
pub mod json;
pub mod memory;
pub mod otlp;
pub mod sources;
mod value_limit;

/// Who brought a record in, and where.
#[derive(Clone, Debug)]
pub struct Origin {
    pub host: String,
    pub requested_by: String,
}
