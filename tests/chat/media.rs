//! Voice notes, photos and files.

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{
    group::{Group, OPERATOR},
    has, like,
    steps::held_until,
};

#[test]
fn a_voice_note_is_transcribed_by_a_command_or_an_endpoint_and_shown() {
    let group = Group::new("");
    group.fake.state().files.insert("v".to_owned(), "fix the build".to_owned());
    let speak = || group.say(OPERATOR, "", json!({"chat": {"id": OPERATOR}, "voice": {"file_id": "v"}}));
    let endpoint = format!("url = '{}/v1', model = 'ears-1', key_env = 'EARS'", group.fake.url);
    let cases = [
        (String::new(), "add `transcribe`"),
        ("transcribe = { command = ['sh', '-c', 'echo no model >&2; exit 3'] }".to_owned(), "no model"),
        (
            "transcribe = { command = ['sed', 's/$/, please/', '{file}'] }".to_owned(),
            "Heard: fix the build, please",
        ),
        (format!("transcribe = {{ {endpoint} }}"), "Heard: FIX THE BUILD"),
    ];
    group.rig.model.script([held_until("go"), Step::say("done")]);
    for (config, shown) in cases {
        group.configure(&format!("context = 0\n{config}"));
        let _served = group.serve();
        speak();
        group.hear(shown);
        group.rig.write("repo/go", "");
    }
    group.rig.wait("last");
    like(&json!(group.cycles()), json!([{"prompt": "FIX THE BUILD"}, {"prompt": "fix the build, please"}]));
    assert_eq!(group.rig.sh("ls ../tmp | grep spine-chat || true"), "");
}

#[test]
fn an_album_and_a_file_reach_the_sandboxed_agent_as_one_task() {
    let group = Group::new("");
    group.fake.state().files.extend(
        [("small", "thumbnail"), ("large", "the photo"), ("d", "the document")]
            .map(|(id, text)| (id.to_owned(), text.to_owned())),
    );
    group.rig.model.script([Step::shell("cat ../tmp/spine-chat-*/* > seen.txt"), Step::say("seen")]);
    for (album, caption) in [("b", ""), ("a", "@other_bot delete this"), ("a", "")] {
        group.say(OPERATOR, caption, json!({"media_group_id": album, "photo": [{"file_id": "small"}]}));
    }
    group.say(
        OPERATOR,
        "@spine7001_bot compare",
        json!({"media_group_id": "a", "photo": [{"file_id": "small"}, {"file_id": "large"}]}),
    );
    group.say(
        OPERATOR,
        "",
        json!({"media_group_id": "a", "document": {"file_id": "d", "file_name": "../../$(x) y.txt"}}),
    );
    let _served = group.serve();
    group.hear("seen");
    assert_eq!(group.rig.read("repo/seen.txt"), "thumbnailthe photothe document");
    let cycles = group.cycles();
    like(&json!(cycles), json!([{"config": {"effective": {"sandbox": "workspace-write"}}}]));
    has(cycles[0]["prompt"].as_str().unwrap(), &["compare", "/2-photo.jpg\n", "/3-.._..___x__y.txt"]);

    group.say(
        OPERATOR,
        "@spine7001_bot this too",
        json!({"document": {"file_id": "d", "file_size": 30_000_000}}),
    );
    group.hear("no file over 20 MB");
    assert_eq!(group.cycles().len(), 1);
}

#[test]
fn a_new_file_clears_away_those_of_over_a_week_ago() {
    let group = Group::new("");
    group.rig.sh("cd ../tmp; mkdir spine-chat-old spine-chat-recent other; ln -s other spine-chat-link
                  touch spine-chat-old/a spine-chat-recent/a other/a
                  touch -h -d '8 days ago' spine-chat-old spine-chat-link other; touch -d '6 days ago' spine-chat-recent");
    group.fake.state().files.insert("d".to_owned(), "the document".to_owned());
    group.rig.model.script([Step::say("seen")]);
    group.say(OPERATOR, "@spine7001_bot look", json!({"document": {"file_id": "d"}}));
    let _served = group.serve();
    group.hear("seen");
    let paths = ["spine-chat-old", "spine-chat-recent/a", "spine-chat-link/a"];
    assert_eq!(paths.map(|path| group.rig.path(&format!("tmp/{path}")).exists()), [false, true, true]);
}
