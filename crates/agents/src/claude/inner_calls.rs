//! The calls that Anthropic makes within one message, and leaves out of that message's own counts.

use serde_json::Value;
use spine_core::{Tokens, kinds::LlmReported};

use crate::{field, items};

/// An advisor's or a compaction's calls, from the `iterations` of `outer`'s usage.
pub fn inner_calls(iterations: &Value, outer: &LlmReported) -> Vec<LlmReported> {
    let tokens = |usage: &Value| {
        let count = |key: &str| usage[key].as_u64().unwrap_or(0);
        Tokens {
            input: count("input_tokens"),
            cache_read: count("cache_read_input_tokens"),
            cache_write: count("cache_creation_input_tokens"),
            output: count("output_tokens"),
            reasoning: 0,
        }
    };
    let mut ordinary = Tokens::default();
    for iteration in items(iterations).filter(|iteration| iteration["type"] == "message") {
        ordinary += tokens(iteration);
    }
    let is_left_out = |iteration: &Value| match iteration["type"].as_str() {
        Some("message") | None => false,
        Some("advisor_message" | "compaction") => true,
        // Of a new kind, the sums tell.
        Some(_) => ordinary == Tokens { reasoning: 0, ..outer.usage } && tokens(iteration) != ordinary,
    };
    let inner = items(iterations)
        .enumerate()
        .filter(|(_, iteration)| is_left_out(iteration) && tokens(iteration).total() > 0);
    let report = |(index, iteration): (usize, &Value)| {
        let model = field(&iteration["model"]).or_else(|| outer.model.clone());
        LlmReported {
            usage: tokens(iteration),
            cache_write_1h: iteration["cache_creation"]["ephemeral_1h_input_tokens"].as_u64().unwrap_or(0),
            web_searches: 0,
            usage_is_unread: false,
            // Fast mode is a setting of the main model.
            tier: outer.tier.clone().filter(|tier| tier != "fast" || model == outer.model),
            model,
            message_id: outer.message_id.as_ref().map(|id| format!("{id}/{index}")),
            request_id: None,
            ..outer.clone()
        }
    };
    inner.map(report).collect()
}
