//! Kills Spine's processes, fills its disk and locks its database, at seeded moments and under load.
//!
//! `SPINE_FAULT_ROUNDS` and `SPINE_FAULT_SEED` change the run. It takes place in namespaces of its own, so its disk is
//! a small tmpfs, and every process that it can see is one that it started.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod fault;
mod jobs;
mod load;
mod promises;

use std::{env, process::Command, thread, time::Duration};

use fault::Fault;
use load::{Acknowledged, Load};
use spine_test_support::{Rig, corpus::Dice, pinned, served::Served};

const INSIDE: &str = "SPINE_FAULT_INSIDE";

fn setting(name: &str, usual: usize) -> usize {
    env::var(name).map_or(usual, |text| text.parse().unwrap())
}

#[test]
fn nothing_acknowledged_is_lost_and_nothing_is_counted_twice() {
    if env::var_os(INSIDE).is_none() {
        spine_agents::install::PACKAGES.iter().for_each(|package| drop(pinned(package)));
        // The shell stays as process 1, which reaps orphans.
        let script = r#"ip link set lo up && "$@"; exit $?"#;
        let mut inside = Command::new("unshare");
        inside.args(["-Urmnpf", "--mount-proc", "--kill-child", "sh", "-c", script, "sh"]);
        inside.arg(env::current_exe().unwrap()).arg("--nocapture").env(INSIDE, "1");
        inside.env("PATH", env::var("PATH").unwrap() + ":/usr/sbin");
        return assert!(inside.status().unwrap().success());
    }
    let (rig, mut dice) = (Rig::new(), Dice::seeded(setting("SPINE_FAULT_SEED", 1) as u64));
    rig.sh("mkdir ../spine && mount -t tmpfs -o size=512m none ../spine");
    jobs::set_up(&rig);
    let (mut served, mut acknowledged) = (Served::start(&rig), Acknowledged::default());
    for round in 0..setting("SPINE_FAULT_ROUNDS", Fault::ALL.len()) {
        // Each has its turn, and half of the rounds have a second.
        let faults =
            [Fault::ALL.get(round % Fault::ALL.len()), Fault::ALL.get(dice.below(2 * Fault::ALL.len()))];
        let mut load = Load::start(&rig, &served, round, &mut dice);
        for fault in faults.into_iter().flatten() {
            load.await_requests(&rig, dice.below(6));
            thread::sleep(Duration::from_millis(dice.below(300) as u64));
            println!("round {round}: {fault:?}: {}", fault.strike(&rig, &mut served, &mut load, &mut dice));
        }
        load.finish(&mut acknowledged);
        if let Some(status) = served.running.0.as_mut().unwrap().try_wait().unwrap() {
            assert!(faults.contains(&Some(&Fault::KillServer)), "the server died by itself: {status}");
            served = Served::start(&rig);
        }
        jobs::every_job_stops(&rig);
        promises::every_cycle_ends(&rig, &served);
        promises::totals_are_true(&rig, &acknowledged, false);
    }
    rig.spine(&["import"]).exits(0);
    promises::totals_are_true(&rig, &acknowledged, true);
    promises::nothing_is_missing(&rig, &acknowledged);
    jobs::main_holds_only_what_was_checked(&rig, &acknowledged.jobs);
    rig.spine(&["db", "verify"]).exits(0);
    let counted = rig.total();
    rig.spine(&["db", "reindex"]).exits(0);
    assert_eq!(rig.total(), counted);
    drop(served);
    rig.sh("umount ../spine");
}
