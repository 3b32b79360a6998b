//! A fleet whose database and workers are of different versions.

use rustix::process::Signal;
use serde_json::json;
use spine_test_support::{
    FULL, eventually,
    fleet::{FULL_OFFER, Fleet, id},
    has, like,
};

const FIRST_RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compat/formats/1/postgres.sql");

#[test]
fn a_worker_takes_new_options_only_once_the_first_releases_database_is_upgraded() {
    let fleet = Fleet::start();
    let (hq, url) = (&fleet.hq, fleet.cluster.url());
    hq.sh(&format!("psql -Xq -v ON_ERROR_STOP=1 -f {FIRST_RELEASE} '{url}'"));
    let machine = fleet.machine("a", &["pool"], FULL_OFFER);
    let worker = machine.work();
    let on_pool = [&FULL[..], &["--on", "pool"]].concat();
    let first = hq.run(&on_pool);
    like(&first, json!({"status": "completed", "host": "a"}));
    let after_it = [&on_pool[..], &["--after", id(&first)]].concat();
    hq.start(&after_it).finish().refused(&["--after", "spine db upgrade"]);
    has(&machine.spine(&["doctor"]).stdout, &["spine db upgrade"]);
    machine.spine(&["db", "upgrade"]).refused(&["owner"]);

    assert_eq!([(); 2].map(|()| hq.json(&["db", "upgrade"])["upgraded"].take()), [true, false]);
    eventually("its features", || {
        hq.events("worker.heartbeat").pop().unwrap().to_string().contains("\"after\"")
    });
    like(&hq.run(&after_it), json!({"status": "completed", "host": "a", "after": [first["id"]]}));
    assert_eq!(fleet.cluster.sql(&url, "SELECT format FROM spine.settings").unwrap(), "1");
    // No worker of the first release answers to a name with a `+` in it.
    like(&hq.events("cycle.queued").pop().unwrap(), json!({"data": {"on": "pool+after"}}));
    worker.signal(Signal::TERM);
    has(&worker.finish().stderr, &["has not been upgraded", "spine db upgrade"]);
}

#[test]
fn a_cycle_waits_for_one_on_another_host_and_fails_with_it() {
    let fleet = Fleet::start();
    let machines = ["a", "b"].map(|host| fleet.machine(host, &[], FULL_OFFER));
    let (_workers, hq) = (machines.each_ref().map(|machine| machine.work()), &fleet.hq);
    let send = |options: &[&str]| hq.detach("the task", &[&FULL[..], options].concat());
    let first = send(&["--on", "a", "--check", "until [ -e go ]; do sleep 0.05; done"]);
    let second = send(&["--on", "b", "--after", &first, "--check", "false"]);
    let third = send(&["--on", "a", "--after", &second]);
    like(&hq.json(&["show", &second]), json!({"waiting_for": {"kind": "cycle", "cycle": first}}));
    machines[0].write("repo/go", "");
    let receipts = hq.spine(&["wait", &first, &second, &third, "--json"]).exits(1).json();
    like(&receipts, json!([{"verified": true}, {"reason": "check_failed"}, {"reason": "dependency_failed"}]));
    assert!(receipts[0]["finished_at"].as_str() < receipts[1]["started_at"].as_str());
}

#[test]
fn a_long_queue_holds_no_connections() {
    let fleet = Fleet::start();
    let hq = &fleet.hq;
    hq.configure_mock("");
    hq.hold("first", &[]);
    for _ in 0..30 {
        hq.detach("true", &[]);
    }
    let count = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'owner'";
    // The running cycle's, and the dispatcher's two.
    eventually("few connections", || fleet.cluster.as_superuser(count).parse::<u32>().unwrap() <= 3);
    hq.release("first");
    hq.spine(&["wait", "--all"]).exits(0);
    assert_eq!(hq.events("cycle.finished").len(), 31);
}
