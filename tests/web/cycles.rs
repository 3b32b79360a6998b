//! Running cycles from the pages.

use rustix::process::Signal;
use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{
    FULL, Rig, has, like,
    served::{Served, TOKEN},
    steps::{escalated, held_until},
};

use crate::browser::Browser;

#[test]
fn a_task_is_dispatched_watched_approved_and_read_across_a_restart() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    rig.model.script([
        Step::shell("echo first-output"),
        escalated("echo approved > ../outside.txt"),
        held_until("go"),
        Step::shell("rm go; printf 'one\\nthree\\n' > README.md"),
        Step::say("It is **done**."),
    ]);
    let mut browser = Browser::open(&rig, &served.url);
    browser.with(
        json!({"link": served.login_url, "folder": rig.path("repo")}),
        r#"await page.goto(given.link);
        await expect(page.locator(".empty")).toContainText("No cycles yet");
        await page.getByLabel("Task", { exact: true }).fill("Change the README");
        await page.locator("[name=cwd]").fill("/no/such/folder");
        await page.getByLabel("Checks").fill("grep three README.md");
        await page.getByRole("button", { name: "Dispatch" }).click();
        await expect(page.getByRole("alert")).toContainText("/no/such/folder does not exist. Give “Folder”");
        await page.locator("[name=cwd]").fill(given.folder);"#,
    );
    browser.is_accessible();
    browser.run(
        r##"await page.getByRole("button", { name: "Dispatch" }).dblclick();
        await page.waitForURL("**/cycles/*");
        await page.evaluate("window.neverReloaded = true");
        await expect(page.locator(".ask pre")).toContainText("echo approved > ../outside.txt");
        await expect(page.locator("#modeline .dot")).toHaveAccessibleName("waiting");
        const output = page.locator("#feed .output").first();
        await expect(output).toBeHidden();
        await page.locator("#feed summary").first().click();
        await expect(output).toHaveText("first-output", { useInnerText: true });"##,
    );
    browser.is_accessible();
    assert!(!rig.path("outside.txt").exists());
    browser.run(
        r##"await page.getByRole("button", { name: "Approve" }).click();
        await expect(page.locator("#feed")).toContainText("until [ -e go ]");
        await page.locator("#say textarea").fill("half a thought");"##,
    );

    let address = served.url.trim_start_matches("http://").to_owned();
    served.running.signal(Signal::KILL);
    served.running.finish();
    browser.run(r##"await expect(page.locator("#offline")).toContainText("Not connected")"##);
    rig.write("repo/go", "");
    like(&rig.wait("last"), json!({"status": "completed", "verified": true, "requested_by": "browser"}));
    let _served = Served::at(&rig, &address, TOKEN);
    browser.run(
        r##"await expect(page.locator("#receipt .state")).toHaveText("completed, verified: passed");
        await expect(page.locator("#offline")).toBeEmpty();
        await expect(page.locator("#receipt .markdown strong")).toHaveText("done");
        await expect(page.locator(".diff .removed")).toHaveText("two");
        await expect(page.locator(".diff .added")).toHaveText("three");
        await expect(page.locator("#feed")).toContainText("passed: the checks pass");
        await expect(page.locator(".waterfall [data-depth='2']")).toHaveCount(4);
        await expect(page.locator(".config tbody tr").first()).toHaveText(/sandbox\s*workspace-write\s*workspace-write/);
        await expect(page.locator("#say textarea")).toHaveValue("half a thought");
        await expect(page.locator("#feed .output").first()).toBeVisible();
        expect(await page.evaluate("window.neverReloaded")).toBe(true);

        const transcript = () => page.locator("#feed > li").evaluateAll((rows) => rows.map((row) => row.id + row.textContent));
        const live = await transcript();
        await page.reload();
        expect(live).toEqual(await transcript());"##,
    );
    browser.is_accessible();
    let modeline = browser.run(
        r##"await page.setViewportSize({ width: 390, height: 800 });
        const boxes = await page.locator("#modeline > *").evaluateAll((parts) => parts.map((part) => part.getBoundingClientRect().toJSON()));
        for (const box of boxes) expect([box.top < 21, box.bottom > 21, box.right <= 390]).toEqual([true, true, true]);
        return page.locator("#modeline").innerText();"##,
    );
    has(modeline.as_str().unwrap(), &["gpt-5.5", "workspace-write", "$0."]);
    assert_eq!(
        (rig.read("outside.txt").as_str(), rig.json(&["list"]).as_array().unwrap().len()),
        ("approved\n", 1)
    );
}

#[test]
fn a_cycle_is_denied_steered_continued_cancelled_and_retried() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    rig.model.script([
        escalated("touch ../outside"),
        held_until("go"),
        Step::shell("touch made"),
        Step::say("first answer"),
    ]);
    let first = rig.detach("the first task", &["--approvals", "ask"]);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.run(
        r##"await expect(page.locator("#attention")).toContainText("touch ../outside");
        await expect(page).toHaveTitle(/^\(1\)/);
        await page.keyboard.press("j");
        await page.keyboard.press("Enter");
        await page.getByRole("button", { name: "Deny" }).click();
        await expect(page.locator("#feed")).toContainText("until [ -e go ]");
        await page.keyboard.press("/");
        await page.keyboard.type("use tabs");
        await page.keyboard.press("Control+Enter");
        await expect(page.locator("#feed .told")).toContainText("use tabs");"##,
    );
    rig.write("repo/go", "");
    like(&rig.wait(&first), json!({"answer": "first answer", "approvals": {"allowed": 0, "denied": 1}}));
    has(rig.model.requests().last().unwrap(), &["use tabs"]);
    rig.model.script([held_until("never")]);
    browser.run(
        r##"await page.locator("#say textarea").fill("and one thing more");
        await page.getByRole("button", { name: "Continue" }).click();
        await expect(page.locator("h1")).toHaveText("and one thing more");
        await expect(page.locator("#feed")).toContainText("until [ -e never ]");
        await page.getByRole("button", { name: "Cancel" }).click();
        await expect(page.locator("#receipt .state")).toHaveText("cancelled");
        await page.getByRole("button", { name: "Retry" }).click();
        await expect(page.locator("#receipt")).toContainText("retries");
        await expect(page.locator("#receipt .state")).toHaveText("completed, unverified");"##,
    );
    let cycles = rig.json(&["list"]);
    like(
        &cycles,
        json!([{"retries": cycles[1]["id"]}, {"continues": first, "error": "cancelled by owner"}, {"id": first}]),
    );
    assert!(!rig.path("outside").exists());
}

#[test]
fn the_list_puts_what_is_under_way_first_and_filters_by_its_url() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let run = |task: &str, options: &[&str]| {
        rig.spine(&[&["run", task, "--json"], &FULL[..], options].concat()).receipt()["id"].take()
    };
    let retried = run("fails and is retried", &["--check", "false"]);
    let again =
        rig.spine(&["retry", retried.as_str().unwrap(), "--effort", "low", "--json"]).receipt()["id"].take();
    rig.model.script([Step::shell("echo pomegranate; seq 1 5000"), Step::shell("seq 1 20000 > big.txt")]);
    let passed = run("passes", &["--model", "gpt-5.4"]);
    rig.model.script([held_until("go")]);
    let running = rig.detach("runs", &FULL);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.with(
        json!({"retried": retried, "again": again, "passed": passed, "running": running}),
        r##"const listed = (group) => page.locator(`${group} li`).evaluateAll((rows) => rows.map((row) => row.id.slice(6)));
        await expect(page.locator("#attention li > p a")).toHaveAttribute("href", `/cycles/${given.again}`);
        await page.keyboard.press("c");
        await page.waitForURL("/cycles");
        const groups = async () => [await listed("#running"), await listed("#rest")];
        await expect.poll(groups).toEqual([[given.running], [given.passed, given.again, given.retried]]);
        expect(await axe()).toEqual([]);

        await page.getByLabel("Search").fill("pomegranate");
        await page.keyboard.press("Enter");
        await expect(page).toHaveURL("/cycles?q=pomegranate");
        expect(await listed("#cycles")).toEqual([given.passed]);
        await expect(page.locator(".detail")).toContainText("pomegranate");
        const filters = [
            ["status=failed", [given.again, given.retried]], ["model=gpt-5.4", [given.passed]], ["agent=claude", []],
            [`q=${given.passed.slice(-6)}`, [given.passed]], [`before=${given.again}`, [given.retried]],
            [`before=${given.running}`, [given.passed, given.again, given.retried]], ["model=5.4", [given.passed]], ["project=Repo&status=completed", [given.passed]],
            ["until=yesterday", []],
        ];
        for (const [query, ids] of filters) {
            await page.goto(`/?${query}`);
            expect(await listed("#cycles"), query).toEqual(ids);
        }

        await page.goto(`/cycles/${given.again}`);
        await expect(page.locator("#receipt")).toContainText("it has failed this way 2 times");
        await expect(page.locator("#receipt")).toContainText("effort: unset → low");

        await page.goto(`/cycles/${given.passed}`);
        expect((await page.content()).length).toBeLessThan(20000);
        await page.locator("#feed summary").first().click();
        await page.getByRole("link", { name: "Show all" }).click();
        await expect(page.locator("#feed")).toContainText("4999\n5000");
        await page.getByRole("link", { name: "Show the diff" }).click();
        await page.getByRole("link", { name: "Show 20,000 lines" }).click();
        await expect(page.locator(".diff .added").nth(19000)).toHaveText("19001");
        await page.goto("/cycles");
        await connected();"##,
    );
    rig.write("repo/go", "");
    browser.run(r##"await expect(page.locator("#running")).toHaveCount(0); await expect(page.locator("#rest li")).toHaveCount(4)"##);
}

#[test]
fn a_parent_and_its_child_link_to_each_other() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[agents.codex]\ndelegate = ['codex']\n");
    let served = Served::start(&rig);
    rig.model.script_for(
        "the task",
        [Step::tool("mcp__spine.dispatch", json!({"prompt": "the child's job", "wait": true}))],
    );
    like(&rig.run(&FULL), json!({"status": "completed"}));
    Browser::logged_in(&rig, &served.url, TOKEN).run(
        r##"await page.goto("/cycles");
        await page.getByRole("link", { name: "the task", exact: true }).click();
        await page.locator("#receipt .tree").getByRole("link", { name: "the child's job" }).click();
        await page.locator("dt:text-is('parent') + dd a").click();
        await expect(page.locator("h1")).toHaveText("the task");"##,
    );
}
