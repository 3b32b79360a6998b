//! GitHub, Gitea and Forgejo as a front door to jobs. `api` hides what differs between them.

mod api;
mod ci;
mod client;
mod forges;
mod issues;
mod labelled;
mod markdown;
mod pulls;
mod watch;

pub use forges::Forges;
pub use watch::Watcher;
