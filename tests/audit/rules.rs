//! Each rule, on a fleet in which one thing is changed.

use serde_json::{Value, json};
use spine_test_support::{
    Rig,
    gce::{EXPECTED, Fleet, NOW, ago, brief, found, named, report, saved},
    has, like,
};

const WEB: &str = "web --project=agents --zone=us-east1-b";

fn changed(rig: &Rig, change: impl FnOnce(&mut Fleet)) -> Value {
    let mut fleet = Fleet::one();
    change(&mut fleet);
    fleet.audit(rig, &["--no-record"])
}

#[track_caller]
fn only(report: &Value, finding: &str, fix: &str) {
    assert_eq!(found(report), [finding]);
    assert_eq!(report["findings"][0]["fix"], fix);
}

fn snapshots_at(fleet: &mut Fleet, minutes: &[i64]) {
    fleet.drop_snapshots("web");
    for minutes in minutes {
        fleet.snapshot("web", *minutes);
    }
}

#[test]
fn a_sound_fleet_says_what_each_disk_would_lose() {
    let report = changed(&Rig::new(), |fleet| {
        fleet.instance("web")["disks"]
            .as_array_mut()
            .unwrap()
            .push(json!({"type": "SCRATCH", "autoDelete": true}));
    });
    like(
        &report,
        json!({
            "verdict": "Protected: 1 of 1 disk backed up on schedule; no findings.",
            "complete": true,
            "findings": [],
            "instances": [{"name": "web", "protection": "protected", "disks": ["web"], "scratch_disks": 1}],
            "disks": [{
                "name": "web", "project": "agents", "location": "us-east1-b", "size_gb": 200, "instances": ["web"],
                "schedule": "hourly", "interval_seconds": 3600, "window_seconds": 7200, "retention_days": 14,
                "snapshots": 3, "newest_snapshot": "2026-01-24T11:40:00.000000Z", "loss_seconds": 1200,
            }],
        }),
    );
}

#[test]
fn a_disk_without_a_working_schedule() {
    let rig = Rig::new();
    let attach = |disk, policy| {
        format!(
            "gcloud compute disks add-resource-policies {disk} --project=agents --zone=us-east1-b --resource-policies={policy}"
        )
    };
    let report = changed(&rig, |fleet| fleet.attach("web", "recovery"));
    only(&report, "critical no-schedule recovery", &attach("recovery", "hourly"));
    has(&report["findings"].to_string(), &["everything on it would be lost", "web looks protected"]);
    like(&report["instances"][0], json!({"protection": "unprotected", "loss": "everything"}));

    let create = "gcloud compute resource-policies create snapshot-schedule hourly-snapshots --project=agents \
                  --region=us-east1 --hourly-schedule=1 --start-time=00:00 --max-retention-days=14 \
                  --on-source-disk-delete=keep-auto-snapshots";
    let report = changed(&rig, |fleet| fleet.policies[0]["status"] = "EXPIRED".into());
    let detach = format!("gcloud compute disks remove-resource-policies {WEB} --resource-policies=hourly");
    only(
        &report,
        "high no-schedule web",
        &format!("{create}; {detach} && {}", attach("web", "hourly-snapshots")),
    );
    has(&report["findings"].to_string(), &["hourly is EXPIRED", "20m of work"]);

    let report = changed(&rig, |fleet| {
        fleet.policies[0]["diskConsistencyGroupPolicy"] = fleet.policies[0]["snapshotSchedulePolicy"].take();
    });
    only(&report, "high no-schedule web", &format!("{create}; {}", attach("web", "hourly-snapshots")));
}

#[test]
fn a_schedule_that_has_stopped_producing() {
    let rig = Rig::new();
    let fix = format!("gcloud compute disks snapshot {WEB}");
    like(&changed(&rig, |fleet| snapshots_at(fleet, &[120])), json!({"findings": []}));
    only(&changed(&rig, |fleet| snapshots_at(fleet, &[121])), "high stale-snapshot web", &fix);
    only(&changed(&rig, |fleet| snapshots_at(fleet, &[])), "critical stale-snapshot web", &fix);

    let report = changed(&rig, |fleet| {
        snapshots_at(fleet, &[600]);
        fleet.snapshot("web", 5)["status"] = "UPLOADING".into();
        fleet.snapshot("web", 65)["status"] = "FAILED".into();
    });
    only(&report, "high stale-snapshot web", &fix);
    has(&report["findings"].to_string(), &["10h of work would be lost", "1 snapshot failed since"]);

    let report = changed(&rig, |fleet| {
        snapshots_at(fleet, &[600]);
        fleet.snapshot("web", 5)["autoCreated"] = false.into();
    });
    only(&report, "medium stale-snapshot web", &fix);
    like(&report["disks"][0], json!({"loss_seconds": 300}));

    let report = changed(&rig, |fleet| {
        snapshots_at(fleet, &[]);
        fleet.disk("web")["creationTimestamp"] = ago(30).into();
    });
    like(&report, json!({"findings": [], "disks": [{"protection": "pending", "loss": "everything"}]}));
}

#[test]
fn an_old_schedule_that_was_just_attached_has_until_its_first_snapshot_is_due() {
    let (rig, mut fleet) = (Rig::mock(), Fleet::one());
    fleet.drop_snapshots("web");
    fleet.disk("web")["resourcePolicies"] = json!([]);
    assert_eq!(found(&fleet.audit(&rig, &[])), ["critical no-schedule web"]);
    fleet.schedule("web", "hourly");
    for _ in 0..2 {
        like(&fleet.audit(&rig, &[]), json!({"findings": [], "disks": [{"protection": "pending"}]}));
    }
    let later = report(rig.spine(&["audit", "--json", "--from", "saved", "--now", &ago(-121)]));
    assert_eq!(found(&later), ["critical stale-snapshot web"]);
}

#[test]
fn a_disk_that_is_made_again_does_not_inherit_snapshots() {
    let report = changed(&Rig::new(), |fleet| fleet.disk("web")["id"] = "7".into());
    assert_eq!(found(&report), ["critical stale-snapshot web", "low orphan-snapshots web"]);
    like(
        &report["findings"][1],
        json!({"fix": "gcloud compute snapshots delete web-140 web-80 web-20 --project=agents"}),
    );
    has(&report["findings"][1].to_string(), &["3.0 GB", "a new disk has the same name", "last copy"]);
}

#[test]
fn the_strictest_label_sets_the_window() {
    let rig = Rig::new();
    rig.write(
        "spine/config.toml",
        "[audit.windows]\n'tier=db' = '15m'\n'tier=cache' = '1d'\nscratch = 'none'\n",
    );
    let stale = |minutes, machine: Value, disk: Value| {
        let report = changed(&rig, |fleet| {
            snapshots_at(fleet, &[minutes]);
            (fleet.instance("web")["labels"], fleet.disk("web")["labels"]) = (machine, disk);
        });
        found(&report) == ["high stale-snapshot web"]
    };
    assert!(stale(20, json!({"tier": "db"}), json!({})));
    assert!(stale(20, json!({"tier": "cache"}), json!({"tier": "db"})));
    assert!(!stale(600, json!({"tier": "cache"}), json!({})));
    assert!(stale(600, json!({"tier": "web"}), json!({})));
    assert!(!stale(60_000, json!({}), json!({"scratch": ""})));
}

#[test]
fn a_retired_machine_needs_no_protection_and_should_cost_nothing() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    fleet.attach("web", "bare");
    fleet.instance("web")["deletionProtection"] = false.into();
    let expected = ["medium retired-but-running web", "medium retired-but-snapshotted web"];
    let report = fleet.audit(&rig, &["--retired", "web", "--retired", "webb"]);
    assert_eq!(found(&report), expected);
    like(
        &report,
        json!({
            "findings": [
                {"fix": format!("gcloud compute instances stop {WEB}")},
                {"fix": format!("gcloud compute disks remove-resource-policies {WEB} --resource-policies=hourly")},
            ],
            "notes": ["No machine is named webb, which is listed as retired. Did you mean web?"],
        }),
    );
    assert!(!found(&saved(&rig, &["--retired", "tools/web"])).iter().any(|line| line.contains("retired")));
    rig.write("spine/config.toml", "[audit]\nretired = ['agents/web']");
    assert_eq!(found(&saved(&rig, &[])), expected);
    fleet.instance("web")["status"] = "TERMINATED".into();
    assert_eq!(found(&fleet.audit(&rig, &[])), expected[1..]);

    fleet.machine("agents/zones/us-east1-b", "heir");
    fleet.instance("heir")["disks"] = json!([fleet.instance("web")["disks"][0]]);
    like(&fleet.audit(&rig, &[]), json!({"findings": []}));
}

#[test]
fn a_machine_that_may_delete_its_backups() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    let account = "fleet@agents.iam.gserviceaccount.com";
    fleet.instance("web")["serviceAccounts"][0]["scopes"] =
        json!(["https://www.googleapis.com/auth/compute"]);
    let report = fleet.audit(&rig, &[]);
    let on = |verb| format!("gcloud compute instances {verb} {WEB}");
    let narrow = format!(
        "{} && {} --service-account={account} --scopes=default && {}",
        on("stop"),
        on("set-service-account"),
        on("start")
    );
    only(&report, "high can-delete-backups web", &narrow);
    has(&report["findings"].to_string(), &["may be able to"]);
    like(&report["instances"][0], json!({"protection": "exposed"}));

    let with = |role: &str, condition: Value| {
        let own =
            json!({"role": role, "members": [format!("serviceAccount:{account}")], "condition": condition});
        let bindings = json!([{"role": "roles/owner", "members": ["user:owner@example.com"]}, own]);
        rig.write("repo/saved/iam.json", &json!({"bindings": bindings, "etag": "BwY="}).to_string());
        saved(&rig, &[])
    };
    let revoke = format!(
        "gcloud projects remove-iam-policy-binding agents --member=serviceAccount:{account} --role=roles/editor --condition=None"
    );
    only(&with("roles/editor", Value::Null), "critical can-delete-backups web", &revoke);
    only(&with("roles/editor", json!({"title": "by day"})), "high can-delete-backups web", &narrow);
    only(&with("projects/agents/roles/viewer", Value::Null), "high can-delete-backups web", &narrow);
    like(&with("roles/compute.viewer", Value::Null), json!({"findings": []}));
}

#[test]
fn what_goes_with_a_machine() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    let unguarded = changed(&rig, |fleet| fleet.instance("web")["deletionProtection"] = false.into());
    only(
        &unguarded,
        "medium no-deletion-protection web",
        &format!("gcloud compute instances update {WEB} --deletion-protection"),
    );
    fleet.instance("web")["disks"][0]["autoDelete"] = true.into();
    let keep = format!("gcloud compute instances set-disk-auto-delete {WEB} --disk=web --no-auto-delete");
    only(&fleet.audit(&rig, &[]), "low disk-dies-with-instance web", &keep);
    fleet.instance("web")["deletionProtection"] = false.into();
    fleet.policies[0]["snapshotSchedulePolicy"]["retentionPolicy"]["onSourceDiskDelete"] =
        "APPLY_RETENTION_POLICY".into();
    let rules = ["backups-die-with-instance", "disk-dies-with-instance", "no-deletion-protection"];
    assert_eq!(found(&fleet.audit(&rig, &[])), rules.map(|rule| format!("medium {rule} web")));
}

#[test]
fn a_regional_disk_is_addressed_by_its_region() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    fleet.attach("web", "shared");
    let link = "projects/agents/regions/us-east1/disks/shared";
    (fleet.disk("shared")["selfLink"], fleet.instance("web")["disks"][1]["source"]) =
        (format!("https://www.googleapis.com/compute/v1/{link}").into(), link.into());
    let fix = "gcloud compute disks add-resource-policies shared --project=agents --region=us-east1 --resource-policies=hourly";
    only(&fleet.audit(&rig, &[]), "critical no-schedule shared", fix);
}

#[test]
fn a_waiver_holds_through_its_last_day() {
    let (rig, fleet) = (Rig::new(), Fleet::ten());
    let waiver = |resource, expires| {
        format!(
            "[[audit.waivers]]\nrule = 'no-schedule'\nresource = '{resource}'\nreason = 'a copy'\nexpires = {expires}\n"
        )
    };
    let waivers =
        [("recovery-1", "2026-01-24"), ("agents/recovery-2", "'2026-01-23'"), ("data-1", "2030-01-01")];
    rig.write("spine/config.toml", &waivers.map(|(resource, expires)| waiver(resource, expires)).concat());
    let report = fleet.audit(&rig, &[]);
    assert_eq!(brief(&report["waived"]), ["critical no-schedule recovery-1"]);
    assert_eq!(found(&report), EXPECTED[1..]);
    has(&report["findings"][0].to_string(), &["its waiver ended on 2026-01-23: a copy"]);
    like(&report, json!({"notes": ["The waiver of no-schedule for data-1 fits no finding."]}));
    like(named(&report["instances"], "warden"), json!({"protection": "unprotected"}));
}

#[test]
fn the_exit_code_follows_fail_on_but_a_gap_always_fails() {
    let rig = Rig::new();
    changed(&rig, |fleet| fleet.instance("web")["deletionProtection"] = false.into());
    let audit = |level| rig.spine(&["audit", "--from", "saved", "--now", NOW, "--fail-on", level]);
    assert_eq!(["low", "MEDIUM", "high", "critical"].map(|level| audit(level).code.unwrap()), [1, 1, 0, 0]);
    audit("hihg").refused(&["did you mean `high`?"]);
    std::fs::remove_file(rig.path("repo/saved/agents-snapshots.json")).unwrap();
    audit("critical").exits(1);
}
