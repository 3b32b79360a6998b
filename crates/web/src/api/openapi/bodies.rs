//! Request bodies that are read field by field, and so have no struct of their own to derive a schema from.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};
use spine_core::{Request, job::JobOptions};
use spine_ingest::emit::Emitted;

#[derive(JsonSchema)]
#[schemars(schema_with = "task")]
pub struct Task;

#[derive(JsonSchema)]
#[schemars(schema_with = "new_job")]
pub struct NewJob;

#[derive(JsonSchema)]
#[schemars(rename = "Sequel", schema_with = "follow_up")]
pub struct FollowUp;

#[derive(JsonSchema)]
#[schemars(schema_with = "options")]
pub struct Options;

#[derive(JsonSchema)]
#[schemars(schema_with = "new_events")]
pub struct NewEvents;

fn task(generator: &mut SchemaGenerator) -> Schema {
    request_with_prompt_as(Some("prompt"), generator)
}

fn new_job(generator: &mut SchemaGenerator) -> Schema {
    let (mut schema, mut options) = (task(generator), JobOptions::json_schema(generator));
    if let (Some(Value::Object(properties)), Some(Value::Object(more))) =
        (schema.get_mut("properties"), options.remove("properties"))
    {
        properties.extend(more);
    }
    schema
}

fn follow_up(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = request_with_prompt_as(Some("text"), generator);
    if let Some(text) = schema.pointer_mut("/properties/text") {
        text["description"] = json!("What to say next.");
    }
    schema
}

fn options(generator: &mut SchemaGenerator) -> Schema {
    request_with_prompt_as(None, generator)
}

fn request_with_prompt_as(key: Option<&str>, generator: &mut SchemaGenerator) -> Schema {
    let mut schema = Request::json_schema(generator);
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        let prompt = properties.shift_remove("prompt").unwrap_or_default();
        if let Some(key) = key {
            properties.shift_insert(0, key.to_owned(), prompt);
            schema.insert("required".to_owned(), json!([key]));
        }
    }
    schema
}

fn new_events(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [generator.subschema_for::<Emitted>(), generator.subschema_for::<Vec<Emitted>>()]})
}
