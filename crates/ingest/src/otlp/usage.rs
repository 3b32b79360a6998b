//! Usage in attributes: the `gen_ai.*` and OpenInference conventions, and Codex's and Claude Code's own names.

use serde_json::Value;
use spine_core::{
    Data, Tokens,
    kinds::{Extent, LlmReported, MediaTokens},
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
        "gen_ai.usage.cache_read_tokens",
        "gen_ai.usage.cached_input_tokens",
        "gen_ai.usage.input_cached_tokens",
        "gen_ai.usage.input_tokens_details.cached_tokens",
        "gen_ai.usage.prompt_tokens_details.cached_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.details.cache_read_input_tokens",
        "gen_ai.usage.details.cached_tokens",
        "gen_ai.usage.details.cached_content_tokens",
        "llm.token_count.prompt_details.cache_input",
        "llm.usage.cache_read_input_tokens",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ],
    &[
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
        "gen_ai.usage.cache_write_tokens",
        "gen_ai.usage.cache_creation_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.input_tokens.cache_write",
        "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "llm.usage.cache_creation_input_tokens",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ],
    &["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"],
    &[
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
        "codex.usage.reasoning_output_tokens",
        "gen_ai.usage.output_tokens.reasoning",
        "gen_ai.usage.output_tokens_details.reasoning_tokens",
        "gen_ai.usage.completion_tokens_details.reasoning_tokens",
        "gen_ai.usage.thoughts_tokens",
        "gen_ai.usage.thinking_tokens",
        "gen_ai.usage.experimental.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "gen_ai.usage.details.thoughts_tokens",
        "llm.usage.reasoning_tokens",
        "ai.usage.outputTokenDetails.reasoningTokens",
        "ai.usage.reasoningTokens",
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

/// Gemini CLI's, which Qwen Code shares.
const GEMINI: Names = [
    &["input_token_count"],
    &["cached_content_token_count"],
    &[],
    &["output_token_count"],
    &["thoughts_token_count"],
];
const TOTAL: &[&str] =
    &["gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens", "total_token_count"];
/// By `service.name`, the names under which these agents' logs are imported.
const AGENTS: [(&str, &str); 2] = [("gemini-cli", "gemini"), ("qwen-code", "qwen")];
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
    let report = report(attributes.conventional(&CONVENTIONS)?);
    if own.contains_key("codex.usage.total_tokens") {
        let extent = if report.session_id.is_none() { Some(Extent::Part) } else { None };
        return Some(codex(LlmReported { extent, ..report }));
    }
    let operation = attributes.text(&["gen_ai.operation.name", "openinference.span.kind"]);
    let wraps =
        WRAPPERS.contains(&operation.as_deref().unwrap_or(name.split(' ').next().unwrap_or_default()));
    // Gemini CLI's span leaves out the cache and thought, so it must give way to the log record of its call.
    let wraps = wraps || attributes.is_from("gemini-cli");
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
        "gemini_cli.api_response" | "qwen-code.api_response" => {
            let usage = attributes.conventional(&GEMINI)?;
            let usage = Tokens {
                input: usage.input.saturating_add(attributes.count(&["tool_token_count"])),
                ..usage
            };
            Some(LlmReported { response_id: attributes.text(&["response_id"]), ..report(usage) })
        }
        // These two repeat each call under the conventions' names, with fewer counts.
        _ if AGENTS.iter().any(|(service, _)| attributes.is_from(service)) => None,
        _ => Some(report(attributes.conventional(&CONVENTIONS)?)),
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
        // A sender may give a count under one name, and zero under another.
        keys.iter().filter_map(|key| count(self.own.get(*key)?)).find(|count| *count > 0).unwrap_or(0)
    }

    fn tokens(self, names: &Names) -> Option<Tokens> {
        let [input, cache_read, cache_write, output, reasoning] = names.map(|keys| self.count(keys));
        // A count that no call can have would ruin every total for good. The record itself is still stored.
        Some(Tokens { input, cache_read, cache_write, output, reasoning })
            .filter(|tokens| (1..=MAX_TOKENS).contains(&tokens.total()) && reasoning <= MAX_TOKENS)
    }

    fn is_from(self, service: &str) -> bool {
        self.resource.get("service.name").is_some_and(|name| name == service)
    }

    /// The conventions count reasoning as output. Some senders give it apart, as its size or their total shows.
    fn conventional(self, names: &Names) -> Option<Tokens> {
        let usage = uncached(self.tokens(names)?);
        let is_apart = usage.reasoning > usage.output || self.count(TOTAL) >= usage.total() + usage.reasoning;
        Some(Tokens { output: usage.output + if is_apart { usage.reasoning } else { 0 }, ..usage })
    }

    /// Senders have many names for these counts, so each is told by the words in its name.
    fn media(self) -> MediaTokens {
        let mut media = MediaTokens::default();
        let is_usage =
            |key: &&String| key.starts_with("gen_ai.usage.") || key.starts_with("llm.token_count.");
        for key in self.own.keys().filter(is_usage).filter(|key| key.contains("token")) {
            let has = |words: &[&str]| words.iter().any(|word| key.contains(word));
            let (is_cached, is_output) = (has(&["cache"]), has(&["output", "completion", "candidates"]));
            let part = match (is_cached, is_output) {
                _ if has(&["tool", "write", "creation"]) => continue,
                (true, _) if has(&["audio"]) => &mut media.cache_read_audio,
                (false, true) if has(&["audio"]) => &mut media.output_audio,
                (false, true) if has(&["image"]) => &mut media.output_image,
                (false, false) if has(&["audio"]) && has(&["input", "prompt"]) => &mut media.input_audio,
                (false, false) if has(&["image"]) && has(&["input", "prompt"]) => &mut media.input_image,
                (false, false) if has(&["video"]) && has(&["input", "prompt"]) => &mut media.input_video,
                _ => continue,
            };
            *part = self.count(&[key]).min(MAX_TOKENS).max(*part);
        }
        media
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
            media: self.media(),
            web_searches: self
                .count(&[
                    "gen_ai.usage.web_search_requests",
                    "gen_ai.usage.server_tool_use.web_search_requests",
                    "gen_ai.usage.details.web_search_requests",
                ])
                .min(MAX_TOKENS),
            response_id: self.text(&["gen_ai.response.id"]),
            session_id: self.text(&["gen_ai.conversation.id", "conversation.id", "session.id"]),
            agent: match AGENTS.iter().find(|(service, _)| self.is_from(service)) {
                Some((_, agent)) => Some((*agent).to_owned()),
                None => self.text(&["gen_ai.agent.name", "service.name"]),
            },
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
