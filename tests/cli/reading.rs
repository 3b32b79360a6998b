//! `show`, `list`, `diff`, `events` and `follow`.

use std::collections::HashSet;

use rustix::process::Signal;
use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{FULL, Rig, Running, has, like};

#[test]
fn a_cycle_reads_the_same_in_every_view() {
    let rig = Rig::new();
    rig.model.script([
        Step::shell("echo three >> README.md"),
        Step::shell("cat nope"),
        Step::say("Added a line."),
    ]);
    let ran = rig.spine(&["run", "Add a line", "--check", "grep -q three README.md"]).exits(0);
    let id = rig.json(&["show"])["id"].as_str().unwrap().to_owned();
    let views = [
        ("run, on stderr", ran.stderr),
        ("run", ran.stdout),
        ("list", rig.spine(&["list"]).stdout),
        ("follow --errors", rig.spine(&["follow", &id[20..].to_lowercase(), "--errors"]).stdout),
        ("diff", rig.spine(&["diff", &id[..12]]).stdout),
    ];
    let text = views
        .map(|(name, text)| format!("--- {name}\n{text}"))
        .join("")
        .replace(&id, "ID")
        .replace(&id[20..], "SHORT_");
    let varying = regex::Regex::new(r" +TIME|\w{3} \d\d \d\d:\d\d|\d\d:\d\d:\d\d| *\b[\d.]+s\b").unwrap();
    insta::assert_snapshot!(varying.replace_all(&text, " ~"));

    rig.write("patch", &rig.spine(&["diff", "last"]).stdout);
    assert_eq!(rig.sh("git apply -R ../patch && git status --short"), "");
    assert_eq!(
        rig.spine(&["follow", "last", "--raw"]).json_lines(),
        rig.spine(&["events", "--cycle", "last", "--json"]).json_lines()
    );
    rig.spine(&["show", "ZZZZZZZ"]).refused(&["no cycle has the id", "spine list"]);
}

#[test]
fn events_form_one_span_tree() {
    let rig = Rig::new();
    rig.model.script([Step::shell("true")]);
    let receipt = rig.run(&[&FULL[..], &["--check", "true"]].concat());
    let events = rig.events("");
    let spans: HashSet<_> = events.iter().map(|event| &event["span_id"]).collect();
    for event in &events {
        assert_eq!(
            event.as_object().unwrap().keys().collect::<Vec<_>>(),
            ["seq", "id", "at", "kind", "trace_id", "span_id", "parent_id", "data"]
        );
        assert_eq!(event["trace_id"], receipt["trace_id"]);
        assert!(
            spans.contains(&event["parent_id"]) || event["span_id"] == receipt["root_span_id"],
            "{event}"
        );
    }
    assert_eq!(spans.len(), 4, "the cycle, its turn, the tool call and the check");
    let (turn, tool) = (&rig.events("turn.started")[0], &rig.events("tool.started")[0]);
    like(
        &rig.events("tool.completed")[0],
        json!({"span_id": tool["span_id"], "parent_id": turn["span_id"], "data": {"tool_use_id": tool["data"]["tool_use_id"]}}),
    );
}

#[test]
fn large_payloads_come_back_whole() {
    let rig = Rig::new();
    let answer = "long answer é ".repeat(5000);
    rig.model.script([Step::shell("for n in $(seq 500); do echo $n > file-$n; done"), Step::say(&answer)]);
    rig.run(&FULL);
    let listed = &rig.json(&["list"])[0];
    assert_eq!(
        (&listed["answer"], listed["changes"]["files"].as_array().unwrap().len()),
        (&json!(answer), 500)
    );
    for event in rig.spine(&["events", "--json"]).json_lines() {
        assert!(event["data"].to_string().len() <= 8192, "{}", event["kind"]);
    }
    assert_eq!(rig.events("message.received")[0]["data"]["text"], answer);
}

#[test]
fn an_agents_text_cannot_drive_the_terminal() {
    let rig = Rig::new();
    let hostile = "\x1b]0;title\x07\x1b[2J\u{9b}31m";
    rig.model
        .script([Step::shell(r"printf '\033[2J\a' | tee $(printf 'f\033c'); exit 1"), Step::say(hostile)]);
    let ran =
        rig.command(&[&["run", hostile], &FULL[..]].concat()).env("CLICOLOR_FORCE", "1").output().unwrap();
    let mut shown = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
    for args in [&["list"][..], &["follow", "last"], &["events"], &["show", "--json"]] {
        shown += &String::from_utf8(rig.command(args).env("CLICOLOR_FORCE", "1").output().unwrap().stdout)
            .unwrap();
    }
    let unstyled = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().replace_all(&shown, "");
    assert!(
        shown.contains('\x1b') && !unstyled.contains(|c: char| c.is_control() && c != '\n'),
        "{unstyled:?}"
    );
}

#[test]
fn follow_ends_when_its_runner_dies() {
    let rig = Rig::new();
    rig.model.script([Step::shell("touch started; sleep 600")]);
    let runner = rig.start(&FULL);
    rig.await_file("repo/started");
    rig.spine(&["diff", "last"]).refused(&["still running"]);
    let follower = Running::spawn(&mut rig.command(&["follow", "last"]));
    runner.signal(Signal::KILL);
    has(&follower.finish().exits(0).stdout, &["the task", "runner_lost"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let rig = Rig::new();
    for args in [&["run", "task", "--quiet"][..], &["events", "--json"], &["list"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = rig.command(args).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]), "{args:?}");
    }
}
