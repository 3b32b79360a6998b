//! The few protobuf shapes that are the same for every signal: a request's nesting, and the replies.

use prost::{DecodeError, Message};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{Encoding, Export, Signal};

/// Takes no memory, so a request can be counted before it is decoded.
#[derive(Clone, Copy, PartialEq, Message)]
struct Skipped {}

macro_rules! nesting {
    ($request:ident, $resource:ident, $scope:ident, $record:ty) => {
        #[derive(Clone, PartialEq, Message)]
        struct $request {
            #[prost(message, repeated, tag = "1")]
            resources: Vec<$resource>,
        }

        #[derive(Clone, PartialEq, Message)]
        struct $resource {
            #[prost(message, repeated, tag = "2")]
            scopes: Vec<$scope>,
        }

        #[derive(Clone, PartialEq, Message)]
        struct $scope {
            #[prost(message, repeated, tag = "2")]
            records: Vec<$record>,
        }
    };
}

nesting!(Request, Resource, Scope, Skipped);
nesting!(MetricsRequest, MetricsResource, MetricsScope, Metric);

#[derive(Clone, PartialEq, Message)]
struct Metric {
    #[prost(oneof = "Series", tags = "5, 7, 9, 10, 11")]
    series: Option<Series>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
enum Series {
    #[prost(message, tag = "5")]
    Gauge(Points),
    #[prost(message, tag = "7")]
    Sum(Points),
    #[prost(message, tag = "9")]
    Histogram(Points),
    #[prost(message, tag = "10")]
    ExponentialHistogram(Points),
    #[prost(message, tag = "11")]
    Summary(Points),
}

#[derive(Clone, PartialEq, Message)]
struct Points {
    #[prost(message, repeated, tag = "1")]
    points: Vec<Skipped>,
}

pub fn records(body: &[u8]) -> Result<usize, DecodeError> {
    let scopes = Request::decode(body)?.resources.into_iter().flat_map(|resource| resource.scopes);
    Ok(scopes.map(|scope| scope.records.len().max(1)).sum())
}

pub fn data_points(body: &[u8]) -> Result<u64, DecodeError> {
    use Series::{ExponentialHistogram, Gauge, Histogram, Sum, Summary};
    let scopes = MetricsRequest::decode(body)?.resources.into_iter().flat_map(|resource| resource.scopes);
    let series = scopes.flat_map(|scope| scope.records).filter_map(|metric| metric.series);
    Ok(series
        .map(|(Gauge(all) | Sum(all) | Histogram(all) | ExponentialHistogram(all) | Summary(all))| {
            all.points.len() as u64
        })
        .sum())
}

#[derive(Clone, PartialEq, Message)]
struct Reply {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<Complaint>,
}

/// A partial success, with a count, or a `google.rpc.Status`, with a code.
#[derive(Clone, PartialEq, Message)]
struct Complaint {
    #[prost(uint64, tag = "1")]
    number: u64,
    #[prost(string, tag = "2")]
    message: String,
}

/// The body of a 200.
pub fn reply(signal: Signal, encoding: Encoding, export: &Export) -> Vec<u8> {
    let complaint = if export.reason.is_empty() {
        None
    } else {
        Some(Complaint { number: export.rejected, message: export.reason.clone() })
    };
    let counted = match signal {
        Signal::Traces => "rejectedSpans",
        Signal::Logs => "rejectedLogRecords",
        Signal::Metrics => "rejectedDataPoints",
    };
    match (encoding, complaint) {
        (Encoding::Protobuf, partial_success) => Reply { partial_success }.encode_to_vec(),
        (Encoding::Json, None) => b"{}".to_vec(),
        (Encoding::Json, Some(Complaint { number, message })) => {
            json!({"partialSuccess": {counted: number.to_string(), "errorMessage": message}})
                .to_string()
                .into_bytes()
        }
    }
}

/// Why a request was refused, and what to do.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct ErrorReply<'a> {
    /// A gRPC status code.
    code: u8,
    message: &'a str,
}

/// The body of a failure. `code` is gRPC's.
pub fn error_reply(encoding: Encoding, code: u8, message: &str) -> Vec<u8> {
    match encoding {
        Encoding::Protobuf => Complaint { number: code.into(), message: message.to_owned() }.encode_to_vec(),
        Encoding::Json => json!(ErrorReply { code, message }).to_string().into_bytes(),
    }
}
