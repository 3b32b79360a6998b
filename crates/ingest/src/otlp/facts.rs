//! One event for each span or log record, and one more for each report of usage in them.

use base64::{Engine, engine::general_purpose::STANDARD};
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value},
    logs::v1::{LogRecord, ResourceLogs},
    resource::v1::Resource,
    trace::v1::{ResourceSpans, Span, status::StatusCode},
};
use prost::Message;
use serde_json::{Value, json};
use spine_core::{
    Data, EventId, Fact, Payload, SpanId, Time, TraceId,
    kinds::{LlmReported, OtelLog, OtelSpan},
};

use super::{
    ancestors::add_ancestors,
    request::{Export, Refusal, check_count, check_expanded},
    usage,
};

const SPAN_KINDS: [&str; 5] = ["internal", "server", "client", "producer", "consumer"];

/// What the records of one scope share.
struct Shared {
    resource: Data,
    scope: Data,
    now: Time,
}

/// Counts a request's records, and their size once each has its own copy of what they share.
#[derive(Default)]
struct Tally {
    records: usize,
    bytes: usize,
}

impl Tally {
    fn share(
        &mut self,
        resource: &Option<Resource>,
        scope: Option<InstrumentationScope>,
        records: usize,
        now: Time,
    ) -> Result<Shared, Refusal> {
        let (resource, scope) = (resource.clone().unwrap_or_default(), scope.unwrap_or_default());
        let bytes = resource.encoded_len()
            + scope.encoded_len()
            + 100 * (resource.attributes.len() + scope.attributes.len());
        self.records += records;
        self.bytes = self.bytes.saturating_add(bytes.saturating_mul(records.max(1)));
        check_count(self.records)?;
        check_expanded(self.bytes)?;
        let scope = fields([
            ("name", scope.name.into()),
            ("version", scope.version.into()),
            ("attributes", map(scope.attributes).into()),
        ]);
        Ok(Shared { resource: map(resource.attributes), scope, now })
    }
}

pub fn of_traces(resources: Vec<ResourceSpans>, now: Time) -> Result<Export, Refusal> {
    let (mut export, mut tally) = (Export::default(), Tally::default());
    for resource in resources {
        for scope in resource.scope_spans {
            let shared = tally.share(&resource.resource, scope.scope, scope.spans.len(), now)?;
            for record in scope.spans {
                span(record, &shared, &mut export);
            }
        }
    }
    add_ancestors(&mut export.facts);
    Ok(Export { expanded_bytes: tally.bytes, ..export })
}

pub fn of_logs(resources: Vec<ResourceLogs>, now: Time) -> Result<Export, Refusal> {
    let (mut export, mut tally) = (Export::default(), Tally::default());
    for resource in resources {
        for scope in resource.scope_logs {
            let shared = tally.share(&resource.resource, scope.scope, scope.log_records.len(), now)?;
            for record in scope.log_records {
                log(record, &shared, &mut export);
            }
        }
    }
    Ok(Export { expanded_bytes: tally.bytes, ..export })
}

fn span(span: Span, shared: &Shared, export: &mut Export) {
    let Some((trace, own)) = id(&span.trace_id).zip(id(&span.span_id)) else {
        return export.reject(
            1,
            "a span needs a trace id of 16 bytes and a span id of 8, and neither may be all zeros",
        );
    };
    let (start, end) = (time(span.start_time_unix_nano), time(span.end_time_unix_nano));
    let at = start.or(end).unwrap_or(shared.now);
    let (end, attributes, status) =
        (end.unwrap_or(at), map(span.attributes), span.status.unwrap_or_default());
    let report = usage::of_span(&span.name, &attributes, &shared.resource)
        .map(|report| LlmReported { began: Some(at), ..report });
    let events = span.events.into_iter().map(|event| {
        fields([
            ("at", json!(time(event.time_unix_nano))),
            ("name", event.name.into()),
            ("attributes", map(event.attributes).into()),
        ])
    });
    let links = span.links.into_iter().map(|link| {
        let [trace, span] = [link.trace_id, link.span_id].map(|id| hex::encode(id).into());
        fields([("trace_id", trace), ("span_id", span), ("attributes", map(link.attributes).into())])
    });
    let mut data = fields([
        (
            "kind",
            usize::try_from(span.kind)
                .ok()
                .and_then(|kind| SPAN_KINDS.get(kind.checked_sub(1)?))
                .copied()
                .into(),
        ),
        ("end", end.to_string().into()),
        ("attributes", attributes.into()),
        ("events", events.collect()),
        ("links", links.collect()),
        ("resource", shared.resource.clone().into()),
        ("scope", shared.scope.clone().into()),
    ]);
    data.shift_insert(0, "name".to_owned(), span.name.into());
    if status.code == StatusCode::Error as i32 {
        data.insert("error".to_owned(), status.message.into());
    }
    let fact = Fact {
        id: EventId::derive(
            start.unwrap_or(Time::from_micros(0)),
            &[OtelSpan::KIND.as_bytes(), &trace, &own],
        ),
        at,
        kind: OtelSpan::KIND.to_owned(),
        trace_id: Some(TraceId(trace)),
        span_id: Some(SpanId(own)),
        parent_id: id(&span.parent_span_id).map(SpanId),
        data,
    };
    push(export, fact, report, end);
}

fn log(log: LogRecord, shared: &Shared, export: &mut Export) {
    let (attributes, body) = (map(log.attributes), value(log.body));
    let text = |key: &str| attributes.get(key).and_then(Value::as_str);
    let at = (time(log.time_unix_nano).or(time(log.observed_time_unix_nano)))
        .or_else(|| text("event.timestamp")?.parse().ok());
    let name = text("event.name").map_or(log.event_name, str::to_owned);
    let report = usage::of_log(
        if name.is_empty() { body.as_str().unwrap_or_default() } else { &name },
        &attributes,
        &shared.resource,
    );
    let data = fields([
        ("name", name.into()),
        ("severity", log.severity_number.into()),
        ("severity_text", log.severity_text.into()),
        ("body", body),
        ("attributes", attributes.into()),
        ("resource", shared.resource.clone().into()),
        ("scope", shared.scope.clone().into()),
    ]);
    // A record has no id, so a repeat is known by everything in it. Senders do not keep attributes in order.
    let mut content = json!([log.time_unix_nano, log.observed_time_unix_nano, data]);
    content.sort_all_objects();
    let parts = [
        OtelLog::KIND.as_bytes(),
        &log.trace_id,
        &log.span_id,
        &serde_json::to_vec(&content).unwrap_or_default(),
    ];
    let fact = Fact {
        id: EventId::derive(at.unwrap_or(Time::from_micros(0)), &parts),
        at: at.unwrap_or(shared.now),
        kind: OtelLog::KIND.to_owned(),
        trace_id: id(&log.trace_id).map(TraceId),
        span_id: id(&log.span_id).map(SpanId),
        parent_id: None,
        data,
    };
    push(export, fact, report, at.unwrap_or(shared.now));
}

fn push(export: &mut Export, fact: Fact, report: Option<LlmReported>, ended: Time) {
    let report = report.map(|report| {
        // Its id shares the record's time, which is the same in every repeat.
        let mut id = EventId::derive(ended, &[LlmReported::KIND.as_bytes(), &fact.id.0]);
        id.0[..6].copy_from_slice(&fact.id.0[..6]);
        Fact {
            id,
            at: ended,
            kind: LlmReported::KIND.to_owned(),
            data: Payload::from(report).to_data(),
            ..fact
        }
    });
    export.facts.push(fact);
    export.facts.extend(report);
}

fn id<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    bytes.try_into().ok().filter(|id| *id != [0; N])
}

fn time(nanos: u64) -> Option<Time> {
    if nanos == 0 { None } else { Some(Time::from_micros((nanos / 1000).cast_signed())) }
}

/// Leaves out what is empty.
fn fields<const N: usize>(fields: [(&str, Value); N]) -> Data {
    let is_empty = |value: &Value| match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    };
    fields
        .into_iter()
        .filter(|(_, value)| !is_empty(value))
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

fn map(attributes: Vec<KeyValue>) -> Data {
    attributes.into_iter().map(|pair| (pair.key, value(pair.value))).collect()
}

fn value(any: Option<AnyValue>) -> Value {
    use any_value::Value as Any;
    match any.and_then(|any| any.value) {
        Some(Any::StringValue(text)) => text.into(),
        Some(Any::BoolValue(truth)) => truth.into(),
        Some(Any::IntValue(number)) => number.into(),
        Some(Any::DoubleValue(number)) if number.is_finite() => number.into(),
        Some(Any::DoubleValue(number)) => number.to_string().into(),
        Some(Any::ArrayValue(list)) => list.values.into_iter().map(|item| value(Some(item))).collect(),
        Some(Any::KvlistValue(list)) => map(list.values).into(),
        Some(Any::BytesValue(bytes)) => STANDARD.encode(bytes).into(),
        _ => Value::Null,
    }
}
