//! A full import, an import with nothing new, and a report, beside agentsview and ccusage.

use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

use serde_json::Value;

use crate::{SPINE, command, compare, corpus, median, peers, seconds};

const ROUNDS: usize = 7;

/// Seconds, and what it printed.
fn run(command: &mut Command) -> (f64, Vec<u8>) {
    let (time, output) = seconds(|| command.output().unwrap());
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (time, output.stdout)
}

fn megabytes_in(folder: &Path) -> f64 {
    walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .map(|file| file.metadata().unwrap().blocks() * 512)
        .sum::<u64>() as f64
        / 1e6
}

pub fn measure(scratch: &Path) {
    let (claude, usage) = (scratch.join("claude"), scratch.join("usage"));
    let (bytes, output_tokens) = corpus::write(&claude.join("projects"));
    println!("The corpus is {} MB.", bytes / 1_000_000);
    let (ours, theirs, agentsview, ccusage) =
        (scratch.join("ours"), scratch.join("theirs"), peers::native("agentsview"), peers::native("ccusage"));
    let at = |home: &Path, program: &Path, args: &[&str]| {
        let mut command = command(program, home);
        command
            .args(args)
            .env("CLAUDE_CONFIG_DIR", &claude)
            .env("CLAUDE_PROJECTS_DIR", claude.join("projects"));
        command
    };
    // Seconds, processor seconds, peak megabytes, and megabytes on disk.
    let weigh = |home: &Path, program: &Path, args: &[&str]| {
        rustix::fs::sync();
        let timed =
            [&["-f", "%U %S %M", "-o", usage.to_str().unwrap(), program.to_str().unwrap()], args].concat();
        let (time, _) = run(&mut at(home, Path::new("time"), &timed));
        let used: Vec<f64> = fs::read_to_string(&usage)
            .unwrap()
            .split_whitespace()
            .map(|figure| figure.parse().unwrap())
            .collect();
        [time, used[0] + used[1], used[2] * 1024.0 / 1e6, megabytes_in(home)]
    };
    let spine = Path::new(SPINE);
    let (our_import, their_import) =
        (weigh(&ours, spine, &["import"]), weigh(&theirs, &agentsview, &["sync"]));
    let figures = [
        ("Full import", "s", 5.0),
        ("  processor time", "s", 1.0),
        ("  peak memory", "MB", 1.0),
        ("  disk", "MB", 1.0),
    ];
    for (index, (what, unit, target)) in figures.into_iter().enumerate() {
        compare(what, unit, our_import[index], ("agentsview", their_import[index]), target);
    }

    let mut commands = [
        at(&ours, spine, &["import"]),
        at(&theirs, &agentsview, &["sync"]),
        at(&ours, spine, &["cost", "--json"]),
        at(&theirs, &ccusage, &["daily", "--offline", "--json"]),
    ];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| commands.each_mut().map(run)).collect();
    let [again, their_again, report, their_report] =
        [0, 1, 2, 3].map(|index| 1e3 * median(rounds.iter().map(|round| round[index].0)));
    let total = |index: usize, path: &str| {
        serde_json::from_slice::<Value>(&rounds[0][index].1).unwrap().pointer(path).cloned()
    };
    assert_eq!(total(2, "/total/usage/output"), Some(output_tokens.into()));
    assert_eq!(total(3, "/totals/outputTokens"), Some(output_tokens.into()));
    compare("Import again, nothing new", "ms", again, ("agentsview", their_again), 4.0);
    compare("Daily cost report", "ms", report, ("ccusage", their_report), 20.0);
    println!(
        "The full import took {:.1}× as long as ccusage's count (target: at most 8×).",
        1e3 * our_import[0] / their_report
    );

    let [time, _, memory, disk] = weigh(&ours, spine, &["search", "import"]);
    println!(
        "First search, which builds the index: {time:.1} s, {memory:.0} MB of memory, {disk:.0} MB on disk in all"
    );
    for args in [&["search", "ea"][..], &["list"]] {
        println!(
            "spine {}: {:.0} ms",
            args.join(" "),
            1e3 * median((0..ROUNDS).map(|_| run(&mut at(&ours, spine, args)).0))
        );
    }
}
