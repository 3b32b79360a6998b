//! The fleet's page, and the digests'.

use spine_test_support::{
    FULL, Rig,
    served::{Served, TOKEN},
};

use crate::browser::Browser;

#[test]
fn the_roster_and_past_digests_are_shown() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[fleet.agents.'<b>scraper']\nexpect_every = '1h'\n");
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.run(r#"await page.keyboard.press("d"); await expect(page.locator(".empty")).toContainText("@hourly"); await connected()"#);
    rig.spine(&[&["run", "<img src=x> task", "--check", "false"], &FULL[..]].concat()).exits(1);
    rig.json(&["digest", "--issue"]);
    browser.run(
        r#"await expect(page.locator(".issues li")).toHaveCount(1);
        expect(await axe()).toEqual([]);
        await page.getByRole("link", { name: "1 cycle finished · 1 failed" }).click();
        await expect(page.locator(".digest")).toContainText("The agent <b>scraper is silent");
        expect(await axe()).toEqual([]);
        await page.getByRole("link", { name: "<img src=x> task", exact: true }).click();
        await expect(page.locator("h1")).toHaveText("<img src=x> task");
        await page.keyboard.press("f");
        await expect(page.locator("h1")).toHaveText("2 agents and 1 host; 1 silent; 1 failing");
        await expect(page.locator(".roster tbody tr").first()).toHaveText(/^<b>scraper\s*silent\s*never/);
        await expect(page.locator(".roster tbody tr").nth(1)).toHaveText(/^codex\s*failing/);
        expect(await axe()).toEqual([]);"#,
    );
    rig.spine(&["emit", "heartbeat", r#"{"agent": "<b>scraper"}"#]).exits(0);
    browser.run(
        r#"await expect(page.locator(".roster .good")).toHaveText("reporting");
        await page.goto("/timeline?agent=idle");
        await expect(page.locator(".empty")).toContainText("Nothing has been heard from idle")"#,
    );
}

#[test]
fn an_emitted_event_cannot_pose_as_a_digest() {
    let rig = Rig::new();
    rig.spine(&["emit", "llm.reported", r#"{"model": "gpt-5.5", "input": 1000}"#]).exits(0);
    let copy = serde_json::json!({"digest": rig.json(&["digest", "--issue"])});
    rig.spine(&["emit", "note", &copy.to_string()]).exits(0);
    let served = Served::start(&rig);
    let status = |kind: &str| {
        let page = served.get(&format!("/digests/{}", rig.events(kind)[0]["seq"]));
        page.bearer_auth(TOKEN).send().unwrap().status().as_u16()
    };
    assert_eq!(["digest.issued", "note"].map(status), [200, 404]);
}
