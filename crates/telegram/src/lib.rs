//! Telegram bots. Each has three threads, which meet only on the timeline, so any of them can die at any point.
//!
//! `poller` stores what Telegram brings, `tasks` turns an operator's message into a cycle, and `sender` sends what is
//! pending.

mod api;
mod bot;
mod cards;
mod chats;
mod commands;
mod context;
mod delivery;
mod jobs;
mod media;
mod outbox;
mod pace;
mod paste;
mod poller;
pub mod rich;
mod sender;
mod setup;
mod supervisor;
mod tasks;
mod updates;

pub use bot::Bots;
pub use setup::{Checkup, check_up};
pub use supervisor::start;
