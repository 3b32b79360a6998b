//! Agents' questions, and their providers' limits.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{
    Rig, has, like,
    served::{Served, TOKEN},
};

use crate::browser::Browser;

#[test]
fn a_question_needs_a_person_and_a_wait_for_the_provider_does_not() {
    let rig = Rig::subscribed();
    let questions =
        json!([{"title": "Which colour?", "options": ["red", "<b>teal"]}, {"title": "And the border?"}]);
    rig.model.script([Step::tool("request_user_input_async", json!({"questions": questions}))]);
    rig.model.script_for("mauve", [Step::usage_limit(jiff::Timestamp::now().as_second() + 3600)]);
    let id = rig.detach("the task", &["--approvals", "ask", "--wait-for-provider", "2h"]);
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    browser.run(
        r##"await page.locator("#attention").getByRole("link", { name: "the task" }).click();
        await expect(page).toHaveTitle(/^\(2\)/);
        await expect(page.locator("#modeline .asks")).toBeVisible();
        expect(await axe()).toEqual([]);
        await page.getByRole("button", { name: "<b>teal" }).click();
        await expect(page.locator(".ask .prose")).toHaveText(["And the border?"]);
        await page.getByLabel("Your answer").fill("mauve");"##,
    );
    assert_eq!(
        served.post(&format!("/api/v1/cycles/{id}/answer"), &json!({"text": "late", "question": 1})).0,
        409
    );
    browser.run(
        r##"await page.getByRole("button", { name: "Answer" }).click();
        await expect(page.locator("#receipt")).toContainText("reached its usage limit");
        await expect(page.locator("#modeline .asks")).toHaveCount(0);
        await page.goto("/");
        await expect(page.locator("#running")).toContainText("is tried again at");
        await expect(page.locator("#attention")).toHaveCount(0);
        await expect(page).toHaveTitle(/^Inbox/);
        await page.goto("/fleet");
        await expect(page.locator("#limits")).toContainText("limited until");
        await expect(page.locator("#limits .budgets li")).toHaveText([/^5h: 100%/, /^7d: 41%/]);
        expect(await axe()).toEqual([]);
        await page.getByRole("button", { name: "Try again now" }).click();
        await expect(page.locator("#limits")).toContainText("no known limit");"##,
    );
    let questions = json!([{"answer": "<b>teal", "answered_by": "owner"}, {"answer": "mauve"}]);
    like(&rig.wait(&id), json!({"status": "completed", "questions": questions}));
    has(rig.model.requests().last().unwrap(), &["teal", "mauve"]);
}
