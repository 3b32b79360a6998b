//! Spans of 1 KB in batches of 500, from the first request until all can be queried, beside Phoenix.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use reqwest::blocking::Client;
use rusqlite::{Connection, OpenFlags};

use crate::{SPINE, command, compare, corpus::Dice, peers, seconds};

const BATCH: u64 = 500;
/// Spine is measured on a timeline that already has this many spans.
const FILL: u64 = 1_000_000;
const TOKEN: &str = "a-token-for-benchmarks";

/// A protobuf field that holds bytes or a message.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let (mut encoded, mut length) = (vec![number << 3 | 2], bytes.len());
    while length >= 0x80 {
        encoded.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&encoded, &[length as u8][..], bytes].concat()
}

/// Traces of ten spans, every other one a model call. `clock` is in nanoseconds.
fn batch(dice: &mut Dice, clock: &mut u64) -> Vec<u8> {
    let pair = |key: &str, value: Vec<u8>| [field(1, key.as_bytes()), field(2, &value)].concat();
    let text = |key: &str, text: &str| field(9, &pair(key, field(1, text.as_bytes())));
    let count = |key: &str, count: u64| field(9, &pair(key, vec![3 << 3, (count % 128) as u8]));
    let (mut spans, mut trace) = (Vec::new(), Vec::new());
    for number in 0..BATCH {
        if number % 10 == 0 {
            trace = [dice.next(), dice.next()].map(u64::to_be_bytes).concat();
        }
        *clock += 1_000_000;
        let times = [7, 8]
            .map(|number| [&[number << 3 | 1][..], &(*clock + u64::from(number)).to_le_bytes()].concat());
        let usage = [
            text("gen_ai.request.model", "gpt-5.5"),
            count("gen_ai.usage.input_tokens", dice.next()),
            count("gen_ai.usage.output_tokens", 50),
        ];
        let details = if number % 2 == 0 { usage.concat() } else { text("gen_ai.tool.name", &dice.text(80)) };
        let words = [text("input.value", &dice.text(500)), text("output.value", &dice.text(320))].concat();
        let span = [
            field(1, &trace),
            field(2, &dice.next().to_be_bytes()),
            field(5, b"step"),
            times.concat(),
            details,
            words,
        ];
        spans.extend(field(2, &span.concat()));
    }
    field(1, &[field(1, &field(1, &pair("service.name", field(1, b"bench")))), field(2, &spans)].concat())
}

struct Server {
    child: Child,
    url: String,
    /// Its database, and the query that counts its spans.
    store: (std::path::PathBuf, &'static str),
    client: Client,
    start_ms: f64,
}

impl Server {
    fn start(command: &mut Command, port: u16, store: (std::path::PathBuf, &'static str)) -> Self {
        let (client, url) =
            (Client::builder().no_proxy().timeout(None).build().unwrap(), format!("http://127.0.0.1:{port}"));
        let started = Instant::now();
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { child, url, store, client, start_ms: 0.0 };
        while !server
            .client
            .get(format!("{}/healthz", server.url))
            .send()
            .is_ok_and(|reply| reply.status().is_success())
        {
            assert!(server.child.try_wait().unwrap().is_none(), "{command:?} ended");
            thread::sleep(started.elapsed() / 20);
        }
        server.start_ms = started.elapsed().as_secs_f64() * 1e3;
        server
    }

    fn idle_megabytes(&self) -> f64 {
        thread::sleep(Duration::from_secs(5));
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let resident = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
        resident.unwrap() * 1024.0 / 1e6
    }

    fn send(&self, body: Vec<u8>) {
        let request = self.client.post(format!("{}/v1/traces", self.url)).bearer_auth(TOKEN);
        request
            .header("content-type", "application/x-protobuf")
            .body(body)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    fn stored(&self) -> u64 {
        let connection =
            Connection::open_with_flags(&self.store.0, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
        connection.query_row(self.store.1, [], |row| row.get(0)).map(i64::unsigned_abs).unwrap()
    }

    /// Microseconds a span, from one sender.
    fn ingest(&self, spans: u64, next: &mut impl FnMut() -> Vec<u8>) -> f64 {
        let (bodies, before): (Vec<_>, _) = ((0..spans / BATCH).map(|_| next()).collect(), self.stored());
        let (time, ()) = seconds(|| {
            bodies.into_iter().for_each(|body| self.send(body));
            while self.stored() < before + spans {
                thread::sleep(Duration::from_millis(100));
            }
        });
        1e6 * time / spans as f64
    }

    /// How many of 10,000 acknowledged spans are there after `kill -9`.
    fn survivors(mut self, next: &mut impl FnMut() -> Vec<u8>) -> u64 {
        let before = self.stored();
        (0..10_000 / BATCH).for_each(|_| self.send(next()));
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
        self.stored() - before
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

pub fn measure(scratch: &Path) {
    let (mut dice, mut clock, home) = (Dice::new(), 1_790_000_000_000_000_000, scratch.join("servers"));
    let next = &mut || batch(&mut dice, &mut clock);
    let store = (home.join("spine/timeline.db"), "SELECT count(*) FROM events WHERE kind = 'otel.span'");
    let spine = Server::start(command(SPINE, &home).arg("serve").env("SPINE_TOKEN", TOKEN), 7420, store);
    let (start, idle) = (spine.start_ms, spine.idle_megabytes());
    let empty = spine.ingest(100_000, next);
    (spine.stored() / BATCH..FILL / BATCH).for_each(|_| spine.send(next()));
    let (full, kept) = (spine.ingest(100_000, next), spine.survivors(next));

    let mut serve = command(peers::folder("phoenix").join("bin/python"), &home);
    serve
        .args(["-m", "phoenix.server.main", "serve"])
        .env("PHOENIX_WORKING_DIR", &home)
        .env("PHOENIX_HOST", "127.0.0.1");
    let phoenix = Server::start(&mut serve, 6006, (home.join("phoenix.db"), "SELECT count(*) FROM spans"));
    compare("Server start", "ms", start, ("Phoenix", phoenix.start_ms), 100.0);
    compare("Idle memory", "MB", idle, ("Phoenix", phoenix.idle_megabytes()), 15.0);
    let theirs = phoenix.ingest(3000, next);
    compare("A span, on an empty timeline", "µs", empty, ("Phoenix", theirs), 150.0);
    compare("A span, after a million", "µs", full, ("Phoenix, empty", theirs), 150.0);
    println!("Spans a second: {:.0}, then {:.0}; Phoenix: {:.0}", 1e6 / empty, 1e6 / full, 1e6 / theirs);
    println!("Of 10,000 acknowledged spans, kill -9 leaves {kept}; Phoenix: {}", phoenix.survivors(next));
}
