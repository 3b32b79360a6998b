//! Telegram Desktop's exports.

use serde_json::{Value, json};
use spine_test_support::{
    Rig,
    group::{GROUP, Group, MEMBER},
    has, like,
};

fn chat(kind: &str, id: i64) -> Value {
    let said = |id: i64, from: Value, text: Value| json!({"id": id, "type": "message", "date": "2026-01-24T01:00:00", "date_unixtime": (1_769_245_200 + id / 5).to_string(), "from": from, "from_id": if from.is_null() { "user9" } else { "user22" }, "text": text});
    let mut messages = [
        json!({"id": 1, "type": "service", "action": "topic_created", "date_unixtime": "1769245200", "text": ""}),
        said(
            2,
            json!("User 22"),
            json!(["see ", {"type": "link", "text": "example.com", "href": "x"}, " 😀"]),
        ),
        said(3, json!("User 22"), json!("ok")),
        said(4, json!("User 22"), json!("ok")),
        said(5, Value::Null, Value::Null),
        json!({"id": 6, "type": "unsupported"}),
    ];
    messages[1]["reply_to_message_id"] = 1.into();
    messages[4]["rich_message"] = json!({"blocks": [{"type": "heading", "text": "Plan"}, {"type": "list", "items": [{"text": ["step ", {"type": "bold", "text": "one"}]}]}]});
    json!({"name": "Fleet", "type": kind, "id": id, "messages": messages})
}

#[test]
fn an_export_is_read_once_and_counts_in_the_digest() {
    let rig = Rig::new();
    rig.write("repo/one/result.json", &format!("{:#}", chat("private_supergroup", 1_234_567_890)));
    like(
        &rig.json(&["import", "one"]),
        json!({"files": {"telegram": 1}, "new_events": 4, "problem_count": 0}),
    );
    like(
        &json!(rig.events("chat.received")),
        json!([
            {"at": "2026-01-24T09:00:00.000000Z", "data": {"chat": GROUP, "topic": 1, "text": "see example.com 😀", "from": {"id": 22}}},
            {"data": {"text": "ok"}}, {"data": {"text": "ok"}}, {"data": {"text": "Plan\nstep one"}},
        ]),
    );
    let account = json!({"about": "", "chats": {"about": "", "list": [chat("private_supergroup", 1_234_567_890), chat("private_group", 55)]}});
    rig.write("repo/all.json", &format!("\u{feff}{account}"));
    like(&rig.json(&["import", "all.json"]), json!({"new_events": 4}));
    like(
        &rig.json(&["digest", "--since", "2026-01-24", "--until", "2026-01-24"])["speakers"],
        json!([{"name": "User 22", "messages": 6, "words": 10}, {"name": "deleted account 9", "messages": 2}]),
    );

    let whole = format!("{:#}", chat("private_group", 56));
    rig.write("repo/cut.json", &whole[..whole.len() - 40]);
    let ran = rig.spine(&["import", "cut.json"]);
    has(&ran.stderr, &["cut.json:"]);
    assert!(!ran.stderr.contains("no known format"), "{ran:?}");
}

#[test]
fn a_message_that_a_bot_heard_is_not_imported_again() {
    let group = Group::new("");
    let _served = group.serve();
    group.say(MEMBER, "ok", json!({"message_id": 3, "date": 1_769_245_200}));
    group.say(MEMBER, "ok", json!({"message_id": 903, "date": 1_769_245_200, "chat": {"id": -55}}));
    group.drain();
    group.rig.write(
        "repo/result.json",
        &json!({"chats": {"list": [chat("public_supergroup", 1_234_567_890), chat("private_group", 55)]}})
            .to_string(),
    );
    like(&group.rig.json(&["import", "result.json"]), json!({"new_events": 6}));
}

#[test]
fn an_export_that_is_cut_short_fails_every_time() {
    let (rig, whole) = (Rig::new(), format!("{:#}", chat("private_group", 55)));
    rig.write("repo/result.json", &whole[..whole.len() - 9]);
    for _ in 0..2 {
        let ran = rig.spine(&["import", "result.json"]).exits(1);
        has(&(ran.stdout + &ran.stderr), &["Nothing was imported", "Export the chat again"]);
    }
}

#[test]
fn polls_checklists_contacts_and_places_keep_their_words() {
    let cases = [
        (
            json!({"poll": {"question": "Roll back?", "answers": [{"text": "Yes"}, {"text": "No"}]}}),
            "Poll: Roll back?\n- Yes\n- No",
        ),
        (
            json!({"todo_list": {"title": ["To ", {"text": "do"}], "answers": [{"text": "Ship"}]}}),
            "Checklist: To do\n- Ship",
        ),
        (
            json!({"contact_information": {"first_name": "Ana", "last_name": "", "phone_number": "+1 555"}}),
            "Contact: Ana +1 555",
        ),
        (
            json!({"place_name": "Office", "location_information": {"latitude": 1.5, "longitude": -2}}),
            "Place: Office (1.5, -2)",
        ),
    ];
    let messages = cases.iter().zip(1..).map(|((message, _), id): (_, u8)| {
        let mut message = message.clone();
        (message["id"], message["date_unixtime"], message["text"]) =
            (json!(id), json!("1769245200"), json!(""));
        message
    });
    let rig = Rig::new();
    rig.write(
        "repo/result.json",
        &json!({"type": "private_supergroup", "id": 5, "messages": messages.collect::<Value>()}).to_string(),
    );
    rig.json(&["import", "result.json"]);
    like(&json!(rig.events("chat.received")), json!(cases.map(|(_, text)| json!({"data": {"text": text}}))));
}
