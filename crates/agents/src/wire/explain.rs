//! Says what is wrong with a message, and what its sender meant.

use serde_json::{Value, json};
use spine_core::text::{listed, nearest, one_line};

use super::{
    Finding, Protocol,
    faults::{Fault, Kind},
    shape::Shape,
};

/// Where a misplaced setting most often belongs. These are named first.
const MAIN_METHODS: &[&str] = &["thread/start", "turn/start", "thread/resume"];

impl Protocol {
    pub(super) fn explain(&self, method: &str, fault: &Fault<'_>) -> Finding {
        let (title, path) = (&self.title, &fault.path);
        let key = path.rsplit('.').next().unwrap_or_default();
        let place = if path.is_empty() { "the parameters".to_owned() } else { format!("`{path}`") };
        let given = one_line(&fault.value.to_string(), 80);
        let use_instead = |value: Value| {
            if key.is_empty() { format!("Use: {value}") } else { format!("Use: {}: {value}", json!(key)) }
        };
        let rejected = format!("{title} would reject {given} as {place} on {method}");
        let (message, hints) = match &fault.kind {
            Kind::Unknown { key, within } => {
                let verb = if within.keyword("additionalProperties").is_some() { "reject" } else { "ignore" };
                (
                    format!("{title} would {verb} {place} on {method}"),
                    self.unknown_key_hints(method, key, within, fault),
                )
            }
            Kind::Invalid { schema } => {
                let takes = format!("It takes {}.", self.describe(schema));
                (
                    rejected,
                    [Some(takes), self.respell(schema, fault.value).map(use_instead)]
                        .into_iter()
                        .flatten()
                        .collect(),
                )
            }
            Kind::Untagged { tags } => {
                let mut names: Vec<String> = tags.iter().map(ToString::to_string).collect();
                names.dedup();
                let takes = format!("It takes {}.", either(&names));
                let meant = closest(fault.value, tags.iter().copied()).map(use_instead);
                let message = if fault.value.is_null() {
                    format!("{title} needs {place} on {method}")
                } else {
                    rejected
                };
                (message, [Some(takes), meant].into_iter().flatten().collect())
            }
            Kind::Missing { schema } => (
                format!("{title} needs {place} on {method}"),
                vec![format!("It takes {}.", self.describe(schema))],
            ),
        };
        Finding { path: path.clone(), message, hints }
    }

    fn unknown_key_hints(
        &self,
        method: &str,
        key: &str,
        within: &Shape<'_>,
        fault: &Fault<'_>,
    ) -> Vec<String> {
        let mut hints = Vec::new();
        let nested = fault.path != key;
        if let Some((owner, schema)) = self.owner(key, method) {
            let field = if nested { "a top-level field" } else { "a field" };
            hints.push(format!("`{key}` is {field} of {owner}, where it takes {}.", self.describe(schema)));
        }
        let here = match fault.path.strip_suffix(key).and_then(|parent| parent.strip_suffix('.')) {
            Some(parent) => format!("In `{parent}`"),
            None => format!("On {method}"),
        };
        let names = || within.properties().map(|(name, _)| name);
        // `reasoningEffort` for `effort` is no typo, but one name ends with the other.
        let suffix =
            || names().find(|name| name.len() > 3 && key.to_lowercase().ends_with(&name.to_lowercase()));
        let meant =
            nearest(key, names()).or_else(suffix).and_then(|name| Some((name, within.property(name)?)));
        hints.push(match meant {
            Some((name, schema)) => match self.respell(schema, fault.value) {
                Some(value) => format!("{here}, use: {}: {value}", json!(name)),
                None => {
                    format!("{here}, the nearest field is `{name}`, which takes {}.", self.describe(schema))
                }
            },
            None if names().next().is_none() => format!("{here}, there are no fields."),
            None => format!("{here}, the fields are {}.", listed(names())),
        });
        hints
    }

    /// The method that has `key` as a top-level field.
    fn owner<'a>(&'a self, key: &str, method: &'a str) -> Option<(&'a str, &'a Value)> {
        let all = self.methods.keys().map(String::as_str);
        [method].into_iter().chain(MAIN_METHODS.iter().copied()).chain(all).find_map(|owner| {
            let schema =
                self.shapes(self.methods.get(owner)?).iter().find_map(|shape| shape.property(key))?;
            Some((owner, schema))
        })
    }

    /// `value` in the spelling that `schema` wants: `"dangerFullAccess"`, `"danger-full-access"` and
    /// `{"type": "dangerFullAccess"}` all say the same thing.
    fn respell(&self, schema: &Value, value: &Value) -> Option<Value> {
        let valid = |value: &Value| self.faults(schema, value, "").is_empty();
        if valid(value) {
            return Some(value.clone());
        }
        let word = value.get("type").unwrap_or(value);
        let shapes = self.shapes(schema);
        let as_word = closest(word, shapes.iter().flat_map(Shape::choices));
        let as_tag = || {
            let (key, _) = shapes.iter().find_map(Shape::tag)?;
            Some(json!({ key: closest(word, shapes.iter().filter_map(Shape::tag).map(|(_, tag)| tag))? }))
        };
        let unquoted = || serde_json::from_str(value.as_str()?).ok();
        as_word.or_else(as_tag).or_else(unquoted).filter(valid)
    }

    fn describe(&self, schema: &Value) -> String {
        let mut forms: Vec<String> = Vec::new();
        for shape in self.shapes(schema) {
            let types = shape.types().into_iter().filter(|name| *name != "null").map(|name| match name {
                "integer" if shape.keyword("minimum").is_some() => "a whole number in range".to_owned(),
                "boolean" => "true or false".to_owned(),
                "array" | "integer" | "object" => format!("an {name}"),
                _ => format!("a {name}"),
            });
            let named: Vec<String> = match shape.choices() {
                [] => types.collect(),
                choices => choices.iter().map(ToString::to_string).collect(),
            };
            for form in named {
                if !forms.contains(&form) {
                    forms.push(form);
                }
            }
        }
        either(&forms)
    }
}

fn closest<'a>(word: &Value, choices: impl Iterator<Item = &'a Value>) -> Option<Value> {
    nearest(word.as_str()?, choices.filter_map(Value::as_str)).map(Value::from)
}

fn either(forms: &[String]) -> String {
    match forms {
        [] => "null".to_owned(),
        [only] => only.clone(),
        [rest @ .., last] => format!("{} or {last}", rest.join(", ")),
    }
}
