//! Usage in spans, and the receiver's side of the OTLP/HTTP specification.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};
use spine_test_support::{
    Ran, Rig, eventually, has, like,
    records::{SONNET, TRACE, operation, span, traces, with},
    served::{Served, TOKEN, answer, gzip},
};

#[test]
fn cached_tokens_are_taken_out_of_the_input() {
    let rig = Rig::new();
    let names = [
        [
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.request.model",
        ],
        [
            "llm.token_count.prompt",
            "llm.token_count.prompt_details.cache_read",
            "llm.token_count.prompt_details.cache_write",
            "llm.model_name",
        ],
    ];
    for [input, read, write, model] in names {
        rig.import(
            "a.json",
            &[traces(&[span(
                1,
                0,
                (0, 1),
                json!({input: 130_213, read: 128_955, write: 1253, model: SONNET}),
            )])],
        );
        like(
            &rig.total(),
            json!({"usage": {"input": 5, "cache_read": 128_955, "cache_write": 1253}, "unpriced_calls": 0}),
        );
        rig.forget();
    }
}

#[test]
fn an_agent_span_counts_only_where_its_calls_are_not_reported() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let steps = [
        (span(1, 9, (0, 9), operation("invoke_agent", 70)), [1, 70, 0]),
        (span(3, 2, (2, 3), operation("chat", 35)), [1, 35, 0]),
        (span(4, 1, (4, 5), operation("chat", 35)), [2, 70, 0]),
        // A second layer of instrumentation inside that call.
        (span(5, 4, (4, 5), operation("chat", 35)), [2, 70, 0]),
    ];
    for (span, counts) in steps {
        assert_eq!(served.post("/v1/traces", &traces(&[span])), (200, json!({})));
        assert_eq!(rig.counts(), counts);
    }
    drop(served);
    rig.forget();
    // Two agents at the same time, of which only one has its calls traced.
    let agents = [
        span(1, 9, (0, 9), operation("invoke_agent", 70)),
        span(2, 9, (0, 9), operation("invoke_agent", 1000)),
    ];
    rig.import("a.json", &[traces(&agents), traces(&[span(3, 1, (2, 3), operation("chat", 70))])]);
    assert_eq!(rig.counts(), [2, 1070, 0]);
}

#[test]
fn ids_may_be_hex_or_base64_and_an_orphan_is_shown_under_its_trace() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let off_spec = json!({
        "traceId": "W47/95gDgQPSabYzgT/GDA==", "spanId": "AAAAAAAAAAE=", "name": "late parent", "kind": "SPAN_KIND_CLIENT",
        "start_time_unix_nano": 1_769_256_000_000_000_000u64, "status": {"code": "STATUS_CODE_ERROR", "message": "boom"}, "newField": 1,
    });
    let orphan = with(span(3, 7, (1, 2), json!({})), "traceId", TRACE.to_uppercase().into());
    for span in [span(2, 1, (1, 2), json!({})), orphan, off_spec] {
        let zipped = served
            .request("/v1/traces")
            .header("content-encoding", "gzip")
            .body(gzip(traces(&[span]).to_string().as_bytes()));
        assert_eq!(answer(zipped), (200, json!({})));
    }
    like(
        &json!(rig.spine(&["events", "--json", "--cycle", TRACE]).exits(0).json_lines()),
        json!([
            {"kind": "otel.span", "parent_id": "0000000000000001", "data": {"resource": {"service.name": "bot"}}},
            {"parent_id": "0000000000000007"},
            {"span_id": "0000000000000001", "at": "2026-01-24T12:00:00.000000Z", "data": {"kind": "client", "error": "boom"}},
        ]),
    );
}

#[test]
fn each_kind_of_request_gets_the_status_that_the_spec_gives_it() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let good = span(1, 0, (0, 1), json!({}));
    let mixed = traces(&[
        good.clone(),
        with(good.clone(), "spanId", json!("xyz")),
        with(good.clone(), "traceId", json!("0".repeat(32))),
    ]);
    let (status, reply) = served.post("/v1/traces", &mixed);
    assert_eq!((status, &reply["partialSuccess"]["rejectedSpans"]), (200, &json!("2")));
    let metrics = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"sum": {"dataPoints": [{}, {}, {}]}}]}]}]});
    let (status, reply) = served.post("/v1/metrics", &metrics);
    assert_eq!((status, &reply["partialSuccess"]["rejectedDataPoints"]), (200, &json!("3")));
    assert_eq!(served.post("/v1/logs", &json!({})), (200, json!({})));

    let (to_traces, zipped) =
        (|| served.request("/v1/traces"), || served.request("/v1/traces").header("content-encoding", "gzip"));
    let wide = traces(&vec![json!({}); 1000]).to_string().replace("bot", &"b".repeat(1 << 20));
    let refusals = [
        (to_traces().body("{\"resourceSpans\": ["), 400, "not valid JSON"),
        (to_traces().body("{\"resourceSpans\": 7}"), 400, "must be a list"),
        (to_traces().body("[".repeat(100_000)), 400, "nested more than 128"),
        (served.request("/v1/logs").body(mixed.to_string()), 400, "holds Traces"),
        (zipped().body("plain"), 400, "not gzip"),
        (zipped().body(gzip(&[b' '; 1 << 20]).repeat(1000)), 413, "32 MiB"),
        (to_traces().body(vec![b' '; 33 << 20]), 413, "32 MiB"),
        (to_traces().body(traces(&vec![json!({}); 100_001]).to_string()), 413, "100,000 records"),
        (to_traces().body(wide), 413, "256 MiB"),
        (to_traces().header("content-encoding", "br"), 415, "gzip"),
        (served.anonymous("/v1/traces", "text/plain").bearer_auth(TOKEN), 415, "Content-Type"),
        (served.request("/v1/trace"), 404, "/v1/traces"),
    ];
    for (request, expected, phrase) in refusals {
        let (status, reply) = answer(request);
        assert_eq!(status, expected, "{reply}");
        has(reply["message"].as_str().unwrap(), &[phrase]);
    }
    let broken = served
        .anonymous("/v1/traces", "application/x-protobuf")
        .bearer_auth(TOKEN)
        .body(vec![0x0a, 0x7f])
        .send()
        .unwrap();
    assert_eq!(
        (broken.status().as_u16(), broken.headers()["content-type"].as_bytes()),
        (400, &b"application/x-protobuf"[..])
    );
    assert_eq!(answer(served.get("/v1/traces").bearer_auth(TOKEN)).0, 405);
    assert_eq!(rig.events("otel.").len(), 1);
}

#[test]
fn what_cannot_be_committed_is_not_acknowledged() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let request = traces(&[span(1, 0, (0, 1), json!({"prompt": "long ".repeat(5000)}))]);
    rig.sh("cd ../spine; rmdir blobs; touch blobs");
    assert_eq!(served.post("/v1/traces", &request).0, 503);
    rig.sh("cd ../spine; rm blobs; mkdir blobs");
    assert_eq!([(); 2].map(|()| served.post("/v1/traces", &request).0), [200, 200]);
    assert_eq!(rig.events("otel.span").len(), 1);
}

#[test]
fn a_kill_in_mid_ingest_loses_no_acknowledged_span() {
    const BATCH: u64 = 50;
    let rig = Rig::new();
    let (served, next, acknowledged) =
        (Served::start(&rig), AtomicU64::new(0), std::sync::Mutex::new(Vec::new()));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                loop {
                    let first = 1 + next.fetch_add(BATCH, Ordering::Relaxed);
                    let spans: Vec<Value> =
                        (first..first + BATCH).map(|id| span(id, 0, (0, 1), operation("chat", 1))).collect();
                    let Ok(response) = served.request("/v1/traces").body(traces(&spans).to_string()).send()
                    else {
                        break;
                    };
                    assert_eq!(response.status(), 200);
                    acknowledged.lock().unwrap().extend(first..first + BATCH);
                }
            });
        }
        eventually("some acknowledgements", || acknowledged.lock().unwrap().len() >= 1000);
        served.running.signal(Signal::KILL);
    });
    let stored: Vec<u64> = rig
        .events("otel.span")
        .iter()
        .map(|event| u64::from_str_radix(event["span_id"].as_str().unwrap(), 16).unwrap())
        .collect();
    assert!(acknowledged.lock().unwrap().iter().all(|id| stored.contains(id)));
    assert_eq!((stored.len() as u64 % BATCH, rig.counts()[0]), (0, stored.len() as u64));
}

/// A Python with the official SDK, installed once for all runs.
fn python() -> PathBuf {
    const VERSION: &str = "1.45.3";
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("opentelemetry-{VERSION}"));
    let lock = File::create(folder.with_added_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("installed").exists() {
        let run = |command: &mut Command| Ran::from(command.output().unwrap()).exits(0);
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder));
        let packages =
            ["sdk", "exporter-otlp-proto-http"].map(|name| format!("opentelemetry-{name}=={VERSION}"));
        run(Command::new(folder.join("bin/pip")).args(["install", "--quiet"]).args(packages));
        File::create(folder.join("installed")).unwrap();
    }
    folder.join("bin/python")
}

#[test]
fn the_official_python_sdk_exports_traces_logs_and_metrics() {
    const PROGRAM: &str = r#"
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

traces, logs, reader = TracerProvider(), LoggerProvider(), InMemoryMetricReader()
traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
tracer = traces.get_tracer("bot")
usage = {"gen_ai.request.model": "gpt-5.5", "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 50}
with tracer.start_as_current_span("invoke_agent", attributes=usage):
    with tracer.start_as_current_span("chat", attributes={**usage, "tags": ["a", "b"], "heat": 0.5}) as span:
        span.add_event("first token")
        logs.get_logger("bot").emit(body="thinking 😀")
traces.shutdown()
logs.shutdown()
meters = MeterProvider(metric_readers=[reader])
meters.get_meter("bot").create_counter("calls").add(1)
print(OTLPMetricExporter().export(reader.get_metrics_data()).name)
"#;
    let rig = Rig::new();
    let served = Served::start(&rig);
    let mut python = rig.program(python());
    python
        .args(["-c", PROGRAM])
        .env("OTEL_SERVICE_NAME", "digest-bot")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &served.url);
    python
        .env("OTEL_EXPORTER_OTLP_HEADERS", format!("Authorization=Bearer%20{TOKEN}"))
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    assert_eq!(Ran::from(python.output().unwrap()).exits(0).stdout, "SUCCESS\n");
    let spans = rig.events("otel.span");
    let data = json!({"name": "chat", "attributes": {"tags": ["a", "b"], "heat": 0.5}, "events": [{"name": "first token"}]});
    like(&json!(spans), json!([{"parent_id": spans[1]["span_id"], "data": data}, {"parent_id": null}]));
    like(
        &json!(rig.events("otel.log")),
        json!([{"span_id": spans[0]["span_id"], "data": {"body": "thinking 😀"}}]),
    );
    like(
        &rig.json(&["cost", "--by", "agent"])["rows"],
        json!([{"key": {"agent": "digest-bot"}, "usage": {"calls": 1}, "cost_usd": 0.0065}]),
    );
}
