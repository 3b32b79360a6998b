//! Prices by model, date and tier: the configuration's, then a refreshed list's, then the bundled list's.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use genai_prices::{Calculator, PriceRequest, Usage, UsageKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{
    Context, Error, Result, Time, Tokens, Usd,
    kinds::{Extent, LlmReported},
    text::{not_one_of, one_line},
};

use crate::{Overrides, list, nearest::nearest};

/// Where the makers of the bundled list publish its latest edition.
pub const PRICE_LIST_URL: &str = genai_prices::REMOTE_DATA_URL;

/// No model in the list charges more for a prompt of up to this many tokens.
const SHORT_PROMPT: u64 = 32_000;

/// The bundled list's tiers, and Anthropic's word for the usual one.
const TIERS: [&str; 7] = ["batch", "default", "fast", "flex", "priority", "standard", "ultrafast"];
/// A list tells a tier by any of these.
const TIER_KEYS: [&str; 3] = ["service_tier", "processing", "speed"];

/// The start of the year 2100.
const AFTER_EVERY_CHANGE: Time = Time::from_micros(4_102_444_800_000_000);

/// Everything that a price depends on. Stored calls are priced again when it changes.
#[derive(Serialize, Deserialize)]
struct Edition {
    /// Stands for the bundled list, and for the way that calls are counted.
    program: String,
    /// The refreshed list's size and time.
    refreshed: Option<(u64, Time)>,
    overrides: Overrides,
}

pub struct Prices {
    edition: Edition,
    edition_text: String,
    list_file: PathBuf,
    /// Loaded when a call is first priced.
    refreshed: OnceLock<Result<Calculator>>,
    /// The answers of [`Self::nearest`] so far.
    nearest: Mutex<HashMap<String, Option<String>>>,
}

impl Prices {
    pub fn current(list_file: &Path, overrides: Overrides) -> Self {
        let refreshed =
            fs::metadata(list_file).and_then(|file| Ok((file.len(), file.modified()?.into()))).ok();
        Self::new(list_file, Edition { program: list::edition(), refreshed, overrides })
    }

    pub fn of_edition(list_file: &Path, text: &str) -> Option<Self> {
        serde_json::from_str(text)
            .ok()
            .map(|edition| Self::new(list_file, edition))
            .filter(|prices| prices.edition() == text)
    }

    fn new(list_file: &Path, edition: Edition) -> Self {
        let edition_text = serde_json::to_string(&edition).unwrap_or_default();
        Self {
            edition,
            edition_text,
            list_file: list_file.to_owned(),
            refreshed: OnceLock::new(),
            nearest: Mutex::default(),
        }
    }

    pub fn overrides(&self) -> &Overrides {
        &self.edition.overrides
    }

    pub fn edition(&self) -> &str {
        &self.edition_text
    }

    /// The priced model that stands in for one with no price.
    pub fn nearest(&self, model: &str) -> Result<Option<String>> {
        let mut found = self.nearest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(nearest) = found.get(model) {
            return Ok(nearest.clone());
        }
        let lists = self.refreshed()?.into_iter().chain(list::whole());
        let models = lists.flat_map(|list| list.providers()).flat_map(|provider| provider.models());
        let nearest = nearest(model, models.map(|model| model.id()), |candidate| {
            let usage = Tokens { input: SHORT_PROMPT, output: SHORT_PROMPT / 10, ..Tokens::default() };
            let sample = LlmReported { model: Some(candidate.to_owned()), usage, ..LlmReported::default() };
            // A fixed date, since a stored estimate must not depend on when it was made.
            Some(self.price(AFTER_EVERY_CHANGE, &sample).ok()??.0)
        });
        let nearest = nearest.map(str::to_owned);
        found.insert(model.to_owned(), nearest.clone());
        Ok(nearest)
    }

    /// A call at its own date and tier, and where the price is from. An unknown model has none.
    pub fn price(&self, at: Time, call: &LlmReported) -> Result<Option<(Usd, &'static str)>> {
        if let Some(cost) = self.edition.overrides.price(at, call) {
            return Ok(Some((cost, "config")));
        }
        let Some(model) = &call.model else { return Ok(None) };
        // Claude Code names a model's long context as `NAME[1m]`.
        let model = model.split_once('[').map_or(model.as_str(), |(name, _)| name);
        let tokens = call.usage;
        // A sum of many prompts is priced in shares, or it would be charged as one long prompt.
        let shares = if call.extent == Some(Extent::Sum) {
            tokens.prompt().div_ceil(SHORT_PROMPT).next_power_of_two() as f64
        } else {
            1.0
        };
        let counts = [
            (UsageKey::INPUT_TOKENS, tokens.prompt()),
            (UsageKey::CACHE_READ_TOKENS, tokens.cache_read),
            (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write),
            (UsageKey::CACHE_WRITE_1H_TOKENS, call.cache_write_1h.min(tokens.cache_write)),
            (UsageKey::OUTPUT_TOKENS, tokens.output),
        ];
        let usage = Usage::from(counts.map(|(key, count)| (key, count as f64 / shares)));
        let mut request = PriceRequest::new(model, &usage).with_timestamp(at);
        if let Some(tier) = &call.tier {
            request =
                TIER_KEYS.into_iter().fold(request, |request, key| request.with_price_context(key, tier));
        }
        let provider = call.provider.as_deref();
        let refreshed = self.refreshed()?.and_then(|list| list::look_up(list, &request, provider));
        let found = (refreshed.map(|price| (price, "refreshed"))).or_else(|| {
            Some((
                list::calculate(&request, provider).or_else(|| list::calculate_by_name(&request))?,
                "bundled",
            ))
        });
        Ok(found.and_then(|(price, source)| Some((Usd::from_dollars(price.total_price * shares)?, source))))
    }

    /// Refuses an unknown tier, for which a list would silently give its usual price.
    pub fn check_tier(&self, tier: &str) -> Result<()> {
        let refreshed = fs::read(&self.list_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let refreshed: Value = refreshed.unwrap_or_default();
        let known: BTreeSet<&str> =
            TIERS.into_iter().chain(self.edition.overrides.tiers()).chain(tiers_of(&refreshed)).collect();
        if known.contains(tier) {
            return Ok(());
        }
        Err(not_one_of(&one_line(tier, 60), &Vec::from_iter(known)).hint("No price is known for that tier."))
    }

    fn refreshed(&self) -> Result<Option<&Calculator>> {
        let load = || {
            let list = fs::read(&self.list_file).context("it cannot be read").and_then(|bytes| parse(&bytes));
            list.map_err(|error| {
                Error::new(format!("{}: {}", self.list_file.display(), error.message))
                    .hint("Run `spine prices update`, or delete it to use the bundled prices.")
            })
        };
        self.edition
            .refreshed
            .map(|_| self.refreshed.get_or_init(load).as_ref().map_err(Error::clone))
            .transpose()
    }
}

fn tiers_of(list: &Value) -> impl Iterator<Item = &str> {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let models = items(list).flat_map(|provider| items(&provider["models"]));
    let variants = models.flat_map(|model| items(&model["price_variants"]));
    variants.flat_map(|variant| TIER_KEYS.map(|key| variant["when"][key].as_str())).flatten()
}

pub fn parse(bytes: &[u8]) -> Result<Calculator> {
    Calculator::from_json(spine_core::text::decode(bytes)?).map_err(|cause| {
        Error::new(format!("it is not a price list: {}", one_line(&cause.to_string(), 200))).hint(format!(
            "Spine reads the format of {PRICE_LIST_URL}. For one model, `spine prices MODEL` gives a table for the config."
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn price(model: &str, change: impl FnOnce(&mut LlmReported)) -> Option<f64> {
        let mut report = LlmReported {
            model: Some(model.into()),
            provider: Some("my-gateway".into()),
            ..Default::default()
        };
        change(&mut report);
        let prices = Prices::current(Path::new(""), Overrides::default());
        prices
            .price("2026-12-01T00:00:00Z".parse().unwrap(), &report)
            .unwrap()
            .map(|(cost, _)| cost.dollars())
    }

    #[test]
    fn a_turn_of_many_prompts_is_not_priced_as_one_long_prompt() {
        let million = |extent| price("gpt-5.5", |call| (call.usage.input, call.extent) = (1_000_000, extent));
        assert_eq!((million(Some(Extent::Sum)), million(None)), (Some(5.0), Some(10.0)));
    }

    #[test]
    fn calls_cost_their_list_price() {
        let usage = Tokens { input: 600, cache_read: 400, cache_write: 0, output: 50, reasoning: 20 };
        assert_eq!(price("gpt-5.5", |call| call.usage = usage), Some(0.0047));
        assert_eq!(
            price("gpt-5.5", |call| (call.usage, call.tier) = (usage, Some("priority".into()))),
            Some(0.01175)
        );
        assert_eq!(price("gpt-5.5[1m]", |call| call.usage = usage), Some(0.0047));
        assert_eq!(price("no-such-model", |call| call.usage = usage), None);
    }

    #[test]
    fn a_tier_must_be_in_a_list_or_the_config() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("prices.json");
        fs::write(&file, r#"[{"models": [{"price_variants": [{"when": {"service_tier": "scale"}}]}]}]"#)
            .unwrap();
        let config =
            r#"{"m": {"input": 1, "output": 1, "when": [{"tier": "night", "input": 0, "output": 0}]}}"#;
        let prices = Prices::current(&file, serde_json::from_str(config).unwrap());
        let bundled: Value = serde_json::from_str(list::WHOLE_JSON).unwrap();
        for tier in BTreeSet::from_iter(tiers_of(&bundled)).into_iter().chain(["night", "scale"]) {
            assert_eq!(prices.check_tier(tier), Ok(()));
        }
        assert!(prices.check_tier("priorty").unwrap_err().message.ends_with("did you mean `priority`?"));
    }

    #[test]
    fn an_hour_of_cache_costs_twice_the_input_price() {
        let written = |hour: u64| {
            price("claude-sonnet-4-5", |call| (call.usage.cache_write, call.cache_write_1h) = (100_000, hour))
        };
        assert_eq!((written(100_000), written(0)), (Some(0.6), Some(0.375)));
    }
}
