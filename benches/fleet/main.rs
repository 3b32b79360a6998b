//! What one PostgreSQL primary takes, and how fast it answers at a million events. Run with
//! `cargo bench --bench fleet`. The server has Debian's defaults, `fsync` included, and shares this machine.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stdout)]

use std::{
    ops::Range,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use spine_core::{CycleId, EventId, Fact, Time, TraceId, kinds::trace_of_host};
use spine_test_support::{
    postgres::Cluster,
    timing::{median, percentile, seconds, verdict},
};
use spine_timeline::{Access, Query, Redactor, Timeline, now};

const EVENTS: u64 = 1_000_000;
const BATCH: usize = 500;
/// A session has this many events, and the sessions span 30 days.
const SESSION: u64 = 200;
const SPAN: i64 = 30 * 24 * 3600 * 1_000_000;

fn main() {
    let (cluster, home) = (Cluster::start(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let (url, home, start) = (cluster.url(), home.path(), now().micros() - SPAN);
    let timeline = open(home, &url);
    let fill = |numbers: Range<u64>| {
        let facts: Vec<Fact> = numbers.map(|n| event(n, start)).collect();
        let batches: Vec<Vec<Fact>> = facts.chunks(BATCH).map(<[Fact]>::to_vec).collect();
        timed(|| {
            batches
                .into_iter()
                .for_each(|batch| assert!(timeline.append(batch).unwrap().iter().all(Option::is_some)))
        })
    };
    let syncs = || {
        cluster.as_superuser("SELECT pg_sleep(1.1); SELECT wal_sync FROM pg_stat_wal").parse::<u64>().unwrap()
    };
    let (synced, times) =
        (syncs(), Vec::from_iter((0..10).map(|tenth| fill(tenth * EVENTS / 10..(tenth + 1) * EVENTS / 10))));
    let (whole, last) = (EVENTS as f64 / times.iter().sum::<f64>(), EVENTS as f64 / 10.0 / times[9]);
    println!(
        "appends in batches of {BATCH}: {whole:.0}/s, and {last:.0}/s for the last tenth (target 15000: {})",
        verdict(whole.min(last) >= 15_000.0)
    );
    let size = cluster.sql(&url, "SELECT pg_total_relation_size('spine.events') / 1000000").unwrap();
    println!(
        "  {} syncs of the log for {} commits; {size} MB with indexes",
        syncs() - synced,
        EVENTS / BATCH as u64
    );

    let spine = |args: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spine"));
        command
            .env_clear()
            .env("HOME", home)
            .env("SPINE_HOME", home)
            .env("SPINE_DATABASE_URL", &url)
            .env("TZ", "UTC");
        let (started, output) =
            (Instant::now(), command.args(args).arg("--json").current_dir(home).output().unwrap());
        assert!(output.status.success(), "{output:?}");
        (started.elapsed().as_secs_f64(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let (first, report) = spine(&["cost"]);
    assert_eq!(report["total"]["usage"]["calls"], EVENTS / 4);
    println!("a machine's first cost report, which counts everything: {first:.1} s");
    let settled = median((0..21).map(|_| spine(&["cost"]).0));
    let busy = median((0..11).map(|round| {
        fill(EVENTS + round * 1000..EVENTS + (round + 1) * 1000);
        spine(&["cost"]).0
    }));
    for (what, time) in [("cost report", settled), ("  after 1,000 new events", busy)] {
        println!("{what}: {:.0} ms (target 100: {})", time * 1e3, verdict(time < 0.1));
    }
    println!(
        "the latest 20 receipts: {:.0} ms",
        1e3 * median((0..11).map(|_| spine(&["list", "-n", "20"]).0))
    );

    as_workers(&timeline, home, start);
    following(&timeline, &open(home, &url), start);
    println!("verify: {:.1} s", spine(&["db", "verify"]).0);
    println!("backup to a folder: {:.1} s", spine(&["db", "backup", "saved"]).0);
}

fn open(home: &Path, url: &str) -> Timeline {
    Timeline::open_with(home, &Access::default().to_database(Some(url)), Redactor::default()).unwrap()
}

/// A model call, a message, a tool call and its output, in turn.
fn event(n: u64, start: i64) -> Fact {
    let (session, at) =
        (format!("session-{}", n / SESSION), Time::from_micros(start + n as i64 * (SPAN / EVENTS as i64)));
    let words = |count: u64| {
        Vec::from_iter(
            (0..count).map(|word| format!("{:x}", (n + word).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40)),
        )
        .join(" ")
    };
    let (kind, data) = match n % 4 {
        0 => {
            let usage = json!({"input": 100 + n % 900, "cache_read": 30_000, "output": 200 + n % 300});
            let model = ["gpt-5.5", "claude-sonnet-4-5"][(n / SESSION % 2) as usize];
            (
                "llm.reported",
                json!({"source": "log", "model": model, "usage": usage, "session_id": session, "message_id": format!("msg_{n:024}")}),
            )
        }
        _ if n % SESSION == 1 => {
            let host = format!("host-{}", n / SESSION % 10);
            (
                "session.imported",
                json!({"driver": "codex", "session_id": session, "host": host, "requested_by": "bench"}),
            )
        }
        1 => ("message.received", json!({"text": words(50)})),
        2 => (
            "tool.started",
            json!({"tool_use_id": format!("call_{n}"), "name": "shell", "summary": words(8), "input": {"cmd": words(16)}}),
        ),
        _ => (
            "tool.completed",
            json!({"tool_use_id": format!("call_{}", n - 1), "status": "ok", "exit_code": 0, "output": words(170)}),
        ),
    };
    let cycle = CycleId::of_session(&session);
    Fact {
        id: EventId::derive(at, &[&n.to_be_bytes()]),
        at,
        kind: kind.to_owned(),
        trace_id: Some(cycle.trace()),
        span_id: Some(cycle.root_span()),
        parent_id: None,
        data: data.as_object().unwrap().clone(),
    }
}

/// What runners do: small commits under the row-level policy, and looking for control events.
fn as_workers(owner: &Timeline, home: &Path, start: i64) {
    const COMMITS: u64 = 500;
    let join = |worker: u64| {
        let host = format!("host-{worker}");
        let timeline = open(home, &owner.shared().unwrap().grant(&host, &[]).unwrap().1);
        let mut trace = TraceId([worker as u8; 16]);
        trace.0[6..9].copy_from_slice(&trace_of_host(&host).0[6..9]);
        let data = json!({"host": host}).as_object().unwrap().clone();
        let queued = Fact {
            kind: "cycle.queued".into(),
            trace_id: Some(trace),
            data,
            ..event(2 * EVENTS + worker, start)
        };
        assert!(timeline.claim(queued).unwrap());
        (worker, timeline, trace)
    };
    let workers: Vec<_> = (0..8).map(join).collect();
    let together = |work: &(dyn Fn(&Timeline, TraceId, u64) + Sync)| {
        let each = |(worker, timeline, trace): &(u64, Timeline, TraceId)| {
            (0..COMMITS).for_each(|n| work(timeline, *trace, worker * COMMITS + n))
        };
        let time = timed(|| {
            thread::scope(|scope| workers.iter().for_each(|worker| drop(scope.spawn(|| each(worker)))))
        });
        (8 * COMMITS) as f64 / time
    };
    let commits = together(&|timeline, trace, n| {
        let own = |n| Fact { trace_id: Some(trace), ..event(3 * EVENTS + n, start) };
        assert!(
            timeline
                .append([4 * n, 4 * n + 2, 4 * n + 3].map(own).into())
                .unwrap()
                .iter()
                .all(Option::is_some)
        );
    });
    println!("8 worker roles, 3 events a commit: {commits:.0} commits/s");
    let looks = together(&|timeline, trace, _| {
        let control = Query::cycle(trace.into()).kinds(&[
            "control.approval",
            "control.cancel",
            "control.steer",
            "control.delegate",
        ]);
        assert_eq!(timeline.follow(control).next_page(Duration::ZERO).unwrap(), []);
    });
    println!("8 worker roles, looking for control events: {looks:.0} looks/s");
}

fn following(writer: &Timeline, reader: &Timeline, start: i64) {
    const ROUNDS: usize = 200;
    let mut follower = reader.follow(Query { after: reader.head().unwrap(), ..Query::default() });
    let mut delays = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            for n in 0..ROUNDS as u64 {
                thread::sleep(Duration::from_millis(10));
                writer.claim(Fact { at: now(), ..event(4 * EVENTS + 4 * n + 2, start) }).unwrap();
            }
        });
        while delays.len() < ROUNDS {
            let page = follower.next_page(Duration::from_secs(5)).unwrap();
            delays.extend(page.iter().map(|event| now().since(event.at).as_secs_f64() * 1e3));
        }
    });

    println!(
        "append to follower: median {:.1} ms, p99 {:.1} ms",
        median(delays.clone()),
        percentile(delays, 99)
    );
}

fn timed(work: impl FnOnce()) -> f64 {
    seconds(work).0
}
