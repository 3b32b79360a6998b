//! Losing the database, or the line to it, loses and doubles nothing.

use std::{fs, path::PathBuf, thread, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Rig, Running, eventually,
    fleet::{FULL_OFFER, Fleet, HOLD, id},
    has, like,
    seaweed::Seaweed,
};
use spine_timeline::Query;

use crate::{
    conformance::{Store, fact},
    line::{Line, State},
};

const ON_FAR: [&str; 4] = ["--on", "far", FULL[0], FULL[1]];

/// A machine that reaches the database by a line of its own.
fn far_machine(fleet: &Fleet) -> (Rig, Line) {
    let line = Line::to(fleet.cluster.port);
    let rig = Rig::on(&line.route(&fleet.role("far", &[])));
    rig.write("spine/config.toml", FULL_OFFER);
    (rig, line)
}

/// Its second call prints enough for a blob.
fn script(rig: &Rig) {
    rig.model.script([
        Step::shell(HOLD),
        Step::shell("seq 4000; echo once >> ../runs"),
        Step::say("All done."),
    ]);
}

fn spool(rig: &Rig, cycle: &str) -> PathBuf {
    rig.path(&format!("spine/run/{cycle}/spool.jsonl"))
}

fn await_spooled(rig: &Rig, cycle: &str, kind: &str) {
    eventually(kind, || fs::read_to_string(spool(rig, cycle)).is_ok_and(|spooled| spooled.contains(kind)));
}

/// Every event of the script's cycle is there once, in the runner's order, and its work was done once.
#[track_caller]
fn is_whole(fleet: &Fleet, far: &Rig, cycle: &str) {
    let receipt = json!({"status": "completed", "answer": "All done.", "tools": {"calls": 2}, "usage": {"calls": 3}, "usage_complete": true});
    like(&fleet.hq.wait(cycle), receipt);
    let events = fleet.hq.events_of(cycle);
    let order: Vec<u64> = events.iter().filter_map(|event| event["data"]["n"].as_u64()).collect();
    assert_eq!(order, (1..=order.len() as u64).collect::<Vec<_>>());
    let last_call = events.iter().rfind(|event| event["kind"] == "tool.completed").unwrap();
    has(last_call["data"]["output"].as_str().unwrap(), &["\n1234\n", "\n4000\n"]);
    like(&fleet.hq.json(&["db", "verify"]), json!({"blobs": 1, "faults": []}));
    assert_eq!((far.read("runs").as_str(), far.model.requests().len()), ("once\n", 3));
    eventually("an empty spool", || !spool(far, cycle).exists());
}

fn runner_of(fleet: &Fleet) -> Pid {
    Pid::from_raw(fleet.hq.events("cycle.started")[0]["data"]["pid"].as_i64().unwrap() as i32).unwrap()
}

#[test]
fn a_cycle_outlasts_a_crash_of_postgres_and_so_do_those_who_watch_it() {
    let mut fleet = Fleet::start();
    let far = fleet.machine("far", &[], FULL_OFFER);
    let _worker = far.work();
    script(&far);
    let sender = fleet.hq.start(&ON_FAR);
    far.await_file("repo/started");
    let cycle = id(&fleet.hq.json(&["show"])).to_owned();
    let mut follower = Running::spawn(&mut fleet.hq.command(&["follow", &cycle, "--json"]));
    let mut first = [0];
    std::io::Read::read_exact(follower.0.as_mut().unwrap().stdout.as_mut().unwrap(), &mut first).unwrap();

    fleet.cluster.crash();
    fleet.hq.spine(&["list"]).refused(&["cannot use the database at 127.0.0.1:", "Check that it is running"]);
    far.write("repo/go", "");
    await_spooled(&far, &cycle, "cycle.finished");
    fleet.cluster.resume();

    is_whole(&fleet, &far, &cycle);
    like(&sender.finish().receipt(), json!({"id": cycle, "status": "completed"}));
    let followed = String::from_utf8_lossy(&first).into_owned() + &follower.finish().exits(0).stdout;
    assert_eq!(followed, fleet.hq.spine(&["events", "--json", "--cycle", &cycle]).stdout);
    like(&fleet.hq.run(&ON_FAR), json!({"status": "completed"}));
}

#[test]
fn what_was_acknowledged_survives_crashes_under_load() {
    let mut store = Store::postgres();
    let (timelines, mut cluster) = ([(); 4].map(|()| store.open()), store.cluster.take().unwrap());
    let stop = std::sync::atomic::AtomicBool::new(false);
    let written: usize = thread::scope(|scope| {
        let write = |(writer, timeline): (usize, &spine_timeline::Timeline)| {
            let mut batches = 0;
            while !stop.load(std::sync::atomic::Ordering::Relaxed) {
                let batch: Vec<_> =
                    (0..10).map(|n| fact(&format!("{writer}/{batches}/{n}"), json!({}))).collect();
                while let Err(error) = timeline.append(batch.clone()) {
                    assert!(error.outage, "{error}");
                    thread::sleep(Duration::from_millis(20));
                }
                batches += 1;
            }
            10 * batches
        };
        let writers: Vec<_> =
            timelines.iter().enumerate().map(|writer| scope.spawn(move || write(writer))).collect();
        for _ in 0..2 {
            let head = timelines[0].head().unwrap();
            eventually("more events", || timelines[0].head().is_ok_and(|now| now.0 > head.0 + 300));
            cluster.crash();
            cluster.resume();
        }
        stop.store(true, std::sync::atomic::Ordering::Relaxed);
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    let seqs: Vec<i64> =
        timelines[0].read(&Query::default()).unwrap().iter().map(|event| event.seq.0).collect();
    assert_eq!(seqs, (1..=written as i64).collect::<Vec<_>>());
}

#[test]
fn a_worker_whose_packets_vanish_goes_on_and_delivers_later() {
    let fleet = Fleet::start();
    let (far, line) = far_machine(&fleet);
    let _worker = far.work();
    script(&far);
    let cycle = fleet.hq.detach("task", &ON_FAR);
    far.await_file("repo/started");
    line.set(State::Silent);
    far.write("repo/go", "");
    await_spooled(&far, &cycle, "cycle.finished");
    let meanwhile = fleet.hq.json(&["show", &cycle]);
    assert_eq!(meanwhile["status"], "running");
    has(&meanwhile["warnings"].to_string(), &["on far has been silent"]);
    line.set(State::Open);
    is_whole(&fleet, &far, &cycle);
}

#[test]
fn a_spool_outlasts_its_runner_and_a_bucket_that_is_away() {
    let Some(bucket) = Seaweed::start() else { return };
    let fleet = Fleet::start();
    let line = Line::to(bucket.port);
    fleet.hq.spine(&["db", "init", "--blobs", &line.route(&bucket.url("blobs"))]).exits(0);
    let mut far = fleet.machine("far", &[], FULL_OFFER);
    let worker = far.work();
    script(&far);
    let cycle = fleet.hq.detach("task", &ON_FAR);
    far.await_file("repo/started");
    line.set(State::Cut);
    far.write("repo/go", "");
    await_spooled(&far, &cycle, "cycle.finished");
    drop(worker);
    kill_process(runner_of(&fleet), Signal::KILL).unwrap();
    far.await_no_process();
    // As if the machine had stopped in mid-write.
    far.sh(&format!("printf '\n{{\"id\": \"01' >> {}", spool(&far, &cycle).display()));

    // A command on the home's other timeline leaves it alone.
    let variables = std::mem::take(&mut far.variables);
    assert_eq!(far.json(&["list"]), json!([]));
    far.variables = variables;
    line.set(State::Open);
    far.spine(&["list"]).exits(0);
    is_whole(&fleet, &far, &cycle);
}

#[test]
fn a_claim_whose_answer_is_lost_runs_once() {
    let fleet = Fleet::start();
    let (far, line) = far_machine(&fleet);
    let _worker = far.work();
    far.write("repo/go", "");
    for claim in ["\"queued_at\"", "\"pid\""] {
        let before = far.model.requests().len();
        line.set(State::LosingAnswerTo(claim));
        like(&fleet.hq.run(&ON_FAR), json!({"status": "completed"}));
        assert!(line.is_open(), "no answer was lost");
        assert_eq!(far.model.requests().len(), before + 1);
    }
    assert_eq!(["cycle.assigned", "cycle.started"].map(|kind| fleet.hq.events(kind).len()), [2, 2]);
}

#[test]
fn while_cut_off_a_budget_holds_and_an_approval_waits() {
    let fleet = Fleet::start();
    let (far, line) = far_machine(&fleet);
    let worker = far.work();
    let cut_off = |options: &[&str], then: Vec<Step>, spooled: &str| -> String {
        far.sh("rm -f started go");
        far.model.script([Step::shell(HOLD)].into_iter().chain(then));
        let cycle = fleet.hq.detach("task", &[&["--on", "far"], options].concat());
        far.await_file("repo/started");
        line.set(State::Cut);
        far.write("repo/go", "");
        await_spooled(&far, &cycle, spooled);
        cycle
    };

    let escalated = json!({"cmd": "touch allowed", "sandbox_permissions": "require_escalated", "justification": "why not"});
    let cycle =
        cut_off(&["--approvals", "allow"], vec![Step::tool("exec_command", escalated)], "approval.requested");
    // With the worker gone, only the runner uses the line. It has the request, and tries the database over and over.
    drop(worker);
    line.await_refusals(6);
    assert!(!far.path("repo/allowed").exists());
    assert!(!fs::read_to_string(spool(&far, &cycle)).unwrap().contains("control.approval"));
    line.set(State::Open);
    like(&fleet.hq.wait(&cycle), json!({"status": "completed", "approvals": {"allowed": 1}}));
    assert!(far.path("repo/allowed").exists());
    let events = fleet.hq.events_of(&cycle);
    let last = |kind: &str| events.iter().rfind(|event| event["kind"] == kind).unwrap()["at"].as_str();
    assert!(
        last("control.approval") < last("tool.completed"),
        "it ran before its approval was stored: {events:#?}"
    );
    let _worker = far.work();

    // One call is within it, and two are not.
    let then = vec![Step::shell("true"), Step::say("late").after(Duration::from_secs(600))];
    let cycle = cut_off(&["--budget", "0.007"], then, "over_budget");
    line.set(State::Open);
    let receipt: Value = fleet.hq.wait(&cycle);
    like(&receipt, json!({"reason": "over_budget", "usage": {"calls": 2}}));
    eventually("its failure's note", || fleet.hq.events("cycle.failure").len() == 1);
}
