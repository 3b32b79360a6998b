//! A server that is short of files, memory or an index.

use std::{
    io::{Read, Write},
    net::TcpStream,
    thread,
};

use serde_json::{Value, json};
use spine_test_support::{
    Rig, eventually, has, like,
    served::{Served, TOKEN, answer, gzip},
    spine_program,
};

use crate::browser::Browser;

/// A server under a limit that `ulimit` takes.
fn limited(rig: &Rig, limit: &str) -> Served {
    let script = format!("ulimit {limit} && exec \"$@\"");
    Served::by(
        rig.program("sh").args(["-c", &script, "sh", &spine_program()]).env("SPINE_TOKEN", TOKEN),
        "127.0.0.1:0",
    )
}

fn connect(served: &Served) -> TcpStream {
    TcpStream::connect(served.url.trim_start_matches("http://")).unwrap()
}

#[test]
fn a_cancel_gets_past_idle_connections_and_stalled_uploads_and_senders_are_asked_to_retry() {
    let rig = Rig::mock();
    let (id, served) = (rig.detach("sleep 600", &[]), limited(&rig, "-n 256"));
    let stalled = [8 << 20; 10].map(|length| {
        let mut stream = connect(&served);
        let head = format!(
            "authorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\ncontent-length: {length}"
        );
        write!(stream, "POST /v1/traces HTTP/1.1\r\nhost: x\r\n{head}\r\n\r\n{{").unwrap();
        stream
    });
    let send = || served.request("/v1/traces").body(format!("{{{}}}", " ".repeat(20_000))).send().unwrap();
    eventually("a 503", || send().headers().get("retry-after").is_some_and(|seconds| seconds == "1"));
    let mut idle = Vec::from_iter((0..300).map(|_| connect(&served)));

    assert_eq!(answer(served.get("/healthz").header("connection", "close")).0, 200);
    assert_eq!(served.post(&format!("/api/v1/cycles/{id}/cancel"), &json!({})).0, 200);
    like(&rig.wait(&id), json!({"status": "cancelled"}));
    drop(stalled);
    assert_eq!(send().status(), 200);
    // The newest was not pushed out, so only its time can have closed it.
    assert_eq!(idle.pop().unwrap().read(&mut [0]).unwrap(), 0);
}

#[test]
fn large_requests_at_once_fit_in_memory_and_are_stored_whole() {
    const SPANS: usize = 1000;
    let rig = Rig::mock();
    let served = limited(&rig, "-d 262144");
    // Decoded whole, each takes more than the limit.
    let padding = format!("[{}{{}}]", r#"{"a":0},"#.repeat(900));
    let request = |trace: usize| {
        let span =
            |number| format!(r#"{{"traceId":"{trace:032x}","spanId":"{number:016x}","unknown":{padding}}}"#);
        format!(
            r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{}]}}]}}]}}"#,
            Vec::from_iter((1..=SPANS).map(span)).join(",")
        )
    };
    thread::scope(|scope| {
        for (encoding, body) in [("identity", request(1).into_bytes()), ("gzip", gzip(request(2).as_bytes()))]
        {
            let served = &served;
            scope.spawn(move || {
                let send = || {
                    answer(
                        served.request("/v1/traces").header("content-encoding", encoding).body(body.clone()),
                    )
                };
                assert_eq!(
                    std::iter::repeat_with(send).find(|(status, _)| *status != 503),
                    Some((200, json!({})))
                );
            });
        }
    });
    assert_eq!(rig.events("otel.span").len(), 2 * SPANS);
    let one_span = request(3).replace(r#"},{"traceId""#, r#","traceId""#);
    let (status, refusal) = answer(served.request("/v1/traces").body(one_span.clone()));
    assert_eq!(status, 413);
    has(refusal["message"].as_str().unwrap(), &["500,000 values"]);
    for path in ["/api/v1/events", "/api/v1/import"] {
        let (status, refusal) =
            served.post(path, &json!({"kind": "a", "data": {"many": vec![[0]; 300_000]}}));
        assert_eq!(status, 413);
        has(refusal["message"].as_str().unwrap(), &["500,000 values"]);
    }
    drop(served);
    assert_eq!(answer(limited(&rig, "-d unlimited").request("/v1/traces").body(one_span)).0, 200);
}

#[test]
fn a_page_that_waits_for_an_index_says_how_far_that_is() {
    let rig = Rig::mock();
    rig.spine(&["emit", "note"]).exits(0);
    rig.json(&["cost"]);
    // The indexes are far behind, and another writer keeps them so.
    let open = |name: &str| rusqlite::Connection::open(rig.path(name)).unwrap();
    let far_on =
        "INSERT INTO events SELECT 200000, randomblob(16), at, kind, NULL, NULL, NULL, data FROM events";
    open("spine/timeline.db").execute(far_on, []).unwrap();
    let writer = open("spine/derived.db");
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let served = Served::start(&rig);
    let page =
        || served.get("/timeline?kind=note").bearer_auth(TOKEN).header("accept", "text/html").send().unwrap();
    let waiting = page();
    assert!(waiting.status() == 503 && waiting.headers().contains_key("refresh"));
    has(&waiting.text().unwrap(), &["Filters: 0 of 200,000 events"]);
    let mut browser = Browser::open(&rig, &served.url);
    // Its header would reload it in the middle of the check.
    let script = r##"await page.route("**/timeline?*", async (route) => route.fulfill({ contentType: "text/html", body: given }));
        await page.goto("/timeline?kind=note");
        await expect(page.locator("progress")).toHaveCount(3);
        expect(await axe()).toEqual([]);"##;
    browser.with(page().text().unwrap().into(), script);
    drop(writer);
    eventually("the page", || page().text().unwrap().contains("event-200000"));
}

#[test]
fn a_filtered_reader_that_is_far_behind_gets_what_it_would_by_reading_everything() {
    let rig = Rig::mock();
    let served = Served::start(&rig);
    let kind = |number: usize| ["a.one", "b", "a.two"][number * number % 7 % 3];
    let events = (0..5000).map(|number| json!({"kind": kind(number), "data": {"agent": format!("bot{}", number % 2), "number": number}}));
    assert_eq!(served.post("/api/v1/events", &events.collect()).0, 200);
    let (mut page, mut numbers) = (json!({"cursor": "0", "more": true}), Vec::<Value>::new());
    while page["more"] == true {
        let url =
            format!("/api/v1/events?kind=a&agent=bot1&limit=700&after={}", page["cursor"].as_str().unwrap());
        page = answer(served.get(&url).bearer_auth(TOKEN)).1;
        numbers
            .extend(page["events"].as_array().unwrap().iter().map(|event| event["data"]["number"].clone()));
    }
    assert_eq!(
        json!(numbers),
        (0..5000).filter(|number| number % 2 == 1 && kind(*number) != "b").collect::<Value>()
    );
}

#[test]
fn senders_wait_for_the_indexes_while_somebody_is_looking() {
    let rig = Rig::mock();
    let served = Served::start(&rig);
    let send = |numbers: std::ops::Range<u32>| {
        let span =
            |number| json!({"traceId": "ab".repeat(16), "spanId": format!("{number:016x}"), "name": "step"});
        let request =
            json!({"resourceSpans": [{"scopeSpans": [{"spans": numbers.map(span).collect::<Value>()}]}]});
        assert_eq!(served.post("/v1/traces", &request).0, 200);
    };
    let indexed = || {
        let derived = rusqlite::Connection::open(rig.path("spine/derived.db")).unwrap();
        let cursor = "SELECT coalesce(max(CAST(value AS INTEGER)), 0) FROM meta WHERE key = 'facets'";
        derived.query_row(cursor, [], |row| row.get::<_, u32>(0)).unwrap()
    };
    served.get("/cycles").bearer_auth(TOKEN).send().unwrap().error_for_status().unwrap();
    send(1..601);
    send(601..602);
    assert!(indexed() >= 600, "{}", indexed());
}
