//! Spine's two promises: what a release offered keeps working, and what it stored opens whole.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod formats;
mod help;
mod openapi;
mod scene;
mod surface;
