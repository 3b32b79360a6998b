//! `[prices.MODEL]` in the configuration.

use std::collections::BTreeMap;

use jiff::{civil::Date, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use spine_core::{Time, Usd, kinds::LlmReported};

/// Prices by model. A name that ends in `*` covers every model that starts with the rest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overrides(BTreeMap<String, Price>);

/// Dollars per million tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: Usd,
    output: Usd,
    cache_read: Option<Usd>,
    cache_write: Option<Usd>,
    cache_write_1h: Option<Usd>,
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
        let fitting = self.0.iter().filter(|(name, _)| match name.strip_suffix('*') {
            Some(start) => model.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start)),
            None => model.eq_ignore_ascii_case(name),
        });
        let (_, price) = fitting.max_by_key(|(name, _)| (!name.ends_with('*'), name.len()))?;
        Some(price.in_force(at, call)?.of(call))
    }
}

impl Price {
    fn in_force(&self, at: Time, call: &LlmReported) -> Option<&Self> {
        let holds = self.since.is_none_or(|since| since <= at)
            && (self.tier.is_none() || self.tier == call.tier)
            && self.above_tokens.is_none_or(|above| call.usage.prompt() > above);
        self.when.iter().rev().find_map(|other| other.in_force(at, call)).or(holds.then_some(self))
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
