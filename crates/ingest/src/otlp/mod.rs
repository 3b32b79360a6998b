//! OpenTelemetry's traces and logs, in protobuf or JSON, as events.

mod ancestors;
mod facts;
mod from_json;
mod outline;
mod parts;
mod request;
mod usage;

use opentelemetry_proto::tonic::collector::{
    logs::v1::ExportLogsServiceRequest, trace::v1::ExportTraceServiceRequest,
};
pub use outline::{ErrorReply, error_reply, reply};
use prost::Message;
pub use request::{Encoding, Export, MAX_RECORDS, Refusal, Signal};
use request::{check_count, check_expanded};
use serde_json::Value;
use spine_core::{Fact, Time};

use crate::{json, value_limit};

/// After decompression. The Collector's own default is 20 MiB.
pub const MAX_BODY_BYTES: usize = 32 << 20;

/// `now` is given to a record that has no time of its own.
pub fn decode(signal: Signal, encoding: Encoding, body: &[u8], now: Time) -> Result<Export, Refusal> {
    check_values(encoding, body)?;
    decode_counted(signal, encoding, body, now)
}

/// The same in bounded memory: `store` is given the facts a part at a time, and none unless all can be decoded.
pub fn decode_in_parts<E: From<Refusal>>(
    signal: Signal,
    encoding: Encoding,
    body: Vec<u8>,
    now: Time,
    mut store: impl FnMut(Vec<Fact>) -> Result<(), E>,
) -> Result<Export, E> {
    check_values(encoding, &body)?;
    let body = body.into();
    let Some(parts) = parts::Parts::of(signal, encoding, &body)? else {
        let mut export = decode_counted(signal, encoding, &body, now)?;
        return store(std::mem::take(&mut export.facts)).map(|()| export);
    };
    let mut whole = Export::default();
    for part in parts.bodies() {
        let export = decode_counted(signal, encoding, &part?, now)?;
        whole.reject(export.rejected, &export.reason);
        whole.expanded_bytes += export.expanded_bytes;
        check_expanded(whole.expanded_bytes)?;
    }
    for part in parts.bodies() {
        let facts = decode_counted(signal, encoding, &part?, now)?.facts;
        store(facts)?;
    }
    Ok(whole)
}

fn check_values(encoding: Encoding, body: &[u8]) -> Result<(), Refusal> {
    if encoding.has_more_values(body, value_limit::MAX_VALUES) {
        return Err(Refusal::TooLarge(format!("the request is too large: {}", value_limit::complaint())));
    }
    Ok(())
}

fn decode_counted(signal: Signal, encoding: Encoding, body: &[u8], now: Time) -> Result<Export, Refusal> {
    let malformed = Refusal::not_protobuf;
    match (encoding, signal) {
        (Encoding::Json, _) if body.is_empty() => Ok(Export::default()),
        (Encoding::Json, _) => {
            let request = json::parse_counted(body).map_err(|cause| Refusal::not_json(&cause))?;
            match signal_of(&request) {
                Some(found) if found != signal => Err(Refusal::wrong_path(found, signal)),
                _ => decode_json(signal, request, now),
            }
        }
        (_, Signal::Metrics) => Ok(Export::without_metrics(outline::data_points(body).map_err(malformed)?)),
        (_, Signal::Traces) => {
            check_count(outline::records(body).map_err(malformed)?)?;
            facts::of_traces(ExportTraceServiceRequest::decode(body).map_err(malformed)?.resource_spans, now)
        }
        (_, Signal::Logs) => {
            check_count(outline::records(body).map_err(malformed)?)?;
            facts::of_logs(ExportLogsServiceRequest::decode(body).map_err(malformed)?.resource_logs, now)
        }
    }
}

/// What a JSON request holds, if it is one.
pub fn signal_of(request: &Value) -> Option<Signal> {
    let signals = [("Spans", Signal::Traces), ("Logs", Signal::Logs), ("Metrics", Signal::Metrics)];
    let has = |name: &str| {
        [format!("resource{name}"), format!("resource_{}", name.to_lowercase())]
            .iter()
            .any(|key| request.get(key).is_some())
    };
    signals.into_iter().find(|(name, _)| has(name)).map(|(_, signal)| signal)
}

pub fn decode_json(signal: Signal, request: Value, now: Time) -> Result<Export, Refusal> {
    match signal {
        Signal::Traces => facts::of_traces(from_json::traces(request)?, now),
        Signal::Logs => facts::of_logs(from_json::logs(request)?, now),
        Signal::Metrics => Ok(Export::without_metrics(from_json::data_points(&request))),
    }
}
