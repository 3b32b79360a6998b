//! OpenTelemetry's traces and logs, in protobuf or JSON, as events.

mod facts;
mod from_json;
mod outline;
mod request;
mod usage;

use opentelemetry_proto::tonic::collector::{
    logs::v1::ExportLogsServiceRequest, trace::v1::ExportTraceServiceRequest,
};
pub use outline::{ErrorReply, error_reply, reply};
use prost::Message;
use request::check_count;
pub use request::{Encoding, Export, MAX_RECORDS, Refusal, Signal};
use serde_json::Value;
use spine_core::Time;

use crate::{json, value_limit};

/// After decompression. The Collector's own default is 20 MiB.
pub const MAX_BODY_BYTES: usize = 32 << 20;

/// `now` is given to a record that has no time of its own.
pub fn decode(signal: Signal, encoding: Encoding, body: &[u8], now: Time) -> Result<Export, Refusal> {
    let malformed =
        |cause: prost::DecodeError| Refusal::Malformed(format!("the body is not OTLP protobuf: {cause}"));
    let is_exceeded = if encoding == Encoding::Json {
        value_limit::exceeded_by_json
    } else {
        value_limit::exceeded_by_protobuf
    };
    if is_exceeded(body) {
        return Err(Refusal::TooLarge(format!("the request is too large: {}", value_limit::complaint())));
    }
    match (encoding, signal) {
        (Encoding::Json, _) if body.is_empty() => Ok(Export::default()),
        (Encoding::Json, _) => {
            let request = json::parse_counted(body).map_err(|cause| {
                Refusal::Malformed(format!("the body is not OTLP JSON: {}", json::complaint(&cause)))
            })?;
            match signal_of(&request) {
                Some(found) if found != signal => Err(Refusal::Malformed(format!(
                    "the body holds {found:?}, and was sent to the path for {signal:?}"
                ))),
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
