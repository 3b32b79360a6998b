//! The dispatcher, with a short queue and a long one. No peer holds a queue, so these have limits.

use std::{fs, path::Path, thread, time::Duration};

use serde_json::Value;
use spine_core::Time;
use spine_test_support::{
    Rig, eventually,
    timing::{median, percentile, seconds},
};

use crate::{Table, server::megabytes};

const HANDOFFS: usize = 20;
const IDLE_TIME: Duration = Duration::from_secs(30);

pub fn measure(table: &Table, _: &Path) {
    for length in [HANDOFFS, 5000 * table.size] {
        let rig = Rig::mock();
        rig.hold("first", &[]);
        for number in 0..length {
            // The queue stays long after the handoffs that are timed.
            rig.detach(&if number + 1 == HANDOFFS { rig.holding("last") } else { "true".to_owned() }, &[]);
        }
        if length > HANDOFFS {
            idle(table, &rig, length);
        }
        rig.release("first");
        rig.await_file("last.held");
        let times = |kind| Vec::from_iter(rig.events(kind).iter().map(at));
        let (started, finished) = (times("cycle.started"), times("cycle.finished"));
        let gaps = Vec::from_iter(
            finished.iter().zip(&started[1..]).map(|(end, start)| 1e3 * start.since(*end).as_secs_f64()),
        );
        assert_eq!(gaps.len(), HANDOFFS);
        table.within(&format!("Handoff with {length} waiting"), "ms", median(gaps.clone()), 50.0);
        table.note("The slowest of those", &format!("{:.0} ms", percentile(gaps, 99)));
        if length > HANDOFFS {
            let (time, said) = seconds(|| rig.spine(&["cancel", "--queued"]).exits(0).stdout);
            assert_eq!(rig.events("cycle.finished").len(), length, "{said}");
            table.within(&format!("Cancelling {} waiting", length - HANDOFFS), "s", time, 5.0);
        }
        rig.release("last");
        rig.await_no_process();
    }
}

fn at(event: &Value) -> Time {
    event["at"].as_str().unwrap().parse().unwrap()
}

fn idle(table: &Table, rig: &Rig, length: usize) {
    eventually("one dispatcher", || rig.pids("__dispatcher").len() == 1);
    let pid = rig.pids("__dispatcher")[0];
    // The first number of each thread's file is its time on a core, in nanoseconds.
    let busy = || -> f64 {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
    };
    thread::sleep(Duration::from_secs(2));
    let before = busy();
    thread::sleep(IDLE_TIME);
    let share = 100.0 * (busy() - before) / IDLE_TIME.as_secs_f64();
    table.within(&format!("Processor time while {length} wait"), "% of a core", share, 1.0);
    table.within(&format!("Peak memory while {length} wait"), "MB", megabytes(pid, "VmHWM:").unwrap(), 40.0);
}
