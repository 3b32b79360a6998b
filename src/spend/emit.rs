//! `spine emit`.

use std::io;

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use spine_core::{Data, Error, Result, Time};
use spine_ingest::{
    emit::{Emitted, MAX_EVENT_BYTES},
    json,
};
use spine_ledger::period;
use spine_runner::Host;
use spine_timeline::now;

use super::{args::EmitArgs, origin, read_text};
use crate::output;

pub fn emit(host: &Host, args: EmitArgs, as_json: bool) -> Result<()> {
    let at = args.at.map(|text| instant(&text, &TimeZone::system(), now())).transpose()?;
    let text = match args.data {
        Some(text) if text == "-" => Some(read_text(io::stdin(), "the event", MAX_EVENT_BYTES)?),
        text => text,
    };
    let refuse = |reason: String| {
        Error::new(format!("the event's data cannot be read: {reason}"))
            .hint(r#"Write a JSON object in single quotes: spine emit deploy.finished '{"version": "1.4"}'"#)
    };
    let data = match text.map(|text| json::parse(text.as_bytes())) {
        None => Data::new(),
        Some(Ok(Value::Object(data))) => data,
        Some(Ok(_)) => return Err(refuse("it is not an object".to_owned())),
        Some(Err(cause)) => return Err(refuse(json::complaint(&cause))),
    };
    let fact = Emitted { kind: args.kind, data, at, id: args.id }.into_fact(&origin(host), now())?;
    let id = fact.id;
    let stored = host.timeline.claim(fact)?;
    if as_json { output::json(&json!({"id": id, "stored": stored})) } else { Ok(()) }
}

/// What `--since` would start at.
fn instant(text: &str, zone: &TimeZone, now: Time) -> Result<Time> {
    period::parse(text, zone, now).map(|(start, _)| start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_written_as_for_since() {
        let (zone, now) = (period::zone(Some("+01:00")).unwrap(), "2026-03-09T12:00:00Z".parse().unwrap());
        let cases = [
            ("2026-01-24T09:30:00Z", "2026-01-24T09:30:00Z"),
            ("20260124T093000+0200", "2026-01-24T07:30:00Z"),
            ("2026-01-24T09:30", "2026-01-24T08:30:00Z"),
            ("2026-01-24", "2026-01-23T23:00:00Z"),
            ("yesterday", "2026-03-07T23:00:00Z"),
            ("2h", "2026-03-09T10:00:00Z"),
        ];
        for (text, time) in cases {
            assert_eq!(instant(text, &zone, now), time.parse(), "{text}");
        }
        assert!(instant("soon", &zone, now).is_err());
    }
}
