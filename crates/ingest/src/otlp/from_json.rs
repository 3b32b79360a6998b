//! OTLP/JSON. Beyond the spec, it reads base64 ids, enum names and snake_case keys, as protobuf libraries write.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList, any_value},
    logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber},
    resource::v1::Resource,
    trace::v1::{ResourceSpans, ScopeSpans, Span, Status, span, status::StatusCode},
};
use serde_json::Value;
use spine_core::Data;

use super::request::{Refusal, check_count};

type Read<T> = Result<T, Refusal>;

/// An object whose fields are taken out one by one. Unknown fields are passed over, as the spec asks.
struct Fields(Data);

impl Fields {
    fn of(value: Value, what: &str) -> Read<Self> {
        match value {
            Value::Object(mut fields) => {
                if fields.keys().any(|key| key.contains('_')) {
                    fields = fields.into_iter().map(|(key, value)| (camel_case(&key), value)).collect();
                }
                Ok(Self(fields))
            }
            Value::Null => Ok(Self(Data::new())),
            _ => Err(Refusal::Malformed(format!("{what} must be an object"))),
        }
    }

    fn take(&mut self, key: &str) -> Value {
        self.0.get_mut(key).map(Value::take).unwrap_or_default()
    }

    fn object(&mut self, key: &str) -> Read<Self> {
        Self::of(self.take(key), key)
    }

    fn list<T>(&mut self, key: &str, mut read: impl FnMut(Self) -> Read<T>) -> Read<Vec<T>> {
        match self.take(key) {
            Value::Array(items) => {
                check_count(items.len())?;
                items.into_iter().map(|item| read(Self::of(item, key)?)).collect()
            }
            Value::Null => Ok(Vec::new()),
            _ => Err(Refusal::Malformed(format!("`{key}` must be a list"))),
        }
    }

    fn text(&mut self, key: &str) -> String {
        text(self.take(key))
    }

    fn nanos(&mut self, key: &str) -> Read<u64> {
        let nanos = match self.take(key) {
            Value::Null => Some(0),
            Value::String(digits) => digits.parse().ok(),
            number => {
                number.as_u64().or(number.as_f64().filter(|float| *float >= 0.0).map(|float| float as u64))
            }
        };
        nanos.ok_or_else(|| Refusal::Malformed(format!("`{key}` must be a number of nanoseconds")))
    }

    /// An id that cannot be read comes out at the wrong length, and only its own record is rejected.
    fn id(&mut self, key: &str) -> Vec<u8> {
        let id = self.text(key);
        hex::decode(&id)
            .or_else(|_| STANDARD.decode(&id))
            .or_else(|_| URL_SAFE.decode(&id))
            .unwrap_or_else(|_| vec![0xff])
    }

    fn number<E: Into<i32>>(&mut self, key: &str, by_name: fn(&str) -> Option<E>) -> i32 {
        let value = self.text(key);
        value.parse().ok().or_else(|| by_name(&value).map(Into::into)).unwrap_or(0)
    }

    fn attributes(&mut self, key: &str) -> Read<Vec<KeyValue>> {
        self.list(key, |mut pair| {
            Ok(KeyValue { key: pair.text("key"), value: pair.any("value")?, ..KeyValue::default() })
        })
    }

    fn any(&mut self, key: &str) -> Read<Option<AnyValue>> {
        any(self.object(key)?).map(Some)
    }

    fn resource(&mut self) -> Read<Option<Resource>> {
        Ok(Some(Resource {
            attributes: self.object("resource")?.attributes("attributes")?,
            ..Resource::default()
        }))
    }

    fn scope(&mut self) -> Read<Option<InstrumentationScope>> {
        let mut scope = self.object("scope")?;
        let (name, version, attributes) =
            (scope.text("name"), scope.text("version"), scope.attributes("attributes")?);
        Ok(Some(InstrumentationScope { name, version, attributes, ..InstrumentationScope::default() }))
    }
}

fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let first = words.next().unwrap_or_default().chars();
    let capital = |(index, c): (usize, char)| if index == 0 { c.to_ascii_uppercase() } else { c };
    first.chain(words.flat_map(|word| word.chars().enumerate().map(capital))).collect()
}

fn any(fields: Fields) -> Read<AnyValue> {
    use any_value::Value::{ArrayValue as List, BoolValue, DoubleValue, IntValue, KvlistValue, StringValue};
    let Some((kind, value)) = fields.0.into_iter().find(|(_, value)| !value.is_null()) else {
        return Ok(AnyValue::default());
    };
    let value = match kind.as_str() {
        "arrayValue" => List(ArrayValue { values: Fields::of(value, &kind)?.list("values", any)? }),
        "kvlistValue" => {
            KvlistValue(KeyValueList { values: Fields::of(value, &kind)?.attributes("values")? })
        }
        _ => {
            let text = text(value);
            let typed = match kind.as_str() {
                "intValue" => text.parse().ok().map(IntValue),
                "doubleValue" => text.parse().ok().map(DoubleValue),
                "boolValue" => text.parse().ok().map(BoolValue),
                _ => None,
            };
            typed.unwrap_or(StringValue(text))
        }
    };
    Ok(AnyValue { value: Some(value) })
}

pub fn traces(request: Value) -> Read<Vec<ResourceSpans>> {
    Fields::of(request, "a request")?.list("resourceSpans", |mut resource| {
        let scope_spans = resource.list("scopeSpans", |mut scope| {
            Ok(ScopeSpans {
                scope: scope.scope()?,
                spans: scope.list("spans", span)?,
                ..ScopeSpans::default()
            })
        })?;
        Ok(ResourceSpans { resource: resource.resource()?, scope_spans, ..ResourceSpans::default() })
    })
}

fn span(mut span: Fields) -> Read<Span> {
    let mut status = span.object("status")?;
    Ok(Span {
        trace_id: span.id("traceId"),
        span_id: span.id("spanId"),
        parent_span_id: span.id("parentSpanId"),
        name: span.text("name"),
        kind: span.number("kind", span::SpanKind::from_str_name),
        start_time_unix_nano: span.nanos("startTimeUnixNano")?,
        end_time_unix_nano: span.nanos("endTimeUnixNano")?,
        attributes: span.attributes("attributes")?,
        events: span.list("events", |mut event| {
            let (time_unix_nano, attributes) =
                (event.nanos("timeUnixNano")?, event.attributes("attributes")?);
            Ok(span::Event { time_unix_nano, name: event.text("name"), attributes, ..span::Event::default() })
        })?,
        links: span.list("links", |mut link| {
            let (trace_id, span_id) = (link.id("traceId"), link.id("spanId"));
            Ok(span::Link {
                trace_id,
                span_id,
                attributes: link.attributes("attributes")?,
                ..span::Link::default()
            })
        })?,
        status: Some(Status {
            message: status.text("message"),
            code: status.number("code", StatusCode::from_str_name),
        }),
        ..Span::default()
    })
}

pub fn logs(request: Value) -> Read<Vec<ResourceLogs>> {
    Fields::of(request, "a request")?.list("resourceLogs", |mut resource| {
        let scope_logs = resource.list("scopeLogs", |mut scope| {
            Ok(ScopeLogs {
                scope: scope.scope()?,
                log_records: scope.list("logRecords", log)?,
                ..ScopeLogs::default()
            })
        })?;
        Ok(ResourceLogs { resource: resource.resource()?, scope_logs, ..ResourceLogs::default() })
    })
}

fn log(mut log: Fields) -> Read<LogRecord> {
    Ok(LogRecord {
        time_unix_nano: log.nanos("timeUnixNano")?,
        observed_time_unix_nano: log.nanos("observedTimeUnixNano")?,
        severity_number: log.number("severityNumber", SeverityNumber::from_str_name),
        severity_text: log.text("severityText"),
        body: log.any("body")?,
        attributes: log.attributes("attributes")?,
        trace_id: log.id("traceId"),
        span_id: log.id("spanId"),
        event_name: log.text("eventName"),
        ..LogRecord::default()
    })
}

pub fn data_points(value: &Value) -> u64 {
    match value {
        Value::Array(items) => items.iter().map(data_points).sum(),
        Value::Object(fields) => match fields.get("dataPoints").or(fields.get("data_points")) {
            Some(points) => points.as_array().map_or(0, Vec::len) as u64,
            None => fields.values().map(data_points).sum(),
        },
        _ => 0,
    }
}
