//! An audit on a schedule, and where its findings go.

use std::sync::{Arc, Mutex};

use serde_json::json;
use spine_test_support::{
    cloud::{Cloud, TOKEN, compute},
    eventually,
    gce::Fleet,
    group::{Group, text},
    has, like,
    served::Served,
};

#[test]
fn a_new_finding_goes_to_chat_once_and_is_watched_until_it_is_fixed() {
    let (group, fleet) = (Group::new(""), Arc::new(Mutex::new(Fleet::one())));
    let (rig, shared) = (&group.rig, Arc::clone(&fleet));
    let cloud = Cloud::start(move |call| compute(&shared.lock().unwrap(), call));
    let account =
        format!("[audit.gce]\nprojects = ['agents']\napi_url = '{}'\ntoken_env = 'GCE_RO'\n", cloud.url);
    group.configure(&(account + "[schedules.often]\ncron = '* * * * * *'\nrun = 'audit'\n"));
    let _served = Served::by(group.command(&[]).env("GCE_RO", TOKEN), "127.0.0.1:0");
    let audits = |more: usize| {
        let wanted = rig.events("audit.completed").len() + more;
        eventually("more audits", || rig.events("audit.completed").len() >= wanted);
    };
    audits(1);
    fleet.lock().unwrap().attach("web", "recovery");
    has(text(&group.hear("recovery")), &["New findings"]);
    audits(2);
    group.flush();
    assert_eq!(group.sent().iter().filter(|message| text(message).contains("recovery")).count(), 1);
    has(&rig.json(&["digest", "--issue"])["watch"].to_string(), &["audit no-schedule", "recovery"]);
    rig.spine(&["emit", "heartbeat", r#"{"host": "web.internal"}"#]).exits(0);
    let hosts = rig.json(&["fleet"])["hosts"].take();
    like(
        hosts.as_array().unwrap().iter().find(|host| host["name"] == "web.internal").unwrap(),
        json!({"protection": "unprotected"}),
    );

    fleet.lock().unwrap().schedule("recovery", "hourly");
    audits(2);
    has(&rig.json(&["digest", "--issue"])["resolved"].to_string(), &["audit no-schedule"]);
}
