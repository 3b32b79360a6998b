//! Viewers that do what the pages' script does: half on the timeline, and half on a running cycle.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    path::Path,
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use spine_test_support::{corpus::Dice, timing::percentile};
use spine_timeline::now;

use crate::{Table, history, server::Server};

const EVENTS: usize = 300;
/// Ten events a second, out of step with any poll.
const GAP: Duration = Duration::from_millis(97);
const REFRESH: Duration = Duration::from_millis(300);

pub fn measure(table: &Table, home: &Path) {
    let (timeline, server, crowd) = (history::write(home, 500), Server::spine(home), 50 * table.size);
    crate::pages::INDEXES.iter().for_each(|(_, path)| drop(server.text(path)));
    let mut dice = Dice::default();
    let (id, start) = (history::new_id(now(), &mut dice), now());
    let mut facts = history::cycle(id, start, 30, &mut dice);
    let outcome = facts.split_off(facts.len() - 1);
    timeline.append(facts).unwrap();
    let (ready, done) = (Barrier::new(crowd + 1), AtomicBool::new(false));
    let view = |query: String| {
        let lines = BufReader::new(server.get(&format!("/live?{query}")).send().unwrap()).lines();
        ready.wait();
        let mut heard = HashMap::new();
        for line in lines.map(Result::unwrap) {
            let marks =
                line.split("mark-").skip(1).filter_map(|rest| rest.split('.').next()?.parse::<usize>().ok());
            heard.extend(marks.map(|mark| (mark, Instant::now())));
            if heard.len() == EVENTS {
                break;
            }
        }
        heard
    };
    let refresh = || {
        while !done.load(Ordering::Relaxed) {
            server.get(&format!("/cycles/{id}")).header("spine-refresh", "1").send().unwrap().text().unwrap();
            thread::sleep(REFRESH);
        }
    };
    let delays: Vec<f64> = thread::scope(|scope| {
        let queries = ["view=timeline".to_owned(), format!("view=transcript&cycle={id}")]
            .into_iter()
            .cycle()
            .take(crowd);
        let viewers: Vec<_> = queries.map(|query| scope.spawn(|| view(query))).collect();
        (0..crowd / 2).for_each(|_| drop(scope.spawn(refresh)));
        ready.wait();
        let send = |mark: usize| {
            thread::sleep(GAP);
            let fact = history::fact(
                id,
                now(),
                "message.received",
                (id.root_span(), None),
                json!({"text": format!("mark-{mark}.")}),
            );
            // Timed from before the commit, so that no delay is left out.
            let sent = Instant::now();
            timeline.append(vec![fact]).unwrap();
            sent
        };
        let sent: Vec<Instant> = (0..EVENTS).map(send).collect();
        done.store(true, Ordering::Relaxed);
        let heard = viewers.into_iter().flat_map(|viewer| viewer.join().unwrap());
        heard.map(|(mark, at)| (at - sent[mark]).as_secs_f64() * 1e3).collect()
    });
    timeline.append(outcome).unwrap();
    assert_eq!(delays.len(), crowd * EVENTS);
    table.within(&format!("From a commit to {crowd} viewers, p99"), "ms", percentile(delays, 99), 100.0);
}
