//! Usage in attributes: the `gen_ai.*` and OpenInference conventions, and Codex's and Claude Code's own names.

use serde_json::Value;
use spine_core::{
    Data, Tokens,
    kinds::{Extent, LlmReported},
};

use crate::emit::MAX_TOKENS;

/// For each of input, cache read, cache write, output and reasoning, the names that it goes by.
type Names = [&'static [&'static str]; 5];

const CONVENTIONS: Names = [
    &["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"],
    &[
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.input_tokens.cached",
        "gen_ai.usage.cached_tokens",
        "llm.token_count.prompt_details.cache_read",
    ],
    &[
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ],
    &["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"],
    &[
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
        "codex.usage.reasoning_output_tokens",
    ],
];
/// The only one whose input leaves out the cache.
const CLAUDE: Names =
    [&["input_tokens"], &["cache_read_tokens"], &["cache_creation_tokens"], &["output_tokens"], &[]];
const CODEX_CALL: Names = [
    &["input_token_count"],
    &["cached_token_count"],
    &["cache_write_token_count"],
    &["output_token_count"],
    &["reasoning_token_count"],
];
const CODEX_TURN: Names = [
    &["codex.turn.token_usage.input_tokens"],
    &["codex.turn.token_usage.cached_input_tokens"],
    &["codex.turn.token_usage.cache_write_input_tokens"],
    &["codex.turn.token_usage.output_tokens"],
    &["codex.turn.token_usage.reasoning_output_tokens"],
];

/// Operations and OpenInference kinds whose usage is that of the calls inside them.
const WRAPPERS: &[&str] =
    &["invoke_agent", "invoke_workflow", "create_agent", "execute_tool", "AGENT", "CHAIN", "TOOL"];

const MAX_LABEL_BYTES: usize = 500;

#[derive(Clone, Copy)]
struct Attributes<'a> {
    own: &'a Data,
    resource: &'a Data,
}

pub fn of_span(name: &str, own: &Data, resource: &Data) -> Option<LlmReported> {
    let attributes = Attributes { own, resource };
    let report = |usage| attributes.report(LlmReported::OTLP_SPAN, usage);
    if name == "claude_code.llm_request"
        && let Some(usage) = attributes.tokens(&CLAUDE)
    {
        return Some(attributes.claude(report(usage)));
    }
    if let Some(usage) = attributes.tokens(&CODEX_TURN) {
        let (session_id, turn_id) =
            (attributes.text(&["conversation.id", "thread.id"]), attributes.text(&["turn.id"]));
        return Some(codex(LlmReported {
            session_id,
            turn_id,
            extent: Some(Extent::Sum),
            ..report(uncached(usage))
        }));
    }
    let report = report(uncached(attributes.tokens(&CONVENTIONS)?));
    if own.contains_key("codex.usage.total_tokens") {
        let extent = if report.session_id.is_none() { Some(Extent::Part) } else { None };
        return Some(codex(LlmReported { extent, ..report }));
    }
    let operation = attributes.text(&["gen_ai.operation.name", "openinference.span.kind"]);
    let wraps =
        WRAPPERS.contains(&operation.as_deref().unwrap_or(name.split(' ').next().unwrap_or_default()));
    Some(LlmReported { extent: if wraps { Some(Extent::Sum) } else { None }, ..report })
}

pub fn of_log(name: &str, own: &Data, resource: &Data) -> Option<LlmReported> {
    let attributes = Attributes { own, resource };
    let report = |usage| attributes.report(LlmReported::OTLP_LOG, usage);
    match name {
        "api_request" | "claude_code.api_request" => {
            Some(attributes.claude(report(attributes.tokens(&CLAUDE)?)))
        }
        "codex.sse_event" | "codex.websocket_event" => {
            Some(codex(report(uncached(attributes.tokens(&CODEX_CALL)?))))
        }
        _ => Some(report(uncached(attributes.tokens(&CONVENTIONS)?))),
    }
}

fn codex(report: LlmReported) -> LlmReported {
    LlmReported { agent: Some("codex".to_owned()), ..report }
}

/// The conventions count the cache as input. A sender whose input is less than its cache has not.
fn uncached(usage: Tokens) -> Tokens {
    if usage.input >= usage.cache_read.saturating_add(usage.cache_write) {
        usage.without_cache_in_input()
    } else {
        usage
    }
}

impl Attributes<'_> {
    fn text(self, keys: &[&str]) -> Option<String> {
        let found = keys.iter().find_map(|key| {
            self.own.get(*key).or(self.resource.get(*key))?.as_str().filter(|text| !text.is_empty())
        })?;
        Some(found[..found.floor_char_boundary(MAX_LABEL_BYTES)].to_owned())
    }

    fn count(self, keys: &[&str]) -> u64 {
        let count = |value: &Value| {
            let float = || {
                value
                    .as_f64()
                    .or_else(|| value.as_str()?.trim().parse().ok())
                    .filter(|float: &f64| float.is_finite())
            };
            value.as_u64().or_else(|| float().map(|float| float as u64))
        };
        keys.iter().find_map(|key| count(self.own.get(*key)?)).unwrap_or(0)
    }

    fn tokens(self, names: &Names) -> Option<Tokens> {
        let [input, cache_read, cache_write, output, reasoning] = names.map(|keys| self.count(keys));
        // A count that no call can have would ruin every total for good. The record itself is still stored.
        Some(Tokens { input, cache_read, cache_write, output, reasoning })
            .filter(|tokens| (1..=MAX_TOKENS).contains(&tokens.total()) && reasoning <= MAX_TOKENS)
    }

    fn report(self, source: &str, usage: Tokens) -> LlmReported {
        LlmReported {
            source: source.to_owned(),
            usage,
            provider: self.text(&["gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"]),
            model: self.text(&[
                "gen_ai.response.model",
                "gen_ai.request.model",
                "llm.model_name",
                "embedding.model_name",
                "model",
            ]),
            tier: self.text(&[
                "openai.response.service_tier",
                "gen_ai.openai.response.service_tier",
                "service_tier",
            ]),
            response_id: self.text(&["gen_ai.response.id"]),
            session_id: self.text(&["gen_ai.conversation.id", "conversation.id", "session.id"]),
            agent: self.text(&["gen_ai.agent.name", "service.name"]),
            project: self.text(&["spine.project", "openinference.project.name"]),
            host: self.text(&["host.name"]),
            requested_by: self.text(&["spine.requester", "user.email", "user.name"]),
            ..LlmReported::default()
        }
    }

    fn claude(self, report: LlmReported) -> LlmReported {
        LlmReported {
            provider: Some("anthropic".to_owned()),
            agent: Some("claude".to_owned()),
            tier: self.text(&["speed"]).filter(|speed| speed == "fast"),
            cache_write_1h: self.count(&["cache_creation_1h_tokens"]),
            request_id: self.text(&["request_id"]),
            message_id: report.response_id.clone(),
            response_id: None,
            ..report
        }
    }
}
