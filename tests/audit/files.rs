//! Saved replies, as people save them, and as they go wrong.

use std::fs;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use spine_test_support::{
    Rig,
    gce::{COLLECTIONS, EXPECTED, Fleet, SECRET, found, named, saved, substance},
    has, like,
};

const PROJECTS: [&str; 2] = ["agents", "tools"];

fn audit_of(rig: &Rig, files: impl IntoIterator<Item = Vec<u8>>) -> Value {
    fs::remove_dir_all(rig.path("repo/saved")).ok();
    fs::create_dir_all(rig.path("repo/saved/deep er")).unwrap();
    for (index, bytes) in files.into_iter().enumerate() {
        fs::write(rig.path(&format!("repo/saved/{}{index}", ["", "deep er/"][index % 2])), bytes).unwrap();
    }
    saved(rig, &["--no-record"])
}

fn each<T>(of: impl Fn(&str, &str) -> T) -> Vec<T> {
    PROJECTS.iter().flat_map(|project| COLLECTIONS.map(|collection| of(project, collection))).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_audit() {
    let (rig, fleet) = (Rig::new(), Fleet::ten());
    let expected = substance(&fleet.audit(&rig, &["--no-record"]));
    let lists = each(|project, collection| json!(fleet.of(project, collection)));
    let pages = each(|project, collection| fleet.pages(project, collection, 5)).concat();
    let items = each(|project, collection| fleet.of(project, collection)).concat();
    let apart = |values: &[Value], write: &dyn Fn(&Value) -> String| -> Vec<Vec<u8>> {
        values.iter().map(|value| write(value).into_bytes()).collect()
    };
    let together = |values: &[Value], write: &dyn Fn(&Value) -> String| vec![apart(values, write).concat()];
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        lists
            .iter()
            .map(|list| {
                format!("\u{feff}{list:#}").replace('\n', "\r\n").encode_utf16().flat_map(unit).collect()
            })
            .collect()
    };
    let ways: [(&str, Vec<Vec<u8>>); 13] = [
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("joined, each with a BOM", together(&lists, &|list| format!("\u{feff}{list:#}"))),
        ("a page a file", apart(&pages, &Value::to_string)),
        ("pages end to end", together(&pages, &Value::to_string)),
        ("pages in a list", vec![json!(pages).to_string().into_bytes()]),
        ("with HTTP headers", apart(&pages, &|page| format!("HTTP/2 200\r\nvary: Origin\r\n\r\n{page:#}"))),
        ("recorded", apart(&pages, &|page| json!({"headers": {"status": "200"}, "body": page}).to_string())),
        ("recorded as text", apart(&pages, &|page| json!({"body": page.to_string()}).to_string())),
        ("an item a line", together(&items, &|item| format!("{item}\n"))),
        (
            "with chatter",
            apart(&lists, &|list| format!("Updates are available.\n{list:#}\nListed 3 items.\n")),
        ),
        ("twice", [apart(&lists, &Value::to_string), apart(&pages, &Value::to_string)].concat()),
        (
            "gathered under names",
            vec![Value::from_iter(COLLECTIONS.map(|name| (name, fleet.all(name)))).to_string().into_bytes()],
        ),
    ];
    for (way, files) in ways {
        assert_eq!(substance(&audit_of(&rig, files)), expected, "{way}");
    }
}

#[test]
fn other_files_are_passed_over_and_named() {
    let rig = Rig::new();
    Fleet::ten().save(&rig);
    rig.write("repo/saved/README.md", "[how](x) these were saved\n");
    rig.write("repo/saved/firewalls.json", r#"[{"kind": "compute#firewall", "name": "ssh", "disks": []}]"#);
    rig.write("repo/saved/._agents-disks.json", "\0\u{5}\u{16}");
    rig.sh("ln -s . saved/loop; mkfifo saved/pipe");
    let report = saved(&rig, &[]);
    assert_eq!(found(&report), EXPECTED);
    like(&report, json!({"notes": ["Passed over, as no list of the audit's: README.md and 1 other file."]}));
    rig.spine(&["audit", "--from", "saved/README.md"])
        .refused(&["holds no saved list", "gcloud compute instances list"]);
    rig.spine(&["audit", "--from", "absent"]).refused(&["cannot read absent", "Check that the path exists"]);
}

#[test]
fn a_missing_or_damaged_file_is_a_gap_and_nothing_more() {
    let (rig, fleet) = (Rig::new(), Fleet::ten());
    for collection in COLLECTIONS {
        let (path, whole) = (
            format!("repo/saved/tools-{collection}.json"),
            format!("{:#}", json!(fleet.of("tools", collection))),
        );
        let denied = json!({"error": {"code": 403, "message": format!("Required 'compute.{collection}.list' permission")}});
        let partial = format!(
            "WARNING: Some requests did not succeed.\n - zone is down\n{}",
            json!([fleet.of("tools", collection)[0]])
        );
        let damages = [
            None,
            Some(""),
            Some(&whole[..whole.len() / 2]),
            Some(&denied.to_string()),
            Some(&partial),
            Some("NAME ZONE\n"),
        ]
        .map(|text| text.map(str::to_owned));
        for damage in damages {
            fleet.save(&rig);
            damage
                .as_ref()
                .map_or_else(|| fs::remove_file(rig.path(&path)).unwrap(), |text| rig.write(&path, text));
            let report = saved(&rig, &["--no-record"]);
            let rest: Vec<String> =
                found(&report).into_iter().filter(|line| !line.contains("incomplete")).collect();
            // A damaged file may be of any project, so it also puts in doubt that the bare disks have no snapshot.
            let gravest = if collection == "snapshots" && damage.is_some() { "high" } else { "critical" };
            assert_eq!(
                (rest, &report["complete"]),
                (EXPECTED.map(|line| line.replace("critical", gravest)).to_vec(), &json!(false)),
                "{path} {damage:?}"
            );
            assert!(!report.to_string().contains(SECRET));
        }
    }
}

#[test]
fn a_failure_in_a_file_of_several_listings_puts_them_all_in_doubt() {
    let (rig, fleet) = (Rig::new(), Fleet::one());
    let [instances, disks, policies] =
        [&fleet.instances, &fleet.disks, &fleet.policies].map(|list| json!(list));
    let oldest = json!(fleet.snapshots[2..]);
    for failure in [
        "WARNING: Some requests did not succeed.\n".to_owned(),
        "[{\"kind\": \"compute#instance\"\n".to_owned(),
    ] {
        let text = format!("{instances}{disks}{policies}{oldest}\n{failure}{}", json!(fleet.snapshots[2..]));
        let lines = found(&audit_of(&rig, [text.into_bytes()]));
        assert!(!lines.is_empty() && lines.iter().all(|line| line.contains("incomplete")), "{lines:?}");
    }
}

#[test]
fn a_missing_page_is_noticed() {
    let (rig, fleet) = (Rig::new(), Fleet::ten());
    let without = |collection: &str, lost: usize, linked: bool| {
        let pages = each(|project, listed| {
            let mut pages = fleet.pages(project, listed, if listed == "snapshots" { 50 } else { 4 });
            for (number, page) in pages.iter_mut().enumerate().skip(1).filter(|_| linked) {
                page["selfLink"] =
                    format!("{}?pageToken=to%2Bpage/{number}=", page["selfLink"].as_str().unwrap()).into();
            }
            if (project, listed) == ("agents", collection) {
                pages.remove(lost);
            }
            pages
        });
        audit_of(&rig, pages.concat().iter().map(|page| page.to_string().into_bytes()))
    };
    like(&without("none", 0, true), json!({"complete": true}));
    for (collection, page, linked) in
        [("snapshots", 4, false), ("snapshots", 2, true), ("disks", 1, false), ("instances", 0, false)]
    {
        let report = without(collection, page, linked);
        let invented =
            ["stale-snapshot", "orphan-snapshots"].map(|rule| report["findings"].to_string().contains(rule));
        assert_eq!((&report["complete"], invented), (&json!(false), [false; 2]), "{collection} {page}");
    }
}

#[test]
fn an_empty_list_stands_for_a_listing_only_where_that_is_no_guess() {
    let (rig, mut fleet) = (Rig::new(), Fleet::one());
    fleet.drop_snapshots("web");
    let lists = || COLLECTIONS.map(|collection| json!(fleet.all(collection)).to_string().into_bytes());
    let report = audit_of(&rig, lists());
    assert_eq!(
        (found(&report), &report["complete"]),
        (vec!["critical stale-snapshot web".to_owned()], &json!(true))
    );
    let report = audit_of(&rig, lists().into_iter().take(3));
    assert_eq!(found(&report), ["high incomplete agents"]);
    like(named(&report["disks"], "web"), json!({"protection": "unknown", "loss": "unknown"}));
    rig.write("repo/saved/resource-policies.json", "[]");
    assert_eq!(found(&saved(&rig, &[])), ["high incomplete agents"]);
}

#[test]
fn a_project_that_a_list_lacks_has_nothing_only_if_the_lists_were_merged() {
    let (rig, mut fleet) = (Rig::new(), Fleet::ten());
    fleet.snapshots = fleet.of("agents", "snapshots");
    let merged =
        audit_of(&rig, COLLECTIONS.map(|collection| json!(fleet.all(collection)).to_string().into_bytes()));
    let stale = |report: &Value| found(report).iter().filter(|line| line.contains("stale-snapshot")).count();
    assert_eq!((&merged["complete"], stale(&merged)), (&json!(true), 4));
    // One command after another into the same file, of which one printed nothing.
    let append = |collection| {
        let lists =
            PROJECTS.map(|project| fleet.of(project, collection)).into_iter().filter(|list| !list.is_empty());
        lists.flat_map(|list| json!(list).to_string().into_bytes()).collect()
    };
    let appended = audit_of(&rig, COLLECTIONS.map(append));
    assert_eq!((&appended["complete"], stale(&appended)), (&json!(false), 0));
}

#[test]
fn an_entry_that_cannot_be_understood_is_a_gap() {
    let rig = Rig::new();
    let changes: [fn(&mut Fleet); 5] = [
        |fleet| fleet.snapshots[0]["status"] = "RESTING".into(),
        |fleet| fleet.snapshots[0]["creationTimestamp"] = "01/24/2026 11:40".into(),
        |fleet| fleet.snapshots[0]["sourceDiskId"] = Value::Null,
        |fleet| fleet.policies[0]["status"] = "RESTING".into(),
        |fleet| fleet.disks[0]["id"] = Value::Null,
    ];
    for change in changes {
        let mut fleet = Fleet::one();
        fleet.snapshots.truncate(1);
        change(&mut fleet);
        let report = fleet.audit(&rig, &[]);
        assert_eq!(found(&report), ["high incomplete agents"]);
        has(&report["findings"].to_string(), &["an entry has no readable"]);
    }
}

#[test]
fn old_files_say_so() {
    let rig = Rig::new();
    Fleet::one().save(&rig);
    rig.sh("touch -d 2026-01-24T12:00:00Z saved/*");
    has(
        &rig.spine(&["audit", "--from", "saved"]).exits(1).stdout,
        &["stale-snapshot", "add --now 2026-01-24T12:00:00Z"],
    );
}

#[test]
fn snapshots_from_after_the_audits_time_are_pointed_out() {
    let rig = Rig::new();
    Fleet::one().save(&rig);
    let says_so =
        |now| rig.spine(&["audit", "--from", "saved", "--now", now]).stdout.contains("Counted as just made");
    assert_eq!(["2025-01-24T12:00:00Z", "2026-01-24T12:00:00Z"].map(says_so), [true, false]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Whichever files are lost or cut short, the audit says so, and finds nothing that the whole would not.
    #[test]
    fn a_partial_inventory_never_invents_a_finding(damages in prop::collection::vec((0..8usize, prop::option::of(0.1..0.9)), 1..4)) {
        let (rig, fleet) = (Rig::new(), Fleet::ten());
        let mut files = each(|project, collection| Some(json!(fleet.of(project, collection)).to_string().into_bytes()));
        for (index, kept) in damages {
            files[index] = files[index].take().zip(kept).map(|(bytes, kept)| bytes[..(bytes.len() as f64 * kept) as usize].to_vec());
        }
        let report = audit_of(&rig, files.into_iter().flatten());
        prop_assert_eq!(&report["complete"], &json!(false));
        for line in found(&report) {
            let (_, finding) = line.split_once(' ').unwrap();
            prop_assert!(finding.starts_with("incomplete") || EXPECTED.iter().any(|known| known.ends_with(finding)), "{}", line);
        }
    }
}

#[test]
fn a_gzipped_list_is_read_and_another_archive_leaves_a_gap() {
    let rig = Rig::new();
    let plain = Fleet::ten().audit(&rig, &["--no-record"]);
    rig.sh("gzip saved/tools-*");
    assert_eq!(saved(&rig, &["--no-record"])["findings"], plain["findings"]);
    rig.write("repo/saved/more.zip", "PK\u{3}\u{4}");
    assert_eq!(saved(&rig, &[])["complete"], false);
}
