//! From a bar of the Spend page to what made it. `tests/web` taps the bars.

use serde_json::{Value, json};
use spine_test_support::{
    Rig, has,
    records::{assistant, operation, span, traces, user, with},
    served::{Served, TOKEN},
};

fn page(served: &Served, path: &str) -> String {
    served
        .get(path)
        .header("cookie", served.cookie(TOKEN))
        .send()
        .unwrap()
        .error_for_status()
        .unwrap()
        .text()
        .unwrap()
}

/// The text that follows each `start`, up to `end`.
fn all<'a>(page: &'a str, start: &str, end: char) -> Vec<&'a str> {
    page.split(start).skip(1).map(|rest| rest.split(end).next().unwrap()).collect()
}

fn costs(page: &str) -> Vec<&str> {
    all(page, r#"<span class="cost">"#, '<')
}

#[test]
fn a_bar_lists_its_own_share_of_each_session_trace_and_sender_dearest_first() {
    let rig = Rig::mock();
    let day = "2026-01-24";
    let call = |message, output| {
        let usage = json!({"output_tokens": output});
        with(assistant("s", 1, message, 0), "message/usage", usage)
    };
    let later = with(call(2, 9_000_000), "timestamp", json!("2031-01-01T00:00:00Z"));
    rig.import("s.jsonl", &[user("s", 0, json!("Tidy the basket")), call(1, 20_000), later]);
    rig.import("t.json", &[traces(&[span(1, 0, (1, 2), operation("chat", 200_000))])]);
    let sent = json!({"model": "gpt-5.5", "agent": "cron", "usage": {"input": 20_000}});
    rig.emit_call(sent, &["--at", &format!("{day}T12:00:00Z")]);

    let served = Served::start(&rig);
    let bar = page(&served, &format!("/spend?since={day}&until={day}"));
    assert_eq!(costs(&bar), ["$0.60", "$0.30", "$0.10"]);
    assert_eq!(all(&bar, r#"share">"#, '<'), ["60.0%", "30.0%", "10.0%"]);
    has(&bar, &["<strong>$1.00</strong>", "Tidy the basket", "imported session", "Calls reported by cron"]);
    page(&served, &format!("/traces/{}", all(&bar, r#"href="/traces/"#, '"')[0]));
    assert_eq!(costs(&page(&served, &format!("/spend?since={day}&until={day}&model=gpt-5.5"))), ["$0.10"]);
    assert_eq!(
        served.get("/spend?since=soon").header("cookie", served.cookie(TOKEN)).send().unwrap().status(),
        400
    );
}

#[test]
fn the_others_link_and_every_page_of_it_add_up() {
    let rig = Rig::mock();
    rig.configure_mock("[budgets]\nday = 1000\n");
    let served = Served::start(&rig);
    // Six dear agents, one of them unnamed, get the colours. Sixty others spend ten cents each.
    let event = |number: u64| {
        let agent = if number == 0 { Value::Null } else { json!(format!("agent {number}")) };
        let input = if number < 6 { 200_000 } else { 20_000 };
        json!({"kind": "llm.reported", "data": {"model": "gpt-5.5", "agent": agent, "usage": {"input": input}}})
    };
    assert!(served.post("/api/v1/events", &(0..66).map(event).collect()).0 < 300);
    let spend = page(&served, "/spend");
    let link =
        spend.split(r#"">others</a>"#).next().unwrap().rsplit('"').next().unwrap().replace("&amp;", "&");
    let first = page(&served, &link);
    has(&first, &["<strong>$6.00</strong>", "10 cheaper"]);
    assert_eq!(costs(&first), [&["$0.10"; 50][..], &["$1.00"]].concat());
    assert_eq!(costs(&page(&served, &format!("{link}&skip=50"))), [&["$5.00"][..], &["$0.10"; 10]].concat());

    assert!(!spend.contains("Budgets count days"));
    has(&page(&served, "/spend?tz=Asia/Kolkata"), &["Budgets count days in UTC, where today began at 05:30"]);
}
