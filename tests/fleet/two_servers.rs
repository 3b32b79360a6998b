//! Two servers, each with its own home, on one database.

use std::collections::BTreeSet;

use serde_json::json;
use spine_test_support::{
    eventually,
    group::Group,
    like,
    postgres::Cluster,
    served::{Served, TOKEN},
};

#[test]
fn one_polls_the_bot_each_slot_fires_once_and_either_takes_over() {
    let (cluster, mut group) = (Cluster::start(), Group::new(""));
    group.rig.point_at(&cluster.url());
    let (rig, saved) = (&group.rig, group.rig.text_path("saved"));
    group.configure(&format!("[schedules.often]\ncron = '* * * * * *'\nrun = 'backup'\nto = '{saved}'\n"));
    rig.write("other/config.toml", &rig.read("spine/config.toml"));
    let first = group.serve();
    group.flush();
    let mut command = group.command(&[]);
    let second =
        Served::by(command.env("SPINE_TOKEN", TOKEN).env("SPINE_HOME", rig.path("other")), "127.0.0.1:0");
    let slots =
        || Vec::from_iter(rig.events("schedule.fired").iter().map(|event| event["data"]["slot"].to_string()));
    let await_slots = || {
        let before = slots().len();
        eventually("more slots", || slots().len() >= before + 3);
    };
    group.ask("the task");
    group.hear("tokens");
    await_slots();
    group.gave_no_offence();
    drop(first);
    group.flush();
    await_slots();
    drop(second);

    like(&json!(group.cycles()), json!([{"status": "completed"}]));
    let (slots, backups) = (slots(), std::fs::read_dir(rig.path("saved/backups")).unwrap().count());
    assert_eq!(BTreeSet::from_iter(&slots).len(), slots.len());
    assert!((1..=slots.len()).contains(&backups), "{backups} backups for {} slots", slots.len());
    rig.spine(&["db", "verify", &saved]).exits(0);
}
