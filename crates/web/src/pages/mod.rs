//! The pages. They are rendered here, where `maud` escapes all text, and `assets/app.js` keeps them current.

pub mod assets;
pub mod audit;
mod causes;
mod chart;
pub mod cycle;
pub mod cycles;
pub mod diff;
pub mod digests;
mod document;
pub mod event;
pub mod fleet;
pub mod forms;
mod frame;
mod markdown;
mod parts;
mod receipt;
pub mod spend;
pub mod timeline;
pub mod transcript;
pub mod waterfall;
pub mod wiki;

pub use document::{login, trouble};
pub use frame::{Frame, Live};
