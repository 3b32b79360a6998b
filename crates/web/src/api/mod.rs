//! `/api/v1`. Its JSON is the same as the commands'.

pub mod audit;
pub mod cycles;
pub mod emit;
pub mod events;
pub mod import;
pub mod jobs;
pub mod openapi;
pub mod reports;
pub mod tokens;
pub mod wiki;

use serde_json::Value;
use spine_core::Data;
use spine_ingest::json;

use crate::{call::Call, problem::Problem};

/// The body's fields. An empty body has none.
fn fields(call: &Call<'_>) -> Result<Data, Problem> {
    if call.body.trim_ascii().is_empty() {
        return Ok(Data::new());
    }
    match json::parse(call.body) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(Problem::bad("the body must be a JSON object")),
        Err(cause) => Err(Problem::bad(format!("the body is not JSON: {}", json::complaint(&cause)))),
    }
}

fn key<'a>(call: &Call<'a>) -> Result<Option<&'a str>, Problem> {
    let key = call.headers.get("idempotency-key").map(|key| str::from_utf8(key.as_bytes())).transpose();
    key.map_err(|_| Problem::bad("the idempotency key is not UTF-8"))
}
