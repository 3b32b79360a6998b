//! Files that other projects recorded, and their totals. `SPINE_SAMPLES` names their folder.

use std::{env, path::PathBuf};

use serde_json::json;
use spine_test_support::{Rig, like, skip};

#[test]
fn recorded_files_match_their_known_totals() {
    let Some(samples) = env::var_os("SPINE_SAMPLES").map(PathBuf::from) else {
        return skip("the recorded files need SPINE_SAMPLES");
    };
    let rig = Rig::new();
    let import = |paths: &[&str]| {
        for path in paths {
            like(
                &rig.json(&["import", samples.join(path).to_str().unwrap()]),
                json!({"problems": [], "unknown_files": []}),
            );
        }
        let (total, spans) = (rig.total(), rig.events("otel.").len());
        rig.forget();
        (
            ["input", "cache_read", "cache_write", "output"].map(|key| total["usage"][key].as_u64().unwrap()),
            total["cost_usd"].is_null(),
            spans,
        )
    };
    let totals = [
        ("claude/1-4_session-resume", [12, 17_797, 44_660, 11]),
        ("claude/2-9_token-quota-exhausted/2026-05-18-23-08-01.jsonl", [12, 0, 0, 3]),
        ("claude/2-9_token-quota-exhausted/2026-05-18-23-09-21.jsonl", [12, 0, 0, 3]),
        ("claude/5-1_token-accounting", [18, 80_309, 13_495, 18]),
        ("claude/subagent-spawn", [1233, 218_536, 83_206, 2301]),
        ("codex/1-4_session-resume", [23_922, 36_608, 0, 22]),
        ("codex/5-1_token-accounting", [24_134, 66_688, 0, 15]),
    ];
    for (path, tokens) in totals {
        assert_eq!(import(&[path]), (tokens, false, 0), "{path}");
    }
    for order in [
        ["codex-forks/parent.jsonl", "codex-forks/child.jsonl"],
        ["codex-forks/child.jsonl", "codex-forks/parent.jsonl"],
    ] {
        let (tokens, unpriced, _) = import(&order);
        assert_eq!((tokens.iter().sum::<u64>(), unpriced), (15_309_178, true));
    }
    assert_eq!(import(&["otlp"]), ([629, 0, 0, 19], false, 28));
}
