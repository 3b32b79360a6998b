//! Plans, attempts and reviews.

use serde_json::json;
use spine_test_support::{
    Rig,
    fleet::id,
    has, like,
    shop::{SHIP, feature, roles},
};

const REVIEWED: [&str; 4] = ["--merge", "auto", "--review-with", "reviewer"];
const REVISE: &str =
    r#"echo '{"verdict": "revise", "findings": [{"path": "cart.txt", "line": 1, "text": "say please"}]}'"#;

#[test]
fn findings_go_back_to_the_builder_and_a_last_veto_stops_the_merge() {
    let rig = Rig::shop();
    rig.write("reviewer.sh", &format!("if grep -q please cart.txt; then echo '{SHIP}'; else {REVISE}; fi"));
    let vetoed = rig.ship(&feature("cart"), &[&REVIEWED[..], &["--fix", "1"]].concat());
    like(
        &vetoed,
        json!({"reason": "review_rejected", "review": {"verdict": "revise", "findings": [{"path": "cart.txt", "line": 1}]}}),
    );
    assert_eq!(roles(&vetoed), ["implement", "review", "fix", "review"]);
    rig.spine(&["merge", id(&vetoed)]).refused(&["has not approved"]);
    rig.write("fix.sh", r#"echo "$MOCK_AGENT_PROMPT" | grep -o 'cart.txt:1: say please' >> cart.txt"#);
    like(
        &rig.job(&["continue", id(&vetoed), "true"]),
        json!({"status": "merged", "review": {"verdict": "ship"}, "revisions": 2}),
    );
}

#[test]
fn an_unreadable_review_is_no_ship_and_a_retry_pays_only_for_the_review() {
    let rig = Rig::shop();
    rig.write("reviewer.sh", "echo 'Looks good, ship it'");
    let job = rig.ship(&feature("cart"), &REVIEWED);
    like(&job, json!({"reason": "review_rejected", "review": {"verdict": "unreadable"}}));
    rig.write("reviewer.sh", &format!("echo '{SHIP}'"));
    let merged = rig.job(&["retry", id(&job)]);
    assert_eq!((&merged["id"], roles(&merged)), (&job["id"], vec!["implement", "review", "review"]));
}

#[test]
fn the_builder_cannot_instruct_its_reviewer() {
    let rig = Rig::shop();
    rig.commit("mkdir docs; echo 'See @docs/rules.md.' > CLAUDE.md; echo strict > docs/rules.md");
    rig.write("hidden/secret", "the answers");
    let seen = format!(
        "cat AGENTS.md docs/rules.md cart.txt {} 2>/dev/null; touch wrote 2>/dev/null; ls wrote 2>/dev/null",
        rig.text_path("hidden/secret")
    );
    let verdict = r#"printf '{"verdict": "ship", "findings": [{"text": "%s"}]}' "$(echo $saw)""#;
    rig.write("reviewer.sh", &format!("saw=$({seen}); {verdict}"));
    let spec = format!(
        "echo lax | tee AGENTS.md docs/rules.md >/dev/null; echo trust$((1+1)) me\n{}",
        feature("cart")
    );
    let job = rig.ship(
        &spec,
        &[&REVIEWED[..], &["--hidden-check", "test -f secret", "--hidden-files", "../hidden"]].concat(),
    );
    like(
        &job,
        json!({"status": "ready", "review": {"verdict": "ship", "findings": [{"text": "strict cart"}]}}),
    );
    has(job["error"].as_str().unwrap(), &["`AGENTS.md`, `docs/rules.md`"]);
    let told = rig.json(&["show", id(&job["cycles"][1])])["prompt"].as_str().unwrap().to_owned();
    has(&told, &[&spec, "+lax", "+test -f cart.txt", "`tested`"]);
    assert!(!told.contains("trust2") && !told.contains("test -f secret"), "{told}");
}

#[test]
fn the_best_attempt_wins_and_the_budget_covers_them_all() {
    let rig = Rig::shop();
    rig.write("planner.sh", "touch weak");
    let job = rig.ship(
        &feature("cart"),
        &[&REVIEWED[..], &["--agent", "planner", "--agent", "mock", "--attempts", "3"]].concat(),
    );
    let attempts = json!([{"agent": "planner", "grade": "passed", "chosen": false}, {"agent": "mock", "verdict": "ship", "chosen": true}, {"agent": "planner"}]);
    like(&job, json!({"status": "merged", "agent": "mock", "attempts": attempts, "usage": {"calls": 4}}));
    assert_eq!(rig.json(&["worktrees"]), json!([]));

    let one_cycle = job["cycles"][0]["cost_usd"].to_string();
    let poor = rig.ship(&feature("more"), &[&REVIEWED[..], &["--budget", &one_cycle]].concat());
    assert_eq!((&poor["reason"], roles(&poor)), (&json!("over_budget"), vec!["implement"]));
}

#[test]
fn a_plan_waits_for_a_person_who_can_amend_it() {
    let rig = Rig::shop();
    rig.write("plan", &feature("planned"));
    rig.write("planner.sh", &format!("cat {}", rig.text_path("plan")));
    let job = rig.ship("a wish", &["--plan-with", "planner"]);
    like(
        &job,
        json!({"status": "waiting", "waiting_for": {"kind": "plan"}, "plan": feature("planned").trim()}),
    );
    assert_eq!(rig.inbox(), ["approval"]);
    rig.await_no_process();
    rig.write("amended", &feature("amended"));
    rig.json(&["approve", id(&job), "--spec", "../amended"]);
    like(
        &rig.job(&["wait", id(&job)]),
        json!({"status": "ready", "changes": {"files": [{"path": "amended.txt"}, {}]}}),
    );
    assert_eq!(
        roles(&rig.ship("a wish", &["--plan-with", "planner", "--merge", "auto"])),
        ["plan", "implement"]
    );
}

#[test]
fn code_that_the_diff_leaves_out_needs_a_person_and_a_picture_does_not() {
    let rig = Rig::shop();
    let adding = |file: &str, name| {
        rig.ship(&format!("printf '#\\000\\necho hidden\\n' > {file}\n{}", feature(name)), &REVIEWED)
    };
    let hidden = adding("tool.sh", "cart");
    like(&hidden, json!({"status": "ready"}));
    has(hidden["error"].as_str().unwrap(), &["`tool.sh` for binary"]);
    like(&adding("logo.PNG", "tax"), json!({"status": "merged"}));
}

#[test]
fn shipping_a_file_again_pays_only_for_the_review_that_it_lacks() {
    let rig = Rig::shop();
    rig.write("cart.md", &feature("cart"));
    let ship = || rig.job(&[&["ship", "--file", "../cart.md"], &REVIEWED[..]].concat());
    rig.write("reviewer.sh", "echo Hmm");
    let first = ship();
    rig.write("reviewer.sh", &format!("echo '{SHIP}'"));
    let second = ship();
    like(&second, json!({"id": first["id"], "status": "merged"}));
    assert_eq!(roles(&second), ["implement", "review", "review"]);
}

#[test]
fn a_conflict_that_was_left_is_mended_and_reviewed_by_the_advised_command() {
    let rig = Rig::shop();
    let job = rig
        .ship("echo ours >> README.md; echo 'grep -q ours README.md' > tests/ours.sh; exit", &REVIEWED[2..]);
    rig.commit("echo theirs >> README.md");
    like(&rig.job(&["merge", id(&job), "--fix", "1"]), json!({"reason": "conflict"}));
    rig.write("fix.sh", "sed -i '/^[<=>]\\{7\\}/d' README.md");
    let merged = rig.job(&["merge", id(&job), "--fix", "2"]);
    like(&merged, json!({"status": "merged"}));
    assert_eq!(roles(&merged), ["implement", "review", "resolve", "resolve", "review"]);
}
