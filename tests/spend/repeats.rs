//! Logs and traces that repeat, interleave or join their calls.

use serde_json::{Value, json};
use spine_test_support::{
    Rig,
    records::{assistant, codex, lines, operation, rollout, span, traces},
};

/// A rollout with these pairs of a running total and the last call's input.
fn counted(meta: Value, start: u32, counts: &[(u64, u64)]) -> Vec<Value> {
    let mut records = rollout(meta, start, &[]);
    for (second, (total, last)) in (start + 1..).zip(counts) {
        let info =
            json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}});
        records.push(codex(second, "event_msg", json!({"type": "token_count", "info": info})));
    }
    records
}

/// The calls and their input, which must be the same in both orders, and from the files joined into one.
fn count(files: &[Vec<Value>]) -> [u64; 2] {
    let backwards = Vec::from_iter(files.iter().rev().cloned());
    let counts =
        [files.to_vec(), backwards.clone(), vec![files.concat()], vec![backwards.concat()]].map(|files| {
            let rig = Rig::mock();
            for (number, file) in files.iter().enumerate() {
                rig.import(&format!("{number}.jsonl"), file);
            }
            rig.counts()
        });
    assert_eq!(counts, [counts[0]; 4]);
    [counts[0][0], counts[0][1]]
}

#[test]
fn running_totals_that_take_turns_are_kept_apart() {
    let counts = [
        (900, 900),
        (20, 20),
        (900, 900),
        (1850, 950),
        (50, 30),
        (7, 7),
        (2850, 1000),
        (90, 40),
        (2850, 1000),
    ];
    assert_eq!(count(&[counted(json!({"id": "t"}), 0, &counts)]), [7, 2947]);
}

#[test]
fn a_lost_line_of_the_only_total_is_still_counted() {
    assert_eq!(count(&[counted(json!({"id": "t"}), 0, &[(100, 100), (600, 300)])]), [2, 600]);
}

#[test]
fn a_second_file_of_a_thread_adds_only_its_own_calls() {
    let file = |start, counts: &[_]| counted(json!({"id": "t"}), start, counts);
    assert_eq!(count(&[file(0, &[(100, 100), (300, 200)]), file(60, &[(700, 400), (1200, 500)])]), [4, 1200]);
}

#[test]
fn forks_of_a_lost_parent_share_its_calls() {
    let fork = |id: &str, start, own: u64| {
        rollout(json!({"id": id, "forked_from_id": "parent"}), start, &[100, 300, 300 + own])
    };
    assert_eq!(count(&[fork("a", 20, 7), fork("b", 40, 9)]), [4, 316]);
    // Once the parent is known, what it does not have is the forks' own, even with equal counts.
    assert_eq!(
        count(&[fork("a", 20, 7), fork("b", 40, 7), rollout(json!({"id": "parent"}), 0, &[100, 300])]),
        [4, 314]
    );
}

#[test]
fn joined_logs_count_as_their_parts_do() {
    let thread = |id: &str| rollout(json!({"id": id}), 0, &[100, 300]);
    assert_eq!(
        count(&[thread("a"), vec![assistant("s", 1, 1, 5)], thread("b"), vec![assistant("t", 2, 2, 5)]]),
        [6, 620]
    );
}

#[test]
fn a_call_that_two_layers_report_counts_once_and_twins_in_two_branches_twice() {
    let (call, plain) = (|| operation("chat", 500), || json!({}));
    let wrapped = [
        span(1, 0, (0, 9), call()),
        span(2, 1, (1, 8), plain()),
        span(3, 2, (1, 8), plain()),
        span(4, 3, (2, 7), call()),
    ];
    assert_eq!(count(&[vec![traces(&wrapped)]]), [1, 500]);
    assert_eq!(count(&wrapped.map(|span| vec![traces(&[span])])), [1, 500]);
    let branches = [
        span(1, 0, (0, 9), plain()),
        span(2, 1, (0, 9), plain()),
        span(3, 1, (0, 9), plain()),
        span(4, 2, (1, 8), call()),
        span(5, 3, (2, 7), call()),
    ];
    assert_eq!(count(&[vec![traces(&branches)]]), [2, 1000]);
}

#[test]
fn a_file_of_nothing_but_errors_fails_every_import() {
    let rig = Rig::mock();
    let timeless = json!({"type": "assistant", "sessionId": "s", "message": {"content": "hello"}});
    rig.write("repo/a.jsonl", &lines(&[json!({"type": "queue-operation", "sessionId": "s"}), timeless]));
    for _ in 0..2 {
        let stderr = rig.spine(&["import", "a.jsonl"]).exits(1).stderr;
        spine_test_support::has(
            &stderr,
            &["a.jsonl:2: skipped: it has no `timestamp`", "nothing but errors"],
        );
    }
}
