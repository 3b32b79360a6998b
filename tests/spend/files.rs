//! `spine import` on files as people have them.

use std::{fs, io::Write};

use rustix::process::Signal;
use serde_json::{Value, json};
use spine_mock_model::Step;
use spine_test_support::{
    Rig, Running, eventually, has, like,
    records::{assistant, at, codex, lines, operation, rollout, span, traces, user, with},
    served::gzip,
};

fn conversation() -> Vec<Value> {
    let call = json!([{"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "cargo test"}}]);
    let result = json!([{"type": "tool_result", "tool_use_id": "t1", "is_error": true, "content": "1 failed\n".repeat(2000)}]);
    vec![
        user("s", 1, json!("fix the test")),
        with(assistant("s", 2, 1, 7), "message/content", call),
        user("s", 3, result),
        assistant("s", 4, 2, 8),
    ]
}

#[test]
fn a_transcript_reads_as_a_cycle() {
    let rig = Rig::new();
    rig.write("home/.claude/projects/-srv-app/s.jsonl", &lines(&conversation()));
    rig.write("home/.claude/projects/-srv-app/s/tool-results/t1.txt", "not a log");
    like(&rig.json(&["import"]), json!({"files": {"claude": 1}, "new_sessions": 1, "unknown_files": []}));
    let receipt = rig.json(&["list"])[0].take();
    like(
        &receipt,
        json!({
            "status": "imported", "agent": "claude", "model": "claude-sonnet-4-5", "prompt": "fix the test", "answer": "reply 2",
            "verified": false, "enforced_by": null, "tools": {"calls": 1, "failed": 1}, "usage": {"calls": 2, "output": 15},
            "config": {"requested": {"cwd": "/srv/app"}}, "finished_at": "2026-01-24T12:00:04.000000Z",
        }),
    );
    let id = &receipt["id"].as_str().unwrap()[20..];
    assert_eq!([rig.json(&["show", id]), rig.json(&["show", "s"])], [receipt.clone(), receipt.clone()]);
    has(&rig.spine(&["follow", id]).exits(0).stdout, &["fix the test", "cargo test", "1 failed", "reply 2"]);
    rig.spine(&["show", "last"]).refused(&["no cycles yet"]);
    like(&rig.json(&["import"]), json!({"unchanged_files": 1, "new_events": 0}));
}

#[test]
fn rollouts_of_every_age_read_as_cycles() {
    let rig = Rig::new();
    let said = |role: &str, text: &str| json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]});
    let items = [
        said("user", "<environment_context>x</environment_context>"),
        said("user", "list files"),
        json!({"type": "function_call", "name": "shell", "call_id": "c", "arguments": r#"{"command": ["ls", "nowhere"]}"#}),
        json!({"type": "function_call_output", "call_id": "c", "output": r#"{"output":"no such file","metadata":{"exit_code":2}}"#}),
        said("assistant", "there are none"),
    ];
    let oldest = [
        &[json!({"id": "oldest", "timestamp": at(0), "instructions": null}), json!({"record_type": "state"})]
            [..],
        &items,
    ]
    .concat();
    let mut old = rollout(json!({"id": "old"}), 10, &[500]);
    old.extend(items.map(|item| codex(12, "response_item", item)));
    old.push(codex(13, "event_msg", json!({"type": "agent_message", "message": "there are none"})));
    rig.write("home/.codex/archived_sessions/rollout-a.jsonl", &lines(&oldest));
    rig.write("home/.codex/sessions/2026/01/24/rollout-b.jsonl", &lines(&old));
    rig.json(&["import"]);
    let cycle = |input| json!({"prompt": "list files", "answer": "there are none", "tools": {"calls": 1, "failed": 1}, "usage": {"input": input}});
    like(&rig.json(&["list"]), json!([cycle(500), cycle(0)]));
    assert_eq!(rig.events("message.").len(), 4);
}

#[test]
fn untidy_files_give_the_same_events_as_clean_ones() {
    let rig = Rig::new();
    let otlp = vec![
        traces(&[span(1, 0, (0, 1), operation("chat", 5))]),
        traces(&[span(2, 0, (2, 3), operation("chat", 6))]),
    ];
    for (format, records) in
        [conversation(), rollout(json!({"id": "t"}), 0, &[5, 9]), otlp].iter().enumerate()
    {
        let (clean, unknown) = (lines(records), "{\"type\":\"new-in-2030\",\"message\":7}\n");
        let indented: String = records.iter().map(|record| format!("{record:#}\n")).collect();
        let variants = [
            clean.replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{clean}").into_bytes(),
            format!("\n \n{}", clean.replace('\n', "\n\n")).into_bytes(),
            clean.trim_end().into(),
            format!("{clean}{}", &clean[..40]).into_bytes(),
            format!("{unknown}{}", clean.replace('\n', &format!("\n{unknown}"))).into_bytes(),
            indented.into_bytes(),
            format!("{:#}", json!(records)).into_bytes(),
            json!(records).to_string().into_bytes(),
            gzip(clean.as_bytes()),
            format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ];
        let events = rig.import(&format!("{format}.jsonl"), records)["new_events"].take();
        let total = rig.total();
        for (number, bytes) in variants.iter().enumerate() {
            rig.forget();
            fs::write(rig.path("variant"), bytes).unwrap();
            let summary = rig.json(&["import", &rig.text_path("variant")]);
            assert_eq!(
                (&summary["new_events"], &summary["problems"], &rig.total()),
                (&events, &json!([]), &total),
                "{format}, {number}"
            );
            assert_eq!(rig.json(&["import", &rig.text_path(&format!("{format}.jsonl"))])["new_events"], 0);
        }
        rig.forget();
    }
}

#[test]
fn a_folder_that_is_moved_copied_or_rewritten_adds_only_what_is_new() {
    let rig = Rig::new();
    rig.import("logs/a/s.jsonl", &conversation());
    rig.sh("cd ../logs; cp -r a b; mv a c; ln -s . loop");
    like(
        &rig.json(&["import", &rig.text_path("logs")]),
        json!({"files": {"claude": 2}, "new_events": 0, "problems": []}),
    );
    rig.import("logs/b/s.jsonl", &[vec![assistant("s", 0, 3, 100)], conversation()].concat());
    assert_eq!(rig.counts(), [3, 30, 115]);
}

#[test]
fn a_broken_line_is_named_and_everything_after_it_is_read() {
    let rig = Rig::new();
    let deep = format!("{}1{}", "[".repeat(5000), "]".repeat(5000));
    let last = assistant("s", 9, 3, 100).to_string();
    let text = [
        r#"{"type":"assistant","mess"#.to_owned(),
        assistant("s", 1, 1, 1).to_string(),
        user("s", 2, json!("long ".repeat(700_000))).to_string(),
        user("s", 3, json!("DEEP")).to_string().replace("\"DEEP\"", &deep),
        "x".repeat(65 << 20),
        with(assistant("s", 4, 4, 1), "message/usage/input_tokens", json!(-1)).to_string(),
        assistant("s", 5, 2, 10).to_string().replace("reply 2", r"half an emoji \ud83d"),
        last[..50].to_owned(),
    ];
    rig.write("repo/a.jsonl", &text.join("\n"));
    let expected = [
        "a.jsonl:1: skipped: it is not valid JSON",
        "a.jsonl:4: skipped: it is nested more than 128 levels",
        "a.jsonl:5: skipped: it is longer than 64 MiB",
        "a.jsonl:6: skipped: invalid value",
        "a.jsonl:8: the last line is cut short",
    ];
    has(&rig.spine(&["import", "a.jsonl"]).exits(0).stderr, &expected);
    assert_eq!(rig.counts(), [2, 20, 11]);
    assert_eq!(rig.json(&["list"])[0]["prompt"].as_str().unwrap().len(), 3_500_000);
    write!(
        fs::File::options().append(true).open(rig.path("repo/a.jsonl")).unwrap(),
        "{}\noops\n",
        &last[50..]
    )
    .unwrap();
    like(&rig.json(&["import", "a.jsonl"]), json!({"problems": [{"line": 9}]}));
    assert_eq!(rig.counts(), [3, 30, 111]);
}

#[test]
fn a_file_of_no_known_format_is_named() {
    let rig = Rig::new();
    rig.write("repo/s.jsonl", &lines(&conversation()));
    rig.write("repo/other.json", "{\n \"name\": \"app\"\n}\n");
    rig.spine(&["import", "other.json", "s.jsonl"])
        .refused(&["no known format: other.json", "Codex rollouts"]);
    assert_eq!(rig.counts(), [2, 20, 15]);
    has(
        &rig.spine(&["import", "."]).exits(0).stderr,
        &["README.md: of no known format", "other.json: of no known format"],
    );
    rig.spine(&["import", "missing"]).refused(&["cannot import missing"]);
    has(&rig.spine(&["import"]).exits(0).stdout, &["nothing to import", ".codex/sessions"]);
}

#[test]
fn a_killed_import_loses_and_doubles_nothing() {
    let rig = Rig::new();
    let padded = |message| {
        with(assistant("s", message % 3600, message, 1), "message/content", json!("word ".repeat(1200)))
    };
    rig.write("repo/a.jsonl", &lines(&(0..3000).map(padded).collect::<Vec<_>>()));
    let importing = Running::spawn(&mut rig.command(&["import", "a.jsonl"]));
    eventually("a commit", || !rig.events("session.").is_empty());
    importing.signal(Signal::KILL);
    importing.finish();
    let rivals = [(); 2].map(|()| Running::spawn(&mut rig.command(&["import", "a.jsonl"])));
    for rival in rivals {
        rival.finish().exits(0);
    }
    assert_eq!(rig.counts(), [3000, 30_000, 3000]);
    assert_eq!(rig.json(&["sql", "SELECT count(*) AS n FROM events"]), json!([{"n": 6001}]));
}

#[test]
fn watching_picks_up_new_folders_and_new_lines() {
    let rig = Rig::new();
    let watching = Running::spawn(&mut rig.command(&["import", "--watch"]));
    for (length, calls) in [(2, 1), (4, 2)] {
        rig.write("home/.claude/projects/p/s.jsonl", &lines(&conversation()[..length]));
        eventually("an import", || rig.counts()[0] == calls);
    }
    watching.signal(Signal::INT);
    watching.finish().exits(0);
}

#[test]
fn an_export_comes_back_whole_and_lets_nobody_in() {
    let rig = Rig::new();
    rig.run(&[]);
    rig.import("s.jsonl", &conversation());
    let state = || (rig.json(&["list"]), rig.total(), rig.events(""));
    let before = state();
    rig.json(&["token"]);
    rig.write("repo/full", &rig.spine(&["events", "--json", "--full"]).stdout);
    rig.write("repo/previews", &rig.spine(&["events", "--json"]).stdout);
    rig.forget();
    rig.json(&["import", "full"]);
    assert_eq!(state(), before);
    has(&rig.spine(&["import", "previews"]).exits(0).stderr, &["only previews", "--full"]);
}

#[test]
fn a_file_cannot_control_a_running_cycle() {
    let rig = Rig::new();
    rig.model.script([Step::shell("touch started; until [ -e go ]; do sleep 0.1; done")]);
    let running = rig.start(&[]);
    rig.await_file("repo/started");
    let trace = rig.json(&["show"])["trace_id"].take();
    let cancel = json!({"id": "1".repeat(32), "at": at(0), "kind": "control.cancel", "trace_id": trace, "data": {"by": "a file"}});
    like(&rig.import("a.jsonl", &[cancel]), json!({"files": {"spine": 1}, "new_events": 0}));
    rig.write("repo/go", "");
    assert_eq!(running.finish().receipt()["status"], "completed");
}

#[test]
fn counts_may_be_saved_as_floats_or_text_and_a_lone_broken_request_is_located() {
    let rig = Rig::new();
    let usage = json!({"input_tokens": 12.0, "output_tokens": "3"});
    rig.import("a.jsonl", &[with(assistant("s", 1, 1, 0), "message/usage", usage.clone())]);
    rig.import(
        "b.jsonl",
        &[codex(1, "event_msg", json!({"type": "token_count", "info": {"total_token_usage": usage}}))],
    );
    assert_eq!(rig.counts(), [2, 24, 6]);
    rig.write("repo/c.json", "{\n  \"resourceSpans\": [\n    {},\n  ]\n}\n");
    has(&rig.spine(&["import", "c.json"]).stderr, &["c.json:4", "trailing comma"]);
}
