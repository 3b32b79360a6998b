//! Money on the agents' default models, and on models that are newer than the price list.

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{Rig, has, like};

/// With no model in either agent's settings.
fn on_default_models() -> Rig {
    let mut rig = Rig::new();
    let config = rig.read("home/.codex/config.toml");
    rig.write("home/.codex/config.toml", config.strip_prefix("model = \"gpt-5.5\"\n").unwrap());
    rig.variables.push(("ANTHROPIC_MODEL", String::new()));
    rig
}

fn dollars(spend: &Value, key: &str) -> f64 {
    spend[key].as_f64().unwrap()
}

fn over_a_tiny_budget(rig: &Rig, options: &[&str]) -> Value {
    rig.model.script([Step::shell("sleep 60")]);
    let receipt = rig.run(&[options, &["--budget", "0.000001"]].concat());
    like(&receipt, json!({"reason": "over_budget", "usage": {"calls": 1}}));
    receipt
}

#[test]
fn the_default_models_have_prices_and_budgets_stop_them() {
    let rig = on_default_models();
    for (agent, pinned_by_tests) in [("codex", "gpt-5.5"), ("claude", "claude-sonnet-4-5")] {
        let receipt = over_a_tiny_budget(&rig, &["--agent", agent]);
        assert_ne!(receipt["model"], pinned_by_tests);
        // If this fails after an agent's upgrade, run `scripts/update-prices`.
        like(&receipt, json!({"unpriced_calls": 0, "estimated_usd": 0.0, "estimates": []}));
        assert!(dollars(&receipt, "cost_usd") > 0.0);
    }
}

#[test]
fn claude_codes_own_dollars_are_kept_only_where_it_knew_the_model() {
    let rig = on_default_models();
    let own_dollars = || -> Vec<f64> {
        rig.events("llm.reported")
            .iter()
            .filter_map(|event| event["data"]["agent_price"]["usd"].as_f64())
            .collect()
    };
    let unknown = rig.run(&["--agent", "claude", "--model", "claude-opus-99"]);
    assert!(own_dollars().is_empty());
    has(unknown["estimates"][0]["basis"].as_str().unwrap(), &["claude-opus-"]);
    rig.model.script([Step::shell("true")]);
    let known = rig.run(&["--agent", "claude"]);
    assert_eq!((own_dollars(), &known["usage"]["calls"]), (vec![dollars(&known, "cost_usd")], &json!(2)));
}

#[test]
fn a_newer_model_is_estimated_everywhere_until_its_hint_is_pasted() {
    let rig = Rig::new();
    let config = "[budgets]\nmonth = 0.001\n";
    rig.write("spine/config.toml", config);
    let receipt = over_a_tiny_budget(&rig, &["--model", "gpt-99.5-astra"]);
    like(
        &receipt,
        json!({"cost_usd": null, "unpriced_calls": 1, "estimates": [{"model": "gpt-99.5-astra"}]}),
    );
    let (estimate, basis) =
        (dollars(&receipt, "estimated_usd"), receipt["estimates"][0]["basis"].as_str().unwrap());
    let (marked, named) =
        (format!("${estimate:.4} est."), format!("gpt-99.5-astra at the prices of {basis}"));
    assert!(estimate > 0.001 && basis.ends_with("-astra"), "{estimate} from {basis}");
    has(receipt["error"].as_str().unwrap(), &[&marked]);
    has(&rig.spine(&["show", "last"]).stdout, &[&marked, &named]);
    has(&rig.spine(&["list"]).stdout, &[&marked]);
    has(&rig.spine(&["digest"]).stdout, &[&marked, "a month, estimated"]);
    has(&rig.spine(&["prices"]).stdout, &[&format!("estimated from {basis}")]);
    has(&rig.spine(&["cost", "--csv"]).stdout, &[",estimated_usd\n", &format!(",,1,{estimate}\n")]);
    rig.spine(&["run", "more"]).refused(&["the monthly budget", &marked]);
    like(
        &rig.json(&["cost"]),
        json!({"total": {"cost_usd": null, "estimated_usd": estimate}, "rate": {"per_day_usd": estimate}, "estimates": receipt["estimates"]}),
    );
    like(
        &rig.json(&[
            "sql",
            "SELECT c.estimated_usd, l.estimated_usd AS call, estimate_basis FROM cycles c, llm_calls l",
        ]),
        json!([{"estimated_usd": estimate, "call": estimate, "estimate_basis": basis}]),
    );

    let shown = rig.spine(&["cost"]).exits(0).stdout;
    has(
        &shown,
        &[&marked, &named, "a month, estimated", "per million tokens", &rig.text_path("spine/config.toml")],
    );
    let table = shown.split("\n\n").find(|block| block.starts_with("[prices.")).unwrap();
    rig.write("spine/config.toml", &format!("{config}{table}\n"));
    like(&rig.total(), json!({"cost_usd": estimate, "unpriced_calls": 0, "estimated_usd": 0.0}));
}

#[test]
fn a_budget_that_cannot_be_estimated_says_so_before_the_prompt() {
    let rig = Rig::new();
    let receipt = rig.run(&["--model", "home-made", "--budget", "1"]);
    like(&receipt, json!({"status": "completed", "cost_usd": null, "estimated_usd": null}));
    let events = rig.events("");
    let warnings: Vec<usize> = (0..events.len())
        .filter(|at| events[*at]["kind"] == "cycle.notice" && events[*at].to_string().contains("cannot see"))
        .collect();
    let prompt = events.iter().position(|event| event["kind"] == "message.sent").unwrap();
    assert!(warnings.len() == 1 && warnings[0] < prompt, "{warnings:?} and {prompt}");
    has(receipt["warnings"].to_string().as_str(), &["`spine prices home-made`"]);
}

#[test]
fn unpriced_use_is_no_zero_in_the_rate_the_trend_or_the_chart() {
    let rig = Rig::mock();
    let call = |model: &str, days_ago: u64| {
        let at = spine_timeline::now().minus(std::time::Duration::from_secs(days_ago * 86_400));
        rig.emit_call(json!({"model": model, "usage": {"input": 140_000}}), &["--at", &at.to_string()]);
    };
    call("gpt-5.5", 9);
    call("home-made", 2);
    let shown = rig.spine(&["cost"]).exits(0).stdout;
    has(
        &shown,
        &["unknown, since no call has a price", "unpriced calls hide the trend", "? the bar before it"],
    );
    assert!(!shown.contains("$0.00 a day") && !shown.contains("down"), "{shown}");
    call("gpt-5.5", 1);
    has(&rig.spine(&["cost"]).stdout, &["at least $0.10 a day"]);
    like(&rig.json(&["cost"])["rate"], json!({"change": null, "spend": {"unpriced_calls": 1}}));
}
