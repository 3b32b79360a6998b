//! `spine emit`.

use std::io;

use clap::Args;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use spine_app::App;
use spine_core::{Data, Error, Result, Time};
use spine_ingest::{
    emit::{Emitted, MAX_EVENT_BYTES},
    json,
};
use spine_ledger::period;
use spine_timeline::now;

use crate::{
    cli::input::{origin, read_text},
    render::output,
};

#[derive(Args)]
pub struct EmitArgs {
    /// `llm.reported`, `heartbeat`, or a dotted name of your own
    pub kind: String,
    /// An object, or `-` to read it from standard input
    #[arg(value_name = "JSON")]
    pub data: Option<String>,
    /// When it happened: 2026-01-24T09:30, a day's start such as 2026-01-24, or an age such as 2h [default: now]
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Record it only once, however often it is sent with this id
    #[arg(long)]
    pub id: Option<String>,
}

pub fn emit(app: &App, args: EmitArgs, as_json: bool) -> Result<()> {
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
    let fact = Emitted { kind: args.kind, data, at, id: args.id }.into_fact(&origin(app), now())?;
    let id = fact.id;
    let stored = app.timeline.claim(fact)?;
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
