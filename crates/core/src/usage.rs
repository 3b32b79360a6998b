//! Token counts, in one convention whatever the agent: `input` excludes both cache figures, and `output`
//! includes `reasoning`.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Usd;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    pub reasoning: u64,
}

impl Tokens {
    /// From a source whose input figure includes the cache, as OpenAI's and Google's do.
    #[must_use]
    pub fn without_cache_in_input(self) -> Self {
        Self { input: self.input.saturating_sub(self.cache_read).saturating_sub(self.cache_write), ..self }
    }

    /// Everything sent to the model.
    pub fn prompt(self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    pub fn total(self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
            output: combine(self.output, other.output),
            reasoning: combine(self.reasoning, other.reasoning),
        }
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip(other, u64::saturating_add);
    }
}

/// Tokens summed over model calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub calls: u64,
    #[serde(flatten)]
    pub tokens: Tokens,
}

/// What some calls used, and their list price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub usage: Usage,
    /// Covers the calls that have a price. `None` when there are calls and none has one.
    pub cost_usd: Option<Usd>,
    pub unpriced_calls: u64,
}

impl Default for Spend {
    fn default() -> Self {
        Self { usage: Usage::default(), cost_usd: Some(Usd::ZERO), unpriced_calls: 0 }
    }
}

impl Spend {
    pub fn of_call(tokens: Tokens, price: Option<Usd>) -> Self {
        Self {
            usage: Usage { calls: 1, tokens },
            cost_usd: price,
            unpriced_calls: u64::from(price.is_none()),
        }
    }

    /// The dollars that are known.
    pub fn priced(&self) -> Usd {
        self.cost_usd.unwrap_or_default()
    }

    /// `$1.94`, `$1.94 + unpriced` or `unpriced`.
    pub fn cost_text(&self) -> String {
        match self.cost_usd {
            None => "unpriced".to_owned(),
            Some(cost) if self.unpriced_calls > 0 => format!("{cost} + unpriced"),
            Some(cost) => cost.to_string(),
        }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.usage.calls += other.usage.calls;
        self.usage.tokens += other.usage.tokens;
        self.unpriced_calls += other.unpriced_calls;
        let none_priced = self.unpriced_calls > 0 && self.unpriced_calls == self.usage.calls;
        self.cost_usd = (!none_priced).then(|| self.priced() + other.priced());
    }
}
