//! The bundled price list, loaded no further than a call needs. `scripts/update-prices` writes its files.
//!
//! The whole list takes 18 MB and 40 ms to load. `data/makers.json` is an excerpt with the models of the three
//! providers that most calls go to. A test shows that it changes no answer.

use std::sync::LazyLock;

use genai_prices::{Calculator, PriceCalculation, PriceRequest};

const MAKERS: &[&str] = &["anthropic", "google", "openai"];

const EXCERPT_JSON: &str = include_str!("../data/makers.json");
pub const WHOLE_JSON: &str = include_str!("../data/prices.json");
const LIST_VERSION: &str = include_str!("../data/VERSION");

static EXCERPT: LazyLock<Option<Calculator>> = LazyLock::new(|| Calculator::from_json(EXCERPT_JSON).ok());
static WHOLE: LazyLock<Option<Calculator>> = LazyLock::new(|| Calculator::from_json(WHOLE_JSON).ok());

/// Changes with each release, and whenever the bundled prices do.
pub fn edition() -> String {
    format!("{} {}", env!("CARGO_PKG_VERSION"), LIST_VERSION.trim())
}

pub fn whole() -> Option<&'static Calculator> {
    WHOLE.as_ref()
}

pub fn calculate(request: &PriceRequest<'_>, provider: Option<&str>) -> Option<PriceCalculation> {
    // The excerpt names every provider, so it can tell when the whole list is needed.
    let excerpt = EXCERPT.as_ref().filter(|excerpt| {
        let known = excerpt.find_provider(provider, None).ok().flatten();
        known.is_none_or(|known| MAKERS.contains(&known.id()))
    });
    excerpt
        .and_then(|excerpt| look_up(excerpt, request, provider))
        .or_else(|| look_up(whole()?, request, provider))
}

/// For a name that [`calculate`] does not know as it stands: a gateway's `provider/model`, a Bedrock id, or one
/// of OpenAI's embedding models.
pub fn calculate_by_name(request: &PriceRequest<'_>) -> Option<PriceCalculation> {
    let (provider, model) = match request.model.split_once('/') {
        Some(prefixed) => prefixed,
        None if request.model.contains("anthropic.") => ("aws", request.model),
        None if request.model.starts_with("text-embedding-") => ("openai", request.model),
        None => return None,
    };
    let mut request = request.clone();
    request.model = model;
    whole()?.calculate(&request.with_provider_id(provider)).ok()
}

/// A provider may be a name that the user made up for a gateway. Then the model's maker sets the price.
pub fn look_up(
    list: &Calculator,
    request: &PriceRequest<'_>,
    provider: Option<&str>,
) -> Option<PriceCalculation> {
    let by_provider = provider.and_then(|id| list.calculate(&request.clone().with_provider_id(id)).ok());
    by_provider.or_else(|| list.calculate(request).ok())
}

#[cfg(test)]
mod tests {
    use genai_prices::{Usage, UsageKey};

    use super::*;

    #[test]
    fn the_excerpt_changes_no_price() {
        Calculator::from_json(EXCERPT_JSON).unwrap();
        let whole = &Calculator::from_json(WHOLE_JSON).unwrap();
        let usage = Usage::from([
            (UsageKey::INPUT_TOKENS, 3e5),
            (UsageKey::CACHE_READ_TOKENS, 1e3),
            (UsageKey::OUTPUT_TOKENS, 1e3),
        ]);
        for (owner, model) in whole
            .providers()
            .flat_map(|provider| provider.models().map(move |model| (provider.id(), model.id())))
        {
            for provider in [Some(owner), Some("openai"), Some("my-gateway"), None] {
                let request = PriceRequest::new(model, &usage);
                let total = |price: Option<PriceCalculation>| price.map(|price| price.total_price);
                assert_eq!(
                    total(calculate(&request, provider)),
                    total(look_up(whole, &request, provider)),
                    "{model} at {provider:?}"
                );
            }
        }
    }
}
