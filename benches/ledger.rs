//! Import, report and ingest speed, beside their peers.

fn main() {}
