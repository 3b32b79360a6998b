//! List prices, by model, date and tier.

use genai_prices::{PriceRequest, Usage, UsageKey};
use spine_core::Usd;

use crate::{Call, list};

/// The bundled price list. It is loaded when a call is first priced.
#[derive(Default)]
pub struct Prices {}

impl Prices {
    /// The list price at the call's own date and tier. `None` for an unknown model, which is never free.
    pub fn of(&self, call: &Call) -> Option<Usd> {
        let report = &call.report;
        let tokens = report.usage;
        let counts = [
            (UsageKey::INPUT_TOKENS, tokens.prompt()),
            (UsageKey::CACHE_READ_TOKENS, tokens.cache_read),
            (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write),
            (UsageKey::CACHE_WRITE_1H_TOKENS, report.cache_write_1h.min(tokens.cache_write)),
            (UsageKey::OUTPUT_TOKENS, tokens.output),
        ];
        let usage = Usage::from(counts.map(|(key, count)| (key, count as f64)));
        let mut request = PriceRequest::new(report.model.as_deref()?, &usage).with_timestamp(call.at);
        if let Some(tier) = &report.tier {
            request = request.with_price_context("service_tier", tier);
        }
        Usd::from_dollars(list::calculate(&request, report.provider.as_deref())?.total_price)
    }
}

#[cfg(test)]
mod tests {
    use spine_core::{Tokens, kinds::LlmReported};

    use super::*;

    fn price(model: &str, change: impl FnOnce(&mut LlmReported)) -> Option<f64> {
        let mut report = LlmReported {
            model: Some(model.into()),
            provider: Some("my-gateway".into()),
            ..Default::default()
        };
        change(&mut report);
        Prices::default().of(&Call { at: "2026-12-01T00:00:00Z".parse().unwrap(), report }).map(Usd::dollars)
    }

    #[test]
    fn calls_cost_their_list_price() {
        let usage = Tokens { input: 600, cache_read: 400, cache_write: 0, output: 50, reasoning: 20 };
        assert_eq!(price("gpt-5.5", |call| call.usage = usage), Some(0.0047));
        assert_eq!(
            price("gpt-5.5", |call| (call.usage, call.tier) = (usage, Some("priority".into()))),
            Some(0.01175)
        );
        assert_eq!(price("no-such-model", |call| call.usage = usage), None);
    }

    #[test]
    fn an_hour_of_cache_costs_twice_the_input_price() {
        let written = |hour: u64| {
            price("claude-sonnet-4-5", |call| (call.usage.cache_write, call.cache_write_1h) = (100_000, hour))
        };
        assert_eq!((written(100_000), written(0)), (Some(0.6), Some(0.375)));
    }
}
