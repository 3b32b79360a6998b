//! `spine cost` and `spine prices`.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use serde_json::{Value, json};
use spine_core::Time;
use spine_test_support::{Rig, has, like};

/// Calls to `gpt-5.5`, at $1 for 200,000 tokens.
fn spend(rig: &Rig, at: &str, input: u64, mut labels: Value) {
    labels["usage"] = json!({"input": input});
    labels.as_object_mut().unwrap().entry("model").or_insert("gpt-5.5".into());
    rig.emit_call(labels, &["--at", at]);
}

fn hours_ago(hours: i64) -> String {
    Time::from_micros(spine_timeline::now().micros() - hours * 3_600_000_000).to_string()
}

#[test]
fn the_rate_is_given_per_day_and_per_month_with_its_window_and_its_change() {
    let rig = Rig::new();
    has(&rig.spine(&["cost"]).exits(0).stdout, &["spine import"]);
    spend(&rig, &hours_ago(30), 140_000, json!({}));
    like(
        &rig.json(&["cost"])["rate"],
        json!({"per_day_usd": 0.35, "per_month_usd": 10.5, "window_days": 2, "change": null}),
    );
    spend(&rig, &hours_ago(100), 140_000, json!({}));
    spend(&rig, &hours_ago(200), 140_000, json!({}));
    spend(&rig, &hours_ago(2000), 200_000, json!({}));
    like(
        &rig.json(&["cost"]),
        json!({
            "rate": {"per_day_usd": 0.2, "per_month_usd": 6.0, "window_days": 7, "previous_per_day_usd": 0.1, "change": 1.0},
            "today": {"cost_usd": 0.0}, "last_7_days": {"cost_usd": 1.4}, "last_30_days": {"cost_usd": 2.1}, "total": {"cost_usd": 3.1},
        }),
    );
    has(
        &rig.spine(&["cost"]).stdout,
        &[
            "$0.00 today · $1.40 in 7 days · $2.10 in 30 days",
            "$0.20 a day, or $6.00 a month",
            "last 7 days, up 100%",
        ],
    );
}

#[test]
fn steady_spending_shows_no_change_in_the_second_week() {
    let rig = Rig::new();
    (0..8).for_each(|day| spend(&rig, &hours_ago(12 + 24 * day), 200_000, json!({})));
    like(
        &rig.json(&["cost"])["rate"],
        json!({"per_day_usd": 1.0, "previous_per_day_usd": 1.0, "change": 0.0}),
    );
}

#[test]
fn gateways_names_for_a_model_are_priced_and_mistakes_are_refused() {
    let rig = Rig::new();
    for model in [
        "openai/gpt-5.5",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "text-embedding-3-small",
        "acme/unknown",
    ] {
        rig.spine(&["emit", "llm.reported", &json!({"model": model, "input": 1000}).to_string()]).exits(0);
    }
    like(&rig.json(&["cost"]), json!({"unpriced_models": ["acme/unknown"]}));
    rig.spine(&["emit", "llm.reported", r#"{"output": 1, "reasoning": 500}"#]).refused(&["must include"]);
    rig.spine(&["emit", "heartbeat", "--id", ""]).refused(&["the id is empty"]);
    rig.spine(&["token", "lst"]).refused(&["`spine token list`"]);
}

#[test]
fn only_a_span_that_repeats_others_is_left_out() {
    let span = |id: u8, parent: u8, name: &str, millis: [u64; 2], model: &str, input: f64| {
        let attributes = json!([
            {"key": "gen_ai.request.model", "value": {"stringValue": model}},
            {"key": "gen_ai.response.id", "value": {"stringValue": format!("chatcmpl-{id:024}")}},
            {"key": "gen_ai.usage.input_tokens", "value": {"doubleValue": input}},
        ]);
        let [start, end] = millis.map(|millis| ((1_790_000_000_000 + millis) * 1_000_000).to_string());
        json!({"traceId": format!("{:032}", 1), "spanId": format!("{id:016}"), "parentSpanId": format!("{parent:016}"),
               "name": name, "startTimeUnixNano": start, "endTimeUnixNano": end, "attributes": attributes})
    };
    let outer = |name| span(1, 9, name, [0, 1000], "gpt-5.5", 1000.0);
    let cases = [
        (
            "a grandchild that ends late",
            [outer("invoke_agent"), span(3, 2, "chat", [10, 1005], "gpt-5.5", 1000.0)],
            1000,
        ),
        (
            "an embedding in an agent",
            [outer("invoke_agent"), span(2, 1, "embeddings", [10, 20], "text-embedding-3-small", 8.0)],
            1008,
        ),
        ("another call in a call", [outer("chat"), span(2, 1, "chat", [10, 20], "gpt-5.5", 7.0)], 1007),
        ("an impossible count", [outer("chat"), span(2, 9, "chat", [10, 20], "gpt-5.5", 1e30)], 1000),
    ];
    for (case, spans, input) in cases {
        let rig = Rig::new();
        rig.write("spans.json", &json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string());
        rig.spine(&["import", "../spans.json"]).exits(0);
        assert_eq!(rig.json(&["cost"])["total"]["usage"]["input"], input, "{case}");
    }
}

#[test]
fn a_range_reads_as_an_answer_a_chart_and_a_table() {
    let rig = Rig::new();
    for (day, input) in [(2, 40_000), (5, 100_000), (6, 200_000), (9, 50_000), (11, 10_000), (12, 200_000)] {
        spend(&rig, &format!("2026-01-{day:02}T12:00:00Z"), input, json!({}));
    }
    rig.emit_call(
        json!({"model": "gpt-5.5", "usage": {"cache_read": 200_000, "output": 1000}}),
        &["--at", "2026-01-07T00:00:00Z"],
    );
    spend(&rig, "2026-01-07T00:00:00Z", 5, json!({"model": "home-made"}));
    let shown = rig.spine(&["cost", "--since", "2026-01-05", "--until", "2026-01-11"]).exits(0).stdout;
    insta::assert_snapshot!(shown.replace(&rig.text_path("spine"), "HOME"));
}

#[test]
fn every_grouping_and_any_range_adds_up() {
    let rig = Rig::new();
    let labels = |name: &str| json!({"agent": name, "project": format!("/{name}"), "host": format!("{name}-box"), "requested_by": name});
    spend(&rig, "2026-01-31T23:50:10Z", 200_000, labels("a"));
    spend(&rig, "2026-01-31T23:50:20Z", 20_000, labels("a"));
    spend(&rig, "2026-02-02T00:00:00Z", 2000, labels("b"));
    let rows = |options: &[&str]| -> Vec<String> {
        let csv = rig.spine(&[&["cost", "--csv"], options].concat()).exits(0).stdout;
        csv.lines()
            .skip(1)
            .map(|line| line.split(',').collect::<Vec<_>>())
            .map(|cells| format!("{} {}", cells[0], cells[cells.len() - 2]))
            .collect()
    };
    let groups = [
        ("day", "2026-01-31", "2026-02-02"),
        ("week", "2026-01-26", "2026-02-02"),
        ("month", "2026-01", "2026-02"),
        ("agent", "a", "b"),
        ("project", "/a", "/b"),
        ("host", "a-box", "b-box"),
        ("requester", "a", "b"),
    ];
    for (by, first, second) in groups {
        assert_eq!(rows(&["--by", by]), [format!("{first} 1.1"), format!("{second} 0.01")]);
    }
    assert_eq!(
        (rows(&["--by", "model"]), rows(&["--by", "cycle"])),
        (vec!["gpt-5.5 1.11".to_owned()], vec![" 1.11".to_owned()])
    );
    assert_eq!(rows(&["--by", "month", "--tz", "+05:45"]), ["2026-02 1.11"]);
    assert_eq!(
        rows(&["--since", "2026-01-31T23:50:15", "--until", "2026-02-02T00:00:00Z"]),
        ["2026-01-31 0.1"]
    );
    assert_eq!(rows(&["--since", "2026-01-31T23:50:10", "--until", "2026-01-31T23:50:20"]), ["2026-01-31 1"]);
    rig.spine(&["cost", "--by", "modle"]).refused(&["did you mean `model`?"]);
    rig.spine(&["cost", "--since", "01/02/2026"]).refused(&["is not a time", "2026-01-24"]);
    rig.spine(&["cost", "--since", "2026-02", "--until", "2026-01"]).refused(&["range is empty"]);
}

#[test]
fn outside_text_stays_text_in_a_table_and_in_csv() {
    let rig = Rig::new();
    spend(&rig, "2026-01-01T00:00:00Z", 1, json!({"model": "=SUM(A1,\"x\")\x1b]0;title\x07"}));
    let csv = rig.spine(&["cost", "--by", "model", "--csv"]).stdout;
    assert_eq!(csv.lines().nth(1), Some("\"'=SUM(A1,\"\"x\"\")\u{fffd}]0;title\u{fffd}\",1,1,0,0,0,0,,1"));
    for command in [&["cost", "--by", "model"][..], &["prices"], &["sql", "SELECT * FROM llm_calls"]] {
        let shown = rig.spine_under(&["env", "CLICOLOR_FORCE=1"], command).exits(0).stdout;
        assert!(shown.contains("=SUM") && !shown.contains("\x1b]") && !shown.contains('\x07'), "{shown}");
    }
}

#[test]
fn a_price_added_later_applies_by_date_tier_and_prompt_size() {
    let rig = Rig::new();
    for (day, input, tier) in
        [(1, 1000, "standard"), (2, 1000, "standard"), (3, 1000, "priority"), (4, 2000, "standard")]
    {
        spend(
            &rig,
            &format!("2026-03-0{day}T00:00:00Z"),
            input,
            json!({"model": "home-made-7b", "tier": tier}),
        );
    }
    like(
        &rig.json(&["cost"]),
        json!({"total": {"cost_usd": null, "unpriced_calls": 4}, "unpriced_models": ["home-made-7b"]}),
    );
    let conditions = [("since = 2026-03-02", 2), ("tier = 'priority'", 3), ("above_tokens = 1500", 4)];
    let when = conditions.map(|(condition, input)| {
        format!("[[prices.'home-made-*'.when]]\n{condition}\ninput = {input}\noutput = 9\n")
    });
    rig.write(
        "spine/config.toml",
        &format!("[prices.'home-made-*']\ninput = 1\noutput = 9\n{}", when.concat()),
    );
    like(
        &rig.json(&["cost"])["rows"],
        json!([0.001, 0.002, 0.003, 0.008].map(|cost| json!({"cost_usd": cost, "unpriced_calls": 0}))),
    );
    like(
        &rig.json(&["prices"]),
        json!([{"model": "home-made-7b", "usd_per_million": {"output": 9.0, "source": "config"}}]),
    );
    rig.write("spine/config.toml", "[prices.m]\ninput = 1\nouptut = 2\n");
    rig.spine(&["cost"]).refused(&["line 3", "Did you mean `output`?"]);
}

#[test]
fn the_list_is_refreshed_from_a_file_or_a_url_and_a_bad_one_changes_nothing() {
    let rig = Rig::new();
    let list = |price: u32| {
        let model = json!({"id": "acme-1", "match": {"equals": "acme-1"}, "prices": {"input_mtok": price}});
        json!([{"id": "acme", "name": "Acme", "api_pattern": "-", "model_match": {"starts_with": "acme"}, "models": [model]}]).to_string()
    };
    spend(&rig, "2026-03-01T00:00:00Z", 100_000, json!({"model": "acme-1"}));
    spend(&rig, "2026-03-01T00:00:00Z", 100_000, json!({}));
    like(&rig.total(), json!({"cost_usd": 0.5, "unpriced_calls": 1}));
    rig.write("repo/list.json", &list(10));
    rig.json(&["prices", "update", "list.json"]);
    rig.spine(&["prices", "update", "README.md"]).refused(&["README.md: it is not a price list"]);
    like(&rig.total(), json!({"cost_usd": 1.5, "unpriced_calls": 0}));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/data.json", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (status, body) in [("200 OK", list(20)), ("500 Oops", list(30))] {
            let (mut stream, _) = listener.accept().unwrap();
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            write!(stream, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        }
    });
    rig.json(&["prices", "update", &url]);
    rig.spine(&["prices", "update", &url]).refused(&["500", "were kept"]);
    assert_eq!(rig.total()["cost_usd"], 2.5);
}
