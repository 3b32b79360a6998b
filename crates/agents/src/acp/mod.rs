//! The driver for any agent that speaks the Agent Client Protocol, version 1.

mod decoder;
mod driver;
mod messages;
mod schema;
mod state;
mod usage;

pub use driver::Acp;
pub use schema::protocol;
