//! The loop on a stand-in for GitHub, which `github.mjs` holds to GitHub's own description.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};
use spine_test_support::{
    Rig, Running, eventually, has, install_folder, like,
    served::{Served, answer},
};

use crate::{await_job, await_ready};

#[test]
fn the_loop_keeps_to_githubs_description_and_an_idle_poll_is_free() {
    let mut rig = Rig::shop();
    rig.sh("git clone -q --bare . ../github.git");
    let mut node = rig.program(which::which("node").unwrap());
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/forges/github.mjs"));
    node.arg(install_folder().join("github/node_modules/@octokit/openapi/generated/api.github.com.json"))
        .arg(rig.path("github.git"));
    let (mut github, mut url) = (Running::spawn(&mut node), String::new());
    BufReader::new(github.0.as_mut().unwrap().stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
    assert!(!url.is_empty(), "{:?}", github.finish());
    let (url, client) =
        (url.trim(), reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap());
    let state = |patch: Value| {
        let state = answer(client.post(format!("{url}/state")).body(patch.to_string())).1;
        assert_eq!(state["faults"], json!([]));
        state
    };
    rig.sh(&format!("git config --global url.{}.insteadOf {url}/acme/shop.git", rig.text_path("github.git")));
    rig.variables.push(("FORGE_KEY", "gh-t0ken-1234".to_owned()));
    let forge = format!(
        "kind = 'github'\nurl = '{url}'\nrepo = 'acme/shop'\ntoken_env = 'FORGE_KEY'\nlabel = 'spine'\noperators = ['Ada']\npoll = '200ms'\nrounds = 2"
    );
    rig.configure_shop(&format!("merge = 'auto'\n[projects.shop.forge]\n{forge}\n"));
    rig.write("fix.sh", &format!("echo \"$MOCK_AGENT_PROMPT\" >> {}; date +%N >> cart.txt; echo 'test -f cart.txt' > tests/cart.sh", rig.text_path("told")));

    // The operator's issue is on the second page, and has had a comment since it was labelled.
    let (labelled_at, later) = ("2026-01-01T00:00:00Z", "2026-01-01T00:05:00Z");
    let issue = |number: u64| json!({"number": number, "html_url": format!("issues/{number}"), "title": "A cart", "body": "touch cart.txt; exit", "state": "open", "labels": [{"name": "spine"}], "updated_at": later});
    let event = |by: &str| json!([{"id": 7, "event": "labeled", "actor": {"login": by}, "label": {"name": "spine"}, "created_at": labelled_at}]);
    let limited = json!([403, {"message": "You have exceeded a secondary rate limit"}, {"retry-after": "2"}]);
    state(
        json!({"issues": [issue(1), issue(2), issue(3)], "events": {"1": event("eve"), "3": event("ada")}, "refusals": [[502, {}], limited]}),
    );
    let _served = Served::start(&rig);
    eventually("word of the limit", || {
        rig.json(&["inbox"]).to_string().contains("limits this token's requests")
    });
    eventually("a pull request", || state(json!({}))["pulls"] != json!([]));
    await_ready(&rig, 1);
    like(
        &state(json!({})),
        json!({"pulls": [{"draft": true}], "statuses": [{"state": "failure", "context": "spine/evidence"}]}),
    );

    // Once nothing has been counted for a few polls, nothing is for many more.
    let counted_after = |polls: u64| {
        let free = state(json!({}))["free"].as_u64().unwrap();
        eventually("more polls", || state(json!({}))["free"].as_u64().unwrap() > free + 12 * polls);
        state(json!({}))["counted"].clone()
    };
    eventually("rest", || counted_after(1) == counted_after(8) && rig.pids("__job").is_empty());

    let comment = |id: u64, by: &str, text: &str| json!({"id": id, "user": {"login": by}, "body": text, "path": "cart.txt", "line": 1, "created_at": later});
    let lines = [comment(1, "eve", "leak"), comment(2, "eve", "leak"), comment(3, "ada", "Add a test")];
    state(json!({"lines": lines, "runs": [{"id": 5, "name": "lint", "status": "queued"}]}));
    has(await_ready(&rig, 2)["error"].as_str().unwrap(), &["`lint` has not ended"]);
    let head = state(json!({}))["statuses"][1]["sha"].clone();
    state(
        json!({"runs": [{"id": 5, "name": "lint", "head_sha": head, "conclusion": "failure", "app": {"slug": "github-actions"}}]}),
    );
    let merged = await_job(&rig, "merged", |job| job["status"] == "merged");
    like(
        &merged,
        json!({"error": null, "commit": rig.sh("git -C ../github.git rev-parse main").trim(), "cycles": [{}, {}, {}]}),
    );
    has(&rig.read("told"), &["on cart.txt:1:\nAdd a test", "unused import on line 3"]);
    assert!(!rig.read("told").contains("leak"));
    eventually("the last word", || state(json!({}))["comments"].to_string().contains("**merged"));
    like(&state(json!({})), json!({"comments": [{"on": 3}], "pulls": [{"draft": false}]}));

    // A pull request that never passes has its rounds, and then goes to the inbox.
    rig.write("fix.sh", "date +%N >> more.txt");
    let mut next = issue(4);
    next["body"] = spine_test_support::shop::feature("more").into();
    state(
        json!({"issues": [next], "events": {"4": event("ada")}, "pulls": [], "lines": [], "runs": [{"id": 6, "name": "lint", "conclusion": "failure"}]}),
    );
    let failed = await_job(&rig, "failed", |job| job["status"] == "failed");
    like(&failed, json!({"reason": "check_failed", "cycles": [{}, {}, {}]}));
    assert_eq!(rig.inbox(), ["failed"]);
    state(json!({}));
}
