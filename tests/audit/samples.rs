//! Replies that other projects recorded from Compute Engine. `SPINE_SAMPLES` names their folder.

use std::{env, path::PathBuf};

use serde_json::{Value, json};
use spine_test_support::{
    Rig,
    gce::{found, named, report},
    like, skip,
};

#[test]
fn recorded_replies_are_read_correctly() {
    let Some(samples) = env::var_os("SPINE_SAMPLES").map(PathBuf::from) else {
        return skip("the recorded replies need SPINE_SAMPLES");
    };
    let rig = Rig::new();
    let audit = |names: &[&str]| -> Value {
        let mut command = rig.command(&["audit", "--json", "--no-record", "--now", "2026-04-30"]);
        for name in names {
            command.arg("--from").arg(samples.join("gce").join(name));
        }
        report(command.output().unwrap().into())
    };
    let with = |report: &Value, rule: &str| -> Vec<String> {
        found(report)
            .iter()
            .filter_map(|line| Some(line.split_once(&format!(" {rule} "))?.1.to_owned()))
            .collect()
    };

    let report = audit(&[
        "instances-aggregated.json",
        "disks-aggregated.json",
        "snapshots-2018.json",
        "snapshots-recent.json",
    ]);
    let machines = ["c7n-jenkins", "custodian", "custodian-dev", "drone"];
    like(&report, json!({"complete": true, "notes": []}));
    assert_eq!(with(&report, "no-schedule"), [&machines[..], &["drone-11-1", "drone-upgrade"]].concat());
    assert_eq!(with(&report, "no-deletion-protection"), machines);
    assert_eq!(with(&report, "disk-dies-with-instance"), machines);
    assert_eq!(with(&report, "can-delete-backups"), ["custodian-dev"]);
    // The other snapshot is still uploading.
    assert_eq!(with(&report, "orphan-snapshots"), ["c7n-disk-default-d0b4"]);
    assert_eq!(found(&report).len(), 16);
    like(
        named(&report["instances"], "drone"),
        json!({"id": "4913675096949006093", "running": false, "location": "us-central1-b", "disks": ["drone", "drone-11-1"]}),
    );
    like(
        named(&report["disks"], "drone-upgrade"),
        json!({"size_gb": 32, "instances": [], "loss": "everything"}),
    );

    let report = audit(&["disks-aggregated-empty-zones.json"]);
    like(
        &report,
        json!({"complete": false, "disks": [{"id": "7091577486636316638"}, {"id": "9147343173182125960"}]}),
    );
    assert_eq!(with(&report, "incomplete"), ["cloud-custodian"; 2]);

    let report = audit(&[""]);
    assert_eq!(["instances", "disks"].map(|key| report[key].as_array().unwrap().len()), [4, 12]);
    assert_eq!(with(&report, "incomplete"), ["gcpdiag-gce1-aaaa"; 2]);
    // The snapshot of an earlier disk with this name is not its own.
    like(named(&report["disks"], "instance-1"), json!({"snapshots": 0}));
    like(
        named(&report["disks"], "gke-gke1-default-pool-5665d797-62lh"),
        json!({"size_gb": 100, "loss": "unknown"}),
    );
}
