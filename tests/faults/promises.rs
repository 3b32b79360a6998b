//! What must hold, whatever went wrong.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use spine_test_support::{Rig, eventually, like, served::Served};

use crate::{
    jobs,
    load::{Acknowledged, LOGGED_MODEL},
};

fn receipts(rig: &Rig) -> Vec<Value> {
    let listed = rig.json(&["list", "-n", "100000"]);
    listed.as_array().unwrap().iter().filter(|receipt| receipt["status"] != "imported").cloned().collect()
}

/// And leaves no process.
pub fn every_cycle_ends(rig: &Rig, served: &Served) {
    let only_the_server = || rig.processes().iter().all(|(pid, _)| *pid == served.running.pid());
    let all_ended = || {
        let latest = rig.json(&["list", "-n", "20"]);
        !latest
            .as_array()
            .unwrap()
            .iter()
            .any(|cycle| matches!(cycle["status"].as_str(), Some("queued" | "running")))
    };
    eventually("the end of every cycle and process", || {
        only_the_server() && all_ended() && only_the_server()
    });
}

/// `thorough` goes through every cycle, and expects every log to have been read.
pub fn totals_are_true(rig: &Rig, acknowledged: &Acknowledged, thorough: bool) {
    let (report, served) = (rig.json(&["cost", "--by", "model", "--by", "agent"]), rig.model.calls() as u64);
    let sum = |logged: bool, key: &str| -> u64 {
        let rows = report["rows"].as_array().unwrap().iter().filter(|row| {
            row["key"]["agent"] != jobs::AGENT && (row["key"]["model"] == LOGGED_MODEL) == logged
        });
        rows.map(|row| row["usage"][key].as_u64().unwrap()).sum()
    };

    assert!(
        sum(false, "calls") <= served && sum(false, "output") <= 50 * served,
        "{served} served: {report:#}"
    );
    let least = if thorough { acknowledged.logged } else { acknowledged.imported };
    assert!((least..=acknowledged.logged).contains(&sum(true, "calls")), "at least {least}: {report:#}");
    if !thorough {
        return;
    }
    let (job, requests) = (regex::Regex::new("job <[0-9.]+>").unwrap(), rig.model.requests());
    let asked = Vec::from_iter(requests.iter().map(|request| job.find(request).unwrap().as_str()));
    let (mut outcomes, mut prompts) = (BTreeMap::<String, usize>::new(), BTreeSet::new());
    for receipt in receipts(rig).into_iter().filter(|receipt| receipt["agent"] != jobs::AGENT) {
        let prompt = receipt["prompt"].as_str().unwrap();
        assert!(prompts.insert(prompt.to_owned()), "`{prompt}` has two cycles");
        let calls = asked.iter().filter(|job| **job == prompt).count() as u64;
        let input = if receipt["agent"] == "codex" { 600 } else { 1000 };
        for (key, each) in [("calls", 1), ("input", input), ("cache_read", 400), ("output", 50)] {
            let (counted, served) = (receipt["usage"][key].as_u64().unwrap(), each * calls);
            let is_true =
                if receipt["usage_complete"] == true { counted == served } else { counted <= served };
            assert!(is_true, "{served} {key} were served: {receipt:#}");
        }
        if let Some(printed) =
            acknowledged.receipts.get(prompt).filter(|printed| !printed["finished_at"].is_null())
        {
            like(
                &receipt,
                json!({"id": printed["id"], "status": printed["status"], "reason": printed["reason"]}),
            );
        }
        let outcome =
            format!("{} {} complete={}", receipt["status"], receipt["reason"], receipt["usage_complete"]);
        *outcomes.entry(outcome).or_default() += 1;
    }
    assert_eq!(
        Vec::from_iter(acknowledged.receipts.keys().filter(|prompt| !prompts.contains(*prompt))),
        [""; 0]
    );
    println!("{served} calls served, {} counted; cycles: {outcomes:#?}", sum(false, "calls"));
}

pub fn nothing_is_missing(rig: &Rig, acknowledged: &Acknowledged) {
    let mark =
        |event: &Value| event["data"]["mark"].as_u64().or(event["data"]["attributes"]["mark"].as_u64());
    let stored: BTreeSet<u64> =
        [rig.events("load."), rig.events("otel.span")].concat().iter().filter_map(mark).collect();
    assert!(!acknowledged.marks.is_empty());
    assert_eq!(Vec::from_iter(acknowledged.marks.iter().filter(|mark| !stored.contains(mark))), [&0; 0]);
    println!("{} events and spans were acknowledged", acknowledged.marks.len());

    let [queued, finished] = ["cycle.queued", "cycle.finished"].map(|kind| {
        let mut cycles = Vec::from_iter(rig.events(kind).iter().map(|event| event["trace_id"].to_string()));
        cycles.sort();
        cycles
    });
    assert_eq!((queued.len(), queued), (receipts(rig).len(), finished));
}
