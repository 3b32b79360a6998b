//! What an audit records, and what it says has changed.

use std::fs;

use serde_json::json;
use spine_test_support::{
    Rig,
    gce::{COLLECTIONS, EXPECTED, Fleet, NOW, brief, found, saved},
    has, like,
};

#[test]
fn a_report_shows_what_is_new_fixed_and_vanished() {
    let (rig, mut fleet) = (Rig::new(), Fleet::ten());
    rig.spine(&["audit", "--last"]).refused(&["no audit has been recorded"]);
    like(&fleet.audit(&rig, &[]), json!({"previous": null, "new": [{}, {}, {}, {}]}));
    like(&fleet.audit(&rig, &[]), json!({"previous": "2026-01-24T12:00:00.000000Z", "new": [], "fixed": []}));

    fleet.schedule("recovery-1", "hourly");
    fleet.snapshot("recovery-1", 5);
    fleet.delete_disk("recovery-2");
    fleet.delete_disk("data-1");
    fleet.delete_disk("old-builder");
    fleet.drop_snapshots("old-builder");
    fleet.instances.pop();
    let report = fleet.audit(&rig, &[]);
    assert_eq!(found(&report), ["low orphan-snapshots data-1"]);
    // Losing a disk does not fix its lack of a schedule.
    assert_eq!(brief(&report["fixed"]), [EXPECTED[0], EXPECTED[2], EXPECTED[3]]);
    like(
        &report,
        json!({
            "verdict": "At risk: 13 of 13 disks backed up on schedule; 2 disks vanished; 1 finding (1 low).",
            "new": [{"rule": "orphan-snapshots"}],
            "vanished": [
                {"message": "The disk data-1 has vanished. It left 24 snapshots, the newest of 2026-01-24 11:40 UTC."},
                {"message": "The disk recovery-2 has vanished. No snapshot of it is left."},
                {"message": "The disk old-builder is gone, as approved. No snapshot of it is left."},
            ],
        }),
    );
    assert_eq!(rig.spine(&["audit", "--last", "--json"]).exits(1).json(), report);
    let counts =
        ["found", "fixed", "vanished", "completed"].map(|kind| rig.events(&format!("audit.{kind}")).len());
    assert_eq!(counts, [5, 3, 3, 3]);
    like(
        &rig.events("audit.completed")[2]["data"],
        json!({"new": 1, "fixed": 3, "requested_by": "tester", "report": report}),
    );
    has(
        &rig.spine(&["events"]).exits(0).stdout,
        &["no-schedule recovery-1", "data-1 has vanished", "At risk"],
    );
    like(&fleet.audit(&rig, &[]), json!({"new": [], "fixed": [], "vanished": []}));
    rig.spine(&["emit", "audit.completed", "{}"]).refused(&["reserved"]);
}

#[test]
fn what_a_gap_hides_is_neither_fixed_nor_gone_nor_new_afterwards() {
    let (rig, mut fleet) = (Rig::new(), Fleet::ten());
    fleet.drop_snapshots("agent-1");
    fleet.delete_disk("data-2");
    fleet.attach("old-builder", "old-data");
    let whole = found(&fleet.audit(&rig, &[]));
    let losses: [&[&str]; 5] =
        [&["instances"], &["disks"], &["resourcePolicies"], &["snapshots"], &COLLECTIONS];
    for lost in losses {
        lost.iter()
            .for_each(|one| fs::remove_file(rig.path(&format!("repo/saved/agents-{one}.json"))).unwrap());
        for _ in 0..2 {
            let report = saved(&rig, &[]);
            like(&report, json!({"fixed": [], "vanished": []}));
            let open = found(&report).into_iter().filter(|line| !line.contains("incomplete")).count();
            assert_eq!(open + brief(&report["unseen_findings"]).len(), whole.len(), "{lost:?} {report:#}");
        }
        let report = fleet.audit(&rig, &[]);
        like(&report, json!({"new": [], "unseen_findings": [], "unseen_disks": []}));
        assert!(brief(&report["fixed"]).iter().all(|line| line.contains("incomplete")));
    }
}

#[test]
fn a_disk_that_goes_during_a_gap_vanishes_when_the_gap_closes() {
    let (rig, mut fleet) = (Rig::new(), Fleet::ten());
    fleet.audit(&rig, &[]);
    fs::remove_file(rig.path("repo/saved/agents-disks.json")).unwrap();
    saved(&rig, &[]);
    fleet.delete_disk("recovery-2");
    fleet.save(&rig);
    let shown = rig.spine(&["audit", "--from", "saved", "--now", NOW, "--no-record"]).exits(1).stdout;
    has(&shown, &["1 fixed, 1 vanished since the audit of 2026-01-24 12:00 UTC", "recovery-2 has vanished"]);
    like(&saved(&rig, &[]), json!({"vanished": [{"disk": "recovery-2"}]}));
}

#[test]
fn a_disk_that_vanishes_and_leaves_no_finding_gets_no_tick() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    fleet.attach("web", "data");
    fleet.audit(&rig, &[]);
    fleet.delete_disk("data");
    like(&fleet.audit(&rig, &[]), json!({"findings": [], "vanished": [{"disk": "data"}]}));
    has(&rig.spine(&["audit", "--last"]).stdout, &["✗ At risk: ", "1 disk vanished"]);
}

#[test]
fn a_large_report_goes_to_blobs_and_comes_back_whole() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    (0..300).for_each(|n| fleet.attach("web", &format!("bare-{n}")));
    let report = fleet.audit(&rig, &[]);
    let stored = rig.spine(&["events", "--json", "--kind", "audit.completed"]).exits(0);
    assert!(stored.stdout.len() < 9000);
    like(&stored.json()["data"], json!({"findings": 300, "worst": "critical"}));
    assert_eq!(rig.spine(&["audit", "--last", "--json"]).exits(1).json(), report);
    like(&saved(&rig, &[]), json!({"new": []}));

    fs::remove_dir_all(rig.path("spine/blobs")).unwrap();
    has(&saved(&rig, &[])["notes"].to_string(), &["The audit before cannot be read"]);
}

#[test]
fn a_lost_disk_fails_the_audit_and_a_glance_ahead_is_not_recorded() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    fleet.backed_up("web", "data", 3);
    fleet.audit(&rig, &[]);
    has(&rig.spine(&["audit", "--from", "saved", "--now", "2999-01-01"]).exits(1).stderr, &["not recorded"]);
    assert_eq!(rig.events("audit.completed").len(), 1);
    fleet.delete_disk("data");
    fleet.save(&rig);
    rig.spine(&["audit", "--from", "saved", "--now", NOW, "--fail-on", "critical"]).exits(1);
}
