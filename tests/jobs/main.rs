//! `spine ship`, the merge queue and the inbox.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stdout)]

mod batches;
mod doors;
mod inbox;
mod merging;
mod night;
mod review;
mod tutorial;
