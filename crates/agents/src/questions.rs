//! Agents' questions, and MCP servers' forms, in one shape.

use serde_json::{Map, Value, json};

use crate::{field, items};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub text: String,
    pub options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Asked {
    /// Set if the agent is blocked until it gets a [`Reply`]. Otherwise the answers go to it as a message.
    pub request: Option<String>,
    pub questions: Vec<Question>,
}

#[derive(Clone, Copy, Debug)]
pub enum Reply<'a> {
    /// One for each question, in order.
    Answers(&'a [String]),
    /// What the agent is told instead.
    Unanswered(&'a str),
}

impl<'a> Reply<'a> {
    /// What to say to the question at `index`.
    pub(crate) fn text(self, index: usize) -> &'a str {
        match self {
            Self::Answers(answers) => answers.get(index).map_or("", String::as_str),
            Self::Unanswered(instead) => instead,
        }
    }
}

/// Both agents list questions alike. `key` holds the text, and an option is a word or has a label.
pub(crate) fn listed(questions: &Value, key: &str) -> Vec<Question> {
    let question = |question: &Value| Question {
        text: field(&question[key]).unwrap_or_default(),
        options: items(&question["options"])
            .filter_map(|option| field(option.get("label").unwrap_or(option)))
            .collect(),
    };
    items(questions).map(question).collect()
}

/// The fields that an MCP server's form requires.
pub(crate) struct Form(Vec<(String, Value)>);

impl Form {
    /// `None` if it requires nothing, and so only asks for leave.
    pub fn of(schema: &Value) -> Option<Self> {
        let names = items(&schema["required"]).filter_map(Value::as_str);
        let fields = Vec::from_iter(names.map(|name| (name.to_owned(), schema["properties"][name].clone())));
        if fields.is_empty() { None } else { Some(Self(fields)) }
    }

    pub fn questions(&self, message: &Value) -> Vec<Question> {
        let question = |(name, schema): &(String, Value)| {
            let label =
                ["title", "description"].into_iter().find_map(|key| schema[key].as_str()).unwrap_or(name);
            let choices = schema.get("items").unwrap_or(schema);
            let titled =
                items(&choices["oneOf"]).chain(items(&choices["anyOf"])).map(|choice| &choice["const"]);
            let options = match schema["type"].as_str() {
                Some("boolean") => vec!["yes".to_owned(), "no".to_owned()],
                _ => items(&choices["enum"]).chain(titled).filter_map(field).collect(),
            };
            Question { text: format!("{} ({label})", message.as_str().unwrap_or("A tool asks")), options }
        };
        self.0.iter().map(question).collect()
    }

    /// An answer that does not fit its field goes as text, so that the server says what is wrong with it.
    pub fn result(&self, reply: Reply<'_>) -> Value {
        let Reply::Answers(answers) = reply else { return json!({"action": "decline"}) };
        let value =
            |schema: &Value, answer: &str| match (schema["type"].as_str(), answer.to_lowercase().as_str()) {
                (Some("boolean"), "yes" | "y" | "true") => json!(true),
                (Some("boolean"), "no" | "n" | "false") => json!(false),
                (Some("integer" | "number"), _) => {
                    answer.parse().map_or_else(|_| json!(answer), Value::Number)
                }
                (Some("array"), _) => answer.split(',').map(str::trim).collect(),
                _ => json!(answer),
            };
        let content: Map<_, _> = self
            .0
            .iter()
            .zip(answers)
            .map(|((name, schema), answer)| (name.clone(), value(schema, answer.trim())))
            .collect();
        json!({"action": "accept", "content": content})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forms_answers_take_the_types_of_its_required_fields() {
        let properties = json!({
            "sure": {"type": "boolean"}, "count": {"type": "integer", "title": "How many"}, "size": {"type": "number"},
            "zones": {"type": "array", "items": {"enum": ["a", "b"]}}, "note": {"type": "string"},
        });
        assert!(Form::of(&json!({"properties": properties})).is_none());
        let form =
            Form::of(&json!({"properties": properties, "required": ["sure", "count", "size", "zones"]}))
                .unwrap();
        let questions = form.questions(&json!("Deploy?"));
        assert_eq!(
            (questions[1].text.as_str(), &questions[3].options[..]),
            ("Deploy? (How many)", &["a".into(), "b".into()][..])
        );
        let answers = ["Yes", " 3", "large", "a, b"].map(str::to_owned);
        assert_eq!(
            form.result(Reply::Answers(&answers))["content"],
            json!({"sure": true, "count": 3, "size": "large", "zones": ["a", "b"]})
        );
        assert_eq!(form.result(Reply::Unanswered("")), json!({"action": "decline"}));
    }
}
