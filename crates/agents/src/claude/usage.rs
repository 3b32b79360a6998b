//! Claude Code's model calls, each with its final figures.
//!
//! Its own totals will not do: `total_cost_usd` and `modelUsage` run on across resumes, `result.usage` omits
//! subagents, and an `assistant` message has a stale output count.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
};

use serde_json::Value;
use spine_core::{
    Tokens, Usd,
    kinds::{AgentPrice, LlmReported},
};

use super::inner_calls;
use crate::{Step, Steps, field};

#[derive(Default)]
pub struct Meter {
    /// The fullest report of each message, and whether it is final.
    calls: HashMap<String, (LlmReported, bool)>,
    /// The message that the main conversation is streaming.
    streaming: Option<String>,
    /// By model, the sum of every result's `model_usage_since_last_result`.
    totals: BTreeMap<String, Tokens>,
    /// The part of those that Claude Code had a price for, with its dollars.
    prices: BTreeMap<String, AgentPrice>,
    /// By model, the searches that the results counted. Its WebSearch tool makes them in calls of its own.
    web_searches: BTreeMap<String, u64>,
}

impl Meter {
    /// Takes a `stream_event`. Only the main conversation has them.
    pub fn stream(&mut self, event: &Value, base: &LlmReported, steps: &mut Steps) {
        match event["type"].as_str() {
            Some("message_start") => {
                self.streaming = field(&event["message"]["id"]);
                self.note(&event["message"], base);
            }
            Some("message_delta") => {
                if let Some((call, complete)) = self.streaming.take().and_then(|id| self.calls.get_mut(&id)) {
                    raise(call, &event["usage"]);
                    *complete = true;
                    steps.record(call.clone());
                    let inner = inner_calls(&event["usage"]["iterations"], call);
                    for call in inner {
                        steps.record(call.clone());
                        self.calls.insert(call.message_id.clone().unwrap_or_default(), (call, true));
                    }
                }
            }
            _ => {}
        }
    }

    /// Takes an `assistant` message. A subagent's is reported at once, so that a budget sees its input.
    pub fn assistant(&mut self, line: &Value, base: &LlmReported, steps: &mut Steps) {
        let streamed = self.streaming.as_deref().is_some_and(|id| line["message"]["id"] == id);
        if let Some((call, _)) = self.note(&line["message"], base)
            && call.request_id.replace(field(&line["request_id"]).unwrap_or_default()).is_none()
        {
            call.request_id.take_if(|id| id.is_empty());
            call.subagent = super::decoder::subagent_of(line);
            if !streamed {
                steps.record(call.clone());
            }
        }
    }

    fn note(&mut self, message: &Value, base: &LlmReported) -> Option<&mut (LlmReported, bool)> {
        let id = field(&message["id"]).filter(|_| message["model"] != "<synthetic>")?;
        let fresh = || {
            (
                LlmReported { message_id: Some(id.clone()), model: field(&message["model"]), ..base.clone() },
                false,
            )
        };
        let entry = self.calls.entry(id.clone()).or_insert_with(fresh);
        raise(&mut entry.0, &message["usage"]);
        Some(entry)
    }

    pub fn result(&mut self, result: &Value) {
        for (model, usage) in result["model_usage_since_last_result"].as_object().into_iter().flatten() {
            let count = |key: &str| usage[key].as_u64().unwrap_or(0);
            let tokens = Tokens {
                input: count("inputTokens"),
                cache_read: count("cacheReadInputTokens"),
                cache_write: count("cacheCreationInputTokens"),
                output: count("outputTokens"),
                reasoning: 0,
            };
            *self.totals.entry(model.clone()).or_default() += tokens;
            *self.web_searches.entry(model.clone()).or_default() += count("webSearchRequests");
            // It gives dollars for a model that it does not know too, at its default model's prices.
            let knew_model = usage["costBasis"].as_str().is_some_and(|basis| basis != "unknown");
            if knew_model && let Some(usd) = usage["costUSD"].as_f64().and_then(Usd::from_dollars) {
                *self.prices.entry(model.clone()).or_default() += AgentPrice { usage: tokens, usd };
            }
        }
    }

    /// Once the process has ended: finishes subagents' calls from their transcripts, then reports what the
    /// results counted beyond every known call, such as Claude Code's own side requests.
    pub fn settle(&mut self, transcripts: &[std::path::PathBuf], base: &LlmReported, steps: &mut Steps) {
        if self.calls.values().any(|(_, complete)| !complete) {
            for folder in transcripts {
                self.read_transcripts(folder);
            }
        }
        let mut unseen = std::mem::take(&mut self.totals);
        for (mut call, complete) in std::mem::take(&mut self.calls).into_values() {
            let model = call.model.as_deref().unwrap_or_default();
            // The results name a model as it was asked for, and a message as the provider knows it.
            let stem = |name: &str| name.split('[').next().unwrap_or_default().to_owned();
            let key = unseen
                .keys()
                .filter(|key| model.starts_with(&stem(key)))
                .max_by_key(|key| key.len())
                .cloned();
            // Its dollars come only with a result, so one call of each model is reported again to carry them.
            call.agent_price = key.as_ref().and_then(|key| self.prices.remove(key));
            let key = key
                .or_else(|| unseen.iter().max_by_key(|(_, left)| left.total()).map(|(key, _)| key.clone()));
            if let Some(left) = key.as_ref().and_then(|key| self.web_searches.get_mut(key)) {
                *left = left.saturating_sub(call.web_searches);
            }
            if let Some(left) = key.and_then(|key| unseen.get_mut(&key)) {
                *left = left.saturating_sub(call.usage);
            }
            if !complete || call.agent_price.is_some() {
                steps.record(call);
            }
        }
        for (model, usage) in unseen.into_iter().filter(|(_, usage)| usage.total() > 0) {
            let agent_price = self.prices.remove(&model);
            let web_searches = self.web_searches.remove(&model).unwrap_or(0);
            steps.record(LlmReported {
                model: Some(model),
                usage,
                agent_price,
                web_searches,
                ..base.clone()
            });
        }
        if self.streaming.is_some() {
            steps.push(Step::Unreported);
        }
    }

    fn read_transcripts(&mut self, folder: &Path) {
        let files = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| File::open(entry.path()).ok());
        for line in files.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok)) {
            let message =
                serde_json::from_str::<Value>(&line).map(|mut line| line.get_mut("message").map(Value::take));
            if let Ok(Some(message)) = message
                && let Some((call, _)) = message["id"].as_str().and_then(|id| self.calls.get_mut(id))
            {
                raise(call, &message["usage"]);
                for call in inner_calls(&message["usage"]["iterations"], call) {
                    self.calls.entry(call.message_id.clone().unwrap_or_default()).or_insert((call, false));
                }
            }
        }
    }
}

/// Counts only grow within a message. Unlike OpenAI's, `input_tokens` excludes the cache.
fn raise(call: &mut LlmReported, usage: &Value) {
    let counts = [
        (&mut call.usage.input, &usage["input_tokens"]),
        (&mut call.usage.cache_read, &usage["cache_read_input_tokens"]),
        (&mut call.usage.cache_write, &usage["cache_creation_input_tokens"]),
        (&mut call.usage.output, &usage["output_tokens"]),
        (&mut call.usage.reasoning, &usage["output_tokens_details"]["thinking_tokens"]),
        (&mut call.web_searches, &usage["server_tool_use"]["web_search_requests"]),
        (&mut call.cache_write_1h, &usage["cache_creation"]["ephemeral_1h_input_tokens"]),
    ];
    for (count, reported) in counts {
        *count = reported.as_u64().unwrap_or(0).max(*count);
    }
    let fast = field(&usage["speed"]).filter(|speed| speed == "fast");
    let tier = field(&usage["service_tier"]).filter(|tier| tier != "standard");
    call.tier = fast.or(call.tier.take()).or(tier);
}
