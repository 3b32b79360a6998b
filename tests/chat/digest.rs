//! Digests.

use std::time::Duration;

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Rig, eventually,
    group::{Group, MEMBER, text},
    has, like,
    served::{TOKEN, answer},
};
use spine_timeline::now;

fn run(rig: &Rig, task: &str, check: &str) -> String {
    let receipt = rig.spine(&[&["run", task, "--json", "--check", check], &FULL[..]].concat()).receipt();
    receipt["id"].as_str().unwrap().to_owned()
}

fn spend(rig: &Rig, hours_ago: u64) {
    let call = json!({"model": "gpt-5.5", "agent": "outsider", "usage": {"input": 100_000}}).to_string();
    rig.spine(&[
        "emit",
        "llm.reported",
        &call,
        "--at",
        &now().minus(Duration::from_secs(3600 * hours_ago)).to_string(),
    ])
    .exits(0);
}

#[test]
fn a_digests_figures_are_the_ledgers_and_each_links_to_its_events() {
    let group = Group::new("");
    let (rig, served) = (&group.rig, group.serve());
    rig.model.script([Step::shell("echo a > a.txt"), Step::say("made <script>a</script>")]);
    run(rig, "make [a](http://example.com) <b>file</b>", "true");
    (0..2).for_each(|_| drop(run(rig, "fails", "false")));
    [0, 30].into_iter().for_each(|hours| spend(rig, hours));
    ["one two", "three"].into_iter().for_each(|words| drop(group.say(MEMBER, words, json!({}))));
    group.drain();

    let digest = rig.json(&["digest"]);
    let ledger = rig.json(&[
        "cost",
        "--by",
        "agent",
        "--since",
        digest["since"].as_str().unwrap(),
        "--until",
        digest["until"].as_str().unwrap(),
    ]);
    like(&digest, ledger["total"].clone());
    like(
        &digest["agents"],
        json!([{"name": "outsider", "cost_usd": 0.5}, {"name": "codex", "cost_usd": ledger["rows"][1]["cost_usd"]}]),
    );
    like(
        &digest,
        json!({
            "cycles": {"total": 3, "failed": 2, "verified": 1, "repeated": 1}, "per_day_usd": rig.json(&["cost"])["rate"]["per_day_usd"],
            "speakers": [{"name": "User 22", "messages": 2, "words": 3}], "watch": [{"concern": "failure"}],
        }),
    );
    like(
        &rig.json(&["digest", "--since", "40h", "--until", "20h"]),
        json!({"cycles": {"total": 0}, "cost_usd": 0.5, "speakers": []}),
    );
    has(
        &rig.spine(&["digest"]).stdout,
        &["3 cycles finished · 2 failed", "1 file, +1 −0", "2 times the same way", " a month"],
    );
    has(
        &rig.spine(&["digest", "--markdown"]).stdout,
        &[r"[make \[a\](http://example.com) \<b\>file\</b\>](<http://127.0.0.1:7420/cycles/"],
    );
    let page = rig.spine(&["digest", "--html"]).stdout;
    has(&page, &["made &lt;script&gt;"]);
    assert!(["<script", "<link", "<img", "<b>"].iter().all(|tag| !page.contains(tag)));

    let links = regex::Regex::new(r#"href="http://127.0.0.1:7420(/timeline[^"]*)">([^<]*)"#).unwrap();
    let events = |link: regex::Captures<'_>| {
        let (_, reply) = answer(
            served
                .get(&link[1].replace("&amp;", "&").replace("/timeline", "/api/v1/events"))
                .bearer_auth(TOKEN),
        );
        (link[2].to_owned(), reply["events"].as_array().unwrap().len())
    };
    let expected = [("3 cycles", 3), ("$0.52", 5), ("$0.50", 1), ("$0.0188", 4), ("User 22", 2)]
        .map(|(figure, events)| (figure.to_owned(), events));
    assert_eq!(links.captures_iter(&page).map(events).collect::<Vec<_>>(), expected);
}

#[test]
fn the_series_misses_no_late_event_and_carries_each_thread_until_it_is_resolved() {
    let rig = Rig::new();
    let issue = || rig.json(&["digest", "--issue"]);
    let cycles = |threads: &Value| {
        threads
            .as_array()
            .unwrap()
            .iter()
            .map(|thread| thread["cycle"].as_str().unwrap().to_owned())
            .collect::<std::collections::BTreeSet<_>>()
    };
    like(&issue(), json!({"quiet": true}));
    let failed = [("retried", "test -e a"), ("run again", "test -e b"), ("let go", "false")]
        .map(|(task, check)| run(&rig, task, check));
    let first = issue();
    assert_eq!(
        (cycles(&first["watch"]), &first["watch"][0]["new"]),
        (failed.iter().cloned().collect(), &json!(true))
    );
    like(&issue(), json!({"quiet": true}));

    let elsewhere = Rig::new();
    run(&elsewhere, "finished long ago", "true");
    let day = now().local(&jiff::tz::TimeZone::UTC, "\"at\":\"%F");
    rig.write(
        "late.jsonl",
        &elsewhere.spine(&["events", "--json", "--full"]).stdout.replace(&day, "\"at\":\"2026-01-24"),
    );
    rig.spine(&["import", "../late.jsonl"]).exits(0);
    spend(&rig, 5);
    let second = issue();
    like(
        &second,
        json!({"since": first["until"], "cycles": {"total": 1, "listed": [{"late": true}]}, "cost_usd": 0.0, "late_cost_usd": 0.5047}),
    );
    like(
        &second["watch"],
        json!([{"new": false, "since": first["watch"][0]["since"]}, {"new": false}, {"new": false}]),
    );

    rig.sh("touch a b");
    rig.spine(&["retry", &failed[0]]).exits(0);
    run(&rig, "run again", "true");
    let third = issue();
    assert_eq!(
        (cycles(&third["watch"]), cycles(&third["resolved"])),
        ([failed[2].clone()].into(), failed[..2].iter().cloned().collect())
    );
    rig.spine(&["digest", "resolve", &failed[2]]).exits(0);
    like(&issue(), json!({"quiet": false, "watch": [], "resolved": [{"cycle": failed[2]}]}));

    let dollars = |event: &Value| {
        ["cost_usd", "late_cost_usd"]
            .map(|key| event["data"]["digest"][key].as_f64().unwrap())
            .iter()
            .sum::<f64>()
    };
    let issued = rig.events("digest.issued");
    assert_eq!(issued.len(), 4);
    assert!(
        (issued.iter().map(dollars).sum::<f64>()
            - rig.json(&["cost"])["total"]["cost_usd"].as_f64().unwrap())
        .abs()
            < 1e-9
    );
}

#[test]
fn a_schedule_sends_it_with_its_narrative_or_without_and_a_quiet_slot_sends_nothing() {
    let group =
        Group::new("[digest]\nnarrator = 'codex'\n[schedules.often]\ncron = '* * * * * *'\nrun = 'digest'\n");
    let rig = &group.rig;
    rig.model.script([Step::say("A *calm* hour."), Step::shell("touch written")]);
    let _served = group.serve();
    let slots = |more: usize| {
        let wanted = rig.events("schedule.fired").len() + more;
        eventually("more slots", || rig.events("schedule.fired").len() >= wanted);
    };
    slots(2);
    group.say(MEMBER, "is the deploy out?", json!({}));
    has(
        text(&group.hear("Digest, ")),
        &["User 22 1 message", "Model-written by gpt-5.5 for $0.0047, and not checked", "A *calm* hour."],
    );
    has(&rig.model.requests()[0], &["is the deploy out?"]);
    like(&json!(group.cycles()), json!([{"config": {"effective": {"sandbox": "read-only"}}}]));
    slots(3);
    assert_eq!(group.sent().len(), 1);

    spend(rig, 0);
    has(text(&group.hear("None was written")), &["$0.50 spent", "1 tool call denied"]);
    slots(3);
    assert_eq!((group.sent().len(), rig.events("digest.issued").len()), (2, 2));
    group.gave_no_offence();
}

#[test]
fn a_zone_may_be_an_offset_west_of_greenwich() {
    like(
        &Rig::new().json(&["digest", "--tz", "-08:00", "--since", "2026-01-24", "--until", "2026-01-24"]),
        json!({"since": "2026-01-24T08:00:00.000000Z", "until": "2026-01-25T08:00:00.000000Z"}),
    );
}

#[test]
fn any_of_a_threads_cycles_resolves_it_and_a_lost_blob_stops_no_digest() {
    let rig = Rig::new();
    let fail = || rig.run(&[&FULL[..], &["--check", "false"]].concat())["id"].as_str().unwrap().to_owned();
    let (first, _) = (fail(), fail());
    for agent in 0..20 {
        let call = json!({"agent": agent.to_string().repeat(240), "model": "gpt-5.5", "usage": {"input": 1}});
        rig.spine(&["emit", "llm.reported", &call.to_string()]).exits(0);
    }
    assert_eq!(rig.json(&["digest", "--issue"])["watch"].as_array().unwrap().len(), 1);
    rig.sh("rm -r ../spine/blobs/*");
    rig.spine(&["digest", "resolve", &first]).exits(0);
    like(&rig.json(&["digest", "--issue"]), json!({"watch": [], "resolved": [{"concern": "failure"}]}));
}

#[test]
fn a_past_window_has_the_rate_of_its_own_time() {
    let rig = Rig::new();
    spend(&rig, 30 * 24);
    let rate = |window: &[&str]| rig.json(&[&["digest"], window].concat())["per_day_usd"].clone();
    assert_eq!([rate(&[]), rate(&["--since", "740h", "--until", "716h"])], [0.0, 0.5]);
}
