//! `--after` and `--from`.

use serde_json::json;
use spine_test_support::{Rig, changed_paths, has, like, served::Served};

#[test]
fn a_cycle_starts_after_those_it_names_and_holds_up_no_other() {
    let rig = Rig::mock();
    let [a, b] = ["a", "b"].map(|name| rig.hold(name, &["--worktree"]));
    let last = rig.detach("touch last", &["--after", &a[20..], "--after", &b]);
    like(&rig.json(&["show", &last]), json!({"after": [a, b], "waiting_for": {"kind": "cycle", "cycle": a}}));
    like(&rig.run_task("touch stranger", &[]), json!({"status": "completed"}));
    rig.release("a");
    rig.wait(&a);
    like(&rig.json(&["show", &last]), json!({"status": "queued", "waiting_for": {"cycle": b}}));
    rig.release("b");
    assert_eq!(changed_paths(&rig.wait(&last)), ["last"]);
}

#[test]
fn a_failure_goes_down_the_whole_chain_and_starts_none_of_it() {
    let rig = Rig::mock();
    let first = rig.hold("first", &["--check", "false"]);
    let second = rig.detach("touch ran", &["--after", &first]);
    let third = rig.start_task("touch ran", &["--after", &second]);
    spine_test_support::eventually("the third", || rig.events("cycle.queued").len() == 3);
    rig.release("first");
    let unstarted = json!({"status": "failed", "reason": "dependency_failed", "started_at": null});
    like(&third.finish().receipt(), unstarted.clone());
    like(&rig.wait(&second), unstarted.clone());
    like(&rig.run_task("touch ran", &["--after", &first]), unstarted);
    has(&rig.spine(&["list"]).stdout, &["dependency_failed"]);
    rig.spine(&["retry", &second]).refused(&["which failed", "--after"]);
    assert!(!rig.path("repo/ran").exists());

    // The first release reads a reason that it does not know as a cycle that never finished.
    let stored = rig.events("cycle.finished").pop().unwrap();
    like(&stored["data"], json!({"reason": "refused", "exact_reason": "dependency_failed"}));
    let mended = rig.run_task("true", &[]);
    like(
        &rig.json(&["retry", &second, "--after", mended["id"].as_str().unwrap()]),
        json!({"status": "completed"}),
    );
}

#[test]
fn a_worktree_starts_from_a_revision_or_from_another_cycles_work() {
    let rig = Rig::mock();
    rig.sh("git branch old && echo main > file && git add . && git commit -qm second");
    like(&rig.run_task("cat file || echo none", &["--from", "old"]), json!({"from": "old"}));
    has(rig.json(&["show", "last"])["answer"].as_str().unwrap(), &["none"]);

    let first = rig.detach(&format!("{}; echo first > file", rig.holding("first")), &["--worktree"]);
    let second = rig.detach("cat file; touch more", &["--from", &first]);
    rig.release("first");
    let (second, first) = (rig.wait(&second), rig.wait(&first));
    like(&second, json!({"answer": "first", "worktree": {"base": first["changes"]["commits"][0]["id"]}}));
    assert_eq!((changed_paths(&second), rig.read("repo/file")), (vec!["more"], "main\n".to_owned()));
}

#[test]
fn what_cannot_be_waited_for_or_started_from_is_refused_at_once() {
    let rig = Rig::mock();
    let plain = rig.run_task("touch file", &[])["id"].as_str().unwrap().to_owned();
    let cases = [
        (["--after", "nonesuch"], "no cycle has the id"),
        (["--from", "nonesuch"], "names no commit"),
        (["--from", &plain], "makes no commit"),
        (["--from", ""], "--from"),
    ];
    for (options, why) in cases {
        rig.start_task("true", &options).finish().refused(&[why]);
    }
    assert_eq!(rig.events("cycle.queued").len(), 1);
}

#[test]
fn the_api_and_the_form_take_both() {
    let rig = Rig::mock();
    let served = Served::start(&rig);
    let first = rig.hold("first", &["--worktree"]);
    let (status, receipt) =
        served.post("/api/v1/cycles", &json!({"prompt": "true", "after": [first], "from": "main"}));
    like(
        &json!([status, receipt]),
        json!([201, {"after": [first], "from": "main", "waiting_for": {"kind": "cycle"}}]),
    );
    let form = served
        .anonymous("/cycles", "application/x-www-form-urlencoded")
        .bearer_auth(spine_test_support::served::TOKEN);
    let posted = form.body(format!("prompt=true&after={first},+last&from=main")).send().unwrap();
    assert_eq!(posted.status(), 303);
    like(&rig.json(&["show", "last"]), json!({"after": [first, receipt["id"]], "from": "main"}));
    rig.release("first");
    rig.spine(&["wait", "--all"]).exits(0);
}
