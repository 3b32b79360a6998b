//! One round's work: cycles, jobs, an import, and a stream of events and spans.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use reqwest::blocking::RequestBuilder;
use rustix::process::Signal;
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{FULL, Ran, Rig, Running, corpus::Dice, fleet::id, records, served::Served};

/// What Spine has said that it took.
#[derive(Default)]
pub struct Acknowledged {
    /// The numbers of the events and spans.
    pub marks: Vec<u64>,
    /// By prompt, each as it was printed.
    pub receipts: BTreeMap<String, Value>,
    pub jobs: Vec<String>,
    /// Calls in the logs that were written for the importer, and how many it has said that it read.
    pub logged: u64,
    pub imported: u64,
}

const LOGGED_CALLS: u32 = 150;
/// No agent here uses it.
pub const LOGGED_MODEL: &str = "claude-opus-4-1";

pub struct Load {
    pub round: usize,
    requests_before: usize,
    cycles: Vec<(String, Running)>,
    shipper: Running,
    importer: Running,
    stop: Arc<AtomicBool>,
    sender: JoinHandle<Vec<u64>>,
}

impl Load {
    pub fn start(rig: &Rig, served: &Served, round: usize, dice: &mut Dice) -> Self {
        let (requests_before, stop) = (rig.model.calls(), Arc::new(AtomicBool::new(false)));
        let (requests, stopped) =
            ([served.request("/api/v1/events"), served.request("/v1/traces")], stop.clone());
        let sender = thread::spawn(move || send(round, &requests, &stopped));
        let cycles = [&[][..], &["--detach"]].into_iter().enumerate().map(|(place, manner)| {
            let (prompt, folder) = (format!("job <{round}.{place}>"), format!("work-{place}"));
            rig.write(&format!("{folder}/README"), &prompt);
            // One command leaves a process behind, and one prints enough to need a blob.
            let commands = ["setsid sleep 600 >/dev/null 2>&1 & date > file", "seq 5000"];
            let steps = commands.map(Step::shell).into_iter().chain([Step::say("done")]);
            let delay = Duration::from_millis(dice.below(200) as u64);
            rig.model.script_for(&prompt, steps.map(|step| step.after(delay)));
            let agent = ["codex", "codex", "claude"][dice.below(3)];
            let mut run =
                rig.command(&["run", &prompt, "--json", "--agent", agent, "--check", "test -f README"]);
            (prompt, Running::spawn(run.args(["--cwd", &rig.text_path(&folder)]).args(FULL).args(manner)))
        });
        let cycles = cycles.collect();
        let session = format!("session-{round}");
        let call = |n: u32| {
            let call = records::assistant(&session, n, round as u32 * LOGGED_CALLS + n, 5);
            let text = dice.text(if n.is_multiple_of(50) { 20_000 } else { 200 });
            let call = records::with(call, "message/model", LOGGED_MODEL.into());
            records::with(call, "message/content", json!([{"type": "text", "text": text}]))
        };
        let log = records::lines(&Vec::from_iter((0..LOGGED_CALLS).map(call)));
        rig.write(&format!("home/.claude/projects/logged/{session}.jsonl"), &log);
        Self {
            round,
            requests_before,
            cycles,
            shipper: crate::jobs::ship(rig, round),
            importer: import(rig),
            stop,
            sender,
        }
    }

    /// Waits until the model has had this many calls in the round, if it is going to.
    pub fn await_requests(&self, rig: &Rig, count: usize) {
        let started = Instant::now();
        while rig.model.calls() < self.requests_before + count && started.elapsed().as_secs() < 5 {
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// The round's own import is soon over, so this starts one that reads every log again.
    pub fn kill_importer(&mut self, rig: &Rig, dice: &mut Dice) -> String {
        rig.sh(&format!(
            "cp -r ../home/.claude/projects/logged ../home/.claude/projects/copy-{}",
            dice.roll()
        ));
        self.importer = import(rig);
        thread::sleep(Duration::from_millis(20 + dice.below(250) as u64));
        let ended = self.importer.0.as_mut().unwrap().try_wait().unwrap().is_some();
        if !ended {
            self.importer.signal(Signal::KILL);
        }
        rig.sh("rm -r ../home/.claude/projects/copy-*");
        if ended { "too late" } else { "killed" }.to_owned()
    }

    pub fn finish(self, acknowledged: &mut Acknowledged) {
        // A fault may make a command fail, and never crash.
        let ended = |running: Running| -> Ran {
            let ran = running.finish();
            assert!(matches!(ran.code, None | Some(0..=2)) && !ran.stderr.contains("panicked"), "{ran:?}");
            ran
        };
        for (prompt, running) in self.cycles {
            let ran = ended(running);
            acknowledged.receipts.extend(matches!(ran.code, Some(0 | 1)).then(|| (prompt, ran.json())));
        }
        let shipped = ended(self.shipper);
        if shipped.code == Some(0) {
            acknowledged.jobs.extend(shipped.json().as_array().unwrap().iter().map(|job| id(job).to_owned()));
        }
        acknowledged.logged += u64::from(LOGGED_CALLS);
        if ended(self.importer).code == Some(0) {
            acknowledged.imported = acknowledged.logged;
        }
        self.stop.store(true, Ordering::Relaxed);
        acknowledged.marks.extend(self.sender.join().unwrap());
    }
}

/// It also reads the agents' own logs of the cycles, which must not be counted again.
fn import(rig: &Rig) -> Running {
    Running::spawn(&mut rig.command(&["import", "--json"]))
}

/// Sends events and spans in turn, and returns the marks of those that were answered with success.
fn send(round: usize, requests: &[RequestBuilder; 2], stop: &AtomicBool) -> Vec<u64> {
    let marks = (1 + round as u64 * 100_000..).take_while(|_| !stop.load(Ordering::Relaxed));
    let taken = marks.filter(|mark| {
        thread::sleep(Duration::from_millis(15));
        let data =
            json!({"mark": mark, "text": mark.to_string().repeat(if mark % 7 == 0 { 9000 } else { 1 })});
        let body = match mark % 2 {
            0 => json!({"kind": "load.marked", "data": data}),
            _ => records::traces(&[records::span(*mark, 0, (0, 1), data)]),
        };
        let request = requests[*mark as usize % 2].try_clone().unwrap();
        request.body(body.to_string()).send().is_ok_and(|reply| reply.status().is_success())
    });
    taken.collect()
}
