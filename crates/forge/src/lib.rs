//! GitHub, Gitea and Forgejo as a front door to jobs. `api` hides what differs between them.

pub mod api;
mod ci;
mod client;
mod forges;
mod issues;
mod labelled;
pub mod markdown;
mod pulls;
mod watch;

pub use forges::Forges;
pub use watch::Watcher;
