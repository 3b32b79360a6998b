//! `[prices.MODEL]` in the configuration.

use std::collections::BTreeMap;

use jiff::{civil::Date, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use spine_core::{Error, Time, Usd, kinds::LlmReported, text::one_line};

/// What Anthropic and OpenAI charge for a thousand.
const WEB_SEARCHES: Usd = Usd::from_nanos(10_000_000_000);

/// Prices by model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overrides(BTreeMap<Pattern, Price>);

/// A model's name. With a final `*`, it covers every model that starts with the rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(String);

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        if name.strip_suffix('*').unwrap_or(&name).contains('*') {
            let name = one_line(&name, 60);
            return Err(Error::new(format!(
                "`{name}` is not a model's name or a prefix: a `*` works only at the end"
            )));
        }
        Ok(Self(name))
    }
}

/// Dollars per million tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: Usd,
    output: Usd,
    cache_read: Option<Usd>,
    cache_write: Option<Usd>,
    cache_write_1h: Option<Usd>,
    /// For a thousand searches.
    web_searches: Option<Usd>,
    /// The conditions under which this price holds.
    #[serde(default, deserialize_with = "first_day")]
    since: Option<Time>,
    tier: Option<String>,
    above_tokens: Option<u64>,
    /// Other prices for the model. The last whose conditions hold wins.
    #[serde(default)]
    when: Vec<Price>,
}

impl Overrides {
    pub fn price(&self, at: Time, call: &LlmReported) -> Option<Usd> {
        let model = call.model.as_deref()?;
        let fitting = self.0.iter().filter(|(Pattern(name), _)| match name.strip_suffix('*') {
            Some(start) => model.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start)),
            None => model.eq_ignore_ascii_case(name),
        });
        let (_, price) = fitting.max_by_key(|(Pattern(name), _)| (!name.ends_with('*'), name.len()))?;
        Some(price.in_force(at, call)?.of(call))
    }

    /// Whether the config has a table with exactly this name.
    pub(crate) fn has_table(&self, name: &str) -> bool {
        self.0.keys().any(|Pattern(ours)| ours == name)
    }

    pub(crate) fn tiers(&self) -> Vec<&str> {
        self.0.values().flat_map(Price::tiers).collect()
    }
}

impl Price {
    fn tiers(&self) -> Vec<&str> {
        self.tier.as_deref().into_iter().chain(self.when.iter().flat_map(Self::tiers)).collect()
    }

    fn in_force(&self, at: Time, call: &LlmReported) -> Option<&Self> {
        let holds = self.since.is_none_or(|since| since <= at)
            && (self.tier.is_none() || self.tier == call.tier)
            && self.above_tokens.is_none_or(|above| call.usage.prompt() > above);
        match self.when.iter().rev().find_map(|other| other.in_force(at, call)) {
            None if holds => Some(self),
            other => other,
        }
    }

    fn of(&self, call: &LlmReported) -> Usd {
        let (tokens, write) = (call.usage, self.cache_write.unwrap_or(self.input));
        let hour = call.cache_write_1h.min(tokens.cache_write);
        let parts = [
            (tokens.input, self.input),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write - hour, write),
            (hour, self.cache_write_1h.unwrap_or(write)),
            (tokens.output, self.output),
            (call.web_searches.saturating_mul(1000), self.web_searches.unwrap_or(WEB_SEARCHES)),
        ];
        let amounts = parts.map(|(count, rate)| u128::from(count) * u128::from(rate.nanos()));
        let millionths = amounts.into_iter().fold(500_000, u128::saturating_add);
        Usd::from_nanos(u64::try_from(millionths / 1_000_000).unwrap_or(u64::MAX))
    }
}

/// A date, which starts at midnight UTC, or a time. TOML hands over an unquoted one as a table with one entry.
fn first_day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    if value.is_null() {
        return Ok(None);
    }
    let text = value
        .as_object()
        .and_then(|table| table.values().next())
        .unwrap_or(&value)
        .as_str()
        .unwrap_or_default();
    let day = || Some(crate::period::midnight(text.parse::<Date>().ok()?, &TimeZone::UTC));
    text.parse()
        .ok()
        .or_else(day)
        .map(Some)
        .ok_or_else(|| de::Error::custom("`since` takes a date, such as 2026-01-24"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_that_could_match_nothing_is_refused() {
        let read = |name: &str| {
            serde_json::from_str::<Overrides>(&format!(r#"{{"{name}": {{"input": 1, "output": 2}}}}"#))
        };
        for name in ["gpt-5", "gpt-*", "*"] {
            let stored = serde_json::to_string(&read(name).unwrap()).unwrap();
            assert!(stored.starts_with(&format!(r#"{{"{name}":"#)), "{stored}");
        }
        for name in ["gpt-*-mini", "*-mini", "gpt-**"] {
            assert!(read(name).unwrap_err().to_string().contains("only at the end"), "{name}");
        }
    }
}
