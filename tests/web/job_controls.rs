//! Each button of a job's page, and the form's choice of a worker.

use serde_json::json;
use spine_test_support::{
    Rig, eventually,
    fleet::{Fleet, OFFER, id},
    gitea::Gitea,
    has, like,
    served::{Served, TOKEN},
    shop::{feature, roles},
};

use crate::browser::Browser;

/// Opens the job `given.id` at `given.width`.
const OPEN: &str = r##"await page.setViewportSize({ width: given.width, height: 800 });
    await page.goto(`/jobs/${given.id}`);
    const press = (name) => page.getByRole("button", { name }).click();
    const becomes = (state) => expect(page.locator("#receipt .state")).toHaveText(state, { timeout: 120_000 });"##;

#[test]
fn a_job_is_steered_cancelled_retried_continued_and_fixed_from_its_page() {
    let rig = Rig::shop();
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    for width in [1440, 390] {
        // The first try hangs, and the second does nothing.
        let tried = rig.text_path(&format!("tried-{width}"));
        let spec = format!("test -e {tried} && exit; touch {tried}; sleep 600");
        let first = rig
            .spine(&["ship", &spec, "--add-dir", &rig.text_path(""), "--detach", "--json"])
            .exits(0)
            .json();
        eventually("the builder", || rig.path(&format!("tried-{width}")).exists());
        let script = r##"await page.getByLabel("Say something to the builder").fill(`Hurry ${given.width}`);
            await press("Steer");
            await expect(page.getByLabel("Say something to the builder")).toHaveValue("");
            await press("Cancel");
            await becomes(/^cancelled/);
            await press("Retry");
            await becomes(/no change/);
            await expect(page.locator("#receipt")).toContainText("retries");
            await page.getByLabel("Tell the builder how to go on").fill(given.work);
            await press("Continue");
            await becomes(/^ready/);
            return page.url().split("/").pop();"##;
        let work = format!(
            "echo ours-{width} >> README.md; echo 'grep -q ours-{width} README.md' > tests/{width}.sh"
        );
        rig.write("fix.sh", &work);
        let second =
            browser.with(json!({"id": id(&first), "width": width, "work": work}), &format!("{OPEN}{script}"));
        let second = second.as_str().unwrap();
        has(&json!(rig.events("control.steer")).to_string(), &[&format!("Hurry {width}")]);

        rig.commit("echo theirs >> README.md");
        like(
            &rig.job(&["merge", second, "--fix", "0"]),
            json!({"reason": "conflict", "retries": id(&first)}),
        );
        rig.write("fix.sh", "sed -i '/^[<=>]\\{7\\}/d' README.md");
        let script = r#"await press(/^Fix and merge \w{7} into main/); await becomes(/^merged/)"#;
        browser.with(json!({"id": second, "width": width}), &format!("{OPEN}{script}"));
        assert_eq!(roles(&rig.job(&["show", second])).last(), Some(&"resolve"));
        assert!(rig.read("repo/README.md").ends_with(&format!("ours-{width}\ntheirs\n")));
    }
    browser.run(r#"await page.setViewportSize({ width: 1440, height: 800 }); await page.getByRole("button", { name: "Log out" }).click(); await expect(page.getByLabel("Token")).toBeVisible()"#);
}

#[test]
fn a_change_to_a_workflow_is_pushed_from_its_page() {
    let Some((gitea, rig)) = Gitea::with_shop("") else { return };
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    for (width, branches) in [(1440, 1), (390, 2)] {
        let spec =
            format!("mkdir -p .gitea/workflows; echo 'on: []' > .gitea/workflows/a.yml\n{}", feature("ci"));
        let job = rig.ship(&spec, &["--pr"]);
        assert_eq!(gitea.get("branches").as_array().unwrap().len(), branches);
        let script = r#"await press("Push"); await expect(page.getByRole("link", { name: /^Pull request/ })).toBeVisible({ timeout: 120_000 })"#;
        browser.with(json!({"id": id(&job), "width": width}), &format!("{OPEN}{script}"));
    }
    assert_eq!(gitea.get("pulls").as_array().unwrap().len(), 2);
}

#[test]
fn the_form_sends_a_task_to_a_host_or_a_label() {
    let fleet = Fleet::start();
    let machine = fleet.machine("far", &["pool"], OFFER);
    let (_worker, served) = (machine.work(), Served::start(&fleet.hq));
    let mut browser = Browser::logged_in(&fleet.hq, &served.url, TOKEN);
    for (width, on) in [(1440, "far"), (390, "pool")] {
        browser.with(
            json!({"width": width, "on": on, "folder": machine.path("repo")}),
            r##"await page.setViewportSize({ width: given.width, height: 800 });
            await page.goto("/?new=1");
            await page.locator("[name=prompt]").fill("the task");
            await page.locator("[name=on]").selectOption(given.on);
            await page.locator("[name=cwd]").fill(given.folder);
            await page.getByRole("button", { name: "Dispatch" }).click();
            await expect(page.locator("#receipt .state")).toContainText("completed", { timeout: 120_000 });"##,
        );
        like(&fleet.hq.wait("last"), json!({"host": "far"}));
    }
    like(&json!(fleet.hq.events("cycle.queued")), json!([{"data": {"on": "far"}}, {"data": {"on": "pool"}}]));
}
