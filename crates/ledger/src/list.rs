//! The price list of `genai-prices`, loaded no further than a call needs.
//!
//! The whole list takes 18 MB and 40 ms to load. `data/makers.json` is an excerpt with the models of the three
//! providers that most calls go to. A test regenerates it from the crate, so it cannot change an answer.

use std::sync::LazyLock;

use genai_prices::{Calculator, PriceCalculation, PriceRequest};

const MAKERS: &[&str] = &["anthropic", "google", "openai"];

const EXCERPT_JSON: &[u8] = include_bytes!("../data/makers.json");

static EXCERPT: LazyLock<Option<Calculator>> = LazyLock::new(|| Calculator::from_json(EXCERPT_JSON).ok());

/// Changes with each release, and whenever the bundled prices do.
pub fn edition() -> String {
    format!("{} {:.16}", env!("CARGO_PKG_VERSION"), blake3::hash(EXCERPT_JSON).to_hex().as_str())
}

pub fn calculate(request: &PriceRequest<'_>, provider: Option<&str>) -> Option<PriceCalculation> {
    // The excerpt names every provider, so it can tell when the whole list is needed.
    let excerpt = EXCERPT.as_ref().filter(|excerpt| {
        let known = excerpt.find_provider(provider, None).ok().flatten();
        known.is_none_or(|known| MAKERS.contains(&known.id()))
    });
    excerpt
        .and_then(|excerpt| look_up(excerpt, request, provider))
        .or_else(|| look_up(Calculator::bundled(), request, provider))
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
    Calculator::bundled().calculate(&request.with_provider_id(provider)).ok()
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
    use std::{fs, path::Path, process::Command};

    use genai_prices::{Usage, UsageKey};
    use serde_json::Value;

    use super::*;

    fn excerpt_from_the_crate() -> String {
        let metadata = Command::new(env!("CARGO"))
            .args(["metadata", "--format-version=1", "--filter-platform=host-tuple"])
            .output();
        let metadata: Value = serde_json::from_slice(&metadata.unwrap().stdout).unwrap();
        let package = metadata["packages"]
            .as_array()
            .unwrap()
            .iter()
            .find(|package| package["name"] == "genai-prices")
            .unwrap();
        let path = Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("data/prices.json");
        let providers: Vec<serde_json::Map<String, Value>> =
            serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let entries = providers.into_iter().map(|mut provider| {
            let mut models = provider["models"].as_array().unwrap().clone();
            models.retain(|_| MAKERS.contains(&provider["id"].as_str().unwrap()));
            let lines = models.iter_mut().map(|model| {
                model
                    .as_object_mut()
                    .unwrap()
                    .retain(|key, _| ["id", "match", "prices", "price_variants"].contains(&key.as_str()));
                // A class of every script's digits takes 50 KB to compile.
                format!("\n  {model}").replace(r"\\d", "[0-9]")
            });
            let lines = lines.collect::<Vec<_>>().join(",");
            provider.retain(|key, _| {
                ["id", "name", "model_match", "provider_match", "fallback_model_providers"]
                    .contains(&key.as_str())
            });
            // Spine finds no provider by its URL, and each real pattern is a regex to compile.
            format!(
                r#"{},"api_pattern":"-","models":[{lines}]}}"#,
                Value::from(provider).to_string().strip_suffix('}').unwrap()
            )
        });
        format!("[\n{}\n]\n", entries.collect::<Vec<_>>().join(",\n"))
    }

    #[test]
    fn the_excerpt_is_current() {
        let (path, fresh) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join("data/makers.json"), excerpt_from_the_crate());
        if fs::read_to_string(&path).unwrap() != fresh {
            fs::write(&path, fresh).unwrap();
            panic!("{} was out of date and has been rewritten; commit it", path.display());
        }
    }

    #[test]
    fn the_excerpt_changes_no_price() {
        assert!(EXCERPT.is_some());
        let whole = Calculator::bundled();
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
