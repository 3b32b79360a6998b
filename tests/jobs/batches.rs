//! Spec files, dependencies, and the branch's head.

use serde_json::json;
use spine_test_support::{Rig, eventually, fleet::id, has, like, shop::feature};

fn ship_all(rig: &Rig, files: &[&str]) -> serde_json::Value {
    rig.spine(&[&["ship", "--json", "--merge", "auto", "--file"], files].concat()).json()
}

#[test]
fn a_spec_waits_for_those_that_it_names_and_is_not_shipped_twice() {
    let rig = Rig::shop();
    let second = format!(
        "---\nafter: [z first.md]\nchecks:\n  - test -f second.txt\nlabels: later\n---\ntest -f first.txt || exit\n{}",
        feature("second")
    );
    rig.write("specs/a.md", &second);
    rig.write("specs/z first.md", &feature("first"));
    let jobs = ship_all(&rig, &["../specs/a.md", "../specs/z first.md"]);
    like(
        &jobs,
        json!([{"status": "merged", "evidence": {"grade": "proved"}, "labels": ["later"], "after": [jobs[1]["id"]]}, {"status": "merged"}]),
    );
    assert!(rig.json(&["show", id(&jobs[0]["cycles"][0])])["prompt"].as_str().unwrap().starts_with(&second));
    like(
        &ship_all(&rig, &["../specs/a.md", "../specs/z first.md"]),
        json!([{"id": jobs[0]["id"]}, {"id": jobs[1]["id"]}]),
    );
    assert_eq!(rig.total()["usage"]["calls"], 2);
}

#[test]
fn a_batch_with_one_bad_spec_starts_nothing() {
    let rig = Rig::shop();
    rig.write("good.md", &feature("good"));
    for (text, why) in [
        ("---\nafter: missing.md\n---\nx", "`missing.md`"),
        ("---\nafter: bad.md\n---\nx", "in a circle"),
        (" \n", "empty"),
    ] {
        rig.write("bad.md", text);
        rig.spine(&["ship", "--file", "../good.md", "../bad.md"]).refused(&["bad.md", why]);
    }
    rig.spine(&["ship", "x", "--into", "nowhere"]).refused(&["no branch `nowhere`"]);
    rig.spine(&["ship", "x", "--review-with", "nobody"]).refused(&["--review-with", "unknown agent"]);
    rig.configure_mock("");
    rig.spine(&["ship", "x"]).refused(&["needs a check"]);
    assert_eq!(rig.json(&["jobs"]), json!([]));
}

#[test]
fn a_failure_is_carried_down_and_a_retry_waits_for_the_retry() {
    let rig = Rig::shop();
    let first = rig.ship(
        &format!("test -f {} || exit\n{}", rig.text_path("able"), feature("first")),
        &["--merge", "auto"],
    );
    let second = rig.ship(&feature("second"), &["--merge", "auto", "--after", id(&first)]);
    like(
        &json!([first, second]),
        json!([{"reason": "no_change"}, {"reason": "dependency_failed", "cycles": []}]),
    );
    assert_eq!(rig.inbox(), ["failed", "no_change"]);
    rig.write("able", "");
    rig.json(&["retry", id(&first), "--detach"]);
    like(&rig.job(&["retry", id(&second)]), json!({"status": "merged", "retries": second["id"]}));
    assert_eq!(rig.inbox(), [""; 0]);
}

#[test]
fn on_a_red_head_only_the_first_job_starts() {
    let rig = Rig::shop();
    rig.commit("echo broken > README.md");
    rig.write("mend.md", "echo one > README.md; exit");
    rig.write("useless.md", "echo CANNOT: no; exit");
    for name in ["a", "b"] {
        rig.write(&format!("{name}.md"), &feature(name));
    }
    let held = ship_all(&rig, &["../useless.md", "../a.md"]);
    like(
        &held,
        json!([{"reason": "declined"}, {"status": "waiting", "waiting_for": {"kind": "branch"}, "cycles": []}]),
    );
    assert_eq!(rig.inbox(), ["held", "failed"]);
    like(
        &ship_all(&rig, &["../mend.md", "../b.md"]),
        json!([{"status": "merged", "evidence": {"grade": "proved"}}, {"status": "merged"}]),
    );
    like(&rig.job(&["wait", id(&held[1])]), json!({"status": "merged"}));
}

#[test]
fn checks_that_cannot_run_hold_every_job_for_nothing() {
    let rig = Rig::shop();
    let job = rig.ship(&feature("a"), &["--check", "linter"]);
    like(&job, json!({"status": "waiting", "cycles": []}));
    has(rig.json(&["inbox"])[0]["summary"].as_str().unwrap(), &["1 job held", "cannot run", "linter"]);
    rig.sh("ln -s /bin/true ../bin/linter");
    like(&rig.job(&["retry", id(&job)]), json!({"id": job["id"], "status": "ready"}));
}

#[test]
fn a_question_gives_up_its_place_and_an_interrupt_cancels() {
    let rig = Rig::shop();
    rig.configure_shop("[cycles]\nmax_running = 1");
    rig.write("fix.sh", &(feature("answered").replace("exit", "echo done")));
    let asking = rig.ship("echo 'QUESTION: Which?'; exit", &["--merge", "auto"]);
    like(&asking, json!({"status": "waiting", "questions": [{"text": "Which?"}]}));
    like(
        &rig.json(&["inbox"]),
        json!([{"id": asking["id"], "kind": "question", "next": format!("spine answer {} TEXT", &id(&asking)[20..])}]),
    );

    let attached =
        spine_test_support::Running::spawn(&mut rig.command(&["ship", &rig.holding("slow"), "--json"]));
    rig.await_file("slow.held");
    attached.signal(rustix::process::Signal::INT);
    like(
        &attached.finish().exits(1).json(),
        json!({"status": "cancelled", "cycles": [{"status": "cancelled"}]}),
    );
    rig.json(&["answer", id(&asking), "this one"]);
    like(&rig.job(&["wait", id(&asking)]), json!({"status": "merged"}));
    eventually("the last folder's removal", || rig.sh("ls ../spine/run/queue/local.jobs").is_empty());
}

#[test]
fn a_secret_in_a_spec_reaches_the_builder_and_no_event_or_commit() {
    let mut rig = Rig::shop();
    rig.variables.push(("SHOP_TOKEN", "s3cret-value-12345".to_owned()));
    let job = rig.ship(
        &format!("test s3cret-value-12345 = \"$SHOP_TOKEN\" || exit\n{}", feature("a")),
        &["--merge", "auto"],
    );
    like(&job, json!({"status": "merged"}));
    assert!(!(rig.spine(&["events", "--full"]).stdout + &rig.sh("git log main")).contains("s3cret-value"));
}

#[test]
fn a_spec_that_is_shipped_again_settles_its_failure() {
    let rig = Rig::shop();
    rig.write("a.md", "exit");
    let failed = ship_all(&rig, &["../a.md"]);
    assert_eq!(rig.inbox(), ["no_change"]);
    has(&rig.spine(&["wait", "--all"]).stderr, &["`spine inbox` has 1 item"]);
    like(&rig.json(&["stats"]), json!([{"tasks": 1, "passed": 0}]));
    rig.write("a.md", &feature("cart"));
    like(&ship_all(&rig, &["../a.md"]), json!({"status": "merged", "retries": failed["id"]}));
    assert_eq!(rig.inbox(), [""; 0]);
}

#[test]
fn a_job_that_goes_on_after_its_retry_is_listed_and_waited_for() {
    let rig = Rig::shop();
    rig.write("a.md", "exit");
    let ship = || rig.job(&["ship", "--file", "../a.md"]);
    let first = ship();
    let retry = rig.job(&["retry", id(&first)]);
    rig.json(&["discard", id(&retry)]);
    like(&rig.job(&["continue", id(&first), &feature("cart")]), json!({"status": "ready"}));
    assert_eq!(rig.inbox(), ["ready"]);
    rig.job(&["merge", id(&first)]);
    assert_eq!(ship()["id"], first["id"]);
    like(&rig.ship(&feature("tax"), &["--after", id(&first)]), json!({"status": "ready"}));
}

#[test]
fn a_merge_that_was_undone_is_shipped_again_and_a_rebased_one_is_not() {
    let rig = Rig::shop();
    rig.write("a.md", &feature("cart"));
    let first = ship_all(&rig, &["../a.md"]);
    rig.sh("git commit -q --amend -m Reworded");
    assert_eq!(ship_all(&rig, &["../a.md"])["id"], first["id"]);
    rig.sh("git reset -q --hard HEAD~");
    let needs_it = rig.ship(&feature("tax"), &["--merge", "auto", "--after", id(&first)]);
    has(needs_it["error"].as_str().unwrap(), &["no longer on main"]);
    let second = ship_all(&rig, &["../a.md"]);
    like(&second, json!({"status": "merged", "retries": first["id"]}));
    rig.sh("git revert --no-edit HEAD");
    like(&ship_all(&rig, &["../a.md"]), json!({"status": "merged", "retries": second["id"]}));
    like(&rig.job(&["retry", id(&needs_it)]), json!({"status": "merged"}));
    assert_eq!(rig.sh("cat cart.txt tax.txt"), "cart\ntax\n");
    rig.commit("git rm -q cart.txt tests/cart.sh");
    like(&ship_all(&rig, &["../a.md"]), json!({"status": "merged"}));
    assert_eq!(rig.sh("ls *.txt"), "tax.txt\n");
}
