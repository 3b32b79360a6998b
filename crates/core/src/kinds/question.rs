//! What an agent asks a person, and the answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Question")]
pub struct QuestionAsked {
    /// From 1, within its cycle.
    pub number: usize,
    pub text: String,
    /// Suggestions. Any text is an answer.
    pub options: Vec<String>,
    /// Nobody could answer, so the agent was told to use its judgement.
    pub left_to_agent: bool,
    pub answer: Option<String>,
    pub answered_by: Option<String>,
}

impl QuestionAsked {
    pub fn is_open(&self) -> bool {
        !self.left_to_agent && self.answer.is_none()
    }
}

/// Its id derives from the question's number, so two answers have one winner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuestionAnswered {
    pub number: usize,
    pub text: String,
    pub by: String,
}
