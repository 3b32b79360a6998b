//! Any order, repetition or splitting of the same inputs gives the same answers.

use std::{fs, path::Path, sync::atomic::AtomicBool};

use jiff::tz::TimeZone;
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};
use spine_core::{CycleId, Spend};
use spine_ingest::{
    Origin,
    import::{ImportPath, Importer},
};
use spine_ledger::{
    Ledger, PricingConfig,
    report::{Grouping, Question, Row},
};
use spine_test_support::records::{
    assistant, at, codex, lines, log, operation, rollout, span, traces, user, with,
};
use spine_timeline::{Redactor, Timeline};

/// A dispatched cycle on Codex's thread `ran`, as an export. Its second call has no key, as after a resume.
fn dispatched() -> Vec<Value> {
    let cycle: CycleId = "01KFRJ9ZQ0ABCDEFGHJKMNPQRS".parse().unwrap();
    let call = |id: Value| json!({"source": "wire", "model": "gpt-5.5", "usage": {"input": 1000}, "session_id": "ran", "turn_id": "turn", "response_id": id});
    let events = [
        (100, "cycle.queued", json!({"agent": "builder"})),
        (101, "turn.started", json!({"session_id": "ran", "turn_id": "turn"})),
        (102, "llm.reported", call(json!("resp_000000000000000000001"))),
        (103, "llm.reported", call(Value::Null)),
        (110, "cycle.finished", json!({"status": "failed"})),
    ];
    let event = |(second, kind, data): (u32, &str, Value)| json!({"id": cycle.event_id(kind, &second.to_string()), "at": at(second), "kind": kind, "trace_id": cycle.trace(), "data": data});
    events.map(event).into()
}

fn files() -> Vec<Vec<Value>> {
    // The log has a third call, which the runner died too soon to see.
    let mut ran = rollout(json!({"id": "ran"}), 101, &[1000, 2000, 3000]);
    ran.insert(
        2,
        codex(
            102,
            "token_usage_record",
            json!({"response_id": "resp_000000000000000000001", "usage": {"input_tokens": 1000}}),
        ),
    );
    let exported = |second| {
        log(
            second,
            json!({"event.name": "codex.sse_event", "conversation.id": "ran", "model": "gpt-5.5", "input_token_count": "1000"}),
        )
    };
    let claude = json!({"event.name": "api_request", "session.id": "s", "request_id": format!("req_{:024}", 1), "input_tokens": 10, "output_tokens": 159});
    let spans = [
        span(1, 0, (0, 9), operation("invoke_agent", 70)),
        span(2, 1, (1, 8), json!({})),
        span(3, 2, (2, 3), operation("chat", 35)),
        span(4, 2, (4, 5), operation("chat", 35)),
    ];
    vec![
        vec![
            user("s", 0, json!("go")),
            assistant("s", 1, 1, 9),
            assistant("s", 2, 1, 9),
            assistant("s", 3, 1, 159),
            assistant("s", 4, 2, 1),
        ],
        vec![with(assistant("s", 5, 3, 1), "agentId", json!("helper"))],
        vec![assistant("resumed", 3, 1, 159), assistant("resumed", 50, 4, 1)],
        vec![log(3, claude)],
        rollout(json!({"id": "parent"}), 0, &[100, 100, 200]),
        rollout(json!({"id": "a", "forked_from_id": "parent"}), 20, &[100, 200, 300]),
        rollout(json!({"id": "b", "forked_from_id": "parent"}), 20, &[100, 200, 300]),
        dispatched(),
        ran,
        vec![exported(102), exported(103)],
        spans.map(|span| traces(&[span])).into(),
    ]
}

/// Each step writes the first lines of a file, under a name that may be new, and imports it.
fn answers(steps: impl Iterator<Item = (String, String)>) -> (Vec<Row>, Spend, Vec<CycleId>) {
    let folder = tempfile::tempdir().unwrap();
    let timeline = Timeline::open(folder.path(), Redactor::default()).unwrap();
    let ledger = Ledger::new(folder.path(), PricingConfig::default());
    let origin = Origin { host: "here".to_owned(), requested_by: "me".to_owned() };
    let importer = Importer {
        relay: None,
        timeline: &timeline,
        ledger: &ledger,
        is_under_way: &|_| false,
        origin,
        interrupted: &AtomicBool::new(false),
    };
    for (name, text) in steps {
        let path = folder.path().join(Path::new(&name));
        fs::write(&path, text).unwrap();
        assert_eq!(
            importer.import(&[ImportPath { path, is_log_folder: false }], |_, _| ()).unwrap().problem_count,
            0
        );
    }
    let by = vec![Grouping::Cycle, Grouping::Model, Grouping::Agent, Grouping::Day];
    let question = Question { by, since: None, until: None, zone: TimeZone::UTC, now: spine_timeline::now() };
    let answer = ledger.report(&timeline, &question).unwrap();
    (answer.rows, answer.total, ledger.listed(&timeline, None).unwrap())
}

fn whole(order: &[usize]) -> impl Iterator<Item = (String, String)> {
    let files = files();
    order.iter().map(move |&file| (format!("{file}-0"), lines(&files[file])))
}

#[test]
fn the_inputs_have_known_totals() {
    let (rows, total, listed) = answers(whole(&Vec::from_iter(0..files().len())));
    assert_eq!(
        (total.usage.calls, total.usage.tokens.input, total.usage.tokens.output),
        (13, 40 + 400 + 3000 + 70, 162)
    );
    assert_eq!((rows[0].key[2].1.as_deref(), rows[0].spend.usage.calls), (Some("builder"), 3));
    assert_eq!(listed.len(), 6);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_order_repetition_or_splitting_gives_the_same_answers(
        pieces in vec((any::<Index>(), any::<Index>(), 0..2), 0..25),
        order in Just(Vec::from_iter(0..files().len())).prop_shuffle(),
    ) {
        let files = files();
        let pieces = pieces.iter().map(|(file, cut, copy)| {
            let text = lines(&files[file.index(files.len())]);
            (format!("{}-{copy}", file.index(files.len())), text[..cut.index(text.len() + 1)].to_owned())
        });
        prop_assert_eq!(answers(pieces.chain(whole(&order))), answers(whole(&Vec::from_iter(0..files.len()))));
    }
}
