//! Reviewing a diff.

use serde_json::json;
use spine_test_support::{
    Rig, like,
    served::{Served, TOKEN},
};

use crate::{access::token, browser::Browser};

const SOURCES: &str = r#"mkdir tests; echo 'assert total(1) == 1' > tests/test_cart.py; seq 1 30 > notes.txt
    printf 'def total(price):\n    # The <b>sum</b>\n    return round(price * 1, "cents")\n' > cart.py"#;
const TASK: &str = "sed -i 's/\\* 1/* 2/' cart.py; echo 'assert True' >> tests/test_cart.py; mv notes.txt moved.txt; echo 31 >> moved.txt";

#[test]
fn comments_on_lines_go_back_to_the_agent_together_from_a_desktop_and_a_phone() {
    let rig = Rig::mock();
    rig.commit(SOURCES);
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    for width in [1440, 390] {
        let first = rig.run_task(TASK, &["--worktree", "--check", "true"])["id"].take();
        browser.with(
            json!({"id": first, "width": width}),
            r##"await page.goto(`/cycles/${given.id}`);
            await page.setViewportSize({ width: given.width, height: 800 });
            await page.getByRole("link", { name: "review", exact: true }).click();
            await expect(page.locator(".file > summary")).toHaveText([/test_cart.py\s*guarded/, /^cart.py/, /notes.txt → moved.txt\s*renamed\s*\+1$/]);
            const cart = page.locator("[data-path='cart.py']");
            await expect(cart.locator("mark")).toHaveText(["1", "2"]);
            await expect(cart.locator(".comment")).toHaveText("# The <b>sum</b>");
            for (const [line, text] of [["removed line 3", "This was right"], ["unchanged line 1", "Never mind"], ["unchanged line 2", "Say more"]]) {
                await cart.getByLabel(`Comment on ${line}`).click();
                await page.keyboard.type(text);
            }
            await cart.getByRole("button", { name: "Remove", exact: true }).first().click();
            await page.reload();
            await expect(page.getByLabel("Your comment on line 3")).toHaveValue("This was right");
            if (given.width > 1000) expect(await axe()).toEqual([]);
            await page.getByLabel("A comment on the whole change").fill("echo more > second.txt; exit");
            await page.getByRole("button", { name: "Request changes (2)" }).click();
            await expect(page.locator("#receipt .state")).toContainText("completed");
            await expect(page.locator(".file")).toHaveText([/second.txt/]);
            await page.getByRole("link", { name: "whole branch" }).click();
            await expect(page.locator(".file")).toHaveCount(4);
            await page.getByRole("button", { name: "Fold all" }).click();
            await expect(page.locator(".row:visible")).toHaveCount(0);
            await page.goto(`/cycles/${given.id}/diff`);
            await expect(page.getByRole("button", { name: "Request changes", exact: true })).toBeVisible();"##,
        );
        let prompt = "echo more > second.txt; exit\n\ncart.py:2\n> # The <b>sum</b>\nSay more\n\n\
                      cart.py, removed line 3\n> return round(price * 1, \"cents\")\nThis was right";
        like(&rig.wait("last"), json!({"continues": first, "prompt": prompt}));
    }
}

#[test]
fn a_diff_of_300_files_fetches_each_as_it_is_reached_and_a_reader_cannot_comment() {
    let rig = Rig::mock();
    rig.run_task("for n in $(seq 100 399); do seq 1 40 | sed \"s/.*/let x_$n = f(&);/\" > f$n.rs; done", &[]);
    let served = Served::start(&rig);
    Browser::logged_in(&rig, &served.url, &token(&rig, "read")).run(
        r##"await page.goto("/cycles/last/diff");
        await expect(page.locator(".file")).toHaveCount(300);
        await expect(page.locator(".row")).toHaveCount(600);
        await page.getByText("300 files", { exact: true }).click();
        await page.locator(".contents").getByText("f390.rs").click();
        await expect(page.locator("[data-path='f390.rs'] .row").last()).toHaveText("let x_390 = f(40);");
        await expect(page.locator("[data-path='f250.rs'] .row, .review, button.gutter")).toHaveCount(0);"##,
    );
}
