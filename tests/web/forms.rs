//! Every field of the forms, and what a slow line or a second tap does to them.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Rig, like,
    served::{Served, TOKEN},
    steps::escalated,
};

use crate::{access::token, browser::Browser};

/// Fills in a form, and fails if it has a field that was given no value.
pub const FILL: &str = r#"const fill = async (form, values) => {
    const fields = await form.locator("[name]:not([type=hidden])").evaluateAll((all) => all.map(({ name, type }) => [name, type]));
    expect(fields.map(([name]) => name).sort()).toEqual(Object.keys(values).sort());
    for (const [name, type] of fields) {
        const field = form.locator(`[name=${name}]`);
        if (type === "checkbox") await field.check();
        else if (type === "select-one") await field.selectOption(values[name]);
        else await field.fill(values[name]);
    }
};"#;

#[test]
fn every_option_reaches_the_cycle_from_a_desktop_and_from_a_phones_retry() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[agents.codex]\nnetwork = true\n");
    rig.write("hidden/secret", "");
    rig.write("cache/kept", "");
    let earlier = rig.run(&FULL)["id"].take();
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    let options = json!({
        "agent": "codex", "checks": "true\ntest -e README.md", "sandbox": "workspace-write", "network": "off", "approvals": "deny",
        "model": "gpt-5.4", "effort": "low", "budget_usd": "5", "timeout": "5", "idle_timeout": "90s", "fix": "2", "worktree": "on",
        "commit": "on", "message": "A message", "after": earlier, "from": "main", "labels": "a, b", "require": "proved",
        "guard": "golden/**", "unguard": "tests/**", "hidden_files": rig.path("hidden"), "hidden_checks": "test -e secret",
        "add_dirs": rig.path("cache"), "wait_for_provider": "6h", "fallback": "claude", "prove": true, "may_decline": true, "trust_checks": true,
    });
    let script = r##"await page.goto("/timeline");
        await page.keyboard.press("n");
        await expect(page.locator("[name=prompt]")).toBeFocused();
        await expect(page.locator("[name=cwd]"), "the last cycle is someone else's").toHaveValue("");
        await page.getByText("More options").click();
        await page.getByText("Shipping options").click();
        const shipping = { into: "", plan_with: "", review_with: "", agents: "", attempts: "", merge: "", pr: "" };
        await fill(page.locator("#new form"), { ...given.options, ...shipping, prompt: "the task", cwd: given.folder });
        expect(await axe()).toEqual([]);
        await page.getByRole("button", { name: "Dispatch" }).click();
        await page.getByText("Try again with other settings").click();
        await expect(page.locator("#receipt")).not.toContainText(/ --[a-z]|spine [a-z]/);
        await page.setViewportSize({ width: 390, height: 800 });
        await fill(page.locator("#retry-options form"), { ...given.options, budget_usd: "$0.25", network: "on", timeout: "1h" });
        await page.getByRole("button", { name: "Start it" }).click();
        await expect(page.locator("#receipt")).toContainText("retries");
        await page.goto("/");
        await expect(page.locator("[name=cwd]")).toHaveValue(given.folder);"##;
    browser.with(json!({"options": options, "folder": rig.path("repo")}), &format!("{FILL}{script}"));
    let queued = rig.events("cycle.queued");
    for (event, budget, network, timeout) in [(&queued[1], 5.0, false, "5m"), (&queued[2], 0.25, true, "1h")]
    {
        let settings = json!({
            "sandbox": "workspace-write", "network": network, "approvals": "deny", "model": "gpt-5.4", "effort": "low",
            "add_dirs": [rig.path("cache")],
        });
        like(
            &event["data"],
            json!({
                "agent": "codex", "prompt": "the task", "settings": settings, "checks": ["true", "test -e README.md"], "budget_usd": budget,
                "timeout": timeout, "idle_timeout": "1m30s", "fix": 2, "worktree": {"repository": rig.path("repo")}, "commit": true,
                "message": "A message", "after": [earlier], "from": "main", "labels": ["a", "b"], "trust_checks": true, "wait_for_provider": "6h", "fallback": ["claude"], "grading": {"require": "proved", "guard": ["golden/**"], "unguard": ["tests/**"], "hidden_files": rig.path("hidden"),
                "hidden_checks": ["test -e secret"], "prove": true, "may_decline": true},
            }),
        );
    }

    let script = r##"for (const width of [1440, 390]) {
            await page.setViewportSize({ width, height: 800 });
            await page.goto("/cycles?tz=Asia/Tokyo");
            await page.getByText("Filters").click();
            await expect(page.locator("#model-choices option[value='gpt-5.4']")).toHaveCount(1);
            const who = { agent: "CODEX", host: given.host, since: "1h", until: "2099-01-01" };
            await fill(page.getByRole("search"), { ...who, q: "task", status: "failed", model: "5.4", project: "repo", requester: "owner", label: "a" });
            await page.getByRole("button", { name: "Apply" }).click();
            await expect(page).toHaveURL(/tz=Asia%2FTokyo.*label=a/);
            await expect(page.locator(".cycles li")).toHaveCount(2);
            await page.goto("/timeline");
            await page.getByText("Filters").click();
            await fill(page.getByRole("search"), { ...who, agent: "codex", kind: "cycle.fin", cycle: given.id, span: given.root_span_id });
            await page.getByRole("button", { name: "Apply" }).click();
            await expect(page.locator("#feed .kind")).toHaveText(["cycle.finished"]);
        }
        for (const [path, typed, said] of [["/?q=*", "*", "no word to search for"], ["/timeline?kind=a&since=soon", "a", "soon"]]) {
            expect((await page.goto(path)).status()).toBe(400);
            await expect(page.getByRole("alert")).toContainText(said);
            await expect(page.getByRole("searchbox")).toHaveValue(typed);
        }"##;
    browser.with(rig.wait("last"), &format!("{FILL}{script}"));
}

#[test]
fn a_second_tap_approves_nothing_and_starts_nothing() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    rig.model.script([escalated("touch ../first"), escalated("touch ../second"), Step::say("done")]);
    let id = rig.detach("the task", &["--approvals", "ask"]);
    Browser::logged_in(&rig, &served.url, &token(&rig, "read")).run(
        r#"await page.goto("/cycles/last"); await expect(page.locator(".ask h2")).toHaveText("Waiting for someone's approval")"#,
    );
    Browser::logged_in(&rig, &served.url, TOKEN).run(
        r##"await page.goto("/cycles/last");
        // The page itself taps each of these the moment that it appears, so that no delay of the test's can matter.
        await page.evaluate(() => new MutationObserver(() => {
            const asked = document.querySelector(".ask pre")?.textContent.includes("second") && document.querySelector(".ask button");
            const button = asked || document.querySelector("#retry button");
            if (!button || button.tapped) return;
            button.tapped = true;
            button.click();
            (window.sent ??= []).push(button.form.ariaBusy === "true");
        }).observe(document.body, { childList: true, subtree: true }));
        await page.getByRole("button", { name: "Approve" }).click();
        await expect(page.locator(".ask pre")).toContainText("second");
        await page.getByRole("button", { name: "Cancel" }).click();
        await expect(page.getByRole("button", { name: "Retry" })).toBeVisible();
        expect(await page.evaluate("window.sent")).toEqual([false, false]);"##,
    );
    like(&rig.json(&["list"]), json!([{"id": id, "status": "cancelled", "approvals": {"allowed": 1}}]));
}

#[test]
fn a_lost_reply_repeats_nothing_and_a_cycle_that_is_not_at_work_says_what_it_does() {
    let rig = Rig::mock();
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.with(
        json!(rig.path("repo")),
        r##"const once = (url, handle) => page.route(url, handle, { times: 1 });
        const lose = async (route) => { await route.fetch({ maxRedirects: 0, headers: { ...route.request().headers(), origin: new URL(page.url()).origin } }); await route.abort(); };
        await page.locator("[name=prompt]").fill("echo '| Name | Value |\n|-|-|\n| Incomprehensibilities | Uncharacteristically_long_identifier_here |'");
        await page.locator("[name=cwd]").fill(given);
        await page.locator("[name=checks]").fill("until [ -e ../go ]; do sleep 0.05; done");
        await once("**/cycles", lose);
        await page.getByRole("button", { name: "Dispatch" }).click();
        await expect(page.getByRole("alert")).toContainText("did not answer");
        await page.locator("[name=prompt]").fill("edited");
        await page.getByRole("button", { name: "Dispatch" }).click();
        await page.getByRole("alert").getByRole("link", { name: "Open it" }).click();

        await expect(page.locator("#feed .check")).toContainText("running for");
        const elapsed = page.locator("#receipt [data-elapsed]");
        await context.route("**/cycles/*", (route) => route.abort());
        await expect(elapsed).not.toHaveText(await elapsed.innerText());
        await context.unroute("**/cycles/*");

        const box = page.locator("#say textarea");
        await box.fill("use tabs");
        await once("**/steer", lose);
        await page.getByRole("button", { name: "Steer" }).click();
        await expect(page.getByRole("alert")).toContainText("did not answer");
        await once("**/steer", async (route) => { await box.fill("use tabs and more"); await route.continue(); });
        await page.getByRole("button", { name: "Steer" }).click();
        await expect(box).toHaveValue("and more");
        await expect(page.locator("#undelivered p")).toHaveText([/use tabs$/]);
        expect(await axe()).toEqual([]);"##,
    );
    // It waits for the folder, and so never has a conversation.
    let queued = rig.detach("true", &[]);
    rig.spine(&["cancel", &queued]);
    rig.write("go", "");
    browser.with(
        json!(queued),
        r##"await expect(page.locator("#feed .check details")).toHaveCount(1);
        await expect(page.locator("#feed")).not.toContainText("running for");
        await page.goto(`/cycles/${given}`);
        await expect(page.getByRole("button", { name: "Retry" })).toBeVisible();
        await expect(page.getByRole("button", { name: "Continue" })).toHaveCount(0);"##,
    );
    assert_eq!((rig.events("control.steer").len(), rig.events("cycle.queued").len()), (1, 2));
}
