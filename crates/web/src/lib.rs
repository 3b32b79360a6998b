//! The HTTP server: pages, `/api/v1` and OTLP. `routes.rs` lists every path with the scope that it needs.

mod actions;
mod api;
mod auth;
mod body;
mod call;
mod connections;
mod filters;
mod headers;
mod index_progress;
mod job_actions;
mod listing;
mod login;
mod login_link;
mod merge_scope;
mod otlp;
mod pages;
mod problem;
mod refresh;
mod routes;
mod server;
mod sharing;
mod state;
mod stream;
pub mod tokens;

pub use routes::listed as routes;
pub use server::Server;
pub use state::Options;
