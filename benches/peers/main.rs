//! Spine beside its peers, at the usual size and at ten times it. `scripts/bench` runs this.
//!
//! It installs the peers into `target/tmp`, and then measures in a network namespace that has only loopback.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod cycle;
mod evidence;
mod history;
mod import;
mod ingest;
mod jobs;
mod ledger;
mod load;
mod pages;
mod programs;
mod queue;
mod server;
mod table;
mod viewers;

use std::{env, path::Path, process::Command};

use spine_test_support::pinned;
use table::Table;

const ISOLATED: &str = "SPINE_BENCH_ISOLATED";

/// Its name, the peers that it needs, and what measures it in a scratch folder.
type Part = (&'static str, &'static [&'static str], fn(&Table, &Path));

const PARTS: [Part; 12] = [
    ("cycle", &[], cycle::cycle),
    ("queue", &[], queue::measure),
    ("jobs", &[], jobs::measure),
    ("evidence", &[], evidence::measure),
    ("snapshot", &[], cycle::snapshot),
    ("import", &["agentsview", "ccusage"], import::measure),
    ("ingest", &["phoenix"], ingest::measure),
    ("ledger", &[], ledger::measure),
    ("viewers", &[], viewers::measure),
    ("senders", &[], load::senders),
    ("burst", &[], load::burst),
    ("pages", &[], pages::measure),
];
const SIZES: [(&str, usize); 2] = [("1x", 1), ("10x", 10)];

fn main() {
    let words: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let known = [PARTS.map(|part| part.0).as_slice(), &SIZES.map(|size| size.0)].concat();
    assert!(words.iter().all(|word| known.contains(&word.as_str())), "name any of {known:?}");
    let (parts, sizes) = (chosen(&PARTS, |part| part.0, &words), chosen(&SIZES, |size| size.0, &words));
    if env::var_os(ISOLATED).is_none() {
        parts.iter().flat_map(|part| part.1).for_each(|peer| programs::install(peer));
        spine_agents::install::PACKAGES.iter().for_each(|package| drop(pinned(package)));
        let mut isolated = Command::new("unshare");
        isolated.args(["-Urn", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
        let status = isolated.arg(env::current_exe().unwrap()).args(&words).env(ISOLATED, "1").status();
        return assert!(status.unwrap().success());
    }
    Table::print_head();
    for (_, size) in sizes {
        for (_, _, measure) in &parts {
            measure(&Table { size }, tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().path());
        }
    }
}

/// Those that `words` name, or all if they name none.
fn chosen<T: Copy>(all: &[T], name: fn(&T) -> &str, words: &[String]) -> Vec<T> {
    let named: Vec<T> =
        all.iter().copied().filter(|item| words.iter().any(|word| word == name(item))).collect();
    if named.is_empty() { all.to_vec() } else { named }
}
