//! Ways in which a count of agents' logs goes wrong, each with the right value.

use serde_json::{Value, json};
use spine_test_support::{
    Rig, like,
    records::{assistant, at, codex, rollout, user, with},
};

#[test]
fn the_fullest_line_of_a_message_wins_even_from_a_later_import() {
    let rig = Rig::new();
    let message = [assistant("s", 1, 1, 9), assistant("s", 2, 1, 9), assistant("s", 3, 1, 159)];
    rig.import("whole.jsonl", &message);
    assert_eq!(rig.counts(), [1, 10, 159]);
    rig.forget();
    rig.import("growing.jsonl", &message[..2]);
    assert_eq!(rig.counts(), [1, 10, 9]);
    rig.import("growing.jsonl", &message);
    assert_eq!(rig.counts(), [1, 10, 159]);
}

#[test]
fn repeated_lines_with_no_request_id_are_one_call() {
    let rig = Rig::new();
    let line = |second, message| with(assistant("s", second, message, 5), "requestId", Value::Null);
    rig.import("a.jsonl", &[line(1, 1), line(2, 2), line(3, 1)]);
    assert_eq!(rig.counts(), [2, 20, 10]);
}

#[test]
fn a_short_id_is_trusted_only_within_its_session_and_its_copies() {
    let rig = Rig::new();
    let line = |session, second| {
        with(with(assistant(session, second, 1, 5), "requestId", Value::Null), "message/id", json!("msg_1"))
    };
    rig.import("a.jsonl", &[line("a", 1), line("a", 2)]);
    rig.import("resumed.jsonl", &[line("copy", 1), line("copy", 2)]);
    rig.import("b.jsonl", &[line("b", 9)]);
    assert_eq!(rig.counts(), [2, 20, 10]);
}

#[test]
fn a_message_in_a_parent_a_subagent_and_a_resumed_copy_is_one_call() {
    let rig = Rig::new();
    let delegated = |line| with(line, "agentId", json!("helper"));
    rig.import("resumed.jsonl", &[assistant("later", 2, 1, 100), assistant("later", 50, 3, 1)]);
    rig.import(
        "s/subagents/agent-helper.jsonl",
        &[assistant("s", 2, 1, 100), assistant("s", 3, 2, 20)].map(delegated),
    );
    rig.import("s.jsonl", &[user("s", 1, json!("go")), assistant("s", 2, 1, 100)]);
    assert_eq!(rig.counts(), [3, 30, 121]);
    let story = rig.spine(&["follow", "s"]).exits(0).stdout;
    assert!(story.find(" go").unwrap() < story.find("helper: reply 2").unwrap(), "{story}");
    like(
        &rig.json(&["list"]),
        json!([{"session_id": "later", "usage": {"output": 1}}, {"session_id": "s", "prompt": "go", "usage": {"output": 120}}]),
    );
}

#[test]
fn a_total_that_codex_repeats_counts_once() {
    let rig = Rig::new();
    rig.import("a.jsonl", &rollout(json!({"id": "t"}), 0, &[1100, 1100, 2200, 2200, 2200, 3300, 3300]));
    assert_eq!(rig.counts(), [3, 3300, 0]);
}

#[test]
fn a_fork_or_a_subagent_that_replays_its_parent_adds_only_its_own() {
    let rig = Rig::new();
    let spawned = json!({"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}});
    for (child, cycles) in [
        (json!({"id": "child", "forked_from_id": "parent"}), 2),
        (json!({"id": "child", "source": spawned}), 1),
    ] {
        let files = [rollout(json!({"id": "parent"}), 0, &[60, 100]), rollout(child, 60, &[60, 100, 150])];
        for order in [[0, 1], [1, 0]] {
            order.iter().for_each(|&file| drop(rig.import(&format!("{file}.jsonl"), &files[file])));
            assert_eq!(rig.counts(), [3, 150, 0]);
            assert_eq!(rig.json(&["list"]).as_array().unwrap().len(), cycles);
            rig.forget();
        }
    }
}

#[test]
fn siblings_and_a_parent_that_goes_on_all_count_their_equal_calls() {
    let rig = Rig::new();
    let mut parent = rollout(json!({"id": "parent"}), 0, &[100, 150]);
    parent[3]["timestamp"] = at(300).into();
    rig.import("parent.jsonl", &parent);
    for name in ["a", "b"] {
        rig.import(
            &format!("{name}.jsonl"),
            &rollout(json!({"id": name, "forked_from_id": "parent"}), 60, &[100, 150]),
        );
    }
    assert_eq!(rig.counts(), [4, 250, 0]);
}

#[test]
fn cache_writes_cost_what_their_lifetime_does() {
    let rig = Rig::new();
    for (written, hour, cost) in [(100_000, 100_000, 0.6), (200, 0, 0.00075)] {
        let breakdown = json!({"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": hour});
        let usage = json!({"cache_creation_input_tokens": written, "cache_creation": breakdown});
        rig.import("a.jsonl", &[with(assistant("s", 1, 1, 0), "message/usage", usage)]);
        like(&rig.total(), json!({"usage": {"cache_write": written}, "cost_usd": cost}));
        rig.forget();
    }
}

#[test]
fn only_calls_under_a_priority_tier_cost_more() {
    let rig = Rig::new();
    let mut records = rollout(json!({"id": "t"}), 0, &[1000, 2000, 3000]);
    let settings = |settings| {
        codex(2, "event_msg", json!({"type": "thread_settings_applied", "thread_settings": settings}))
    };
    records.insert(3, settings(json!({"service_tier": "priority"})));
    records.insert(5, settings(json!({})));
    let december: Vec<Value> = records
        .iter()
        .map(|record| serde_json::from_str(&record.to_string().replace("2026-01", "2026-12")).unwrap())
        .collect();
    rig.import("a.jsonl", &december);
    let costs = rig.json(&["sql", "SELECT cost_usd FROM llm_calls ORDER BY at"]);
    assert_eq!(costs, json!([{"cost_usd": 0.005}, {"cost_usd": 0.0125}, {"cost_usd": 0.005}]));
}

#[test]
fn a_call_belongs_to_its_day_in_the_zone_asked_for() {
    let rig = Rig::new();
    rig.import("a.jsonl", &[with(assistant("s", 1, 1, 5), "timestamp", json!("2026-01-25T04:08:00Z"))]);
    let day = |report: Value| report["rows"][0]["key"]["day"].clone();
    assert_eq!(day(rig.json(&["cost"])), "2026-01-25");
    assert_eq!(day(rig.json(&["cost", "--tz", "America/Los_Angeles"])), "2026-01-24");
    assert_eq!(
        day(rig.spine_under(&["env", "TZ=America/Los_Angeles"], &["cost", "--json"]).json()),
        "2026-01-24"
    );
}

#[test]
fn nul_is_made_visible_and_emoji_survive() {
    let rig = Rig::new();
    rig.import("a.jsonl", &[user("s", 1, json!("a\0b 👩‍💻"))]);
    assert_eq!(rig.json(&["list"])[0]["prompt"], "a␀b 👩‍💻");
}

#[test]
fn history_outlives_the_log_and_all_derived_data() {
    let rig = Rig::new();
    rig.import("logs/a.jsonl", &[user("s", 1, json!("go")), assistant("s", 2, 1, 5)]);
    let state = || (rig.total(), rig.json(&["list"]), rig.json(&["search", "reply"]));
    let before = state();
    rig.sh("rm ../logs/a.jsonl");
    rig.json(&["import", &rig.text_path("logs")]);
    // Gone, damaged, and impossible to write.
    for harm in
        ["true", "rm derived.db*", "yes | head -c 99999 > derived.db", "rm derived.db*; mkdir derived.db"]
    {
        rig.sh(&format!("cd ../spine; {harm}"));
        assert_eq!(state(), before, "{harm}");
        assert_eq!(rig.json(&["sql", "SELECT output FROM llm_calls"]), json!([{"output": 5}]));
    }
}

#[test]
fn derived_data_from_another_timeline_is_not_believed() {
    let rig = Rig::new();
    rig.import("a.jsonl", &[assistant("s", 1, 1, 5)]);
    rig.json(&["search", "reply"]);
    rig.sh("rm ../spine/timeline.db*");
    rig.import("b.jsonl", &[user("t", 1, json!("other")), user("t", 2, json!("words"))]);
    assert_eq!((rig.counts(), rig.json(&["search", "reply"])), ([0, 0, 0], json!([])));
    rig.json(&["import", &rig.text_path("a.jsonl")]);
    assert_eq!(rig.counts(), [1, 10, 5]);
}
