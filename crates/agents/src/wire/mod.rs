//! Wire checks: would the agent ignore or reject any part of this message?
//!
//! Plain schema validation is not enough. Agents' schemas allow unknown keys, and the agents drop those in
//! silence, so here every key that an object's schema does not list is a fault.

mod explain;
mod faults;
mod params;
mod shape;

pub use params::with_params;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use spine_core::{Error, Failure, Reason, text::nearest};

/// The messages that one installed agent accepts, as JSON Schema draft 7.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Protocol {
    /// The agent's name in messages.
    pub title: String,
    pub version: String,
    /// The schema of each method's parameters.
    pub methods: Map<String, Value>,
    /// The schema of the reply to each request that the agent may send.
    pub replies: Map<String, Value>,
    pub definitions: Map<String, Value>,
}

/// One thing that the agent would ignore or reject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Where in the parameters, such as `sandboxPolicy.type`.
    pub path: String,
    pub message: String,
    pub hints: Vec<String>,
}

impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Self { hints: finding.hints, ..Self::new(finding.message) }
    }
}

impl Protocol {
    pub fn check(&self, method: &str, params: &Value) -> Vec<Finding> {
        let Some(schema) = self.methods.get(method) else {
            let guess = nearest(method, self.methods.keys().map(String::as_str));
            return vec![Finding {
                path: String::new(),
                message: format!("{} {} has no method `{method}`", self.title, self.version),
                hints: guess.map(|guess| format!("Did you mean `{guess}`?")).into_iter().collect(),
            }];
        };
        self.findings(method, schema, params)
    }

    /// Checks the reply to one of the agent's own requests.
    pub fn check_reply(&self, method: &str, result: &Value) -> Vec<Finding> {
        let schema = self.replies.get(method);
        schema
            .map(|schema| self.findings(&format!("the reply to {method}"), schema, result))
            .unwrap_or_default()
    }

    fn findings(&self, method: &str, schema: &Value, value: &Value) -> Vec<Finding> {
        self.faults(schema, value, "").iter().map(|fault| self.explain(method, fault)).collect()
    }
}

/// All the findings as one error, or `Ok` if there are none.
fn refuse(findings: Vec<Finding>) -> Result<(), Error> {
    let mut findings = findings.into_iter();
    let Some(first) = findings.next() else { return Ok(()) };
    let mut error = Error::from(first);
    for finding in findings {
        error.hints.push(format!("Also: {}", finding.message));
        error.hints.extend(finding.hints);
    }
    Err(error)
}

/// For a message in mid-cycle: a finding means that the agent would not do as asked.
pub fn accept(findings: Vec<Finding>) -> Result<(), Failure> {
    refuse(findings).map_err(|error| Reason::ConfigMismatch.failure(error))
}
