//! What a call costs beyond its plain tokens: inner calls, tiers, searches, media, and counts under other names.

use serde_json::{Value, json};
use spine_test_support::{
    Rig, has, like,
    records::{assistant, span, traces, with},
};

fn claude(model: &str, usage: Value) -> Value {
    let line = with(assistant("s", 1, 1, 0), "timestamp", json!("2026-04-10T10:00:00Z"));
    with(with(line, "message/model", json!(model)), "message/usage", usage)
}

fn total_of(record: Value) -> Value {
    let rig = Rig::mock();
    rig.import("a.jsonl", &[record]);
    rig.total()
}

fn chat(model: &str, counts: Value) -> Value {
    let mut pairs = json!({"gen_ai.request.model": model});
    for (name, count) in counts.as_object().unwrap() {
        pairs[format!("gen_ai.usage.{name}")] = count.clone();
    }
    traces(&[span(1, 0, (0, 1), pairs)])
}

#[test]
fn an_advisor_and_a_compaction_are_calls_of_their_own() {
    let part = |kind: &str, input: u64| json!({"type": kind, "input_tokens": input, "output_tokens": 100});
    let advisor = with(part("advisor_message", 40_000), "model", json!("claude-opus-4-8"));
    let iterations = json!([part("compaction", 50_000), part("message", 400), advisor, part("message", 600)]);
    let line = claude(
        "claude-sonnet-4-6",
        json!({"input_tokens": 1000, "output_tokens": 200, "iterations": iterations}),
    );
    let rig = Rig::mock();
    rig.import("a.jsonl", &[line.clone(), with(line, "uuid", json!("the next block"))]);
    like(
        &rig.json(&["cost", "--by", "model"])["rows"],
        json!([
            {"key": {"model": "claude-opus-4-8"}, "usage": {"calls": 1}, "cost_usd": 0.2025},
            {"key": {"model": "claude-sonnet-4-6"}, "usage": {"calls": 2}, "cost_usd": 0.1575},
        ]),
    );
}

#[test]
fn fast_mode_and_web_searches_have_their_prices() {
    let fast =
        json!({"input_tokens": 10_000, "output_tokens": 1000, "speed": "fast", "service_tier": "standard"});
    assert_eq!(total_of(claude("claude-opus-4-6", fast.clone()))["cost_usd"], 0.45);
    assert_eq!(total_of(claude("claude-opus-4-8", fast.clone()))["cost_usd"], 0.15);
    let searched = with(fast, "server_tool_use/web_search_requests", json!(3));
    assert_eq!(total_of(claude("claude-opus-4-6", searched.clone()))["cost_usd"], 0.48);
    let rig = Rig::mock_with("[prices.own]\ninput = 0\noutput = 0\nweb_searches = 20\n");
    rig.import("a.jsonl", &[claude("own", searched)]);
    assert_eq!(rig.total()["cost_usd"], 0.06);
}

#[test]
fn a_tier_with_no_price_is_a_marked_estimate() {
    for (tier, estimate, said) in
        [("express", 0.3, "since its tier's are not known"), ("batch", 0.15, "that its tier had later")]
    {
        let rig = Rig::mock();
        rig.import(
            "a.jsonl",
            &[claude("claude-sonnet-4-5", json!({"input_tokens": 100_000, "service_tier": tier}))],
        );
        like(&rig.total(), json!({"cost_usd": null, "estimated_usd": estimate, "unpriced_calls": 1}));
        has(&rig.spine(&["cost"]).exits(0).stdout, &[" est.", said]);
    }
}

#[test]
fn the_cache_is_found_under_each_librarys_names() {
    for [read, write] in [
        ["details.cache_read_tokens", "details.cache_write_tokens"],
        ["details.cache_read_input_tokens", "details.cache_creation_input_tokens"],
        ["input_tokens.cached", "input_tokens.cache_write"],
    ] {
        let total =
            total_of(chat("claude-sonnet-4-6", json!({"input_tokens": 20_000, read: 10_000, write: 8000})));
        like(
            &total,
            json!({"usage": {"input": 2000, "cache_read": 10_000, "cache_write": 8000}, "cost_usd": 0.039}),
        );
    }
}

#[test]
fn thought_that_is_given_beside_the_output_is_added_to_it() {
    for (thought, total, output) in [(900, 0, 1200), (200, 1500, 500), (200, 1300, 300), (200, 0, 300)] {
        let counts = json!({"input_tokens": 1000, "output_tokens": 300, "reasoning.output_tokens": thought, "total_tokens": total});
        like(
            &total_of(chat("gemini-2.5-flash", counts)),
            json!({"usage": {"output": output, "reasoning": thought}}),
        );
    }
}

#[test]
fn sound_has_its_own_price_cached_or_not() {
    let heard = json!({"input_tokens": 60_000, "details.input_audio_tokens": 50_000});
    assert_eq!(total_of(chat("gemini-2.5-flash", heard))["cost_usd"], 0.053);
    let cached = json!({"input_tokens": 60_000, "audio.input_tokens": 50_000, "cache_read.input_tokens": 20_000, "audio.cache_read.input_tokens": 20_000});
    assert_eq!(total_of(chat("gemini-2.5-flash", cached))["cost_usd"], 0.035);
}
