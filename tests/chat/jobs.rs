//! `/ship`.

use serde_json::json;
use spine_test_support::{
    Rig,
    bot_api::Fake,
    eventually,
    group::{Group, MEMBER, OPERATOR, text},
    has, like,
    shop::feature,
};

#[test]
fn one_message_follows_a_job_to_its_merge_button() {
    let group = Group { rig: Rig::shop(), fake: Fake::start() };
    group.rig.configure_shop(&format!(
        "review_with = 'reviewer'\n{}agent = 'mock'\n",
        group.bot("main", "BOT_ONE")
    ));
    let _served = group.serve();
    group.say(MEMBER, &format!("/ship {}", feature("theft")), json!({}));
    group.say(OPERATOR, &format!("/ship {}", feature("cart")), json!({}));
    let first = group.hear("! ready, tested");
    has(text(&first), &["Add cart", "review: ship", "2 files"]);
    like(
        &first["reply_markup"]["inline_keyboard"],
        json!([[{"text": "Merge"}, {"text": "Discard"}, {"text": "Open"}]]),
    );

    group.reply(&first, "echo more > more.txt");
    let second = group.hear("3 files");
    let second = if text(&second).contains("ready") { second } else { group.hear("! ready, tested") };
    // Neither a member, nor the button of the earlier commit, merges anything.
    group.press(MEMBER, &second, "Merge");
    group.press(OPERATOR, &first, "Merge");
    group.drain();
    like(&group.rig.json(&["jobs"]), json!([{"status": "ready"}]));
    group.press(OPERATOR, &second, "Merge");
    like(&group.hear("✓ merged, tested")["reply_markup"]["inline_keyboard"], json!([[{"text": "Open"}]]));
    assert_eq!((group.sent().len(), group.rig.read("repo/more.txt")), (1, "more\n".to_owned()));
}

#[test]
fn a_steer_that_comes_during_a_jobs_checks_is_told_so() {
    let group = Group { rig: Rig::shop(), fake: Fake::start() };
    group.rig.configure_shop(&format!("{}agent = 'mock'\n", group.bot("main", "BOT_ONE")));
    let _served = group.serve();
    group.say(OPERATOR, "/ship echo 'sleep 600' > tests/slow.sh; exit", json!({}));
    eventually("the check", || {
        !group.rig.events("check.started").is_empty() && !group.rig.events("chat.sent").is_empty()
    });
    group.reply(&group.sent()[0], "use tabs");
    group.hear("The agent has already stopped");
    group.rig.spine(&["cancel", "last"]);
}
