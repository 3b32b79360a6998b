//! Waiting cycles, and the dispatcher that holds them.

use std::{fs, os::unix::fs::PermissionsExt, thread, time::Duration};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use spine_test_support::{Rig, eventually, has, like, served::Served, spine_program};

fn statuses(receipts: &Value) -> Vec<&str> {
    receipts.as_array().unwrap().iter().map(|receipt| receipt["status"].as_str().unwrap()).collect()
}

#[test]
fn a_waiting_cycle_has_no_process_and_no_base_until_it_starts() {
    let rig = Rig::mock_with("[cycles]\nmax_running = 1\n");
    rig.hold("first", &[]);
    let waiting = [(); 3].map(|()| rig.detach("cat late; touch made", &["--worktree"]));
    like(&rig.json(&["show", &waiting[2]]), json!({"status": "queued", "waiting_for": {"kind": "place"}}));
    has(&rig.spine(&["show", &waiting[2]]).stdout, &["max_running of 1"]);
    eventually("one dispatcher", || rig.pids("__dispatcher").len() == 1);
    assert_eq!((rig.pids("__runner").len(), rig.sh("git branch --list 'spine/*'")), (1, String::new()));

    let head = rig.sh("echo new > late && git add late && git commit -qm late && git rev-parse HEAD");
    rig.release("first");
    let done = json!({"status": "completed", "answer": "new", "waiting_for": null, "worktree": {"base": head.trim()}});
    like(&rig.wait(&waiting[2]), done);
    rig.await_no_process();
}

#[test]
fn a_cycle_runs_with_its_submitters_environment_which_only_its_owner_can_read() {
    let rig = Rig::mock();
    rig.hold("first", &[]);
    let submit = |colour: &str, umask: &str| {
        let run = "run 'echo $COLOUR $(umask) ${ONLY_RED:-no}' --agent mock --detach --json";
        let only = if colour == "reddish" { "ONLY_RED=yes" } else { "" };
        let receipt = rig.sh(&format!("umask {umask}; {only} COLOUR={colour} {} {run}", spine_program()));
        serde_json::from_str::<Value>(&receipt).unwrap()["id"].as_str().unwrap().to_owned()
    };
    let ids = [submit("reddish", "022"), submit("bluish", "077")];
    let file = rig.path(&format!("spine/run/queue/local/{}", ids[1]));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);
    assert!(!rig.spine(&["events", "--json", "--full"]).stdout.contains("bluish"));

    rig.release("first");
    assert_eq!(ids.map(|id| rig.wait(&id)["answer"].take()), ["reddish 0022 yes", "bluish 0077 no"]);
    rig.await_no_process();
    assert_eq!(rig.sh("grep -rl bluish ../spine/run; true"), "");
}

#[test]
fn a_cycle_in_a_parent_folder_is_not_overtaken_by_later_ones_below_it() {
    let rig = Rig::mock();
    let [parent, a, b] = ["plain", "plain/a", "plain/b"].map(|folder| {
        rig.write(&format!("{folder}/file"), "");
        rig.text_path(folder)
    });
    rig.hold("first", &["--cwd", &a]);
    for (name, folder) in [("parent", &parent), ("b", &b), ("a", &a)] {
        rig.detach(&format!("echo {name} >> {}", rig.text_path("order")), &["--cwd", folder]);
    }
    // Another dispatcher must find the same order.
    rig.kill("__dispatcher", Signal::KILL);
    rig.release("first");
    rig.spine(&["wait", "--all"]).exits(0);
    assert_eq!(rig.read("order").lines().next(), Some("parent"));
}

#[test]
fn killing_the_dispatcher_at_random_loses_no_cycle_and_starts_none_twice() {
    const CYCLES: usize = 24;
    let rig = Rig::mock();
    rig.hold("first", &[]);
    for number in 0..CYCLES {
        rig.detach(&format!("echo {number} >> {}", rig.text_path("order")), &[]);
    }
    let waiter =
        spine_test_support::Running::spawn(&mut rig.command(&["wait", "--all", "--json", "--quiet"]));
    let (mut seed, mut kills) = (0x5eed_u64, 0);
    rig.release("first");
    while fs::read_to_string(rig.path("order")).unwrap_or_default().lines().count() < CYCLES {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        thread::sleep(Duration::from_micros((seed >> 33) % 120_000));
        kills += rig
            .pids("__dispatcher")
            .into_iter()
            .filter(|pid| kill_process(*pid, Signal::KILL).is_ok())
            .count();
        // Any command starts another.
        rig.spine(&["list", "-n", "1"]).exits(0);
        assert!(kills < 5000, "the queue is stuck: {}", rig.spine(&["list", "--all"]).stdout);
    }
    assert!(statuses(&waiter.finish().exits(0).json()).iter().all(|status| *status == "completed"));
    assert_eq!(rig.read("order"), (0..CYCLES).map(|number| format!("{number}\n")).collect::<String>());
    assert_eq!((rig.events("cycle.started").len(), kills > 3), (CYCLES + 1, true));
    rig.await_no_process();
}

#[test]
fn cancelling_the_queue_leaves_running_cycles_alone_and_delivers_each_receipt() {
    let rig = Rig::mock();
    let running = rig.hold("first", &[]);
    let hook = format!("echo $SPINE_CYCLE >> {}", rig.text_path("told"));
    let waiting = [(); 3].map(|()| rig.detach("touch ran", &["--on-finish", &hook]));
    let attached = rig.start_task("touch ran", &[]);
    eventually("the attached cycle", || rig.events("cycle.queued").len() == 5);

    assert_eq!(statuses(&rig.json(&["cancel", &waiting[0], &waiting[1]])), ["cancelled"; 2]);
    has(&rig.spine(&["cancel", "--queued"]).exits(0).stdout, &["Cancelled 2 queued cycles."]);
    like(&attached.finish().receipt(), json!({"status": "cancelled", "started_at": null}));
    assert_eq!(rig.json(&["cancel", "--queued"]), json!([]));
    eventually("the receipts", || {
        fs::read_to_string(rig.path("told")).is_ok_and(|told| told.lines().count() == 3)
    });

    // Among several, one that has finished is no reason to leave the others running.
    let again = rig.spine(&["cancel", &waiting[0], &running, "--json"]).exits(0);
    has(&again.stderr, &["already finished"]);
    assert_eq!((statuses(&again.json()), rig.path("repo/ran").exists()), (vec!["cancelled"; 2], false));
}

#[test]
fn waiting_for_several_fails_if_any_failed_and_gives_up_at_its_timeout() {
    let rig = Rig::mock();
    assert_eq!(rig.json(&["wait", "--all"]), json!([]));
    let first = rig.hold("first", &[]);
    let second = rig.detach("true", &["--check", "false"]);
    rig.spine(&["wait", "--all", "--timeout", "1s"]).refused(&["2 of 2 cycles unfinished"]);
    rig.spine(&["wait", &first, "nonesuch"]).refused(&["no cycle has the id"]);
    rig.release("first");
    let both = rig.spine(&["wait", &second, &first, &second, "--json"]).exits(1);
    assert_eq!(statuses(&both.json()), ["failed", "completed"]);
    has(&rig.spine(&["wait", &first, &first]).exits(0).stdout, &["OUTCOME", "completed"]);
}

#[test]
fn a_server_is_the_dispatcher_and_hands_the_queue_on_when_it_stops() {
    let rig = Rig::mock();
    let served = Served::start(&rig);
    eventually("its dispatcher", || rig.path("spine/run/locks/dispatcher-local.pipe").exists());
    rig.hold("first", &[]);
    rig.detach("touch second", &[]);
    assert_eq!(rig.pids("__dispatcher"), []);
    served.running.signal(Signal::TERM);
    served.running.finish().exits(0);
    rig.release("first");
    // No command helps it along.
    rig.await_file("repo/second");
}
