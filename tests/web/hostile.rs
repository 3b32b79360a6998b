//! Markup from users and agents stays text.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{
    Rig, like,
    served::{Served, TOKEN},
    steps::escalated,
};

use crate::{browser::Browser, trace};

#[test]
fn markup_stays_text_wherever_it_comes_from() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let markup = |place: &str| format!("\"><img src=x onerror=alert(1) class=planted id={place}>");
    let mut browser = Browser::logged_in(&rig, &served.url, TOKEN);
    rig.model.script([
        escalated(&format!("echo '{}'", markup("command"))),
        Step::shell(format!("cat payload; cp payload '{}'", markup("name"))),
        Step::say(format!("{}\n\n<script>alert(1)</script>\n\n[link](javascript:alert(1)) ![image](http://example.com/x.png)", markup("answer"))),
    ]);
    rig.write("repo/payload", &format!("</pre>\x1b[31m{}\n", markup("output")));
    let id = rig.detach(&format!("</title></textarea>{}", markup("prompt")), &["--approvals", "ask"]);
    let given = json!({"id": id, "markup": markup("PLACE")});
    let check = r##"const shows = async (...places) => {
            for (const place of places) await expect(page.locator("main")).toContainText(given.markup.replace("PLACE", place));
            await expect(page.locator("img, .planted, main script, a[href^=javascript]")).toHaveCount(0);
        };"##;
    browser.with(
        given.clone(),
        &format!(
            r##"{check}
            await shows("prompt", "command");
            await page.goto(`/cycles/${{given.id}}`);
            await shows("prompt", "command");
            await page.getByRole("button", {{ name: "Approve" }}).click();
            await shows("output", "name", "answer");
            await expect(page.locator("#receipt .state")).toContainText("completed");
            await page.reload();
            await shows("prompt", "command", "output", "name", "answer");
            await page.goto("/timeline");
            await connected();"##
        ),
    );
    like(&rig.wait(&id), json!({"changes": {"files": [{"path": markup("name")}]}}));
    served.post("/v1/traces", &trace(&markup("service"), &[(1, 0, &markup("span"), &markup("attribute"))]));
    let call = json!({"model": "gpt-5.5", "agent": markup("agent"), "usage": {"input": 1000}});
    served.post("/api/v1/events", &json!({"kind": "llm.reported", "data": call}));
    browser.with(
        given,
        &format!(
            r##"{check}
            await shows("prompt", "span");
            await page.goto("/timeline?mode=raw");
            await expect(page.locator("main")).toContainText("id=attribute>");
            await shows();
            await page.goto(`/traces/${{"ab".repeat(16)}}`);
            await shows("span");
            await page.locator(".waterfall a").click();
            await shows("attribute");
            expect(await axe()).toEqual([]);
            await page.goto("/spend");
            await shows("agent");
            for (const path of ["/?q=", "/?agent=", "/?status=", "/timeline?kind=", "/timeline?since=", "/cycles/", "/login?token=x&next=/"]) {{
                await page.goto(path + encodeURIComponent(given.markup));
                await shows();
            }}"##
        ),
    );
}
