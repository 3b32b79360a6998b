//! `spine fleet`, and silences.

use std::time::Duration;

use serde_json::{Value, json};
use spine_test_support::{
    FULL, Rig,
    group::{Group, text},
    has, like,
};
use spine_timeline::now;

use crate::schedules::{added_long_ago, daily};

fn heartbeat(rig: &Rig, agent: &str, at: spine_core::Time) {
    rig.spine(&[
        "emit",
        "heartbeat",
        &json!({"agent": agent, "host": "far"}).to_string(),
        "--at",
        &at.to_string(),
    ])
    .exits(0);
}

fn states(roster: &Value) -> Vec<String> {
    let state =
        |agent: &Value| format!("{} {}", agent["name"].as_str().unwrap(), agent["state"].as_str().unwrap());
    roster["agents"].as_array().unwrap().iter().map(state).collect()
}

#[test]
fn only_an_agent_that_was_expected_and_has_reported_is_well() {
    let (rig, cron, hours) = (Rig::new(), daily(), |count: u64| Duration::from_secs(3600 * count));
    let expected = ["never", "stale", "fresh", "skewed"]
        .map(|name| format!("[fleet.agents.{name}]\nexpect_every = '1h'\n"))
        .concat();
    let scheduled = |name: &str| {
        format!(
            "[agents.{name}]\ndriver = 'codex'\n[schedules.{name}]\ncron = '{cron}'\ntimezone = 'UTC'\nagent = '{name}'\nprompt = 'x'\n"
        )
    };
    rig.write(
        "spine/config.toml",
        &format!(
            "[agents.codex]\nexpect_every = '1d'\n{expected}{}{}",
            scheduled("nightly"),
            scheduled("tonight")
        ),
    );
    added_long_ago(&rig, "nightly", &cron, 48);
    for (agent, at) in [
        ("stale", now().minus(hours(2))),
        ("fresh", now()),
        ("casual", now().minus(hours(500))),
        ("skewed", now().plus(hours(900))),
    ] {
        heartbeat(&rig, agent, at);
    }
    for check in ["false", "true", "false", "false"] {
        rig.run(&[&FULL[..], &["--check", check]].concat());
    }
    let roster = rig.spine(&["fleet", "--json"]).exits(1).json();
    assert_eq!(
        states(&roster),
        [
            "never silent",
            "nightly silent",
            "skewed silent",
            "stale silent",
            "codex failing",
            "fresh reporting",
            "casual unwatched",
            "tonight awaited"
        ]
    );
    let codex = json!({"failure_streak": 2, "last_outcome": {"cycle": rig.json(&["show", "last"])["id"], "reason": "check_failed"}, "last_7_days": rig.json(&["cost"])["total"]});
    like(&roster["agents"][4], codex.clone());
    like(&roster["hosts"], json!([codex, {"name": "far", "state": "unwatched"}]));
    has(
        &rig.spine(&["fleet"]).stdout,
        &["2 failed", "by the schedule nightly", "never", "8 agents and 2 hosts; 4 silent; 1 failing."],
    );
}

#[test]
fn a_silence_and_its_end_are_each_announced_once() {
    let expected = |name: &str| format!("[fleet.agents.{name}]\nexpect_every = '1h'\n");
    let group = Group::new(&expected("scraper"));
    heartbeat(&group.rig, "scraper", now().minus(Duration::from_secs(3 * 3600)));
    let servers = [group.serve(), group.serve()];
    has(text(&group.hear("is silent")), &["scraper", "3h ago", "every 1h"]);
    group.flush();
    drop(servers);
    // One pass looks at every agent, so once the new server speaks of the witness it has considered the scraper.
    group.configure(&(expected("scraper") + &expected("witness")));
    let _served = group.serve();
    group.hear("witness is silent");
    for agent in ["scraper", "witness"] {
        heartbeat(&group.rig, agent, now());
        group.hear(&format!("{agent} is reporting again"));
    }
    group.flush();
    assert_eq!((group.sent().len(), group.rig.events("fleet").len()), (4, 4));
    group.rig.spine(&["fleet"]).exits(0);
}
