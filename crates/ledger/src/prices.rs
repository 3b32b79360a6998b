//! Prices by model, date and tier: the configuration's, then a refreshed list's, then the bundled list's.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{
    Context, Error, Result, Time, Tokens, Usd,
    kinds::{Extent, LlmReported},
    text::{not_one_of, one_line},
};

use crate::{Overrides, list, nearest::nearest, tiers};

/// Where the makers of the bundled list publish its latest edition.
pub const PRICE_LIST_URL: &str = genai_prices::REMOTE_DATA_URL;

/// No model in the list charges more for a prompt of up to this many tokens.
const SHORT_PROMPT: u64 = 32_000;

/// The bundled list's tiers, and Anthropic's word for the usual one.
const TIERS: [&str; 7] = ["batch", "default", "fast", "flex", "priority", "standard", "ultrafast"];
/// A list tells a tier by any of these.
const TIER_KEYS: [&str; 3] = ["service_tier", "processing", "speed"];

/// The start of the year 2100.
pub const AFTER_EVERY_CHANGE: Time = Time::from_micros(4_102_444_800_000_000);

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

    /// A call at its own date and tier, and where the price is from. An unknown model or tier has none.
    pub fn price(&self, at: Time, call: &LlmReported) -> Result<Option<(Usd, &'static str)>> {
        if let Some(cost) = self.edition.overrides.price(at, call) {
            return Ok(Some((cost, "config")));
        }
        let Some((usual, source)) = self.listed(at, call, None)? else { return Ok(None) };
        let mut dollars = usual.total_price;
        if let Some(tier) = call.tier.as_deref().filter(|tier| !tiers::is_usual(tier))
            && dollars > 0.0
        {
            // Asked about a tier that it does not know, a list gives the usual price.
            let listed = self
                .listed(at, call, Some(tier))?
                .map(|(price, _)| price.total_price)
                .filter(|price| *price != dollars);
            let by_factor = tiers::factor(&usual.model_id, tier).map(|factor| {
                let fees = dollars - usual.input_price - usual.output_price;
                (usual.input_price + usual.output_price) * factor + fees
            });
            let Some(own) = listed.or(by_factor) else { return Ok(None) };
            dollars = own;
        }
        Ok(Usd::from_dollars(dollars * shares(call)).map(|cost| (cost, source)))
    }

    /// What a list charges for one of the call's [`shares`].
    fn listed(
        &self,
        at: Time,
        call: &LlmReported,
        tier: Option<&str>,
    ) -> Result<Option<(PriceCalculation, &'static str)>> {
        let Some(model) = &call.model else { return Ok(None) };
        // Claude Code names a model's long context as `NAME[1m]`.
        let model = model.split_once('[').map_or(model.as_str(), |(name, _)| name);
        let usage = usage_of(call);
        let mut request = PriceRequest::new(model, &usage).with_timestamp(at);
        if let Some(tier) = tier {
            request =
                TIER_KEYS.into_iter().fold(request, |request, key| request.with_price_context(key, tier));
        }
        let provider = call.provider.as_deref();
        let refreshed = self.refreshed()?.and_then(|list| list::look_up(list, &request, provider));
        Ok((refreshed.map(|price| (price, "refreshed"))).or_else(|| {
            Some((
                list::calculate(&request, provider).or_else(|| list::calculate_by_name(&request))?,
                "bundled",
            ))
        }))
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

/// A sum of many prompts is priced in equal shares, or it would be charged as one long prompt.
fn shares(call: &LlmReported) -> f64 {
    if call.extent == Some(Extent::Sum) {
        call.usage.prompt().div_ceil(SHORT_PROMPT).next_power_of_two() as f64
    } else {
        1.0
    }
}

/// A list refuses parts that exceed their whole, so each is held within it.
fn usage_of(call: &LlmReported) -> Usage {
    let (tokens, media, shares) = (call.usage, call.media, shares(call));
    let cached_audio = media.cache_read_audio.min(tokens.cache_read).min(media.input_audio);
    // What cannot fit in the uncached input must have been cached.
    let audio = media.input_audio.min(tokens.input.saturating_add(tokens.cache_read));
    let cached_audio = cached_audio.max(audio.saturating_sub(tokens.input));
    let room = tokens.input - (audio - cached_audio);
    let (image, spoken) = (media.input_image.min(room), media.output_audio.min(tokens.output));
    let counts = [
        (UsageKey::INPUT_TOKENS, tokens.prompt()),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write),
        (UsageKey::CACHE_WRITE_1H_TOKENS, call.cache_write_1h.min(tokens.cache_write)),
        (UsageKey::OUTPUT_TOKENS, tokens.output),
    ];
    let rare = [
        (UsageKey::INPUT_AUDIO_TOKENS, audio),
        (UsageKey::CACHE_AUDIO_READ_TOKENS, cached_audio),
        (UsageKey::INPUT_IMAGE_TOKENS, image),
        (UsageKey::CACHE_IMAGE_READ_TOKENS, 0),
        (UsageKey::INPUT_VIDEO_TOKENS, media.input_video.min(room - image)),
        (UsageKey::OUTPUT_AUDIO_TOKENS, spoken),
        (UsageKey::OUTPUT_IMAGE_TOKENS, media.output_image.min(tokens.output - spoken)),
        (UsageKey::WEB_SEARCHES, call.web_searches),
    ];
    let is_plain = media.is_none() && call.web_searches == 0;
    let counts = counts.into_iter().chain(rare.into_iter().filter(|_| !is_plain));
    counts.map(|(key, count)| (key, count as f64 / shares)).collect()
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
    fn a_tier_with_no_price_of_its_own_does_not_get_the_usual_one() {
        let under = |model, tier: &str| {
            price(model, |call| (call.usage.input, call.tier) = (10_000, Some(tier.into())))
        };
        assert_eq!((under("gpt-5.5", "default"), under("gpt-5.5", "scale")), (Some(0.05), None));
        assert_eq!((under("claude-opus-4-6", "fast"), under("claude-opus-4-7", "fast")), (Some(0.3), None));
    }

    proptest::proptest! {
        #![proptest_config(proptest::prelude::ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn counts_of_media_never_make_a_call_unpriced(counts in proptest::array::uniform9(0..4u64), model in "gemini-2\\.5-flash|gpt-realtime|gemini-2\\.5-flash-image") {
            let [input, cache_read, output, input_audio, input_image, input_video, cache_read_audio, output_audio, output_image] = counts.map(|count| 1000 * count);
            let media = spine_core::kinds::MediaTokens { input_audio, input_image, input_video, cache_read_audio, output_audio, output_image };
            let usage = Tokens { input, cache_read, output, ..Tokens::default() };
            proptest::prop_assert!(price(&model, |call| (call.usage, call.media) = (usage, media)).is_some());
        }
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
