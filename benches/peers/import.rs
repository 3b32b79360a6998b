//! A full import, an import with nothing new, and a report, beside agentsview and ccusage.

use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

use serde_json::Value;
use spine_test_support::{
    corpus, spine_program,
    timing::{median, seconds},
};

use crate::{Table, programs};

/// agentsview slows as its database grows, and would take hours over ten times the usual size.
const PATIENCE: f64 = 900.0;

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

pub fn measure(table: &Table, scratch: &Path) {
    let (claude, usage) = (scratch.join("claude"), scratch.join("usage"));
    let (bytes, output_tokens) = corpus::write(&claude.join("projects"), table.size);

    let (ours, theirs, agentsview, ccusage) = (
        scratch.join("ours"),
        scratch.join("theirs"),
        programs::native("agentsview"),
        programs::native("ccusage"),
    );
    let at = |home: &Path, program: &Path, args: &[&str]| {
        let mut command = programs::command(program, home);
        command
            .args(args)
            .env("CLAUDE_CONFIG_DIR", &claude)
            .env("CLAUDE_PROJECTS_DIR", claude.join("projects"));
        command
    };
    // Seconds, peak megabytes, and megabytes on disk.
    let weigh = |home: &Path, program: &Path, args: &[&str]| {
        rustix::fs::sync();
        let patience = PATIENCE.to_string();
        let timed =
            ["-q", "-f", "%M", "-o", usage.to_str().unwrap(), "timeout", "--kill-after=30", &patience];
        let timed = [&timed[..], &[program.to_str().unwrap()], args].concat();
        let (time, output) = seconds(|| at(home, Path::new("time"), &timed).output().unwrap());
        assert!(output.status.success() || (time >= PATIENCE && home == theirs), "{output:?}");
        let kibibytes: f64 = fs::read_to_string(&usage).unwrap().trim().parse().unwrap();
        [time, kibibytes * 1024.0 / 1e6, megabytes_in(home)]
    };
    let spine = spine_program();
    let spine = Path::new(&spine);
    let (our_import, their_import) =
        (weigh(&ours, spine, &["import"]), weigh(&theirs, &agentsview, &["sync"]));
    let finished = their_import[0] < PATIENCE;
    let peer = if finished { "agentsview" } else { "agentsview, stopped unfinished" };
    let full = format!("Full import of {} MB", bytes / 1_000_000);
    let figures = [(full.as_str(), "s", 0.2), ("Its peak memory", "MB", 1.0), ("Its disk", "MB", 1.0)];
    for (index, (what, unit, most)) in figures.into_iter().enumerate() {
        // An unfinished import bounds only the time.
        if finished || index == 0 {
            table.compare(what, unit, our_import[index], (peer, their_import[index]), most);
        } else {
            table.note(what, &format!("{:.0} {unit}", our_import[index]));
        }
    }

    let mut commands = [
        at(&ours, spine, &["import"]),
        at(&theirs, &agentsview, &[if finished { "sync" } else { "--version" }]),
        at(&ours, spine, &["cost", "--json"]),
        at(&theirs, &ccusage, &["daily", "--offline", "--json"]),
    ];
    let rounds: Vec<_> =
        (0..if table.size == 1 { 7 } else { 3 }).map(|_| commands.each_mut().map(run)).collect();
    let [again, their_again, report, their_report] =
        [0, 1, 2, 3].map(|index| 1e3 * median(rounds.iter().map(|round| round[index].0)));
    let total = |index: usize, path: &str| {
        serde_json::from_slice::<Value>(&rounds[0][index].1).unwrap().pointer(path).cloned()
    };
    assert_eq!(total(2, "/total/usage/output"), Some(output_tokens.into()));
    assert_eq!(total(3, "/totals/outputTokens"), Some(output_tokens.into()));
    // Both are medians, since either varies by a tenth.
    let more = (0..if table.size == 1 { 4 } else { 0 })
        .map(|round| weigh(&scratch.join(format!("ours-{round}")), spine, &["import"])[0]);
    table.compare(&full, "s", median(more.chain([our_import[0]])), ("ccusage", their_report / 1e3), 4.0);
    if finished {
        table.compare("Import again, nothing new", "ms", again, ("agentsview", their_again), 0.25);
    } else {
        table.note("Import again, nothing new", &format!("{again:.0} ms"));
    }
    table.compare("Daily cost report", "ms", report, ("ccusage", their_report), 0.05);
}
