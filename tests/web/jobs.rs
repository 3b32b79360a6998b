//! The inbox, and taking a change from the form to the branch.

use serde_json::{Value, json};
use spine_test_support::{
    Rig, eventually, has, like, mock_agent_table,
    served::{Served, TOKEN, answer},
};

use crate::{access::token, browser::Browser, forms::FILL};

/// The builder raises the price by one, and does more when a comment asks. The critic plans, and notes the second line.
const AGENTS: &str = r#"case "$MOCK_AGENT_PROMPT" in
    Ask.*) echo 'QUESTION: Which port?';;
    *'Do not make this change'*) echo 'Raise it.';;
    'Review a change'*) echo '{"verdict": "ship", "findings": [{"path": "price.txt", "line": 2, "text": "In <b>cents?"}]}';;
    *'price.txt:2'*'Name the unit'*) echo "$(sed -n 2p price.txt) cents" >> price.txt;;
    *'Raise it. Gently.'*) printf 'price\n%s\n' $(($(sed -n 2p price.txt) + 1)) > price.txt;;
esac"#;

fn shop(more: &str) -> Rig {
    let rig = Rig::mock();
    rig.commit("printf 'price\n1\n' > price.txt");
    let script = format!("network = true\nenv = {{ MOCK_AGENT_SCRIPT = '''{AGENTS}''' }}\n");
    let agents = ["builder", "rival", "critic"].map(|name| mock_agent_table(name) + &script).concat();
    rig.configure_mock(&(agents + &rig.project(&format!("checks = ['test -s price.txt']\n{more}"))));
    rig
}

#[test]
fn a_change_goes_from_the_form_through_a_line_comment_to_main_on_a_desktop_and_a_phone() {
    let rig = shop("");
    let served = Served::start(&rig);
    let mut browser = Browser::logged_in(&rig, &served.url, &token(&rig, "merge"));
    for (width, price) in [(1440, 2), (390, 3)] {
        let script = r##"await page.setViewportSize({ width: given.width, height: 800 });
        await page.goto("/?new=1");
        await page.locator("[name=prompt]").fill(`Make it ${given.price}`);
        await expect(page.locator("[name=project]")).toHaveValue("shop");
        await page.locator("[name=agent]").selectOption("builder");
        await page.getByText("Shipping options").click();
        const shipping = { into: "main", plan_with: "critic", review_with: "critic", agents: "rival", attempts: "2", merge: "ask", pr: "off" };
        await fill(page.locator("#new form > details").last(), shipping);
        await page.getByRole("button", { name: "Dispatch" }).click();
        await expect(page.getByRole("alert")).toContainText("is for a job");
        await page.getByRole("button", { name: "Ship" }).click();

        await expect(page.getByLabel("The spec to build")).toHaveValue(/^Raise it\./);
        await expect(page).toHaveTitle(/^\(1\)/);
        if (given.width > 1000) expect(await axe()).toEqual([]);
        await page.getByLabel("The spec to build").fill("Raise it. Gently.");
        await page.getByRole("button", { name: "Build" }).click();
        await expect(page.locator("#receipt .state")).toHaveText(/^ready/, { timeout: 120_000 });
        await expect(page.locator(".attempts tbody tr").first().locator("td")).toHaveText(["builder", "rival"]);
        await page.locator("#changes").scrollIntoViewIfNeeded();
        await expect(page.locator(".row.added + .note")).toHaveText("critic: In <b>cents?");
        const first = await page.locator(".merge [name=shown]").inputValue();
        await page.getByLabel("Comment on added line 2").click();
        await page.keyboard.type("Name the unit");
        if (given.width > 1000) expect(await axe()).toEqual([]);
        await page.getByRole("button", { name: "Request changes (1)" }).click();
        await expect(page.locator(".merge [name=shown]")).not.toHaveValue(first, { timeout: 120_000 });
        await page.locator("#changes").scrollIntoViewIfNeeded();
        await expect(page.locator(".row.added").last()).toHaveText(`${given.price} cents`);

        // As a page would that had not heard of the new commit.
        await page.route("**/merge", (route) => route.continue({ postData: `shown=${first}` }), { times: 1 });
        await page.getByRole("button", { name: /^Merge \w{7} into main/ }).click();
        await expect(page.getByRole("alert")).toContainText("no longer the commit that you saw");
        await page.getByRole("button", { name: /^Merge \w{7} into main/ }).click();
        await expect(page.locator("#receipt .state")).toHaveText(/^merged/, { timeout: 120_000 });"##;
        browser.with(json!({"width": width, "price": price}), &format!("{FILL}{script}"));
        assert_eq!(rig.sh("git show main:price.txt"), format!("price\n{price}\n{price} cents\n"));
    }
    browser.run(
        r##"await page.goto("/jobs");
        await expect(page.locator("#jobs .task")).toHaveText(["Make it 3", "Make it 2"]);
        expect(await axe()).toEqual([]);
        await page.goto("/spend");
        await page.locator("#stats").scrollIntoViewIfNeeded();
        await expect(page.locator(".stats [data-label=passed]")).toHaveText(["2 of 2 (100%)", "2 of 2 (100%)"]);
        await page.getByRole("link", { name: "by project or label" }).click();
        await page.getByRole("link", { name: "Project" }).click();
        await expect(page.locator(".stats [data-label=merged]")).toHaveText(["2"]);
        expect(await axe()).toEqual([]);"##,
    );
}

#[test]
fn each_item_of_the_inbox_is_settled_in_place() {
    let rig = Rig::mock_with("env = { MOCK_AGENT_FIX = 'echo Done.' }\n");
    let branch =
        |file: &str| rig.run_task(&format!("touch {file}"), &["--worktree", "--check", "true"])["id"].take();
    rig.commit("mkdir tests; echo false > tests/run.sh");
    rig.run_task("touch merged; echo true > tests/run.sh", &["--worktree", "--check", "sh tests/run.sh"]);
    let [_, dropped] = ["dismissed", "dropped"].map(branch);
    rig.run_task("test -e once && touch twice; touch once # flaky", &["--check", "test -e twice"]);
    let asking = rig
        .detach("echo 'QUESTION: Which port?'; exit", &["--may-decline", "--approvals", "ask", "--worktree"]);
    rig.await_status(&asking, "waiting");
    let served = Served::start(&rig);
    let page_for =
        |scope: &str| served.get("/").bearer_auth(token(&rig, scope)).send().unwrap().text().unwrap();
    let offered = |page: String| ["/merge\"", ">Discard<", ">Answer<"].map(|button| page.contains(button));
    assert_eq!(
        ["read", "dispatch", "merge"].map(page_for).map(offered),
        [[false; 3], [false, true, true], [true; 3]]
    );

    Browser::logged_in(&rig, &served.url, TOKEN).with(
        dropped,
        r##"await page.setViewportSize({ width: 390, height: 800 });
        await page.evaluate("window.neverLeft = true");
        await expect(page).toHaveTitle(/^\(5\) Inbox/);
        expect(await axe()).toEqual([]);
        const settle = async (words, name) => {
            const item = page.locator(".inbox > li", { hasText: words });
            await item.getByRole("button", { name }).click();
            await expect(item).toHaveCount(0);
        };
        await page.getByLabel("Your answer").fill("8080");
        await settle("Which port?", "Answer");
        await settle("test -e once", "Retry");
        await settle("touch dismissed", "Dismiss");
        await page.getByLabel("Accept it, although it rewrote its checks").check();
        await settle("touch merged", /^Merge/);
        expect(await page.evaluate("window.neverLeft")).toBe(true);
        await page.goto(`/cycles/${given}`);
        await expect(page.getByRole("button", { name: /^Merge/ })).toBeVisible();
        await page.getByRole("button", { name: "Discard" }).click();
        await expect(page.locator("#receipt .state")).toHaveText("discarded");
        await page.goto("/jobs?status=merged");
        await expect(page.locator("#jobs .task")).toHaveText([/^touch merged/]);
        await page.goto("/");
        await expect(page.locator("#inbox")).toHaveText("Nothing needs you.");"##,
    );
    assert_eq!(rig.sh("git ls-tree --name-only main merged dismissed dropped"), "merged\n");
}

#[test]
fn a_token_that_may_not_merge_cannot_have_a_job_do_it() {
    let rig = shop("merge = 'auto'\nrequire = 'passed'");
    let (served, dispatch) = (Served::start(&rig), token(&rig, "dispatch"));
    let post = |token: &str, path: &str, body: Value| {
        answer(
            served
                .any("POST", &format!("/api/v1/jobs{path}"))
                .bearer_auth(token)
                .header("idempotency-key", "one")
                .body(body.to_string()),
        )
    };
    let task = |prompt: &str| json!({"prompt": prompt, "agent": "builder", "cwd": rig.path("repo")});
    for (key, value) in [("merge", json!("auto")), ("pr", json!(true))] {
        assert_eq!(post(&dispatch, "", json!({"prompt": "x", key: value})).0, 403);
    }
    has(
        &post(&dispatch, "", json!({"prompt": "x", "review_wit": "a"})).1.to_string(),
        &["did you mean `review_with`?"],
    );

    let [(created, job), (repeated, same)] = [(); 2].map(|()| post(&dispatch, "", task("Raise it. Gently.")));
    assert_eq!((created, repeated, &same["id"]), (201, 200, &job["id"]));
    let id = job["id"].as_str().unwrap();
    let ready = rig.spine(&["wait", id, "--json"]).json();
    like(&ready, json!({"status": "ready"}));
    let step = ready["cycles"][0]["id"].as_str().unwrap();
    assert_eq!(served.post(&format!("/api/v1/cycles/{step}/continue"), &json!({"text": "more"})).0, 409);
    let linked = served.get(&format!("/cycles/{id}")).bearer_auth(TOKEN).send().unwrap();
    assert_eq!(linked.headers()["location"], format!("/jobs/{id}"));
    assert_eq!(post(&dispatch, &format!("/{id}/merge"), json!({})).0, 403);

    // The owner's job would merge whatever it was sent back to make.
    let owners = post(TOKEN, "", task("Do nothing.")).1["id"].take();
    let id = owners.as_str().unwrap();
    like(&rig.spine(&["wait", id, "--json"]).json(), json!({"reason": "no_change"}));
    assert_eq!(post(&dispatch, &format!("/{id}/continue"), json!({"text": "Raise it. Gently."})).0, 403);
    assert_eq!(post(&dispatch, &format!("/{id}/retry"), json!({})).0, 403);
    let step = format!(
        "/api/v1/cycles/{}/steer",
        rig.spine(&["show", id, "--json"]).json()["cycles"][0]["id"].as_str().unwrap()
    );
    assert_eq!(
        answer(served.any("POST", &step).bearer_auth(&dispatch).body(r#"{"text": "Raise it."}"#)).0,
        403
    );
    assert_eq!(rig.sh("git show main:price.txt"), "price\n1\n");

    // Nor does a page offer it what would be refused.
    let asking =
        rig.spine(&["ship", "Ask.", "--agent", "builder", "--approvals", "ask", "--detach", "--json"]).json();
    let id = asking["id"].as_str().or(asking[0]["id"].as_str()).unwrap();
    let job = || rig.spine(&["show", id, "--json"]).json();
    eventually("a question", || job()["questions"][0].is_object());
    let step = job()["cycles"][0]["id"].as_str().unwrap().to_owned();
    rig.spine(&["emit", "job.queued"]).exits(0);
    like(&rig.spine(&["show", "last", "--json"]).json(), json!({"id": id}));
    for (token, is_offered) in [(TOKEN, true), (&dispatch, false)] {
        for path in ["/".to_owned(), format!("/jobs/{id}"), format!("/cycles/{step}")] {
            let page = served.get(&path).bearer_auth(token).send().unwrap().text().unwrap();
            has(&page, &["Which port?"]);
            assert_eq!(page.contains("/answer\""), is_offered, "{path}");
            assert!(is_offered || !page.contains("/steer\""), "{path}");
        }
    }
    rig.spine(&["cancel", id]);
}
