//! A cycle beside bare `codex exec`, and a snapshot beside `git status`. Run with `cargo bench --bench cycle`.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[allow(dead_code, reason = "the rig is shared with the tests")]
#[path = "../tests/cli/rig.rs"]
mod rig;

use std::{
    collections::HashMap,
    fs, thread,
    time::{Duration, Instant},
};

use rig::{FULL, Ran, Rig, SPINE};
use spine_core::{Approvals, Sandbox, Settings};
use spine_rehearsal::Step;
use spine_runner::workspace::Workspace;

const ROUNDS: usize = 21;
const TOOL_CALLS: usize = 20;
const FILES: usize = 50_000;

fn main() {
    cycle();
    snapshot();
}

/// The two take turns, so that drift in the machine affects both. The first round warms caches.
fn compare(what: &str, target: f64, mut ours: impl FnMut(), (peer_name, mut peer): (&str, impl FnMut())) {
    let time = |work: &mut dyn FnMut()| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64() * 1e3
    };
    let (mut our_times, mut peer_times): (Vec<f64>, Vec<f64>) =
        (0..=ROUNDS).map(|_| (time(&mut ours), time(&mut peer))).unzip();
    let median = |times: &mut [f64]| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    };
    let (ours, peer) = (median(&mut our_times[1..]), median(&mut peer_times[1..]));
    let verdict = if ours / peer <= target { "met" } else { "MISSED" };
    println!(
        "{what}: {ours:.0} ms; {peer_name}: {peer:.0} ms; {:.2}× (target {target}×: {verdict})",
        ours / peer
    );
}

fn cycle() {
    let rig = Rig::new();
    let script = || rig.model.script((0..TOOL_CALLS).map(|n| Step::shell(format!("date +%N > file-{n}"))));
    let ours = || {
        script();
        let receipt = rig.run(&FULL);
        assert_eq!(
            (&receipt["tools"]["calls"], rig::changed_paths(&receipt).len()),
            (&TOOL_CALLS.into(), TOOL_CALLS)
        );
    };
    let peer = || {
        let before = rig.model.requests().len();
        script();
        Ran::from(
            rig.program(rig.path("bin/codex")).arg("exec").args(FULL).arg("the task").output().unwrap(),
        )
        .exits(0);
        assert_eq!(rig.model.requests().len() - before, TOOL_CALLS + 1);
    };
    compare("A cycle of 20 tool calls", 1.2, ours, ("codex exec", peer));

    // A run of its own, since sampling takes time from what is measured.
    script();
    let mut running = rig.start(&FULL);
    let mut peaks: HashMap<_, f64> = HashMap::new();
    while running.0.as_mut().unwrap().try_wait().unwrap().is_none() {
        for (pid, _) in rig.processes().into_iter().filter(|(_, line)| line.starts_with(SPINE)) {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            // A child that has not yet called exec is a copy of its parent, not a process of Spine's.
            let ours = pid == running.pid()
                || fs::read_to_string(format!("/proc/{pid}/cmdline"))
                    .is_ok_and(|line| line.contains("__keeper"));
            let peak = status.lines().find_map(|line| {
                line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok()
            });
            peaks.extend(peak.filter(|_| ours).map(|kibibytes| (pid, kibibytes * 1024.0 / 1e6)));
        }
        thread::sleep(Duration::from_millis(1));
    }
    let (total, runner) = (peaks.values().sum::<f64>(), peaks[&running.pid()]);
    let verdict = if total < 30.0 { "met" } else { "MISSED" };
    println!(
        "Peak memory: {total:.1} MB, of which the runner {runner:.1} MB and the rest its keeper (target 30 MB: {verdict})"
    );
}

fn snapshot() {
    let rig = Rig::new();
    (0..FILES).for_each(|n| rig.write(&format!("repo/{}/{}/{n}.txt", n % 50, n % 1000), &n.to_string()));
    // Git rereads any file that is as new as its index.
    rig.sh("sleep 1; git add . && git -c gc.auto=0 commit -qm files && git gc -q");
    let (cwd, scratch) = (rig.path("repo"), rig.path("scratch"));
    let settings = Settings {
        sandbox: Sandbox::FullAccess,
        network: true,
        add_dirs: vec![],
        cwd,
        model: None,
        effort: None,
        approvals: Approvals::Deny,
    };
    let ours = || {
        fs::create_dir(&scratch).unwrap();
        assert!(
            Workspace::snapshot(&scratch, &settings, &[], &[]).unwrap().changes().unwrap().changes.is_empty()
        );
        fs::remove_dir_all(&scratch).unwrap();
    };
    let peer = || drop(Ran::from(rig.program(rig.path("bin/git")).arg("status").output().unwrap()).exits(0));
    compare("Snapshot and diff of 50,000 files", 4.0, ours, ("git status", peer));
}
