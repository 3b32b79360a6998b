//! The usage in a prompt's response, which covers a whole turn.

use serde_json::Value;
use spine_core::Tokens;

/// `None` if the agent gave none, as for a cancelled turn. `usage_update` is how full the context is, not spend.
pub fn of_turn(response: &Value) -> Option<Tokens> {
    let usage = response["usage"].as_object()?;
    let count = |key: &str| usage.get(key).and_then(Value::as_u64).unwrap_or(0);
    let (output, reasoning) = (count("outputTokens"), count("thoughtTokens"));
    let tokens = Tokens {
        input: count("inputTokens"),
        cache_read: count("cachedReadTokens"),
        cache_write: count("cachedWriteTokens"),
        // The output figure excludes thought.
        output: output.saturating_add(reasoning),
        reasoning,
    };
    // Agents differ on whether input includes the cache. Their total tells.
    let cache_is_apart = count("totalTokens") >= tokens.prompt().saturating_add(output);
    Some(if cache_is_apart { tokens } else { tokens.without_cache_in_input() })
}

/// The model that served the turn, where Gemini CLI names exactly one.
pub fn model(response: &Value) -> Option<&str> {
    match response["_meta"]["quota"]["model_usage"].as_array()?.as_slice() {
        [only] => only["model"].as_str(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_conventions_give_the_same_tokens() {
        for input in [1000, 600] {
            let usage = json!({"inputTokens": input, "cachedReadTokens": 400, "outputTokens": 30, "thoughtTokens": 20, "totalTokens": 1030});
            assert_eq!(
                of_turn(&json!({"usage": usage})),
                Some(Tokens { input: 600, cache_read: 400, cache_write: 0, output: 50, reasoning: 20 })
            );
        }
        assert_eq!(of_turn(&json!({"stopReason": "cancelled"})), None);
    }
}
