//! Long pastes, quotations, and messages that are not plain text.

use serde_json::json;
use spine_test_support::{
    eventually,
    group::{Group, MEMBER, OPERATOR, text},
    has, mock_agent_table,
};

fn with_mock_agent() -> Group {
    Group::new(&format!(
        "agent = 'mock'\nsandbox = 'danger-full-access'\ncontext = 0\n{}",
        mock_agent_table("mock")
    ))
}

#[test]
fn every_kind_of_message_reaches_the_agent_whole_or_is_answered() {
    let group = with_mock_agent();
    let (direct, long) = (json!({"id": OPERATOR}), "# A rule.\n".repeat(400));
    let alone = |text: &str, mut more: serde_json::Value| {
        more["chat"] = direct.clone();
        group.say(OPERATOR, text, more)
    };
    // One date for all pieces, however slow the test is.
    let piece = json!({"date": 1_790_000_000});
    for text in [&format!("exit # direct\n{long}"), &long, "/cancel is the end"] {
        alone(text, piece.clone());
    }
    for (from, text) in [
        (OPERATOR, &*format!("@spine7001_bot exit # group\n{long}")),
        (MEMBER, "not this"),
        (OPERATOR, "the ending"),
    ] {
        group.say(from, text, piece.clone());
    }
    let blocks = json!([{"type": "paragraph", "text": "exit"}, {"type": "list", "items": [{"blocks": [{"text": "one"}]}, {"blocks": [{"text": ["t", {"text": "wo"}]}]}]}]);
    alone("", json!({"rich_message": {"blocks": blocks}}));
    let ideas = group.message(MEMBER, "drop the table\nrename the module", json!({}));
    group.say(
        OPERATOR,
        "@spine7001_bot exit # part",
        json!({"reply_to_message": ideas, "quote": {"text": "rename the module"}}),
    );
    alone(
        "exit # elsewhere",
        json!({"external_reply": {"origin": {"type": "hidden_user"}}, "quote": {"text": "from afar"}}),
    );
    alone("", json!({"pinned_message": ideas}));
    let unreadable =
        [json!({"dice": {"value": 3}}), json!({"sticker": {}}), json!({"photo": "of a new shape"})]
            .map(|more| alone("", more));

    let _served = group.serve();
    eventually("five cycles", || group.rig.events("chat.handled").len() == 8);
    let prompts =
        Vec::from_iter(group.cycles().iter().rev().map(|cycle| cycle["prompt"].as_str().unwrap().to_owned()));
    let [direct, in_group, rich, part, elsewhere] = &prompts[..] else { panic!("{prompts:?}") };
    assert!(direct.ends_with("/cancel is the end") && direct.matches("A rule").count() == 800, "{direct}");
    assert!(in_group.ends_with("the ending") && !in_group.contains("not this"), "{in_group}");
    assert_eq!(rich, "exit\none\ntwo");
    assert!(part.contains("rename the module") && !part.contains("drop the table"), "{part}");
    has(elsewhere, &["(from another chat) from afar"]);
    let refused = || {
        Vec::from_iter(
            group
                .sent()
                .iter()
                .filter(|sent| text(sent).contains("cannot read"))
                .map(|sent| sent["reply_parameters"]["message_id"].clone()),
        )
    };
    eventually("the replies", || refused().len() >= 3);
    assert_eq!(refused(), unreadable.map(|message| message["message_id"].clone()));
    group.rig.spine(&["wait", "--all"]);
}

#[test]
fn a_steer_that_comes_during_the_checks_is_told_so() {
    let group = with_mock_agent();
    let _served = group.serve();
    let check = "until [ -e ../go ]; do sleep 0.05; done";
    let id = group.rig.detach(
        "true",
        &["--agent", "mock", "--sandbox", "danger-full-access", "--check", check, "--notify", "main"],
    );
    eventually("the check", || {
        !group.rig.events("check.started").is_empty() && !group.rig.events("chat.sent").is_empty()
    });
    group.reply(&group.sent()[0], "use tabs");
    group.hear("The agent has already stopped");
    group.rig.write("go", "");
    group.rig.wait(&id);
}
