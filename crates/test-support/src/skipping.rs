//! Tests that cannot run on this machine.

use std::{
    env,
    fs::File,
    io::{self, Write},
    thread,
};

/// Says that this test is skipped, and why. The caller then returns.
pub fn skip(why: &str) {
    let line = format!("skipped {}: {why}\n", thread::current().name().unwrap_or("a test"));
    // Not `eprintln!`, which `cargo test` hides for a test that passes.
    io::stderr().write_all(line.as_bytes()).unwrap();
    // nextest hides even that, so `scripts/test` names a file, and prints it at the end.
    if let Some(list) = env::var_os("SPINE_SKIPPED_TESTS") {
        File::options().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
    }
}

/// The same, but a failure under CI, which must run everything.
pub fn skip_outside_ci(why: &str) {
    assert!(env::var_os("CI").is_none_or(|value| value.is_empty()), "{why}");
    skip(why);
}
