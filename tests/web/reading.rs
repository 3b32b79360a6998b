//! The timeline and spend pages.

use serde_json::json;
use spine_test_support::{
    Rig,
    served::{Served, TOKEN},
};

use crate::{browser::Browser, trace};

#[test]
fn the_timeline_filters_pauses_and_shows_traces_as_trees() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.run(
        r#"await page.keyboard.press("t");
        await expect(page.locator(".empty")).toContainText("Nothing has happened yet");
        await connected();"#,
    );
    let emit = |kind: &str, host: &str| {
        served.post("/api/v1/events", &json!({"kind": kind, "data": {"agent": "bot", "host": host}}))
    };
    emit("deploy.one", "north");
    browser.run(
        r##"await expect(page.locator("#feed .kind")).toHaveText(["deploy.one"]);
        await expect(page.locator(".empty")).toBeHidden();
        await page.keyboard.press("p");"##,
    );
    emit("deploy.two", "south");
    // Children arrive before their parents, as exporters send them.
    served.post(
        "/v1/traces",
        &trace(
            "shop",
            &[(3, 2, "query fails", "v"), (2, 1, "load", "v"), (4, 1, "render", "v"), (1, 0, "request", "v")],
        ),
    );
    browser.run(
        r##"await page.waitForTimeout(500);
        await expect(page.locator("#feed li")).toHaveCount(1);
        await page.getByRole("button", { name: "Resume" }).click();
        await expect(page.locator("#feed .kind")).toHaveText([...Array(4).fill("otel.span"), "deploy.two", "deploy.one"]);
        expect(await axe()).toEqual([]);

        await page.getByRole("link", { name: "Errors" }).click();
        await expect(page.locator("#feed .text")).toHaveText([/^span query fails failed/]);
        await page.getByRole("link", { name: "Raw" }).click();
        await expect(page.locator("#feed li")).toHaveCount(6);
        expect(JSON.parse(await page.locator("#feed .text").last().innerText()).data.host).toBe("north");
        expect(await axe()).toEqual([]);
        const trace = "ab".repeat(16);
        const filters = [
            ["kind=deploy", [2, 1]], ["agent=shop", [6, 5, 4, 3]], ["host=south", [2]], ["agent=bot&host=north", [1]],
            ["since=1h", [2, 1]], ["until=1h&kind=otel", [6, 5, 4, 3]], [`cycle=${trace}&span=0000000000000002`, [4, 3]], ["before=3", [2, 1]],
        ];
        for (const [query, seqs] of filters) {
            await page.goto(`/timeline?${query}`);
            expect(await page.locator("#feed li").evaluateAll((rows) => rows.map((row) => +row.dataset.seq)), query).toEqual(seqs);
        }
        await page.goto("/timeline");
        await page.getByRole("link", { name: "ababab" }).first().click();
        await expect(page.locator(".waterfall li")).toHaveCount(4);
        const tree = await page.locator(".waterfall li").evaluateAll((rows) => rows.map((row) => `${row.dataset.depth} ${row.firstChild.textContent}`));
        expect(tree).toEqual(["0 request", "1 load", "2 query fails", "1 render"]);
        expect(await axe()).toEqual([]);
        await page.goto("/timeline?host=south");
        await connected();"##,
    );
    emit("deploy.three", "north");
    emit("deploy.four", "south");
    browser.run(r##"await expect(page.locator("#feed .kind")).toHaveText(["deploy.four", "deploy.two"])"##);
}

#[test]
fn spend_has_the_ledgers_figures_and_each_bar_leads_to_its_cycles() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[budgets]\nday = 10\n");
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.run(
        r#"await page.goto("/spend"); await expect(page.locator(".empty")).toContainText("spine import")"#,
    );
    let ids = ["gpt-5.5", "gpt-5.4"]
        .map(|model| rig.run(&["--sandbox", "danger-full-access", "--model", model])["id"].take());
    let call = json!({"model": "gpt-5.5", "agent": "digest", "usage": {"input": 200_000}});
    served.post("/api/v1/events", &json!({"kind": "llm.reported", "data": call}));
    let cost = rig.json(&["cost"]);
    browser.with(
        json!({"ids": ids, "rate": cost["rate"]}),
        r##"const { per_day_usd, per_month_usd } = given.rate;
        await expect(page.locator("h1")).toHaveText(`$${per_day_usd.toFixed(2)} a day, or $${per_month_usd.toFixed(2)} a month`);
        await expect(page.locator(".budgets")).toContainText("the daily budget is 10% spent");
        await expect(page.locator(".chart").last().locator(".legend a")).toHaveText(["digest", "codex"]);
        expect(await axe()).toEqual([]);
        await page.locator(".chart").first().locator("svg a[aria-label*='gpt-5.4']").click();
        await expect(page.locator(".causes li a")).toHaveAttribute("href", `/cycles/${given.ids[1]}`);
        expect(await axe()).toEqual([]);

        await page.setViewportSize({ width: 360, height: 740 });
        await page.goto("/spend");
        const bar = page.locator(".chart .target").first();
        const box = await bar.boundingBox();
        expect(box.width >= 44 && box.height >= 44 && box.x + box.width <= 360).toBe(true);
        expect(await axe()).toEqual([]);
        await bar.click();
        await expect(page.locator(".causes li")).toHaveCount(3);

        const abroad = await browser.newContext({ timezoneId: "Asia/Kolkata", storageState: await context.storageState() });
        const there = await abroad.newPage();
        await there.goto(new URL("/spend", page.url()).href);
        await expect(there.locator("main")).toContainText(/Days are in Asia\/(Kolkata|Calcutta)/);"##,
    );
}
