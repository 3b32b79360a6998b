//! What a new call costs the ledger in a short session and a long one, and how a rebuild grows.

use std::{fs, path::Path, time::Duration};

use serde_json::json;
use spine_ledger::{Ledger, PricingConfig};
use spine_test_support::{corpus::Dice, timing::median};
use spine_timeline::{Redactor, Timeline, now};

use crate::{Table, history};

const NEW_CALLS: u64 = 101;
/// About 111 events each.
const CYCLES: usize = 4500;

/// Seconds of this thread's processor time, which other work on the machine changes less than it does the clock.
fn processor_seconds(work: impl FnOnce()) -> f64 {
    let read = || {
        let statistics = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        Duration::from_nanos(statistics.split(' ').next().unwrap().parse().unwrap())
    };
    // The kernel brings the figure up to date when the thread gives way.
    let read = || {
        std::thread::sleep(Duration::from_micros(1));
        read()
    };
    let before = read();
    work();
    (read() - before).as_secs_f64()
}

pub fn measure(table: &Table, scratch: &Path) {
    for calls in [2000, 200_000] {
        let work = format!("A new call in a session of {calls}, seen twice");
        table.within(&work, "ms", 1e3 * new_call(&scratch.join(calls.to_string()), calls), 5.0);
    }
    let [small, large] = [1, 10].map(|times| {
        let home = scratch.join(format!("history-{times}"));
        let timeline = history::write(&home, CYCLES * table.size * times);
        let ledger = Ledger::new(&home.join("spine"), PricingConfig::default());
        let seconds = processor_seconds(|| ledger.catch_up(&timeline).unwrap());
        let events = timeline.head().unwrap().0;
        fs::remove_dir_all(home).unwrap();
        (seconds, events)
    });
    table.compare(
        &format!("A rebuild at {} events", large.1),
        "s",
        large.0,
        ("a tenth of them", small.0),
        12.0,
    );
}

/// The median time to store and count one. Each is reported with an id, and by another source with none.
fn new_call(folder: &Path, calls: u64) -> f64 {
    fs::create_dir_all(folder).unwrap();
    let (timeline, ledger) =
        (Timeline::open(folder, Redactor::default()).unwrap(), Ledger::new(folder, PricingConfig::default()));
    let (cycle, start, mut dice) =
        (history::long_cycle(), now().minus(Duration::from_secs(2 * calls)), Dice::default());
    let mut reports = |number: u64| {
        let (usage, id) = (
            json!({"input": dice.roll() % 90_000, "output": dice.roll() % 900}),
            format!("resp_{:032x}", dice.roll()),
        );
        [("wire", Some(id), 0), ("otlp.log", None, 500)].map(|(source, id, delay)| {
            let data = json!({"source": source, "model": "gpt-5.5", "usage": usage, "session_id": "long", "response_id": id});
            history::fact(cycle, start.plus(Duration::from_millis(1000 * number + delay)), "llm.reported", (cycle.root_span(), None), data)
        })
    };
    for first in (0..calls).step_by(1000) {
        timeline.append((first..first + 1000).flat_map(&mut reports).collect()).unwrap();
    }
    ledger.catch_up(&timeline).unwrap();
    let times = (calls..calls + NEW_CALLS).map(|number| {
        let facts = reports(number);
        processor_seconds(|| {
            for fact in facts {
                timeline.append(vec![fact]).unwrap();
                ledger.catch_up(&timeline).unwrap();
            }
        })
    });
    let time = median(times);
    let all = spine_ledger::period::EARLIEST..spine_ledger::period::LATEST;
    assert_eq!(ledger.breakdown(&timeline, all, |_| true).unwrap().total.usage.calls, calls + NEW_CALLS);
    time
}
