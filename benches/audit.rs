//! Audits of growing fleets, from saved lists. Run with `cargo bench --bench audit`, which needs GNU `time`.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
};

use serde_json::json;
use spine_test_support::{
    Rig,
    gce::{COLLECTIONS, Fleet, NOW, found},
    timing::seconds,
};

const DISKS: [usize; 4] = [1_250, 2_500, 5_000, 10_000];
const SNAPSHOTS_EACH: usize = 50;
const ROUNDS: usize = 3;
/// How much more time a snapshot may take in the largest fleet than in the smallest.
const TARGET: f64 = 1.25;

fn main() {
    let each: Vec<f64> = DISKS.into_iter().map(measure).collect();
    let growth = each[each.len() - 1] / each[0];
    let verdict = if growth <= TARGET { "met" } else { "MISSED" };
    println!("8 times the fleet: {growth:.2}× the time a snapshot (linear, within {TARGET}×: {verdict})");
}

/// One project, with two disks a machine. The schedule of every hundredth machine's data disk has stopped.
fn generate(rig: &Rig, disks: usize) -> u64 {
    let mut model = Fleet::default();
    model.policy("agents/regions/us-east1", "hourly");
    model.machine("agents/zones/us-east1-b", "NAME");
    for disk in ["NAME", "NAME-data"] {
        model.backed_up("NAME", disk, SNAPSHOTS_EACH as i64);
    }
    let mut stalled = model.clone();
    stalled.drop_snapshots("NAME-data");
    for hours in 0..SNAPSHOTS_EACH as i64 {
        stalled.snapshot("NAME-data", 600 + 60 * hours);
    }
    fs::create_dir(rig.path("repo/saved")).unwrap();
    let write = |collection: &str| {
        let path = rig.path(&format!("repo/saved/{collection}.json"));
        let mut file = BufWriter::new(File::create(&path).unwrap());
        let texts = [&model, &stalled].map(|fleet| format!("{:#}", json!(fleet.all(collection))));
        for n in 0..if collection == "resourcePolicies" { 1 } else { disks / 2 } {
            let items = texts[usize::from(n % 100 == 0)].trim_matches(['[', ']']);
            let items =
                items.replace("NAME", &format!("agent-{n}")).replace("\"1844674", &format!("\"1{n:06}"));
            write!(file, "{}{items}", if n == 0 { '[' } else { ',' }).unwrap();
        }
        file.write_all(b"]").and_then(|()| file.flush()).unwrap();
        fs::metadata(path).unwrap().len()
    };
    COLLECTIONS.into_iter().map(write).sum()
}

/// Microseconds a snapshot. Each round compares with the audit before and records itself.
fn measure(disks: usize) -> f64 {
    let rig = Rig::new();
    let bytes = generate(&rig, disks);
    let round = |_| {
        let args = ["audit", "--json", "--from", "saved", "--now", NOW];
        let (seconds, ran) = seconds(|| rig.spine_under(&["time", "-qf", "%M"], &args));
        let report = ran.json();
        let counted: u64 =
            report["disks"].as_array().unwrap().iter().map(|disk| disk["snapshots"].as_u64().unwrap()).sum();
        assert_eq!(
            (counted as usize, found(&report).len()),
            (disks * SNAPSHOTS_EACH, (disks / 2).div_ceil(100))
        );
        (seconds, ran.stderr.trim().parse::<u64>().unwrap() / 1000)
    };
    let mut rounds: Vec<(f64, u64)> = (0..=ROUNDS).map(round).skip(1).collect();
    rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ((seconds, memory), snapshots) = (rounds[ROUNDS / 2], disks * SNAPSHOTS_EACH);
    let each = seconds * 1e6 / snapshots as f64;
    println!(
        "{disks} disks, {snapshots} snapshots, {} MB: {seconds:.2} s, {each:.1} µs each, {memory} MB at peak",
        bytes / 1_000_000
    );
    each
}
