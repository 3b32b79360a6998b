//! Crashes, outages and Telegram's own refusals.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    ABSENT,
    bot_api::refusal,
    eventually,
    group::{BOT, Group, MEMBER, OPERATOR, text},
    has, like,
    steps::held_until,
};

type Moment = (&'static str, fn(&Value) -> bool, bool);

/// Kills the server as it makes one call: before that takes effect, or after it and before the reply.
fn killed_at((method, fits, after): Moment) -> Group {
    let group = Group::new("");
    group.fake.state().files.insert("f".to_owned(), "content".to_owned());
    group.rig.model.script([held_until("go"), Step::say("the answer")]);
    let (served, (killed, was_killed)) = (group.serve(), mpsc::channel());
    let mut pid = Some(served.running.pid());
    group.fake.state().meddler = Some(Box::new(move |called, params, is_after| {
        kill_process(pid.take_if(|_| (called, is_after) == (method, after) && fits(params))?, Signal::KILL)
            .unwrap();
        killed.send(()).unwrap();
        Some(refusal(502, "gone"))
    }));
    group.say(OPERATOR, "@spine7001_bot the task", json!({"document": {"file_id": "f"}}));
    eventually("the kill", || {
        if !group.sent().is_empty() {
            group.rig.write("repo/go", "");
        }
        was_killed.try_recv().is_ok()
    });
    group.rig.write("repo/go", "");
    group
}

fn ends_once(group: &Group, answers: usize) {
    let _served = group.serve();
    group.hear("the answer");
    group.flush();
    like(&json!(group.cycles()), json!([{"status": "completed"}]));
    assert_eq!((group.rig.model.requests().len(), group.rig.events("chat.asked").len()), (2, 1));
    assert_eq!(group.sent().iter().filter(|message| text(message).contains("the answer")).count(), answers);
}

fn is_answer(params: &Value) -> bool {
    text(params).contains("the answer")
}

macro_rules! kills {
    ($($name:ident: $step:expr => $answers:literal;)+) => {$(
        #[test]
        fn $name() {
            ends_once(&killed_at($step), $answers);
        }
    )+};
}

kills! {
    killed_as_the_update_arrives: ("getUpdates", |_| true, true) => 1;
    killed_before_the_update_is_confirmed: ("getUpdates", |params| params.get("offset").is_some(), false) => 1;
    killed_before_the_cycle_is_started: ("getFile", |_| true, true) => 1;
    killed_before_its_progress_is_shown: ("sendMessage", |params| !is_answer(params), false) => 1;
    killed_as_its_progress_is_shown: ("sendMessage", |params| !is_answer(params), true) => 1;
    killed_before_the_answer_is_sent: ("sendMessage", is_answer, false) => 1;
    // Telegram has no idempotent send, so here the answer is repeated and not lost.
    killed_as_the_answer_is_sent: ("sendMessage", is_answer, true) => 2;
    killed_after_the_answer: ("editMessageText", |params| text(params).starts_with('✓'), false) => 1;
}

#[test]
fn killed_in_the_middle_of_dispatching() {
    let group = Group::new("[agents.codex]\ncommand = ['stalls']\n");
    group.rig.write("bin/stalls", "#!/bin/sh\nif mkdir ~/stalled 2>/dev/null; then until [ -e ~/free ]; do sleep 0.05; done; exit; fi\nexec codex \"$@\"\n");
    group.rig.sh("chmod +x ../bin/stalls");
    group.rig.model.script([Step::shell("true"), Step::say("the answer")]);
    let served = group.serve();
    group.ask("the task");
    group.rig.await_file("home/stalled");
    drop(served);
    group.rig.write("home/free", "");
    assert_eq!((group.rig.events("dispatch.reserved").len(), group.rig.events("cycle.queued").len()), (1, 0));
    ends_once(&group, 1);
}

#[test]
fn an_answer_outlasts_an_outage_and_waits_as_long_as_it_is_told() {
    let group = Group::new("");
    let (called, calls) = mpsc::channel();
    let mut refusals = vec![
        refusal(400, "Bad Request: can't parse entities"),
        (429, "Too Many Requests".to_owned(), json!({"retry_after": 3})),
        refusal(502, "Bad Gateway"),
    ];
    let mut conflicts = vec![refusal(409, "Conflict: terminated by other getUpdates request")];
    group.fake.state().meddler = Some(Box::new(move |method, params, after| match method {
        "getUpdates" => conflicts.pop(),
        "sendMessage" | "editMessageText" if !after && (is_answer(params) || refusals.len() < 3) => {
            called.send(Instant::now()).unwrap();
            refusals.pop()
        }
        _ => None,
    }));
    group.rig.model.script([Step::say("**the answer**")]);
    let served = group.serve();
    group.ask("the task");
    like(&group.hear("the answer"), json!({"entities": ABSENT}));
    let times: Vec<Instant> = calls.try_iter().collect();
    assert!(times[2] - times[1] >= Duration::from_secs(3));
    served.running.signal(Signal::TERM);
    has(&served.running.finish().stderr, &["409", "Another program polls", "502"]);
}

#[test]
fn strange_updates_and_ids_that_start_again_jam_nothing() {
    let group = Group::new("");
    let _served = group.serve();
    group.fake.push(BOT, "something_new", &json!({"x": 1}));
    group.fake.push(BOT, "message", &json!({"message_id": "not a number"}));
    group.fake.push(BOT, "callback_query", &json!(null));
    group.say(MEMBER, "", json!({"new_kind_of_content": {}, "date": i64::MAX}));
    group.drain();
    eventually("a poll with no offset", || {
        group.fake.state().calls.last().is_some_and(|(_, params)| params.get("offset").is_none())
    });
    group.fake.state().next_update = 5;
    // In a plain group ids are not shared, and these two are alike in all else.
    let plain = json!({"chat": {"id": -55, "type": "group"}, "date": 1_790_000_000});
    (0..2).for_each(|_| drop(group.say(MEMBER, "/status", plain.clone())));
    eventually("both replies", || group.sent().len() == 2);
    group.gave_no_offence();
}

#[test]
fn a_group_that_becomes_a_supergroup_is_followed_and_remembered() {
    let group = Group::new("");
    let served = group.serve();
    group.rig.model.script([held_until("go"), Step::say("the answer")]);
    group.say(OPERATOR, "@spine7001_bot the task", json!({"chat": {"id": -55, "type": "group"}}));
    group.hear("codex");
    let supergroup = -1_009_999_999_999_i64;
    group.fake.state().moved.insert(-55, supergroup);
    group.rig.write("repo/go", "");
    like(&group.hear("the answer"), json!({"chat_id": supergroup, "reply_parameters": ABSENT}));
    drop(served);
    let _served = group.serve();
    group.say(MEMBER, "/status", json!({"chat": {"id": supergroup, "type": "supergroup"}}));
    assert_eq!(group.hear("Nothing is running")["chat_id"], supergroup);
}

#[test]
fn of_two_servers_one_polls_and_the_other_takes_over() {
    let group = Group::new("");
    let first = group.serve();
    group.flush();
    let _second = group.serve();
    group.ask("the task");
    group.hear("tokens");
    group.flush();
    group.gave_no_offence();
    drop(first);
    group.flush();
    assert_eq!(
        (
            group.cycles().len(),
            group.sent().iter().filter(|message| text(message).contains("tokens")).count()
        ),
        (1, 1)
    );
}
