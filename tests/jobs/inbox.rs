//! What stays in the inbox, and what settles it.

use serde_json::json;
use spine_app::{App, Home, USUAL_URL};
use spine_digest::inbox::start_of_inbox;
use spine_test_support::{Rig, eventually, fleet::id, has, like, records, served::Served};

#[test]
fn each_failed_task_has_its_own_item_until_that_task_is_settled() {
    let rig = Rig::mock();
    let [first, second, third] = ["true one", "true two", "true three"]
        .map(|task| rig.run_task(task, &["--check", "test -f ../mended"]));
    assert_eq!(first["fingerprint"], second["fingerprint"]);
    has(rig.json(&["inbox"])[0]["summary"].as_str().unwrap(), &["check_failed", "mock: true three"]);

    // A retry that is cancelled has settled nothing.
    let retry = rig.json(&["retry", id(&first), "--detach", "--check", &rig.holding("retry")]);
    rig.await_file("retry.held");
    rig.json(&["cancel", id(&retry)]);
    assert_eq!(rig.inbox().len(), 3);
    rig.write("mended", "");
    rig.json(&["retry", id(&first)]);
    like(&rig.json(&["inbox"]), json!([{"id": third["id"]}, {"id": second["id"]}]));
    rig.run_task("true two", &[]);
    rig.json(&["dismiss", id(&third)]);
    assert_eq!(rig.spine(&["inbox"]).stdout, "Nothing needs you.\n");
}

#[test]
fn a_schedule_that_cannot_start_and_an_agent_with_only_errors_are_failing() {
    let rig = Rig::mock_with(
        "[schedules.often]\ncron = '* * * * * *'\nagent = 'mock'\nprompt = 'true'\ncwd = '/nowhere'\n[fleet.agents.bot]\nexpect_every = '1h'\n",
    );
    let (served, now) = (Served::start(&rig), format!("{}000", spine_timeline::now().micros()));
    let mut span = records::with(
        records::span(1, 0, (0, 1), json!({})),
        "status",
        json!({"code": 2, "message": "no quota"}),
    );
    (span["startTimeUnixNano"], span["endTimeUnixNano"]) = (json!(now), json!(now));
    assert_eq!(served.post("/v1/traces", &records::traces(&[span])).0, 200);
    eventually("both", || rig.inbox() == ["failed", "failed"]);
    let roster = rig.json(&["fleet"]);
    for (name, why) in [("bot", "no quota"), ("mock", "/nowhere")] {
        let agent = roster["agents"].as_array().unwrap().iter().find(|agent| agent["name"] == name).unwrap();
        assert_eq!(agent["state"], "failing");
        has(agent["trouble"].as_str().unwrap(), &[why]);
    }
}

#[test]
fn the_start_of_the_inbox_counts_the_failed_jobs_that_it_leaves_out() {
    let rig = Rig::shop();
    let [first, retried, dismissed, _] =
        ["a", "b", "c", "d"].map(|name| rig.ship(&format!("echo {name} > README.md; exit"), &["--fix", "0"]));
    rig.job(&["retry", id(&retried)]);
    rig.json(&["dismiss", id(&dismissed)]);
    let app = App::open(Home::at(&rig.path("spine")), &Default::default()).unwrap();
    let (items, unread) = start_of_inbox(&app, &app.config.digest_setup(USUAL_URL), 1).unwrap();
    assert_eq!((&*items[0].id, items.len(), unread), (id(&first), 1, 2));
    assert_eq!(rig.inbox(), ["failed"; 3]);
}
