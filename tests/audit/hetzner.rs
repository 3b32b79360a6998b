//! Hetzner Cloud, through its API and through the real `hcloud`.

use std::fs;

use serde_json::{Value, json};
use spine_test_support::{
    Ran, Rig,
    cloud::{Call, Cloud, Reply, TOKEN},
    gce::{NOW, ago, found, named, report, saved, substance},
    has, like,
};

const DAY: i64 = 24 * 60;
const EXPECTED: [&str; 9] = [
    "critical no-schedule bare",
    "critical no-schedule data",
    "high stale-snapshot stalled",
    "medium backups-die-with-instance stalled",
    "medium no-deletion-protection bare",
    "medium no-deletion-protection data",
    "medium retired-but-running old",
    "medium retired-but-snapshotted old",
    "low orphan-snapshots packer",
];

fn listed(collection: &str) -> Vec<Value> {
    let place = json!({"id": 1, "name": "fsn1"});
    let server = |id: u64, name: &str| {
        json!({
            "id": id, "name": name, "status": "running", "created": ago(400 * DAY),
            "server_type": {"id": 1, "name": "cx22", "disk": 40}, "primary_disk_size": 40,
            "datacenter": {"id": 1, "name": "fsn1-dc14", "location": place},
            "public_net": {"ipv4": {"ip": "127.0.0.1"}, "ipv6": {"ip": "::1/128"}},
            "backup_window": (name != "bare").then_some("22-02"),
            "protection": {"delete": name != "bare", "rebuild": name != "bare"},
            "labels": if name == "old" { json!({"lifecycle": "retired"}) } else { json!({}) },
            "volumes": if name == "sound" { json!([1]) } else { json!([]) },
        })
    };
    let image = |id: u64, kind: &str, (server, name): (u64, &str), minutes: i64| {
        json!({
            "id": id, "type": kind, "status": "available", "created": ago(minutes), "image_size": 1.5, "disk_size": 40,
            "created_from": {"id": server, "name": name}, "bound_to": (kind == "backup").then_some(server),
            "os_flavor": "debian", "protection": {"delete": name == "golden"}, "labels": {},
        })
    };
    match collection {
        "servers" => vec![server(1, "sound"), server(2, "bare"), server(3, "stalled"), server(4, "old")],
        // Its id is also a server's.
        "volumes" => vec![json!({
            "id": 1, "name": "data", "server": 1, "size": 100, "location": place, "created": ago(400 * DAY),
            "linux_device": "/dev/disk/by-id/scsi-0HC_Volume_1", "protection": {"delete": false}, "labels": {},
        })],
        _ => vec![
            image(11, "backup", (1, "sound"), 600 + DAY),
            image(12, "backup", (1, "sound"), 600),
            image(13, "snapshot", (1, "sound"), 9 * DAY),
            image(14, "backup", (3, "stalled"), 3 * DAY),
            image(15, "backup", (4, "old"), 600),
            image(16, "snapshot", (8, "packer"), 90 * DAY),
            image(17, "snapshot", (9, "golden"), 90 * DAY),
        ],
    }
}

fn page(collection: &str, items: &[Value], number: usize) -> Value {
    let last = items.len().div_ceil(3).max(1);
    let pagination = json!({
        "page": number, "per_page": 3, "next_page": (number < last).then_some(number + 1),
        "last_page": last, "total_entries": items.len(),
    });
    json!({collection: items.chunks(3).nth(number - 1).unwrap_or_default(), "meta": {"pagination": pagination}})
}

fn answer(call: &Call) -> Reply {
    let parts: Vec<&str> = call.url.path().split('/').skip(2).collect();
    let done = json!({"id": 1, "status": "success", "progress": 100});
    match parts[..] {
        _ if !call.is_authorized() => Reply::Error(401, "unable to authenticate".to_owned()),
        ["actions"] => Reply::Json(json!({"actions": [done]})),
        ["actions", _] | [_, _, "actions", _] => {
            Reply::Json(json!({"action": done, "image": listed("images")[0]}))
        }
        [collection, id] => {
            let item = listed(collection).into_iter().find(|item| item["id"] == id.parse::<u64>().unwrap());
            Reply::Json(json!({collection.trim_end_matches('s'): item}))
        }
        [collection] => {
            let mut items = listed(collection);
            for key in ["type", "name"] {
                let wanted: Vec<_> = call.url.query_pairs().filter(|(name, _)| name == key).collect();
                items
                    .retain(|item| wanted.is_empty() || wanted.iter().any(|(_, value)| item[key] == **value));
            }
            Reply::Json(page(collection, &items, call.query("page").map_or(1, |page| page.parse().unwrap())))
        }
        _ => Reply::Error(404, "not found".to_owned()),
    }
}

fn live(rig: &Rig, cloud: &Cloud) -> Value {
    rig.write(
        "spine/config.toml",
        &format!("[audit.hetzner.main]\ntoken_env = 'HCLOUD_TOKEN'\napi_url = '{}'", cloud.url),
    );
    report(
        rig.command(&["audit", "--json", "--now", NOW]).env("HCLOUD_TOKEN", TOKEN).output().unwrap().into(),
    )
}

/// Runs a script in which the real `hcloud` talks to the stand-in.
fn with_hcloud(rig: &Rig, cloud: &Cloud, script: &str) {
    let mut shell = rig.program("sh");
    shell
        .args(["-ec", script])
        .env("HCLOUD_TOKEN", TOKEN)
        .env("HCLOUD_ENDPOINT", format!("{}/v1", cloud.url));
    Ran::from(shell.output().unwrap()).exits(0);
}

#[test]
fn the_api_and_what_hcloud_saves_give_the_same_findings() {
    let (rig, mut calls) = (Rig::new(), 0);
    let failing = Cloud::start(move |call| {
        calls += 1;
        if calls % 3 == 0 { Reply::Error(429, "rate_limit_exceeded".to_owned()) } else { answer(call) }
    });
    let from_api = live(&rig, &failing);
    assert_eq!(
        (found(&from_api), &from_api["complete"]),
        (EXPECTED.map(str::to_owned).to_vec(), &json!(true))
    );
    assert!(failing.calls().iter().all(|call| call.method == "GET"));
    like(
        named(&from_api["disks"], "sound"),
        json!({"location": "fsn1", "size_gb": 40, "loss_seconds": 36_000, "window_seconds": 172_800, "retention_days": 7}),
    );
    like(
        named(&from_api["instances"], "sound"),
        json!({"protection": "unprotected", "disks": ["sound", "data"]}),
    );

    let script =
        "mkdir saved; for kind in server volume image; do hcloud $kind list -o json >> saved/all; done";
    with_hcloud(&rig, &Cloud::start(answer), script);
    let from_files = saved(&rig, &[]);
    assert_eq!(
        substance(&from_files).to_string(),
        substance(&from_api).to_string().replace("\"main\"", "\"\"")
    );
    like(&from_files, json!({"new": [], "fixed": [], "vanished": []}));
}

#[test]
fn hcloud_does_what_each_fix_means() {
    let (rig, cloud) = (Rig::new(), Cloud::start(answer));
    // In place of ssh, which would need a server.
    rig.write("bin/ssh", "#!/bin/sh\nfor last; do :; done; echo \"$last\"\n");
    rig.sh("chmod +x ../bin/ssh");
    let report = live(&rig, &cloud);
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .for_each(|finding| with_hcloud(&rig, &cloud, finding["fix"].as_str().unwrap()));
    let changes = cloud.calls().into_iter().filter(|call| call.method != "GET");
    let changes: Vec<String> = changes
        .map(|call| format!("{} {} {}", call.method, call.url.path(), call.body).trim().to_owned())
        .collect();
    insta::assert_snapshot!("hcloud", changes.join("\n"));
    has(
        &rig.read("repo/volume-1.tar.gz"),
        &["tar -cz -C \"$(findmnt -nfo TARGET /dev/disk/by-id/scsi-0HC_Volume_1)\" ."],
    );
}

#[test]
fn a_missing_page_or_a_refusal_is_a_gap() {
    let rig = Rig::new();
    let pages = [("servers", 1), ("servers", 2), ("volumes", 1), ("images", 1), ("images", 2), ("images", 3)];
    let save = |(collection, number): (&str, usize)| {
        rig.write(
            &format!("repo/saved/{collection}{number}"),
            &page(collection, &listed(collection), number).to_string(),
        );
    };
    pages.into_iter().for_each(save);
    assert_eq!(found(&saved(&rig, &["--no-record"])), EXPECTED);
    let nothing_invented = |report: &Value| {
        assert_eq!(report["complete"], false);
        for line in found(report) {
            let finding = line.split_once(' ').unwrap().1;
            assert!(
                finding.starts_with("incomplete") || EXPECTED.iter().any(|known| known.ends_with(finding)),
                "{line}"
            );
        }
    };
    for (collection, number) in pages {
        fs::remove_file(rig.path(&format!("repo/saved/{collection}{number}"))).unwrap();
        nothing_invented(&saved(&rig, &["--no-record"]));
        save((collection, number));
    }
    for refused in ["servers", "volumes", "type=backup", "type=snapshot"] {
        let cloud = Cloud::start(move |call| {
            if call.url.as_str().contains(refused) {
                Reply::Error(403, "forbidden".to_owned())
            } else {
                answer(call)
            }
        });
        nothing_invented(&live(&rig, &cloud));
    }
}
