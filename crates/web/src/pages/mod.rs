//! The pages. They are rendered here, where `maud` escapes all text, and `assets/live.js` keeps them current.

mod advice;
pub mod assets;
pub mod audit;
mod causes;
pub mod changes;
mod chart;
mod controls;
pub mod cycle;
mod cycle_filters;
pub mod cycles;
mod diff;
pub mod digests;
mod document;
pub mod event;
mod fields;
pub mod fleet;
pub mod forms;
mod frame;
pub mod limits;
mod markdown;
mod parts;
mod receipt;
pub mod spend;
pub mod subagents;
pub mod timeline;
pub mod trace;
pub mod traces;
pub mod transcript;
mod waterfall;
pub mod wiki;
pub mod wiki_history;
mod window;

pub use document::{indexing, login, trouble};
pub use frame::{Frame, Live};
