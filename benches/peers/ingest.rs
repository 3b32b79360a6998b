//! Spans of 1 KB in batches of 500, from the first request until all can be queried, beside Phoenix.

use std::{path::Path, thread, time::Duration};

use rusqlite::{Connection, OpenFlags};
use spine_test_support::{corpus::Dice, timing::seconds};

use crate::{Table, pages, programs, server::Server};

pub const BATCH: usize = 500;

/// A protobuf field that holds bytes or a message.
pub fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let (mut encoded, mut length) = (vec![number << 3 | 2], bytes.len());
    while length >= 0x80 {
        encoded.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&encoded, &[length as u8][..], bytes].concat()
}

/// Traces of ten spans, every other one a model call. `clock` is in nanoseconds.
pub fn batch(dice: &mut Dice, clock: &mut u64) -> Vec<u8> {
    let pair = |key: &str, value: Vec<u8>| [field(1, key.as_bytes()), field(2, &value)].concat();
    let text = |key: &str, text: &str| field(9, &pair(key, field(1, text.as_bytes())));
    let count = |key: &str, count: u64| field(9, &pair(key, vec![3 << 3, (count % 128) as u8]));
    let (mut spans, mut trace) = (Vec::new(), Vec::new());
    for number in 0..BATCH {
        if number % 10 == 0 {
            trace = [dice.roll(), dice.roll()].map(u64::to_be_bytes).concat();
        }
        *clock += 1_000_000;
        let times = [7, 8]
            .map(|number| [&[number << 3 | 1][..], &(*clock + u64::from(number)).to_le_bytes()].concat());
        let usage = [
            text("gen_ai.request.model", "gpt-5.5"),
            count("gen_ai.usage.input_tokens", dice.roll()),
            count("gen_ai.usage.output_tokens", 50),
        ];
        let details = if number % 2 == 0 { usage.concat() } else { text("gen_ai.tool.name", &dice.text(80)) };
        let words = [text("input.value", &dice.text(500)), text("output.value", &dice.text(320))].concat();
        let span = [
            field(1, &trace),
            field(2, &dice.roll().to_be_bytes()),
            field(5, b"step"),
            times.concat(),
            details,
            words,
        ];
        spans.extend(field(2, &span.concat()));
    }
    field(1, &[field(1, &field(1, &pair("service.name", field(1, b"bench")))), field(2, &spans)].concat())
}

struct Figures {
    /// For each span.
    micros: f64,
    start_ms: f64,
    idle_megabytes: f64,
    acknowledged: usize,
    lost: usize,
}

/// Times `spans` into an empty store, starts the server again on them, and kills it after 10,000 times `size` more.
/// `settle` is given the time to do what was left for later.
fn trial(
    (spans, size): (usize, usize),
    mut start: impl FnMut() -> Server,
    settle: impl Fn(&Server),
    (database, count): (&Path, &str),
) -> Figures {
    let stored = || {
        let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
        connection.query_row(count, [], |row| row.get::<_, u32>(0)).unwrap() as usize
    };
    let (mut dice, mut clock) = (Dice::default(), 1_790_000_000_000_000_000);
    let mut bodies = |spans: usize| Vec::from_iter((0..spans / BATCH).map(|_| batch(&mut dice, &mut clock)));
    let send = |server: &Server, body: &[u8]| {
        let request = server.post("/v1/traces").header("content-type", "application/x-protobuf");
        let reply = request.body(body.to_vec()).send().unwrap();
        // Phoenix answers so while its queue is full.
        reply.status() != 503 && reply.error_for_status().map(|_| true).unwrap()
    };
    let (server, timed) = (start(), bodies(spans));
    let (time, ()) = seconds(|| {
        for body in timed {
            while !send(&server, &body) {
                thread::sleep(Duration::from_secs(1));
            }
        }
        while stored() < spans {
            thread::sleep(Duration::from_millis(100));
        }
    });
    settle(&server);
    drop(server);

    let server = start();
    let (start_ms, idle_megabytes) = (server.start_ms, server.idle_megabytes());
    let acknowledged = BATCH * bodies(10_000 * size).iter().take_while(|body| send(&server, body)).count();
    drop(server);
    let lost = spans + acknowledged - stored();
    Figures { micros: 1e6 * time / spans as f64, start_ms, idle_megabytes, acknowledged, lost }
}

pub fn measure(table: &Table, home: &Path) {
    let size = table.size;
    let index = |server: &Server| pages::INDEXES.iter().for_each(|(_, path)| drop(server.text(path)));
    let store = (&*home.join("spine/timeline.db"), "SELECT count(*) FROM events WHERE kind = 'otel.span'");
    let ours = trial((100_000 * size, size), || Server::spine(home), index, store);

    let mut serve = programs::command(programs::folder("phoenix").join("bin/python"), home);
    serve.args(["-m", "phoenix.server.main", "serve"]);
    serve.env("PHOENIX_WORKING_DIR", home).env("PHOENIX_HOST", "127.0.0.1");
    let store = (&*home.join("phoenix.db"), "SELECT count(*) FROM spans");
    let theirs = trial((3000 * size, size), || Server::start(&mut serve, 6006), |_| {}, store);

    table.compare(
        "An OTLP span, until it can be queried",
        "µs",
        ours.micros,
        ("Phoenix", theirs.micros),
        1.0 / 150.0,
    );
    let work =
        format!("Spans lost to `kill -9`, of {} and {} acknowledged", ours.acknowledged, theirs.acknowledged);
    table.compare(&work, "spans", ours.lost as f64, ("Phoenix", theirs.lost as f64), 0.0);
    table.compare("Server start", "ms", ours.start_ms, ("Phoenix", theirs.start_ms), 0.01);
    table.compare("Idle memory", "MB", ours.idle_megabytes, ("Phoenix", theirs.idle_megabytes), 1.0 / 15.0);
}
