//! Who is heard, who is obeyed, and where the token goes.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{
    Ran,
    bot_api::{bot_user, refusal, token},
    eventually,
    group::{BOT, GROUP, Group, MEMBER, OPERATOR, text},
    has, like,
    steps::escalated,
};

#[test]
fn a_strangers_message_and_button_press_do_nothing() {
    let group = Group::new("");
    let _served = group.serve();
    group.rig.model.script([escalated("touch ../outside")]);
    group.ask("the task");
    let (approval, progress) = (group.hear("touch ../outside"), group.sent().remove(0));

    let mention = format!("@spine{BOT}_bot do harm");
    group.say(MEMBER, &mention, json!({}));
    group.say(MEMBER, "do harm", json!({"reply_to_message": progress}));
    group.say(MEMBER, "unheard", json!({"chat": {"id": MEMBER, "type": "private"}}));
    group.say(OPERATOR, &format!("{mention} unheard"), json!({"chat": {"id": -999, "type": "group"}}));
    group.say(OPERATOR, &mention, json!({"forward_origin": {"type": "hidden_user"}}));
    group.press(MEMBER, &approval, "Approve");
    group.press(MEMBER, &progress, "Stop");
    // An operator's client, with the button's data in a chat that was never shown this cycle.
    let mut carried = approval.clone();
    carried["chat"]["id"] = OPERATOR.into();
    group.press(OPERATOR, &carried, "Approve");
    group.flush();

    like(&json!(group.cycles()), json!([{"status": "waiting"}]));
    assert_eq!(
        (group.rig.events("control").len(), group.rig.events("chat.asked").len(), group.sent().len()),
        (0, 1, 2)
    );
    assert!(!json!(group.rig.events("")).to_string().contains("unheard"));
    group.press(OPERATOR, &approval, "Deny");
    like(&group.rig.wait("last"), json!({"approvals": {"allowed": 0, "denied": 1}}));
}

#[test]
fn a_crowd_of_strangers_neither_fills_the_log_nor_hides_other_warnings() {
    let group = Group::new("");
    let served = group.serve();
    for stranger in 9000..9220 {
        group.say(stranger, "hello", json!({"chat": {"id": stranger, "type": "private"}}));
    }
    group.say(MEMBER, &format!("@spine{BOT}_bot a task"), json!({}));
    group.drain();
    served.running.signal(Signal::TERM);
    let log = served.running.finish().stderr;
    assert_eq!((log.matches("is not heard").count(), log.matches("not in `operators`").count()), (200, 1));
}

#[test]
fn two_bots_speak_for_their_own_agents_and_never_set_each_other_off() {
    let group = Group::new("");
    group.configure(&format!(
        "{}agent = 'reviewer'\n[agents.reviewer]\ndriver = 'codex'\n",
        group.bot("second", "BOT_TWO")
    ));
    let _served = group.serve();
    group.rig.model.script([Step::say("@spine7002_bot your turn"), Step::say("@spine7001_bot no, yours")]);
    let to_both = |message: &serde_json::Value| {
        [BOT, 7002].into_iter().for_each(|bot| group.fake.push(bot, "message", message))
    };
    to_both(&group.message(OPERATOR, "@spine7001_bot build it", json!({})));
    let first = group.hear("your turn");
    to_both(&group.message(OPERATOR, "@spine7002_bot review this", json!({"reply_to_message": first})));
    assert_eq!(group.hear("no, yours")["from"], bot_user(7002));
    // As if each could see the other, and though 7002 is listed as an operator.
    to_both(&group.message(
        0,
        "@spine7001_bot no, yours",
        json!({"from": bot_user(7002), "reply_to_message": first}),
    ));
    to_both(&group.message(MEMBER, "/cost", json!({})));
    group.drain();
    group.hear(" a month");
    group.flush();
    let cycles = group.cycles();
    like(&json!(cycles), json!([{"agent": "reviewer"}, {"agent": "codex"}]));
    has(cycles[0]["prompt"].as_str().unwrap(), &["review this", "> Bot 7001: @spine7002_bot your turn"]);
    assert_eq!((group.rig.events("chat.received").len(), group.rig.events("chat.due").len()), (5, 2));
}

#[test]
fn cancel_stops_the_cycle_that_was_meant_whichever_bot_hears_it_first() {
    let group = Group::new("");
    // In worktrees, so that neither waits for the folder.
    group.configure(&format!("worktree = true\n{}worktree = true\n", group.bot("second", "BOT_TWO")));
    let _served = group.serve();
    let start = |bot: i64| {
        let (model, before) = (&group.rig.model, group.rig.model.requests().len());
        model.script([Step::say("late").after(Duration::from_secs(600))]);
        group.fake.push(
            bot,
            "message",
            &group.message(OPERATOR, &format!("@spine{bot}_bot wait"), json!({})),
        );
        let progress = || group.sent().into_iter().find(|message| message["from"]["id"] == bot);
        eventually("its progress", || model.requests().len() > before && progress().is_some());
        progress().unwrap()
    };
    let cancel = |more: serde_json::Value, bots: [i64; 2]| {
        let (message, before) =
            (group.message(OPERATOR, "/cancel", more), group.rig.events("cycle.finished").len());
        for bot in bots {
            group.fake.push(bot, "message", &message);
            group.drain();
        }
        eventually("a cycle's end", || group.rig.events("cycle.finished").len() > before);
    };
    start(BOT);
    let second = start(7002);
    cancel(json!({"reply_to_message": second}), [BOT, 7002]);
    like(&json!(group.cycles()), json!([{"status": "cancelled"}, {"status": "running"}]));
    cancel(json!({}), [7002, BOT]);
    like(&json!(group.cycles()), json!([{"status": "cancelled"}, {"status": "cancelled"}]));
}

#[test]
fn an_operator_stops_at_their_budget() {
    let group = Group::new("[budgets.requesters.'telegram:11']\nday = 1\n");
    let call = json!({"model": "gpt-5.5", "requested_by": "telegram:11", "usage": {"input": 250_000}});
    group.rig.spine(&["emit", "llm.reported", &call.to_string()]).exits(0);
    let _served = group.serve();
    group.ask("the task");
    has(text(&group.hear("no cycle was started")), &["daily budget of requester telegram:11"]);
    assert!(group.cycles().is_empty());
}

#[test]
fn the_token_is_in_no_log_event_message_or_agents_environment() {
    let group = Group::new("sandbox = 'danger-full-access'\n");
    let mut failures = vec![refusal(502, &format!("no route to /bot{}/sendMessage", token(BOT)))];
    group.fake.state().meddler =
        Some(Box::new(move |method, _, _| failures.pop_if(|_| method == "sendMessage")));
    let served = group.serve();
    group.rig.model.script([Step::shell("env > ../env.txt"), Step::say("printed")]);
    group.ask("print your environment");
    group.hear("printed");
    group.say(MEMBER, &format!("oops, I pasted {}", token(BOT)), json!({}));
    group.drain();
    served.running.signal(Signal::TERM);
    let log = served.running.finish().exits(0).stderr;
    has(&log, &["no route to"]);
    has(&group.rig.read("env.txt"), &["EARS="]);

    group.rig.write(
        "spine/config.toml",
        &group.rig.read("spine/config.toml").replace(&group.fake.url, "http://127.0.0.1:1"),
    );
    let unreachable = Ran::from(group.command(&["telegram", "setup"]).output().unwrap()).exits(2).stderr;
    has(&unreachable, &["cannot reach Telegram"]);
    let secret = "b0t-s3cret-7001";
    for text in [
        log,
        unreachable,
        group.rig.read("env.txt"),
        json!(group.sent()).to_string(),
        json!(group.rig.events("")).to_string(),
    ] {
        assert!(!text.contains(secret), "{text}");
    }
    assert_eq!(group.rig.sh(&format!("grep -rl {secret} .. || true")), "");
}

#[test]
fn setup_checks_the_token_and_shows_the_ids_without_taking_an_update() {
    let group = Group::new("");
    group.say(33, "hello", json!({"chat": {"id": -77, "title": "New \u{1b}[2Jgroup"}}));
    group.say(OPERATOR, "hello", json!({}));
    let setup = |args: &[&str], token: &str| {
        Ran::from(
            group.command(&[&["telegram", "setup"], args].concat()).env("BOT_ONE", token).output().unwrap(),
        )
    };
    like(
        &setup(&["--json"], &format!(" bot{}\n", token(BOT))).exits(0).json(),
        json!([{"username": "spine7001_bot", "chats": [{"id": GROUP, "listed": true}, {"id": -77, "name": "New group", "listed": false}], "users": [{"listed": true}, {"id": 33}]}]),
    );
    assert_eq!(group.fake.state().updates[&BOT].len(), 2);
    setup(&[], "7001:wrong").refused(&["does not accept the token"]);
    setup(&[], "").refused(&["BOT_ONE is not set"]);
    Ran::from(group.command(&["serve", "--listen", "127.0.0.1:0"]).env_remove("BOT_ONE").output().unwrap())
        .refused(&["BOT_ONE is not set"]);
    {
        let _served = group.serve();
        eventually("the poll", || group.fake.state().updates[&BOT].is_empty());
        has(&setup(&[], &token(BOT)).exits(0).stderr, &["Privacy mode is on", "`spine serve` is polling"]);
    }
    group.rig.write("spine/config.toml", "");
    let fresh = setup(&["--token-env", "BOT_ONE", "--api-url", &group.fake.url], &token(BOT)).exits(0).stdout;
    group.rig.write("spine/config.toml", &fresh[fresh.find("[telegram.main]").unwrap()..]);
    setup(&[], &token(BOT)).exits(0);
    group.gave_no_offence();
}

#[test]
fn an_operator_answers_questions_with_a_button_or_a_reply() {
    let group = Group::new("");
    let _served = group.serve();
    let questions = json!([{"title": "Which colour?", "options": ["red", "blue"]}, {"title": "Which size?"}]);
    let config = group.rig.read("home/.codex/config.toml");
    group.rig.write("home/.codex/config.toml", &config.replace("gpt-5.5", "gpt-6.3-astra"));
    group.rig.model.script([Step::tool("request_user_input_async", json!({"questions": questions}))]);
    group.ask("the task");
    let colour = group.hear("Which colour?");
    group.press(MEMBER, &colour, "1. red");
    group.press(OPERATOR, &colour, "2. blue");
    group.reply(&group.hear("Which size?"), "large");
    like(
        &group.rig.wait("last"),
        json!({"status": "completed", "questions": [{"answer": "blue"}, {"answer": "large"}]}),
    );
}
