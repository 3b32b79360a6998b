//! The tools' arguments. Their comments are what the model reads.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Value, json};
use spine_core::{Data, Request, text::not_one_of};

/// The options of a request that a model is not offered. Every other is, with no edit here.
const NOT_OFFERED: &[&str] = &[
    "approvals",
    "attended",
    "add_dirs",
    "trust_checks",
    "idle_timeout",
    "params",
    "commit",
    "on_finish",
    "hidden_files",
];

#[derive(Deserialize)]
#[serde(try_from = "Data")]
pub struct Dispatch(pub Task);

#[derive(Deserialize, JsonSchema)]
pub struct Task {
    #[serde(flatten)]
    pub request: Request,
    /// Wait for the receipt, as the `wait` tool does.
    #[serde(default)]
    pub wait: bool,
    /// End your turn after dispatching: you will be continued with the receipt.
    #[serde(default)]
    pub continue_me: bool,
}

/// The schema of each argument. It has no references, since not every model's API takes them.
fn properties() -> Data {
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = generator.into_root_schema_for::<Task>().to_value();
    let Value::Object(mut properties) = schema["properties"].take() else { return Data::new() };
    properties.retain(|key, _| !NOT_OFFERED.contains(&key.as_str()));
    for property in properties.values_mut().filter_map(Value::as_object_mut) {
        // Nor a null among an enum's words.
        if let Some(Value::Array(words)) = property.get_mut("enum") {
            words.retain(Value::is_string);
        }
        property.retain(|key, value| key != "default" || !(value.is_null() || *value == ""));
    }
    properties
}

impl JsonSchema for Dispatch {
    fn schema_name() -> Cow<'static, str> {
        "Dispatch".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({
            "type": "object", "properties": properties(), "required": ["prompt"], "additionalProperties": false,
        })
    }
}

impl TryFrom<Data> for Dispatch {
    type Error = String;

    fn try_from(fields: Data) -> Result<Self, String> {
        let offered = properties();
        if let Some(key) = fields.keys().find(|key| !offered.contains_key(*key)) {
            let keys: Vec<&str> = offered.keys().map(String::as_str).collect();
            return Err(format!("unknown field: {}", not_one_of(key, &keys).message));
        }
        serde_json::from_value(json!(fields)).map(Self).map_err(|cause| cause.to_string())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cycle {
    /// The cycle's or the job's id.
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// The cycle's or the job's id.
    pub id: String,
    /// All that its worktree holds, the work of the cycles that it continues included.
    #[serde(default)]
    pub branch: bool,
    /// Only what the task changed in tests and their settings.
    #[serde(default)]
    pub guarded: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// The cycle's or the job's id.
    pub id: String,
    /// Return the receipt as it stands after this long. At most 1800.
    pub timeout_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Steer {
    /// The cycle's or the job's id.
    pub id: String,
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// The cycle's or the job's id.
    pub id: String,
    pub text: String,
    /// The question's number. Without one, the first that is open.
    pub question: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cost {
    /// A cycle's id. Without one: your own cycle if Spine runs you, or else all spend.
    pub id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ship {
    /// What must change. The builder sees nothing else of your conversation.
    pub spec: String,
    /// The agent that builds.
    pub agent: Option<String>,
    /// A folder in the repository.
    pub cwd: Option<std::path::PathBuf>,
    /// Shell commands that must pass, beside the project's own.
    #[serde(default)]
    pub checks: Vec<String>,
    /// The branch to merge into. Without one, the branch that is checked out.
    pub into: Option<String>,
    /// An agent that first turns the task into a spec.
    pub plan_with: Option<String>,
    /// An agent that reviews the change.
    pub review_with: Option<String>,
    /// How many attempts run side by side.
    pub attempts: Option<usize>,
    /// `auto` merges work that is tested and approved. `ask` leaves that to the `merge` tool, or to a person.
    pub merge: Option<String>,
    /// Open a pull request on the project's forge.
    pub pr: Option<bool>,
    /// The grade that `auto` needs: passed, tested or proved.
    pub require: Option<String>,
    /// Patterns of tests or settings that the task is meant to change.
    #[serde(default)]
    pub unguard: Vec<String>,
    /// Ids of jobs that must be merged first.
    #[serde(default)]
    pub after: Vec<String>,
    #[serde(default)]
    pub labels: Vec<String>,
    /// For all of its cycles together.
    pub budget_usd: Option<spine_core::Usd>,
    /// Wait until it has stopped, as the `wait` tool does.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    /// The id of a ready job, or of a cycle that has a worktree.
    pub id: String,
    /// How many times a conflict or a failing check may go back to the agent.
    pub fix: Option<u32>,
}
