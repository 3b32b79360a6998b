//! Compares two OpenAPI documents by meaning: would a client made from the older one still work?

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

pub const RELEASED: &str = include_str!("released/0.1.0/openapi.json");

/// What may appear in a request's schema without refusing any value.
const HARMLESS: &[&str] = &["description", "title", "default"];
/// What [`Comparison::forms`] compares.
const COMPARED: &[&str] = &["type", "enum", "items", "properties", "required"];

/// A request's schema may only widen. A reply's may not lose a field or gain a type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Direction {
    Request,
    Reply,
}

struct Comparison<'a> {
    old: &'a Value,
    new: &'a Value,
    /// Named schemas that have been compared. Some refer to themselves.
    seen: BTreeSet<(&'a str, Direction)>,
    breaks: Vec<String>,
}

/// One of the types that a schema allows, and the schema that says more about it.
type Form<'a> = (&'a str, &'a Value);

pub fn breaks(old: &Value, new: &Value) -> Vec<String> {
    let mut comparison = Comparison { old, new, seen: BTreeSet::new(), breaks: Vec::new() };
    for (name, _) in entries(&old["components"]["schemas"]) {
        comparison.require(new["components"]["schemas"].get(name).is_some(), name, "is gone");
    }
    for (path, methods) in entries(&old["paths"]) {
        for (method, operation) in entries(methods) {
            comparison.operation(&format!("{method} {path}"), operation, &new["paths"][path][method]);
        }
    }
    comparison.breaks
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flat_map(Map::iter)
}

fn list(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn name_of(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.rsplit('/').next()
}

fn forms_of<'a>(document: &'a Value, schema: &'a Value) -> Vec<Form<'a>> {
    if let Some(name) = name_of(schema) {
        return forms_of(document, &document["components"]["schemas"][name]);
    }
    match (&schema["anyOf"], &schema["type"]) {
        (Value::Array(options), _) => options.iter().flat_map(|option| forms_of(document, option)).collect(),
        (_, Value::Array(types)) => types.iter().map(|name| (name.as_str().unwrap(), schema)).collect(),
        (_, name) => vec![(name.as_str().unwrap_or("any"), schema)],
    }
}

/// The named schemas that `schema` is, or may be.
fn names_in(schema: &Value) -> Vec<&str> {
    list(&schema["anyOf"]).iter().chain([schema]).filter_map(name_of).collect()
}

impl<'a> Comparison<'a> {
    fn require(&mut self, holds: bool, place: &str, complaint: &str) {
        if !holds {
            self.breaks.push(format!("{place} {complaint}"));
        }
    }

    fn operation(&mut self, place: &str, old: &'a Value, new: &'a Value) {
        for key in ["operationId", "security"] {
            self.require(old[key] == new[key], place, &format!("has another {key}"));
        }
        let same = |one: &Value, other: &Value| one["name"] == other["name"] && one["in"] == other["in"];
        for before in list(&old["parameters"]) {
            let place = format!("{place} {}", before["name"]);
            match list(&new["parameters"]).iter().find(|now| same(before, now)) {
                Some(now) => self.schema(&place, &before["schema"], &now["schema"], Direction::Request),
                None => self.require(false, &place, "is gone"),
            }
        }
        for now in list(&new["parameters"]).iter().filter(|now| now["required"] == true) {
            let was =
                list(&old["parameters"]).iter().any(|before| same(before, now) && before["required"] == true);
            self.require(was, place, &format!("now requires {}", now["name"]));
        }
        let (before, now) = (&old["requestBody"], &new["requestBody"]);
        self.require(before["required"] == true || now["required"] != true, place, "now requires a body");
        self.content(place, before, now, Direction::Request);
        for (status, reply) in entries(&old["responses"]) {
            self.content(&format!("{place} {status}"), reply, &new["responses"][status], Direction::Reply);
        }
    }

    fn content(&mut self, place: &str, old: &'a Value, new: &'a Value, direction: Direction) {
        for (media, before) in entries(&old["content"]) {
            match new["content"].get(media) {
                Some(now) => self.schema(place, &before["schema"], &now["schema"], direction),
                None => self.require(false, place, &format!("has no {media}")),
            }
        }
    }

    fn schema(&mut self, place: &str, old: &'a Value, new: &'a Value, direction: Direction) {
        // A generated client names its types after these.
        for name in names_in(old) {
            self.require(names_in(new).contains(&name), place, &format!("is no longer {name}"));
            if !self.seen.insert((name, direction)) && name_of(old).is_some() && name_of(old) == name_of(new)
            {
                return;
            }
        }
        let place = name_of(old).unwrap_or(place);
        let (before, now) = (forms_of(self.old, old), forms_of(self.new, new));
        let (narrow, wide, complaint) = match direction {
            Direction::Request => (&before, &now, "no longer takes"),
            Direction::Reply => (&now, &before, "may now be"),
        };
        for (kind, _) in narrow {
            let allowed = wide.iter().any(|(other, _)| other == kind || *other == "any");
            self.require(allowed, place, &format!("{complaint} {kind}"));
        }
        for (kind, old) in before.iter().filter(|(kind, _)| *kind != "null") {
            match now.iter().find(|(other, _)| other == kind) {
                Some((_, new)) => self.forms(place, old, new, direction),
                None if direction == Direction::Reply && *kind != "any" => {
                    self.require(false, place, &format!("is no longer {kind}"));
                }
                None => {}
            }
        }
    }

    fn forms(&mut self, place: &str, old: &'a Value, new: &'a Value, direction: Direction) {
        for word in list(&old["enum"]) {
            self.require(list(&new["enum"]).contains(word), place, &format!("lost {word}"));
        }
        if let Some(items) = old.get("items") {
            self.schema(&format!("{place}[]"), items, &new["items"], direction);
        }
        for (key, before) in entries(&old["properties"]) {
            match new["properties"].get(key) {
                Some(now) => self.schema(&format!("{place}.{key}"), before, now, direction),
                None => self.require(false, place, &format!("lost {key}")),
            }
        }
        let (before, now) = (list(&old["required"]), list(&new["required"]));
        match direction {
            Direction::Request => {
                for key in now {
                    self.require(before.contains(key), place, &format!("now requires {key}"));
                }
                for (keyword, value) in
                    entries(new).filter(|(keyword, _)| !HARMLESS.contains(&keyword.as_str()))
                {
                    let compared = COMPARED.contains(&keyword.as_str())
                        && (keyword != "enum" || old.get("enum").is_some());
                    self.require(
                        compared || old[keyword] == *value,
                        place,
                        &format!("is narrowed by {keyword}"),
                    );
                }
            }
            Direction::Reply => {
                for key in before {
                    self.require(now.contains(key), place, &format!("may now lack {key}"));
                }
                let same_format = old.get("format").is_none_or(|format| new["format"] == *format);
                self.require(same_format, place, "has another format");
            }
        }
    }
}

#[test]
fn each_kind_of_break_is_found() {
    let released: Value = serde_json::from_str(RELEASED).unwrap();
    let cases = [
        ("Task/properties/agent", json!({"type": ["string", "null"], "description": "Who"}), None),
        ("Task/required", json!([]), None),
        ("Task/required", json!(["prompt", "cwd"]), Some(r#"Task now requires "cwd""#)),
        ("Task/properties/agent", json!({"type": "string"}), Some("Task.agent no longer takes null")),
        (
            "Steer/properties/text",
            json!({"type": "string", "enum": ["x"]}),
            Some("Steer.text is narrowed by enum"),
        ),
        (
            "Steer/properties/text",
            json!({"type": "string", "maxLength": 9}),
            Some("Steer.text is narrowed by maxLength"),
        ),
        ("Commit/required", json!(["id"]), Some(r#"Commit may now lack "subject""#)),
        ("Commit/properties", json!({"id": {"type": "string"}}), Some("Commit lost subject")),
        ("Commit/properties/id", json!({"type": ["string", "null"]}), Some("Commit.id may now be null")),
        ("FileStatus/enum", json!(["added", "deleted"]), Some(r#"FileStatus lost "modified""#)),
    ];
    for (pointer, value, expected) in cases {
        let mut changed = released.clone();
        *changed.pointer_mut(&format!("/components/schemas/{pointer}")).unwrap() = value;
        assert_eq!(breaks(&released, &changed), Vec::from_iter(expected), "{pointer}");
    }
    let mut changed = released.clone();
    changed["paths"]["/fleet"].take();
    assert_eq!(breaks(&released, &changed)[0], "get /fleet has another operationId");
}
