//! The server under a cap of 512 MB: many senders of the largest bodies, and many viewers during a burst.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use rusqlite::Connection;
use serde_json::json;
use spine_test_support::{
    corpus::Dice,
    served::gzip,
    timing::{percentile, seconds},
};

use crate::{Table, history, ingest, pages, server::Server, table::figure};

const CAP: u64 = 512_000_000;
const SENDERS: usize = 32;
const MAX_BODY_BYTES: usize = 32 << 20;
const VIEWERS: usize = 100;
const BURST_SPANS: usize = 40_000;

struct Body {
    bytes: Vec<u8>,
    spans: usize,
    content_type: &'static str,
    encoding: &'static str,
}

/// JSON near the limits on bytes and values, the same compressed, protobuf near the limit, or one huge span.
fn largest(sender: usize, dice: &mut Dice) -> Body {
    let json = |spans: usize, attributes: usize, text: String| {
        let attributes = json!(Vec::from_iter(
            (0..attributes).map(|key| json!({"key": format!("k{key}"), "value": {"stringValue": text}}))
        ))
        .to_string();
        let span = |number| {
            format!(
                r#"{{"traceId":"{:032x}","spanId":"{number:016x}","name":"step","attributes":{attributes}}}"#,
                sender + 1
            )
        };
        let bytes = format!(
            r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{}]}}]}}]}}"#,
            Vec::from_iter((1..=spans).map(span)).join(",")
        );
        Body { bytes: bytes.into_bytes(), spans, content_type: "application/json", encoding: "identity" }
    };
    match sender % 4 {
        0 => json(50_000, 8, "x".repeat(28)),
        1 => {
            let plain = json(100_000, 3, "x".repeat(28));
            Body { bytes: gzip(&plain.bytes), encoding: "gzip", ..plain }
        }
        2 => json(1, 1, "word ".repeat((MAX_BODY_BYTES - 1000) / 5)),
        _ => {
            let mut body = Body {
                bytes: Vec::new(),
                spans: 0,
                content_type: "application/x-protobuf",
                encoding: "identity",
            };
            let mut clock = 1_790_000_000_000_000_000;
            while body.bytes.len() < MAX_BODY_BYTES - 600_000 {
                body.bytes.extend(ingest::batch(dice, &mut clock));
                body.spans += ingest::BATCH;
            }
            body
        }
    }
}

pub fn senders(table: &Table, home: &Path) {
    if table.size > 1 {
        return;
    }
    let (server, mut dice) = (Server::capped(home, CAP), Dice::default());
    let bodies = Vec::from_iter((0..SENDERS).map(|sender| largest(sender, &mut dice)));
    let send = |body: &Body| loop {
        let request = server
            .post("/v1/traces")
            .header("content-type", body.content_type)
            .header("content-encoding", body.encoding);
        match request.body(body.bytes.clone()).send().map(|reply| reply.status().as_u16()) {
            Ok(200) => break,
            // A refusal can come as a reset, while the body is still being sent.
            Ok(503) | Err(_) => drop(server.text("/healthz")),
            Ok(status) => panic!("a legal body got {status}"),
        }
        thread::sleep(Duration::from_secs(1));
    };
    let (time, ()) = seconds(|| {
        thread::scope(|scope| {
            for body in &bodies {
                scope.spawn(|| send(body));
            }
        })
    });
    let peak = server.peak_megabytes();
    drop(server);
    let count = "SELECT count(*) FROM events WHERE kind = 'otel.span'";
    let stored: u32 = Connection::open(home.join("spine/timeline.db"))
        .unwrap()
        .query_row(count, [], |row| row.get(0))
        .unwrap();
    assert_eq!(stored as usize, bodies.iter().map(|body| body.spans).sum::<usize>());
    table.within(
        &format!("{SENDERS} senders of the largest bodies: peak memory"),
        "MB",
        peak,
        CAP as f64 / 1e6,
    );
    table.note(
        "The same: acknowledged spans left after `kill -9`",
        &format!("all {stored}, in {} s", figure(time)),
    );
}

/// Each viewer has a filter of its own. One event for each is sent in the middle of the burst, and one at its end.
pub fn burst(table: &Table, home: &Path) {
    history::write(home, 500);
    let (server, mut dice, mut clock) =
        (Server::capped(home, CAP), Dice::default(), 1_790_000_000_000_000_000);
    for (_, path) in pages::INDEXES {
        server.text(path);
    }
    let batches = Vec::from_iter(
        (0..BURST_SPANS * table.size / ingest::BATCH).map(|_| ingest::batch(&mut dice, &mut clock)),
    );
    let (ready, done) = (Barrier::new(VIEWERS + 1), AtomicBool::new(false));
    let view = |viewer: usize| {
        let lines =
            BufReader::new(server.get(&format!("/live?view=timeline&agent=viewer-{viewer}")).send().unwrap())
                .lines();
        ready.wait();
        // A viewer that is late gets both events in one message.
        let rows =
            lines.map(Result::unwrap).flat_map(|line| vec![Instant::now(); line.matches("data-seq").count()]);
        Vec::from_iter(rows.take(2))
    };
    let browse = || {
        let paths = ["/", "/timeline", "/timeline?agent=agent-3", "/spend", "/fleet"].into_iter().cycle();
        let load = |path| {
            thread::sleep(Duration::from_millis(50));
            1e3 * seconds(|| server.text(path)).0
        };
        Vec::from_iter(paths.take_while(|_| !done.load(Ordering::Relaxed)).map(load))
    };
    let (delays, page_times) = thread::scope(|scope| {
        let viewers = Vec::from_iter((0..VIEWERS).map(|viewer| scope.spawn(move || view(viewer))));
        ready.wait();
        let browser = scope.spawn(browse);
        let marks = Vec::from_iter(
            (0..VIEWERS)
                .map(|viewer| json!({"kind": "deploy", "data": {"agent": format!("viewer-{viewer}")}})),
        );
        let half = |batches: &[Vec<u8>]| {
            for batch in batches {
                let request = server.post("/v1/traces").header("content-type", "application/x-protobuf");
                request.body(batch.clone()).send().unwrap().error_for_status().unwrap();
            }
            let sent = Instant::now();
            server
                .post("/api/v1/events")
                .body(json!(marks).to_string())
                .send()
                .unwrap()
                .error_for_status()
                .unwrap();
            sent
        };
        let sent = Vec::from_iter(batches.chunks(batches.len() / 2).map(half));
        let heard = viewers.into_iter().flat_map(|viewer| viewer.join().unwrap().into_iter().zip(&sent));
        let delays = Vec::from_iter(heard.map(|(at, sent)| (at - *sent).as_secs_f64() * 1e3));
        done.store(true, Ordering::Relaxed);
        (delays, browser.join().unwrap())
    });
    assert_eq!(delays.len(), 2 * VIEWERS);
    table.within(
        &format!("In a burst, an event to {VIEWERS} filtered viewers, slowest"),
        "ms",
        delays.into_iter().fold(0.0, f64::max),
        1000.0,
    );
    table.within("In that burst, a page, p99", "ms", percentile(page_times, 99), 300.0);
}
