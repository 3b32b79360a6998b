//! A cycle beside bare `codex exec`, and a snapshot beside `git status`.

use std::{fs, path::Path, thread, time::Duration};

use spine_core::{Approvals, Sandbox, Settings};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Ran, Rig, changed_paths, spine_program,
    timing::{median, seconds},
};
use spine_workspace::Workspace;

use crate::{Table, server::megabytes};

/// Median milliseconds of each. They take turns, so that drift affects both. The first round warms caches.
fn race(table: &Table, ours: impl Fn(), peer: impl Fn()) -> [f64; 2] {
    let rounds = if table.size == 1 { 21 } else { 5 };
    let times: Vec<[f64; 2]> = (0..=rounds).map(|_| [seconds(&ours).0, seconds(&peer).0]).collect();
    [0, 1].map(|who| 1e3 * median(times[1..].iter().map(|round| round[who])))
}

pub fn cycle(table: &Table, _: &Path) {
    let (rig, calls) = (Rig::new(), 20 * table.size);
    let script = || rig.model.script((0..calls).map(|n| Step::shell(format!("date +%N > file-{n}"))));
    let ours = || {
        script();
        let receipt = rig.run(&FULL);
        assert_eq!((&receipt["tools"]["calls"], changed_paths(&receipt).len()), (&calls.into(), calls));
    };
    let peer = || {
        let before = rig.model.requests().len();
        script();
        Ran::from(
            rig.program(rig.path("bin/codex")).arg("exec").args(FULL).arg("the task").output().unwrap(),
        )
        .exits(0);
        assert_eq!(rig.model.requests().len() - before, calls + 1);
    };
    let [ours, peer] = race(table, ours, peer);
    table.compare(&format!("A cycle of {calls} tool calls"), "ms", ours, ("`codex exec`", peer), 1.2);

    // A run of its own, since sampling takes time from what is measured.
    script();
    let mut running = rig.start(&FULL);
    let mut peak = 0.0_f64;
    while running.0.as_mut().unwrap().try_wait().unwrap().is_none() {
        // A child that has not yet called exec is a copy of its parent, not a process of Spine's.
        let is_ours = |(pid, line): &(_, String)| {
            let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            *pid == running.pid()
                || (line.starts_with(&format!("{} __keeper", spine_program()))
                    && status().contains(&format!("PPid:\t{}\n", running.pid())))
        };
        let alive = rig.processes().into_iter().filter(is_ours);
        peak = peak.max(alive.filter_map(|(pid, _)| megabytes(pid, "VmHWM:")).sum());
        thread::sleep(Duration::from_millis(1));
    }
    table.within("Peak memory of its runner and keeper", "MB", peak, 30.0);
}

pub fn snapshot(table: &Table, _: &Path) {
    let (rig, files) = (Rig::new(), 50_000 * table.size);
    (0..files)
        .for_each(|n| rig.write(&format!("repo/{}/{}/{n}.txt", n % 50, n % (files / 50)), &n.to_string()));
    // Git rereads any file that is as new as its index.
    rig.sh("sleep 1; git -c core.bigFileThreshold=0 add . && git -c gc.auto=0 commit -qm files && git gc -q");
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
    let [ours, peer] = race(table, ours, peer);
    table.compare(&format!("Snapshot and diff of {files} files"), "ms", ours, ("`git status`", peer), 4.0);
}
