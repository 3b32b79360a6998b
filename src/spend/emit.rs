//! `spine emit`.

use std::io;

use serde_json::{Value, json};
use spine_core::{Data, Error, Result};
use spine_ingest::{
    emit::{Emitted, MAX_EVENT_BYTES},
    json,
};
use spine_runner::Host;
use spine_timeline::now;

use super::{args::EmitArgs, origin, read_text};
use crate::output;

pub fn emit(host: &Host, args: EmitArgs, as_json: bool) -> Result<()> {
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
    let fact = Emitted { kind: args.kind, data, at: args.at, id: args.id }.into_fact(&origin(host), now())?;
    let id = fact.id;
    let stored = host.timeline.claim(fact)?;
    if as_json { output::json(&json!({"id": id, "stored": stored})) } else { Ok(()) }
}
