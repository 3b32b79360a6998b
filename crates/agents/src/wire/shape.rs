//! A schema, flattened into the plain forms that a value may take.

use serde_json::Value;

use super::Protocol;

/// Bounds the expansion of a schema that refers to itself.
const MAX_DEPTH: usize = 16;

/// One form: schemas that must all hold, with `$ref`, `allOf`, `anyOf` and `oneOf` resolved.
#[derive(Clone, Debug, Default)]
pub struct Shape<'a>(Vec<&'a Value>);

impl Protocol {
    pub(super) fn shapes<'a>(&'a self, schema: &'a Value) -> Vec<Shape<'a>> {
        self.expand(schema, 0)
    }

    fn expand<'a>(&'a self, schema: &'a Value, depth: usize) -> Vec<Shape<'a>> {
        let mut shapes = vec![Shape(vec![schema])];
        if depth == MAX_DEPTH {
            return shapes;
        }
        let mut require = |options: Vec<Shape<'a>>| {
            let pairs = shapes.iter().flat_map(|shape| options.iter().map(move |option| (shape, option)));
            shapes = pairs.map(|(shape, option)| Shape([&shape.0[..], &option.0[..]].concat())).collect();
        };
        let named = schema["$ref"].as_str().and_then(|name| self.definitions.get(name.rsplit('/').next()?));
        for part in named.into_iter().chain(list(&schema["allOf"])) {
            require(self.expand(part, depth + 1));
        }
        for options in [list(&schema["anyOf"]), list(&schema["oneOf"])] {
            if !options.is_empty() {
                require(options.iter().flat_map(|option| self.expand(option, depth + 1)).collect());
            }
        }
        shapes
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Shape<'a> {
    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.0.iter().find_map(|schema| schema.get(name))
    }

    /// Empty if any type will do.
    pub fn types(&self) -> Vec<&'a str> {
        match self.keyword("type") {
            Some(Value::String(name)) => vec![name],
            other => other.map_or(&[][..], list).iter().filter_map(Value::as_str).collect(),
        }
    }

    pub fn admits_type_of(&self, value: &Value) -> bool {
        let types = self.types();
        let admits = |name: &&str| match *name {
            "null" => value.is_null(),
            "boolean" => value.is_boolean(),
            "integer" => value.is_i64() || value.is_u64(),
            "number" => value.is_number(),
            "string" => value.is_string(),
            "array" => value.is_array(),
            _ => value.is_object(),
        };
        types.is_empty() || types.iter().any(admits)
    }

    /// The only values allowed, if there is such a list.
    pub fn choices(&self) -> &'a [Value] {
        self.keyword("const").map(std::slice::from_ref).or(self.keyword("enum").map(list)).unwrap_or_default()
    }

    pub fn properties(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let maps = self.0.iter().filter_map(|schema| schema.get("properties")?.as_object());
        maps.flatten().map(|(key, schema)| (key.as_str(), schema))
    }

    pub fn property(&self, key: &str) -> Option<&'a Value> {
        self.0.iter().find_map(|schema| schema.get("properties")?.get(key))
    }

    pub fn required(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().flat_map(|schema| list(&schema["required"])).filter_map(Value::as_str)
    }

    /// The field, and its one value, that tells this form from its siblings.
    pub fn tag(&self) -> Option<(&'a str, &'a Value)> {
        self.required().find_map(|key| match Shape(vec![self.property(key)?]).choices() {
            [only] => Some((key, only)),
            _ => None,
        })
    }

    /// The schema of keys that `properties` does not list. `None` if the agent would drop them.
    pub fn other_keys(&self) -> Option<&'a Value> {
        match self.keyword("additionalProperties") {
            Some(Value::Bool(false)) => None,
            // No `type` and no `properties`: the agent takes any JSON here.
            None if self.keyword("type").is_none() && self.keyword("properties").is_none() => {
                Some(&Value::Bool(true))
            }
            schema => schema,
        }
    }
}
