//! Traces, and sessions with subagents.

use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Rig,
    served::{Served, TOKEN},
};

use crate::browser::Browser;

fn span(trace: u8, (number, parent): (u64, u64), name: &str, input_tokens: u64) -> Value {
    let start = 1_790_000_000_000_000_000 + number * 1_000_000;
    let usage = json!([
        {"key": "gen_ai.request.model", "value": {"stringValue": "gpt-5.5"}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": input_tokens}},
    ]);
    json!({
        "traceId": format!("{trace:02x}").repeat(16), "spanId": format!("{number:016x}"), "name": name,
        "parentSpanId": if parent == 0 { String::new() } else { format!("{parent:016x}") },
        "startTimeUnixNano": start.to_string(), "endTimeUnixNano": (start + 500_000).to_string(),
        "attributes": if input_tokens > 0 { usage } else { json!([]) },
        "status": if name == "lookup" { json!({"code": 2, "message": "<no such row>"}) } else { json!({}) },
    })
}

#[test]
fn traces_are_listed_searched_priced_and_keep_their_nesting_on_every_page() {
    let rig = Rig::mock();
    let served = Served::start(&rig);
    let mut spans = Vec::from_iter((40..75).map(|trace| span(trace, (1, 0), "small", 0)));
    spans.extend(
        (3..1100).map(|number| span(2, (number, 2), if number == 1090 { "needle" } else { "step" }, 0)),
    );
    spans.extend([span(2, (2, 1), "loop", 0), span(2, (1, 0), "batch", 0)]);
    spans.extend([
        span(1, (3, 2), "chat", 100_000),
        span(1, (4, 2), "chat", 50_000),
        span(1, (5, 1), "lookup", 0),
        span(1, (2, 1), "plan", 0),
        span(1, (1, 0), "answer", 0),
    ]);
    let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]});
    served.post(
        "/v1/traces",
        &json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}),
    );
    let cost = format!("${:.2}", rig.json(&["cost"])["rows"][0]["cost_usd"].as_f64().unwrap());
    Browser::logged_in(&rig, &served.url, TOKEN).with(
        json!(cost),
        r##"await page.goto("/timeline");
        await page.getByRole("link", { name: "Traces" }).click();
        await expect(page.locator("#traces li")).toHaveCount(30);
        await expect(page.locator("#traces li").first().locator(".task, .state, .cost, .detail")).toHaveText(["answer", "5 spans", given, "<no such row>"]);
        expect(await axe()).toEqual([]);
        await page.getByRole("link", { name: "Older traces" }).click();
        await expect(page.locator("#traces li")).toHaveCount(7);

        await page.getByText("Filters").click();
        for (const [label, value] of [["Search", "chat"], ["Agent or service", "shop"], ["Since", "2020-01-01"], ["Until", "2099-01-01"]]) await page.getByLabel(label).fill(value);
        await page.getByLabel("With errors").check();
        await page.getByRole("button", { name: "Apply" }).click();
        await expect(page.locator("#traces .task")).toHaveText(["answer"]);
        await page.getByRole("link", { name: "answer" }).click();
        await expect(page.locator(".figures dd").first()).toHaveText(given);
        await expect(page.locator(".waterfall .tokens")).toHaveText(["150k tokens", "150k tokens", "100k tokens", /^50(\.0)?k tokens/]);
        await expect(page.locator(".waterfall .error")).toHaveText("<no such row>");
        expect(await axe()).toEqual([]);

        await page.goto("/traces?q=needle");
        await page.getByRole("link", { name: "batch" }).click();
        await expect(page.locator("#match")).toContainText("needle");
        await expect(page.locator("#match")).toBeInViewport();
        const top = await page.locator(".waterfall li").evaluateAll((rows) => rows.slice(0, 3).map((row) => `${row.dataset.depth} ${row.firstChild.textContent}`));
        expect(top).toEqual(["0 batch", "1 loop", "2 step"]);
        await expect(page.locator(".waterfall li")).toHaveCount(101);"##,
    );
}

#[test]
fn an_imported_subagent_has_its_calls_and_cost_and_a_search_opens_at_its_match() {
    let rig = Rig::mock();
    let line = |second: u32, subagent: Option<&str>, model: &str, content: Value| {
        let mut message = json!({"id": format!("m{second}"), "model": model, "content": content});
        if !model.is_empty() {
            message["usage"] = json!({"input_tokens": 100_000});
        }
        let line = json!({
            "type": if model.is_empty() { "user" } else { "assistant" }, "uuid": format!("u{second}"), "sessionId": "s", "agentId": subagent,
            "timestamp": format!("2026-01-24T09:{:02}:{:02}Z", second / 60, second % 60), "message": message,
        });
        format!("{line}\n")
    };
    let call = |id: &str, name: &str, input: Value| json!([{"type": "tool_use", "id": id, "name": name, "input": input}]);
    let result = |id: &str, text: &str| json!([{"type": "tool_result", "tool_use_id": id, "content": text}]);
    let mut main = line(0, None, "", json!("the session's task"));
    main += &line(
        1,
        None,
        "claude-opus-4-1",
        call("t1", "Agent", json!({"description": "Find the bug", "prompt": "Look around"})),
    );
    main.extend((10..600).map(|second| line(second, None, "", json!(format!("remark {second}")))));
    main += &line(600, None, "", result("t1", "found"));
    let helper = [
        line(2, Some("a1"), "", json!("Look around")),
        line(3, Some("a1"), "claude-haiku-4-5", call("t2", "Bash", json!({"command": "grep bug"}))),
        line(4, Some("a1"), "", result("t2", "a quince")),
    ];
    rig.write("home/.claude/projects/p/s.jsonl", &main);
    rig.json(&["import"]);
    rig.write("home/.claude/projects/p/s/subagents/agent-a1.jsonl", &helper.concat());
    rig.json(&["import"]);
    let served = Served::start(&rig);
    Browser::logged_in(&rig, &served.url, TOKEN).run(
        r##"await page.goto("/?q=quince");
        await page.locator(".task").click();
        const subagent = page.locator(".subagent");
        await expect(subagent.locator(".about")).toHaveText("Find the bugclaude-haiku-4-5 · 100k tokens · $0.10");
        await expect(subagent.locator("li")).toHaveText([/Look around/, /grep bug/]);
        await expect(subagent.getByText("a quince")).toBeInViewport();
        await expect(page.locator("#feed > .tool .result"), "its end is two pages on").toHaveText("✓");
        await expect(page.getByRole("link", { name: "Earlier events" })).toHaveCount(0);
        expect(await axe()).toEqual([]);
        await page.getByRole("link", { name: "Latest events" }).click();
        await expect(page.locator("#feed")).toContainText("remark 599");
        await expect(subagent).toHaveCount(0);
        await page.getByRole("link", { name: "Earlier events" }).click();
        await expect(page.locator("#feed .told").first()).toContainText("the session's task");"##,
    );
}

#[test]
fn a_running_subagents_calls_arrive_under_it() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let input = json!({"description": "helper", "prompt": "sub-task", "subagent_type": "general-purpose"});
    let wait = Step::shell("until [ -e go ]; do sleep 0.05; done");
    rig.model.script_for("the task", [wait, Step::tool("Agent", input), Step::say("all done")]);
    rig.model.script_for("sub-task", [Step::shell("echo from-below"), Step::say("sub done")]);
    rig.detach("the task", &[&["--agent", "claude"], &FULL[..]].concat());
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.run(r#"await page.goto("/cycles/last"); await connected()"#);
    rig.write("repo/go", "");
    browser.run(
        r##"await expect(page.locator(".subagent li")).toHaveText([/echo from-below/, /sub done/]);
        await expect(page.locator(".subagent .about")).toHaveText(/^helperclaude.* tokens · \$0\.0/);"##,
    );
}
