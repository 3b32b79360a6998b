//! What a call cost: its price, or else an estimate. An unknown model is never free.

use spine_core::{
    Cost, Estimate, Result, Spend, Time, Tokens, Usd,
    kinds::{AgentPrice, LlmReported, MediaTokens},
};
use spine_timeline::derived::Figures;

use crate::{
    keys::Report,
    prices::{AFTER_EVERY_CHANGE, Prices},
};

/// Stands in place of a basis, for a call whose usage could not be read.
pub const UNREAD: &str = "unread usage";

pub struct Appraisal {
    pub figures: Figures,
    /// Set for an estimate. See [`Estimate::basis`].
    pub basis: Option<String>,
}

pub fn appraise(prices: &Prices, at: Time, call: &LlmReported) -> Result<Appraisal> {
    if call.usage_is_unread {
        let figures = Figures { spend: Spend::of_call(call.usage, Cost::Unknown), uncached: Usd::ZERO };
        return Ok(Appraisal { figures, basis: Some(UNREAD.to_owned()) });
    }
    let (cost, uncached, basis) = match prices.price(at, call)? {
        Some((price, _)) => (Cost::Priced(price), uncached(prices, at, call)?.unwrap_or(price), None),
        None => match estimate(prices, at, call)? {
            Some((estimate, basis)) => (Cost::Estimated(estimate), Usd::ZERO, Some(basis)),
            None => (Cost::Unknown, Usd::ZERO, None),
        },
    };
    Ok(Appraisal { figures: Figures { spend: Spend::of_call(call.usage, cost), uncached }, basis })
}

/// What the call would have cost with no cache, if it used one.
fn uncached(prices: &Prices, at: Time, call: &LlmReported) -> Result<Option<Usd>> {
    let usage = call.usage;
    if usage.prompt() == usage.input {
        return Ok(None);
    }
    let usage = Tokens { input: usage.prompt(), output: usage.output, ..Tokens::default() };
    let (model, provider, tier) = (call.model.clone(), call.provider.clone(), call.tier.clone());
    let (media, web_searches) = (MediaTokens { cache_read_audio: 0, ..call.media }, call.web_searches);
    let plain = LlmReported {
        usage,
        model,
        provider,
        tier,
        media,
        web_searches,
        extent: call.extent,
        ..LlmReported::default()
    };
    Ok(prices.price(at, &plain)?.map(|(cost, _)| cost))
}

fn estimate(prices: &Prices, at: Time, call: &LlmReported) -> Result<Option<(Usd, String)>> {
    let Some(model) = &call.model else { return Ok(None) };
    if let Some(share) = call.agent_price.and_then(|price| share_of(price, call.usage)) {
        return Ok(Some((share, Estimate::AGENT.to_owned())));
    }
    if call.tier.is_some()
        && let Some((usual, _)) = prices.price(at, &LlmReported { tier: None, ..call.clone() })?
    {
        return Ok(Some(match prices.price(AFTER_EVERY_CHANGE, call)? {
            Some((later, _)) => (later, Estimate::LATER_PRICE.to_owned()),
            None => (usual, Estimate::USUAL_TIER.to_owned()),
        }));
    }
    let Some(basis) = prices.nearest(model)? else { return Ok(None) };
    let stand_in = LlmReported { model: Some(basis.clone()), provider: None, ..call.clone() };
    let price = match prices.price(at, &stand_in)? {
        None => prices.price(at, &LlmReported { tier: None, ..stand_in })?,
        price => price,
    };
    Ok(price.map(|(cost, _)| (cost, basis)))
}

/// The sum of all that these reports' agent said about the price of the call's model, in its session.
pub fn agent_price(reports: &[Report], call: &LlmReported) -> Option<AgentPrice> {
    call.session_id.as_ref()?;
    let mut sum: Option<AgentPrice> = None;
    for report in reports.iter().map(|report| &report.body) {
        if let Some(price) = report.agent_price
            && (&report.session_id, &report.model) == (&call.session_id, &call.model)
        {
            *sum.get_or_insert_default() += price;
        }
    }
    sum
}

/// Splits an agent's dollars among its calls, by the usual ratios between the prices of each kind of token.
fn share_of(price: AgentPrice, call: Tokens) -> Option<Usd> {
    let weight = |tokens: Tokens| {
        let kinds =
            [(tokens.input, 1.0), (tokens.cache_read, 0.1), (tokens.cache_write, 1.25), (tokens.output, 5.0)];
        kinds.into_iter().map(|(count, ratio)| count as f64 * ratio).sum::<f64>()
    };
    Usd::from_dollars(price.usd.dollars() * weight(call) / weight(price.usage))
        .filter(|_| price.usd > Usd::ZERO)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::{prelude::*, test_runner::RngSeed};
    use spine_core::EventId;

    use super::*;
    use crate::calls::{Context, count_once};

    const AT: Time = Time::from_micros(1_798_000_000_000_000);

    fn call(model: &str, usage: Tokens) -> LlmReported {
        LlmReported { model: Some(model.into()), usage, ..LlmReported::default() }
    }

    #[test]
    fn a_model_newer_than_the_list_is_estimated_from_its_family() {
        let prices = Prices::current(Path::new(""), Default::default());
        let usage = Tokens { input: 1000, cache_read: 500, output: 100, ..Tokens::default() };
        for (model, family) in
            [("gpt-99.1-astra", "astra"), ("claude-opus-99", "opus"), ("gemini-99-flash", "flash")]
        {
            let Appraisal { figures, basis } = appraise(&prices, AT, &call(model, usage)).unwrap();
            let basis = basis.unwrap();
            let (price, _) = prices.price(AT, &call(&basis, usage)).unwrap().unwrap();
            assert!(basis.contains(family) && price > Usd::ZERO, "{basis}");
            assert_eq!(figures.spend, Spend::of_call(usage, Cost::Estimated(price)));
        }
        let unknown = appraise(&prices, AT, &call("home-made", usage)).unwrap();
        assert_eq!((unknown.figures.spend, unknown.basis), (Spend::of_call(usage, Cost::Unknown), None));
    }

    #[test]
    fn a_price_wins_over_the_agents_dollars_and_those_over_the_nearest_model() {
        let prices = Prices::current(Path::new(""), Default::default());
        let usage = Tokens { input: 1000, ..Tokens::default() };
        let text = |model, nanos| {
            let agent_price = Some(AgentPrice { usage, usd: Usd::from_nanos(nanos) });
            let appraisal =
                appraise(&prices, AT, &LlmReported { agent_price, ..call(model, usage) }).unwrap();
            (appraisal.figures.spend.cost_text(), appraisal.basis)
        };
        assert_eq!(text("gpt-5.5", 7_000_000_000), ("$0.0050".to_owned(), None));
        assert_eq!(
            text("claude-opus-99", 7_000_000_000),
            ("$7.00 est.".to_owned(), Some("agent".to_owned()))
        );
        assert_eq!(text("home-made", 0), ("unpriced".to_owned(), None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_sessions_calls_add_up_to_the_agents_dollars(
            counts in prop::collection::vec([1..100_000u64, 0..100_000, 0..100_000, 0..10_000], 1..8),
            nanos in 1..100_000_000_000u64,
        ) {
            let (mut reports, mut price) = (Vec::new(), AgentPrice { usd: Usd::from_nanos(nanos), ..Default::default() });
            for (number, [input, cache_read, cache_write, output]) in counts.iter().copied().enumerate() {
                let usage = Tokens { input, cache_read, cache_write, output, reasoning: 0 };
                price.usage += usage;
                let body = LlmReported { message_id: Some(format!("m{number}")), session_id: Some("s".into()), ..call("new", usage) };
                reports.push(Report { at: AT, body, id: EventId::derive(AT, &[]), trace: None, span: None, parent: None, seq: spine_core::Seq(number as i64) });
            }
            let mut again = reports[0].clone();
            again.body.agent_price = Some(price);
            reports.push(again);
            let (prices, mut spend) = (Prices::current(Path::new(""), Default::default()), Spend::default());
            for mut call in count_once(reports.clone(), Context::of(&reports)) {
                call.report.agent_price = agent_price(&reports, &call.report);
                spend += appraise(&prices, AT, &call.report).unwrap().figures.spend;
            }
            prop_assert_eq!(spend.estimated_calls, counts.len() as u64);
            prop_assert!(spend.total().nanos().abs_diff(nanos) <= spend.estimated_calls);
        }
    }
}
