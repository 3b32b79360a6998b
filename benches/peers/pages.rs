//! Page times on a timeline of 5 million events.

use std::path::Path;

use spine_test_support::timing::{median, seconds};
use spine_timeline::now;

use crate::{Table, history, server::Server, table::figure};

/// Each index, and a page that waits for it.
pub const INDEXES: [(&str, &str); 3] =
    [("ledger", "/spend"), ("filters", "/timeline?mode=errors"), ("search", "/?q=x")];
/// What the usual size takes on disk, with its indexes.
const BYTES: u64 = 3_200_000_000;

pub fn measure(table: &Table, scratch: &Path) {
    // Making it takes long, so it can be kept for another run.
    let kept = std::env::var_os("SPINE_BENCH_KEEP")
        .map(|folder| Path::new(&folder).join(format!("{}x", table.size)));
    let home = kept.as_deref().unwrap_or(scratch);
    std::fs::create_dir_all(home).unwrap();
    let (disk, needed) = (rustix::fs::statvfs(home).unwrap(), BYTES * table.size as u64);
    if !home.join("spine").exists() && disk.f_bavail * disk.f_frsize < needed {
        return table.note("Pages", &format!("NOT RUN: it needs {} GB of disk", needed / 1_000_000_000));
    }
    let timeline = history::write(home, 45_000 * table.size);
    let server = Server::spine(home);
    for (index, path) in INDEXES {
        table.note(
            &format!("Building the index: {index}"),
            &format!("{} s", figure(seconds(|| server.text(path)).0)),
        );
    }

    let cycles = timeline.cycles(None).unwrap();
    let (old, day) = (
        cycles[cycles.len() / 2],
        now().minus(std::time::Duration::from_secs(40 * 86_400)).local(&jiff::tz::TimeZone::UTC, "%F"),
    );
    let jobs = spine_cycles::jobs::all(&timeline).unwrap();
    assert_eq!(jobs.len(), 7_500 * table.size);
    let pages = [
        "/".to_owned(),
        "/cycles".to_owned(),
        "/jobs".to_owned(),
        "/jobs?status=ready".to_owned(),
        format!("/jobs/{}", jobs[jobs.len() / 2].0),
        "/stats?since=30d".to_owned(),
        "/traces".to_owned(),
        "/?status=failed&agent=agent-3".to_owned(),
        "/?host=nowhere".to_owned(),
        "/?project=nowhere".to_owned(),
        "/?model=nothing".to_owned(),
        "/?model=gpt-5.4".to_owned(),
        "/?status=cancelled".to_owned(),
        "/?since=90d".to_owned(),
        format!("/?before={old}"),
        format!("/?model=gpt-5.4&since={day}&until={day}"),
        "/?q=cargo".to_owned(),
        "/?q=needle".to_owned(),
        format!("/?q={}", old.short()),
        format!("/cycles/{old}"),
        format!("/cycles/{}", history::long_cycle()),
        "/timeline".to_owned(),
        "/timeline?mode=errors&agent=agent-3&host=host-2".to_owned(),
        "/timeline?kind=deploy".to_owned(),
        format!("/timeline?since={day}T09:00&until={day}T09:30"),
        format!("/timeline?cycle={old}&span={}", old.span("turn", "1")),
        "/spend".to_owned(),
        "/fleet".to_owned(),
        "/api/v1/cycles".to_owned(),
    ];
    let events = (timeline.head().unwrap().0 as f64 / 1e6).round();
    for path in pages {
        let time = 1e3 * median((0..9).map(|_| seconds(|| server.text(&path)).0));
        table.within(&format!("`{path}` at {events} million events"), "ms", time, 100.0);
    }
}
