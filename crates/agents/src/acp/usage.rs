//! What a turn used. The protocol leaves much unsaid, so each agent has a rule.

use std::{path::PathBuf, time::SystemTime};

use serde_json::Value;
use spine_core::{
    Time, Tokens,
    kinds::{Extent, LlmReported},
};

use crate::{Agent, Step, Steps, field, items, opencode};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Rule {
    /// The response covers the turn, and its output leaves thought out. Agents that Spine does not know get this too.
    #[default]
    Gemini,
    /// The response covers only the turn's last call.
    Codex,
    /// The same, but its store has every call.
    OpenCode,
    /// Each call is in an update. Its own calls on the side, as for its memory, are in none.
    Qwen,
    /// The response covers everything since the process started.
    Copilot,
}

#[derive(Default)]
pub struct Meter {
    rule: Rule,
    opencode_store: Option<PathBuf>,
    /// With a provider of the user's own, Copilot CLI offers no choice of model, and so names none.
    copilot_model: Option<String>,
    began: Option<Time>,
    used_tools: bool,
    /// The tokens of this turn that have been reported.
    reported: u64,
    /// What the last response said.
    so_far: Tokens,
}

impl Meter {
    pub fn new(agent: &Agent) -> Self {
        let data =
            agent.variable("XDG_DATA_HOME").or_else(|| Some(agent.variable("HOME")?.join(".local/share")));
        Self {
            opencode_store: data.map(|data| data.join("opencode/opencode.db")),
            copilot_model: agent.variable("COPILOT_MODEL").map(|model| model.to_string_lossy().into_owned()),
            ..Self::default()
        }
    }

    /// Takes the name that the agent gives itself, which holds whatever the config calls it.
    pub fn meet(&mut self, name: &str) {
        let name = name.to_lowercase();
        let rules = [
            ("opencode", Rule::OpenCode),
            ("qwen", Rule::Qwen),
            ("copilot", Rule::Copilot),
            ("codex", Rule::Codex),
        ];
        self.rule =
            rules.into_iter().find(|(word, _)| name.contains(word)).map(|(_, rule)| rule).unwrap_or_default();
    }

    /// The model's own name, from the agent's word for its setting.
    pub fn model(&self, setting: Option<String>) -> Option<String> {
        match self.rule {
            // `$runtime|anthropic|NAME(anthropic)`
            Rule::Qwen => Some(setting?.rsplit('|').next()?.split('(').next()?.to_owned()),
            Rule::Copilot => setting.or_else(|| self.copilot_model.clone()),
            _ => setting,
        }
    }

    pub fn begin_turn(&mut self) {
        (self.began, self.used_tools, self.reported) = (Some(SystemTime::now().into()), false, 0);
    }

    /// Whether this turn has shown any sign of a model call.
    pub fn saw_a_call(&self) -> bool {
        self.reported > 0
    }

    /// Takes a `session/update`. A `usage_update` is how full the context is, and not spend.
    pub fn update(&mut self, update: &Value, base: &LlmReported, steps: &mut Steps) {
        self.used_tools |= update["sessionUpdate"] == "tool_call";
        if self.rule == Rule::Qwen
            && let Some(usage) = self.tokens(&update["_meta"]["usage"]).filter(|usage| usage.total() > 0)
        {
            self.record(LlmReported { usage, ..base.clone() }, steps);
        }
    }

    /// Takes a prompt's response, which has no usage if the turn was cancelled.
    pub fn end_turn(&mut self, response: &Value, base: &LlmReported, steps: &mut Steps) {
        let stored = self.stored_calls(base).unwrap_or_default();
        if !stored.is_empty() {
            if response["stopReason"] != "end_turn" {
                steps.push(Step::Unreported);
            }
            for call in stored {
                let (source, session_id, turn_id) =
                    (base.source.clone(), base.session_id.clone(), base.turn_id.clone());
                self.record(LlmReported { source, session_id, turn_id, ..call }, steps);
            }
            return;
        }
        let Some(mut usage) = self.tokens(&response["usage"]).filter(|_| !self.saw_a_call()) else {
            return steps.push(Step::Unreported);
        };
        match self.rule {
            Rule::Codex | Rule::OpenCode if self.used_tools => steps.push(Step::Unreported),
            Rule::Copilot => {
                let before = std::mem::replace(&mut self.so_far, usage);
                usage = if usage.total() >= before.total() { usage.saturating_sub(before) } else { usage };
            }
            _ => {}
        }
        for (model, usage) in by_model(usage, &response["_meta"]["quota"]["model_usage"]) {
            let model = model.or_else(|| base.model.clone());
            self.record(
                LlmReported { model, usage, began: self.began, extent: Some(Extent::Sum), ..base.clone() },
                steps,
            );
        }
    }

    fn record(&mut self, call: LlmReported, steps: &mut Steps) {
        self.reported = self.reported.saturating_add(call.usage.total());
        steps.record(call);
    }

    fn stored_calls(&self, base: &LlmReported) -> Option<Vec<LlmReported>> {
        let store = self.opencode_store.as_ref().filter(|_| self.rule == Rule::OpenCode)?;
        opencode::calls_since(store, base.session_id.as_ref()?, self.began?).ok()
    }

    fn tokens(&self, usage: &Value) -> Option<Tokens> {
        let usage = usage.as_object()?;
        let count = |key: &str| usage.get(key).and_then(Value::as_u64).unwrap_or(0);
        let (reasoning, total) = (count("thoughtTokens"), count("totalTokens"));
        let given = Tokens {
            input: count("inputTokens"),
            cache_read: count("cachedReadTokens"),
            cache_write: count("cachedWriteTokens"),
            output: count("outputTokens"),
            reasoning,
        };
        let thought_is_apart = match self.rule {
            Rule::Gemini | Rule::OpenCode => true,
            Rule::Codex | Rule::Copilot => false,
            // It passes on what its provider said.
            Rule::Qwen => total > given.input.saturating_add(given.output),
        };
        let cache_is_apart = match self.rule {
            Rule::Qwen | Rule::Copilot => false,
            Rule::OpenCode => true,
            Rule::Gemini | Rule::Codex => total >= given.total(),
        };
        let tokens = Tokens {
            output: given.output.saturating_add(if thought_is_apart { reasoning } else { 0 }),
            ..given
        };
        Some(if cache_is_apart { tokens } else { tokens.without_cache_in_input() })
    }
}

/// Gemini CLI gives each model's prompt and visible output. The cache and thought are shared out in proportion to those.
fn by_model(mut left: Tokens, models: &Value) -> Vec<(Option<String>, Tokens)> {
    let mut parts = Vec::new();
    let mut models = items(models).peekable();
    while let Some(model) = models.next() {
        if models.peek().is_none() {
            parts.push((field(&model["model"]), left));
            break;
        }
        let count = |key: &str| model["token_count"][key].as_u64().unwrap_or(0);
        let share = |amount: u64, part: u64, whole: u64| {
            (u128::from(amount) * u128::from(part.min(whole))).checked_div(whole.into()).unwrap_or(0) as u64
        };
        let of_prompt = |amount| share(amount, count("input_tokens"), left.prompt());
        let of_output =
            |amount| share(amount, count("output_tokens"), left.output.saturating_sub(left.reasoning));
        let own = Tokens {
            input: of_prompt(left.input),
            cache_read: of_prompt(left.cache_read),
            cache_write: of_prompt(left.cache_write),
            output: of_output(left.output),
            reasoning: of_output(left.reasoning),
        };
        left = left.saturating_sub(own);
        parts.push((field(&model["model"]), own));
    }
    if parts.is_empty() { vec![(None, left)] } else { parts }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use spine_core::Payload;

    use super::*;

    const CALL: Tokens = Tokens { input: 600, cache_read: 400, cache_write: 0, output: 50, reasoning: 20 };

    fn meter(name: &str) -> Meter {
        let mut meter = Meter::default();
        meter.meet(name);
        meter
    }

    fn usage(input: u64, output: u64, total: u64) -> Value {
        json!({"inputTokens": input, "cachedReadTokens": 400, "outputTokens": output, "thoughtTokens": 20, "totalTokens": total})
    }

    /// What is reported by model, and whether that is all.
    fn turn(meter: &mut Meter, updates: &[Value], response: Value) -> (Vec<(String, Tokens)>, bool) {
        let (mut steps, mut reports, mut complete) = (Steps::default(), Vec::new(), true);
        meter.begin_turn();
        for update in updates {
            meter.update(update, &LlmReported::default(), &mut steps);
        }
        meter.end_turn(&response, &LlmReported::default(), &mut steps);
        for step in steps.0 {
            match step {
                Step::Record(Payload::LlmReported(call)) => {
                    reports.push((call.model.unwrap_or_default(), call.usage))
                }
                _ => complete = false,
            }
        }
        (reports, complete)
    }

    #[test]
    fn each_agents_convention_gives_the_same_tokens() {
        let cases = [
            ("gemini-cli", usage(1000, 30, 1030)),
            ("another", usage(600, 30, 1030)),
            ("codex-acp", usage(600, 50, 1050)),
            ("OpenCode", usage(600, 30, 1050)),
            ("Copilot", usage(1000, 50, 1050)),
        ];
        for (name, usage) in cases {
            assert_eq!(
                turn(&mut meter(name), &[], json!({"usage": usage})),
                (vec![(String::new(), CALL)], true),
                "{name}"
            );
            assert_eq!(turn(&mut meter(name), &[], json!({"stopReason": "cancelled"})), (vec![], false));
        }
    }

    #[test]
    fn the_last_call_of_several_is_said_to_be_incomplete() {
        let tool = [json!({"sessionUpdate": "tool_call"})];
        for (name, complete) in [("codex-acp", false), ("OpenCode", false), ("gemini-cli", true)] {
            assert_eq!(
                turn(&mut meter(name), &tool, json!({"usage": usage(600, 50, 1050)})).1,
                complete,
                "{name}"
            );
        }
    }

    #[test]
    fn copilots_totals_run_on_from_turn_to_turn() {
        let mut meter = meter("Copilot");
        let second =
            json!({"inputTokens": 2000, "cachedReadTokens": 800, "outputTokens": 100, "thoughtTokens": 40});
        for usage in [usage(1000, 50, 1050), second] {
            assert_eq!(turn(&mut meter, &[], json!({"usage": usage})).0, [(String::new(), CALL)]);
        }
    }

    #[test]
    fn qwen_reports_each_call_in_its_providers_convention() {
        let (mut meter, updates) = (
            meter("qwen-code"),
            [30, 50].map(|output| json!({"_meta": {"usage": usage(1000, output, 1050)}})),
        );
        assert_eq!(turn(&mut meter, &updates, json!({})), (vec![(String::new(), CALL); 2], false));
        assert_eq!(meter.model(Some("$runtime|openai|gpt-5.5(openai)".into())).unwrap(), "gpt-5.5");
    }

    #[test]
    fn a_turn_on_two_models_is_split_between_them() {
        let model = |name, calls: u64| json!({"model": name, "token_count": {"input_tokens": 1000 * calls, "output_tokens": 30 * calls}});
        let usage = json!({"inputTokens": 3000, "cachedReadTokens": 1200, "outputTokens": 90, "thoughtTokens": 60, "totalTokens": 3090});
        let response = json!({"usage": usage, "_meta": {"quota": {"model_usage": [model("flash", 1), model("pro", 2)]}}});
        let mut twice = CALL;
        twice += CALL;
        assert_eq!(
            turn(&mut meter("gemini-cli"), &[], response).0,
            [("flash".to_owned(), CALL), ("pro".to_owned(), twice)]
        );
    }
}
