//! Gathers the document's schemas from the types of requests and replies.

use schemars::{
    JsonSchema, Schema, SchemaGenerator,
    generate::SchemaSettings,
    transform::{RecursiveTransform, ReplaceBoolSchemas, Transform},
};
use serde_json::{Map, Value};

/// Stands for a type, as `of::<Receipt>` does.
pub type Type = fn(&mut SchemaGenerator) -> Schema;

pub fn of<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}

/// A field that a request may leave out is always there in a reply, so each direction has its own generator.
pub struct Components {
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

impl Components {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            requests: settings.clone().for_deserialize().into_generator(),
            replies: settings.for_serialize().into_generator(),
        }
    }

    pub fn request(&mut self, kind: Type) -> Value {
        simplified(kind(&mut self.requests))
    }

    pub fn reply(&mut self, kind: Type) -> Value {
        simplified(kind(&mut self.replies))
    }

    /// Every named schema that a request or reply has referred to, in order of name.
    pub fn into_schemas(mut self) -> Map<String, Value> {
        let mut schemas = self.replies.take_definitions(false);
        schemas.extend(self.requests.take_definitions(false));
        for schema in schemas.values_mut() {
            *schema = simplified(schema.take().try_into().unwrap_or_default());
        }
        schemas.sort_keys();
        schemas
    }
}

/// Leaves out what only describes Rust's types, or would stop a later version from adding a field.
fn simplified(mut schema: Schema) -> Value {
    let mut simplify = RecursiveTransform(|schema: &mut Schema| {
        if let Some(keywords) = schema.as_object_mut() {
            keywords.retain(|keyword, value| match keyword.as_str() {
                "default" | "minimum" | "maximum" => false,
                "format" => value == "date-time",
                "additionalProperties" => !value.is_boolean(),
                _ => true,
            });
        }
    });
    simplify.transform(&mut schema);
    // Some client generators cannot read `true` as a schema.
    ReplaceBoolSchemas::default().transform(&mut schema);
    schema.to_value()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_types_share_a_name() {
        let mut components = Components::new();
        super::super::paths(&mut components, &[]);
        let (requests, replies) = (components.requests.definitions(), components.replies.definitions());
        for (name, schema) in requests.iter().chain(replies) {
            // A generator numbers the second type that it meets under one name.
            assert!(!name.ends_with(|c: char| c.is_ascii_digit()), "rename {name} with #[schemars(rename)]");
            assert_eq!(replies.get(name).unwrap_or(schema), schema, "{name} differs in requests and replies");
        }
    }
}
