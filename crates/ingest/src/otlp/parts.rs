//! Cuts a large request into small ones. Decoded, a request takes about twenty times its size.

use std::ops::Range;

use prost::{Message, bytes::Bytes};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    outline,
    request::{Encoding, Refusal, Signal, check_count, check_expanded},
};
use crate::{json, memory};

/// A part has about this many bytes, once each record has a copy of its resource.
const PART_BYTES: usize = 1 << 20;
/// What a record takes besides its own bytes.
const RECORD_BYTES: usize = 100;

/// The records of one scope, still encoded.
struct Scope {
    resource: Bytes,
    scope: Bytes,
    records: Vec<Bytes>,
}

/// Some of one scope's records.
type Run = (usize, Range<usize>);

pub struct Parts {
    signal: Signal,
    encoding: Encoding,
    scopes: Vec<Scope>,
    parts: Vec<Vec<Run>>,
}

impl Parts {
    /// `None` if the request is best decoded whole.
    pub fn of(signal: Signal, encoding: Encoding, body: &Bytes) -> Result<Option<Self>, Refusal> {
        let scopes = match encoding {
            Encoding::Json => json_scopes(signal, body),
            Encoding::Protobuf => protobuf_scopes(signal, body),
        };
        let scopes = match scopes {
            Ok(scopes) => scopes,
            // The whole decoder is more lenient, and says better what is wrong.
            Err(Refusal::Malformed(_)) if body.len() <= PART_BYTES => return Ok(None),
            Err(refusal) => return Err(refusal),
        };
        let (mut parts, mut room, mut copied) = (Vec::<Vec<Run>>::new(), 0, 0_usize);
        for (place, scope) in scopes.iter().enumerate() {
            let shared = scope.resource.len() + scope.scope.len();
            copied = copied.saturating_add(shared.saturating_mul(scope.records.len()));
            for (index, record) in scope.records.iter().enumerate() {
                let bytes = record.len() + shared + RECORD_BYTES;
                match parts.last_mut().filter(|_| bytes <= room) {
                    Some(runs) => match runs.last_mut().filter(|(last, _)| *last == place) {
                        Some((_, records)) => records.end += 1,
                        None => runs.push((place, index..index + 1)),
                    },
                    None => {
                        parts.push(vec![(place, index..index + 1)]);
                        room = PART_BYTES;
                    }
                }
                room = room.saturating_sub(bytes);
            }
        }
        if signal != Signal::Metrics {
            check_count(scopes.iter().map(|scope| scope.records.len()).sum())?;
        }
        // The exact size is known only once they are decoded. This bounds the work of finding out.
        check_expanded(copied / 4)?;
        if parts.len() <= 1 && body.len() <= PART_BYTES {
            return Ok(None);
        }
        Ok(Some(Self { signal, encoding, scopes, parts }))
    }

    /// Each part as a request of its own.
    pub fn bodies(&self) -> impl Iterator<Item = Result<Vec<u8>, Refusal>> {
        self.parts.iter().map(|runs| {
            let body = if self.encoding == Encoding::Json { self.json(runs) } else { self.protobuf(runs) };
            // A record cannot be cut.
            if body.len() > PART_BYTES
                && memory::is_short()
                && self.encoding.has_more_values(&body, memory::MOST_VALUES)
            {
                return Err(Refusal::TooLarge(
                    memory::complaint("one record") + "; record fewer attributes and events",
                ));
            }
            Ok(body)
        })
    }

    fn json(&self, runs: &[Run]) -> Vec<u8> {
        let (name, records_key) = match self.signal {
            Signal::Traces => ("Spans", "spans"),
            Signal::Logs => ("Logs", "logRecords"),
            Signal::Metrics => ("Metrics", "metrics"),
        };
        let (before_scope, before_records) =
            (format!(r#","scope{name}":[{{"scope":"#), format!(r#","{records_key}":["#));
        let start = format!(r#"{{"resource{name}":["#);
        let mut pieces: Vec<&[u8]> = vec![start.as_bytes()];
        for (place, records) in runs {
            let scope = &self.scopes[*place];
            pieces.extend([
                br#"{"resource":"#,
                &scope.resource[..],
                before_scope.as_bytes(),
                &scope.scope,
                before_records.as_bytes(),
            ]);
            for record in &scope.records[records.clone()] {
                pieces.extend([&record[..], b","]);
            }
            pieces.pop();
            pieces.extend([&b"]}]}"[..], b","]);
        }
        pieces.pop();
        pieces.push(b"]}");
        pieces.concat()
    }

    fn protobuf(&self, runs: &[Run]) -> Vec<u8> {
        let level = |head: &Bytes, items: Vec<Bytes>| {
            Bytes::from(Level { heads: vec![head.clone()], items }.encode_to_vec())
        };
        let resource = |(place, records): &Run| {
            let scope = &self.scopes[*place];
            level(&scope.resource, vec![level(&scope.scope, scope.records[records.clone()].to_vec())])
        };
        Level { heads: runs.iter().map(resource).collect(), items: Vec::new() }.encode_to_vec()
    }
}

/// Every signal nests alike. A request's resources are its first field. Below that, the first describes the second.
#[derive(Clone, PartialEq, Message)]
struct Level {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    heads: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    items: Vec<Bytes>,
}

fn protobuf_scopes(signal: Signal, body: &Bytes) -> Result<Vec<Scope>, Refusal> {
    if signal != Signal::Metrics {
        check_count(outline::records(body).map_err(Refusal::not_protobuf)?)?;
    }
    let level = |bytes: Bytes| Level::decode(bytes).map_err(Refusal::not_protobuf);
    // A message that is given twice is merged, as its bytes are when they are joined.
    let merged =
        |mut heads: Vec<Bytes>| if heads.len() == 1 { heads.remove(0) } else { heads.concat().into() };
    let mut scopes = Vec::new();
    for resource in level(body.clone())?.heads {
        let Level { heads, items } = level(resource)?;
        let resource = merged(heads);
        for scope in items {
            let Level { heads, items } = level(scope)?;
            if !items.is_empty() {
                scopes.push(Scope { resource: resource.clone(), scope: merged(heads), records: items });
            }
        }
    }
    Ok(scopes)
}

#[derive(Deserialize)]
struct JsonRequest<'a> {
    #[serde(borrow, rename = "resourceSpans", alias = "resource_spans")]
    traces: Option<Vec<JsonResource<'a>>>,
    #[serde(borrow, rename = "resourceLogs", alias = "resource_logs")]
    logs: Option<Vec<JsonResource<'a>>>,
    #[serde(borrow, rename = "resourceMetrics", alias = "resource_metrics")]
    metrics: Option<Vec<JsonResource<'a>>>,
}

#[derive(Deserialize)]
struct JsonResource<'a> {
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(borrow, rename = "scopeSpans", alias = "scope_spans", alias = "scopeLogs", alias = "scope_logs")]
    #[serde(alias = "scopeMetrics", alias = "scope_metrics")]
    scopes: Option<Vec<JsonScope<'a>>>,
}

#[derive(Deserialize)]
struct JsonScope<'a> {
    #[serde(borrow)]
    scope: Option<&'a RawValue>,
    #[serde(borrow, rename = "spans", alias = "logRecords", alias = "log_records", alias = "metrics")]
    records: Option<Vec<&'a RawValue>>,
}

fn json_scopes(signal: Signal, body: &Bytes) -> Result<Vec<Scope>, Refusal> {
    let body = if str::from_utf8(body).is_ok() {
        body.clone()
    } else {
        String::from_utf8_lossy(body).into_owned().into()
    };
    let JsonRequest { traces, logs, metrics } =
        serde_json::from_slice(body.strip_prefix(json::BOM).unwrap_or(&body))
            .map_err(|cause| Refusal::not_json(&cause))?;
    let mut signals =
        [(Signal::Traces, traces), (Signal::Logs, logs), (Signal::Metrics, metrics)].into_iter();
    let resources = match signals.find_map(|(found, resources)| Some((found, resources?))) {
        Some((found, _)) if found != signal => return Err(Refusal::wrong_path(found, signal)),
        Some((_, resources)) => resources,
        None => Vec::new(),
    };
    let bytes = |raw: Option<&RawValue>| {
        raw.map_or(Bytes::from_static(b"null"), |raw| body.slice_ref(raw.get().as_bytes()))
    };
    let mut scopes = Vec::new();
    for resource in resources {
        for JsonScope { scope, records } in resource.scopes.into_iter().flatten() {
            let records: Vec<Bytes> =
                records.into_iter().flatten().map(|record| bytes(Some(record))).collect();
            if !records.is_empty() {
                scopes.push(Scope { resource: bytes(resource.resource), scope: bytes(scope), records });
            }
        }
    }
    Ok(scopes)
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};
    use spine_core::Time;

    use super::*;
    use crate::otlp::{decode, decode_in_parts, from_json};

    const NOW: Time = Time::from_micros(1);

    /// Each resource is the size of its attribute, and for each scope the sizes of its spans.
    fn request(resources: &[(usize, Vec<Vec<usize>>)]) -> Value {
        let attributes = |bytes: usize| json!([{"key": "k", "value": {"stringValue": "x".repeat(bytes)}}]);
        let mut number = 0;
        let mut span = |bytes: &usize| {
            number += 1;
            // Every seventh has no id, and is rejected.
            let id = if number % 7 == 0 { 0 } else { number };
            json!({"traceId": "ab".repeat(16), "spanId": format!("{id:016x}"), "attributes": attributes(*bytes)})
        };
        let resources = resources.iter().map(|(bytes, scopes)| {
            let scopes = scopes.iter().map(|spans| json!({"scope": {"name": spans.len()}, "spans": spans.iter().map(&mut span).collect::<Value>()}));
            json!({"resource": {"attributes": attributes(*bytes)}, "scope_spans": scopes.collect::<Value>()})
        });
        json!({"resourceSpans": resources.collect::<Value>()})
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_parts_come_to_what_the_whole_does(resources in vec((0..200_000_usize, vec(vec(0..150_000_usize, 0..6), 0..4)), 1..4)) {
            let request = request(&resources);
            let protobuf = ExportTraceServiceRequest { resource_spans: from_json::traces(request.clone()).unwrap() }.encode_to_vec();
            for (encoding, body) in [(Encoding::Json, request.to_string().into_bytes()), (Encoding::Protobuf, protobuf)] {
                let (whole, mut facts) = (decode(Signal::Traces, encoding, &body, NOW).unwrap(), Vec::new());
                let store = |part| {
                    facts.extend(part);
                    Ok::<_, Refusal>(())
                };
                let export = decode_in_parts(Signal::Traces, encoding, body, NOW, store).unwrap();
                prop_assert!(facts == whole.facts);
                prop_assert_eq!((export.rejected, export.reason), (whole.rejected, whole.reason));
            }
        }
    }

    #[test]
    fn a_fault_in_the_last_part_stores_none_of_the_others() {
        let mut request = request(&[(0, vec![vec![600_000; 3]])]);
        let parts_stored = |request: &Value| {
            let mut parts = 0;
            let store = |_| {
                parts += 1;
                Ok::<_, Refusal>(())
            };
            (
                decode_in_parts(Signal::Traces, Encoding::Json, request.to_string().into_bytes(), NOW, store)
                    .is_ok(),
                parts,
            )
        };
        assert_eq!(parts_stored(&request), (true, 3));
        request["resourceSpans"][0]["scope_spans"][0]["spans"][2]["events"] = json!("no list");
        assert_eq!(parts_stored(&request), (false, 0));
    }
}
