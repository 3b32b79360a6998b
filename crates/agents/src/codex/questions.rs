//! Codex's requests that wait for a person's words: its own questions, and MCP servers' forms.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::{
    Asked, Reply, field, items,
    questions::{Form, listed},
};

pub struct Pending {
    pub id: Value,
    pub method: String,
    shape: Shape,
}

enum Shape {
    /// With each question's id.
    Questions(Vec<String>),
    Form(Form),
}

#[derive(Default)]
pub struct Questions(HashMap<String, Pending>);

impl Questions {
    /// `None` if the request asks no question.
    pub fn request(&mut self, id: &Value, method: &str, params: &Value) -> Option<Asked> {
        let (questions, shape) = match method {
            "item/tool/requestUserInput" => {
                let ids =
                    items(&params["questions"]).map(|question| field(&question["id"]).unwrap_or_default());
                (listed(&params["questions"], "question"), Shape::Questions(ids.collect()))
            }
            "mcpServer/elicitation/request" => {
                let form = Form::of(&params["requestedSchema"])?;
                (form.questions(&params["message"]), Shape::Form(form))
            }
            _ => return None,
        };
        self.0.insert(id.to_string(), Pending { id: id.clone(), method: method.to_owned(), shape });
        Some(Asked { request: Some(id.to_string()), questions })
    }

    pub fn take(&mut self, request: &str) -> Option<Pending> {
        self.0.remove(request)
    }
}

impl Pending {
    pub fn result(&self, reply: Reply<'_>) -> Value {
        match &self.shape {
            Shape::Form(form) => form.result(reply),
            Shape::Questions(ids) => {
                let answer =
                    |(index, id): (usize, &String)| (id.clone(), json!({"answers": [reply.text(index)]}));
                json!({"answers": Map::from_iter(ids.iter().enumerate().map(answer))})
            }
        }
    }
}
