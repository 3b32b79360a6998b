//! A year of a busy fleet: cycles of 30 tool calls, twenty jobs a day, outside traces, and one very long cycle.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};
use spine_core::{CycleId, EventId, Fact, SpanId, Time, TraceId};
use spine_test_support::corpus::Dice;
use spine_timeline::{Redactor, Timeline, now};

const TOOL_CALLS: u64 = 30;
const CYCLES_A_JOB: usize = 6;
const SPANS_A_CYCLE: u64 = 15;

pub fn long_cycle() -> CycleId {
    TraceId([1; 16]).into()
}

pub fn new_id(at: Time, dice: &mut Dice) -> CycleId {
    TraceId(EventId::derive(at, &[&dice.roll().to_be_bytes()]).0).into()
}

pub fn fact(cycle: CycleId, at: Time, kind: &str, spans: (SpanId, Option<SpanId>), data: Value) -> Fact {
    let (id, data) = (
        EventId::derive(at, &[&cycle.trace().0, kind.as_bytes(), &at.micros().to_be_bytes()]),
        data.as_object().unwrap().clone(),
    );
    Fact {
        id,
        at,
        kind: kind.to_owned(),
        trace_id: Some(cycle.trace()),
        span_id: Some(spans.0),
        parent_id: spans.1,
        data,
    }
}

/// A cycle's events, the last of which is its outcome.
pub fn cycle(id: CycleId, start: Time, calls: u64, dice: &mut Dice) -> Vec<Fact> {
    let (mut facts, root, turn) =
        (Vec::new(), (id.root_span(), None), (id.span("turn", "1"), Some(id.root_span())));
    let mut add = |kind: &str, spans, data: Value| {
        facts.push(fact(id, start.plus(Duration::from_secs(facts.len() as u64)), kind, spans, data));
    };
    let (agent, host) = (format!("agent-{}", dice.roll() % 8), format!("host-{}", dice.roll() % 10));
    let model = ["gpt-5.5", "gpt-5.4", "claude-opus-4-20250514"][(dice.roll() % 3) as usize];
    let settings = json!({"sandbox": "workspace-write", "network": false, "add_dirs": [], "cwd": "/srv/app", "approvals": "deny", "model": model});
    let prompt = dice.text(200) + if dice.roll().is_multiple_of(5000) { " needle" } else { "" };
    let limits = "30m";
    add(
        "cycle.queued",
        root,
        json!({
            "agent": agent, "driver": "codex", "prompt": prompt, "settings": settings, "timeout": limits, "idle_timeout": limits,
            "checks": ["cargo test"], "host": host, "requested_by": "bench",
        }),
    );
    add("cycle.started", root, json!({"host": host, "pid": 1}));
    add("turn.started", turn, json!({"session_id": id, "turn_id": "1"}));
    for call in 0..calls {
        let (tool, usage) = (
            (id.span("tool", &call.to_string()), Some(turn.0)),
            json!({"input": dice.roll() % 9000, "output": 200}),
        );
        add(
            "llm.reported",
            turn,
            json!({"source": "wire", "model": model, "usage": usage, "session_id": id, "turn_id": "1", "response_id": format!("resp_{:x}", dice.roll())}),
        );
        add(
            "tool.started",
            tool,
            json!({"tool_use_id": call.to_string(), "name": "shell", "summary": format!("cargo {}", dice.text(40))}),
        );
        let status = if dice.roll().is_multiple_of(25) { "failed" } else { "ok" };
        add(
            "tool.completed",
            tool,
            json!({"tool_use_id": call.to_string(), "status": status, "output": dice.text(400)}),
        );
    }
    let answer = dice.text(600);
    add("message.received", turn, json!({"text": answer}));
    add("turn.completed", turn, json!({"turn_id": "1", "status": "completed"}));
    let (status, reason) =
        if dice.roll().is_multiple_of(10) { ("failed", Some("check_failed")) } else { ("completed", None) };
    add(
        "cycle.finished",
        root,
        json!({"status": status, "reason": reason, "verified": false, "usage_complete": true, "answer": answer, "started_at": start}),
    );
    facts
}

/// Makes a cycle's events those of a job's only step. The job ends as its cycle did.
fn make_job(facts: &mut Vec<Fact>, dice: &mut Dice) {
    let (start, last) = (facts[0].at, &facts[facts.len() - 1]);
    let (job, step, end, is_merged) =
        (new_id(start, dice), last.cycle(), last.at, last.data["status"] == "completed");
    facts[0].data.extend([("job".into(), json!(job)), ("role".into(), json!("implement"))]);
    let request = json!({"prompt": facts[0].data["prompt"], "agent": facts[0].data["agent"]});
    let events = [
        (
            start,
            "job.queued",
            json!({"request": request, "options": {"into": "main"}, "repository": "/srv/app", "host": "host-0"}),
        ),
        (start, "job.step", json!({"cycle": step, "role": "implement", "attempt": 0, "commands": 0})),
        (end, "job.state", json!({"status": if is_merged { "merged" } else { "failed" }, "commands": 0})),
    ];
    facts.extend(events.map(|(at, kind, data)| fact(job, at, kind, (job.root_span(), None), data)));
}

/// Makes the timeline of `home` unless it has one, with about 111 events for each cycle.
pub fn write(home: &Path, cycles: usize) -> Timeline {
    std::fs::create_dir_all(home.join("spine")).unwrap();
    let timeline = Timeline::open(&home.join("spine"), Redactor::default()).unwrap();
    if timeline.head().unwrap().0 > 0 {
        return timeline;
    }
    let (mut dice, year, mut batch) = (Dice::default(), Duration::from_secs(365 * 86_400), Vec::new());
    let first = now().minus(year);
    timeline.expect_bulk().unwrap();
    let deploy = Fact {
        trace_id: None,
        ..fact(long_cycle(), first, "deploy.finished", (SpanId([1; 8]), None), json!({}))
    };
    timeline.append([vec![deploy], cycle(long_cycle(), first, 7000, &mut dice)].concat()).unwrap();
    for number in 0..cycles {
        let start = first.plus(year.mul_f64(number as f64 / cycles as f64));
        let mut facts = cycle(new_id(start, &mut dice), start, TOOL_CALLS, &mut dice);
        if number % CYCLES_A_JOB == 0 {
            make_job(&mut facts, &mut dice);
        }
        batch.extend(facts);
        let trace = new_id(start, &mut dice);
        for span in 0..SPANS_A_CYCLE {
            let at = start.plus(Duration::from_secs(span));
            let data = json!({"name": "step", "end": at, "attributes": {"input.value": dice.text(300)}, "resource": {"service.name": "shop"}});
            batch.push(fact(trace, at, "otel.span", (trace.span("span", &span.to_string()), None), data));
        }
        if batch.len() > 10_000 || number + 1 == cycles {
            timeline.append(std::mem::take(&mut batch)).unwrap();
        }
    }
    timeline
}
