//! Schedules.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};
use spine_core::{EventId, Fact, TraceId, kinds::ScheduleAdded};
use spine_test_support::{
    Ran, Rig, eventually,
    group::{Group, text},
    has, like,
    served::Served,
    steps::held_until,
};
use spine_timeline::{Redactor, Timeline, now};

/// As if a server had first seen a schedule this long ago, and then stopped.
pub fn added_long_ago(rig: &Rig, name: &str, cron: &str, hours: u64) {
    rig.json(&["list"]);
    let added = ScheduleAdded { name: name.to_owned(), cron: cron.to_owned(), zone: "UTC".to_owned() };
    let fact =
        Fact::apart(EventId::of_key(&[name]), now().minus(Duration::from_secs(3600 * hours)), &added.into());
    Timeline::open(&rig.path("spine"), Redactor::default())
        .unwrap()
        .claim(fact.on(TraceId::of_key(&["schedule", name])))
        .unwrap();
}

/// Once a day, last some five hours ago.
pub fn daily() -> String {
    daily_since(5)
}

fn daily_since(hours: u64) -> String {
    now().minus(Duration::from_secs(hours * 3600)).local(&jiff::tz::TimeZone::UTC, "%-M %-H * * *")
}

fn fired(rig: &Rig) -> Vec<Value> {
    rig.events("schedule.fired").into_iter().map(|mut event| event["data"].take()).collect()
}

#[test]
fn two_servers_fire_each_slot_once_and_never_overlap() {
    let rig = Rig::new();
    let schedule =
        "[schedules.often]\ncron = '* * * * * *'\nprompt = 'the task'\nsandbox = 'danger-full-access'\n";
    rig.write("spine/config.toml", schedule);
    rig.model.script([held_until("go")]);
    let servers = [Served::start(&rig), Served::start(&rig)];
    eventually("three overlaps", || {
        fired(&rig).iter().filter(|slot| slot["outcome"] == "overlap").count() >= 3
    });
    like(&rig.json(&["list"]), json!([{"requested_by": "schedule:often"}]));
    rig.write("repo/go", "");
    eventually("a second cycle", || rig.events("cycle.queued").len() > 1);
    drop(servers);
    rig.wait("last");
    let (slots, cycles) = (fired(&rig), rig.json(&["list"]));
    assert_eq!(slots.iter().map(|slot| slot["slot"].to_string()).collect::<BTreeSet<_>>().len(), slots.len());
    for pair in cycles.as_array().unwrap().windows(2) {
        assert!(pair[0]["queued_at"].as_str() > pair[1]["finished_at"].as_str(), "{pair:?}");
    }
}

#[test]
fn of_the_slots_that_were_missed_only_the_last_runs_unless_that_is_skipped_too() {
    let (group, cron) = (Group::new(""), daily());
    let table =
        |name: &str, more: &str| format!("[schedules.{name}]\ncron = '{cron}'\ntimezone = 'UTC'\n{more}\n");
    let tables = [
        table("caught_up", "prompt = 'the task'\ncwd = '../repo'\nnotify = 'main'"),
        table("broken", "prompt = 'x'\ncwd = 'nowhere'"),
        table("fresh", "prompt = 'x'"),
        table("saved", "run = 'backup'\nto = '../backup'"),
        table("skipped", "prompt = 'x'\nmissed = 'skip'"),
    ];
    group.configure(&tables.concat());
    ["caught_up", "broken", "saved", "skipped"]
        .into_iter()
        .for_each(|name| added_long_ago(&group.rig, name, &cron, 72));
    let served = group.serve();
    has(text(&group.hear("tokens")), &["the task"]);
    has(text(&group.hear("broken could not run")), &["nowhere does not exist"]);
    eventually("every slot", || fired(&group.rig).len() == 4);
    drop(served);

    // A server that has added the witness has begun on every schedule. It takes each one's changes in turn, so once it
    // has added them all again at another time, it is done with the slots that it could have fired twice.
    let added = |key: &str, value: &str| {
        group.rig.events("schedule.added").iter().filter(|event| event["data"][key] == value).count()
    };
    let (tables, other_time) = (tables.concat() + &table("witness", "prompt = 'x'"), daily_since(6));
    group.configure(&tables);
    let _served = group.serve();
    eventually("the witness", || added("name", "witness") == 1);
    group.configure(&tables.replace(&cron, &other_time));
    eventually("the new times", || added("cron", &other_time) == 6);
    like(
        &group.rig.json(&["schedule", "list"]),
        json!([
            {"name": "broken", "last": {"outcome": "failed"}}, {"name": "caught_up", "last": {"outcome": "ran", "missed": 2}}, {"name": "fresh", "last": null},
            {"name": "saved", "last": {"outcome": "ran"}}, {"name": "skipped", "last": {"outcome": "missed"}}, {"name": "witness", "last": null},
        ]),
    );
    let warned = group.rig.spine(&["schedule", "list"]).stderr;
    has(&warned, &["the schedule broken will fail", "nowhere, is no folder"]);
    assert!(!warned.contains("caught_up"));
    assert_eq!((fired(&group.rig).len(), group.cycles().len()), (4, 1));
    has(&group.rig.json(&["digest"])["watch"].to_string(), &["schedule broken"]);
    group
        .rig
        .command(&["db", "restore", "../backup"])
        .env("SPINE_HOME", group.rig.path("restored"))
        .output()
        .map(Ran::from)
        .unwrap()
        .exits(0);
}

#[test]
fn a_mistake_in_a_schedule_or_a_bot_is_named() {
    let rig = Rig::new();
    let cases = [
        ("[schedules.a]\ncron = '61 * * * *'", "line 2: `61 * * * *` is not a cron pattern"),
        ("[schedules.a]\ncron = '0 0 30 2 *'", "no day fits it"),
        ("[schedules.a]\ncron = '@daily'\ntimezone = 'Europe/Berln'", "Europe/Berlin"),
        ("[schedules.a]\ncron = '@daily'", "needs a `prompt`"),
        ("[schedules.a]\ncron = '@daily'\nrun = 'digest'\nagent = 'codex'", "only a task takes"),
        ("[schedules.a]\ncron = '@daily'\nprompt = 'x'\nagent = 'codx'", "did you mean `codex`?"),
        ("[schedules.a]\ncron = '@daily'\nrun = 'digest'\nnotify = 'main'", "no bot `main`"),
        ("[telegram.a]\ntoken_env = '1:secret'", "not the secret itself"),
        ("[telegram.a]\noperator = [1]", "Did you mean `operators`?"),
    ];
    for (config, phrase) in cases {
        rig.write("spine/config.toml", config);
        rig.spine(&["schedule", "list"]).refused(&[phrase]);
    }
}
