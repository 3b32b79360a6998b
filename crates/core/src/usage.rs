//! Token counts, in one convention whatever the agent: `input` excludes both cache figures, and `output`
//! includes `reasoning`.

use std::{fmt, ops::AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Usd, text::one_line};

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
    /// The estimate for the unpriced calls. `None` when there are some and none has one.
    #[serde(default)]
    pub estimated_usd: Option<Usd>,
    /// How many of the unpriced calls have an estimate.
    #[serde(default)]
    pub estimated_calls: u64,
}

/// What is known of one call's cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    Priced(Usd),
    Estimated(Usd),
    Unknown,
}

impl Default for Spend {
    fn default() -> Self {
        Self::of_sums(Usage::default(), Usd::ZERO, 0, Usd::ZERO, 0)
    }
}

impl Spend {
    pub fn of_call(tokens: Tokens, cost: Cost) -> Self {
        let usage = Usage { calls: 1, tokens };
        match cost {
            Cost::Priced(price) => Self::of_sums(usage, price, 0, Usd::ZERO, 0),
            Cost::Estimated(estimate) => Self::of_sums(usage, Usd::ZERO, 1, estimate, 1),
            Cost::Unknown => Self::of_sums(usage, Usd::ZERO, 1, Usd::ZERO, 0),
        }
    }

    /// Leaves out an amount that no call stands behind, since zero would read as free.
    pub fn of_sums(
        usage: Usage,
        priced: Usd,
        unpriced_calls: u64,
        estimated: Usd,
        estimated_calls: u64,
    ) -> Self {
        let none_priced = unpriced_calls > 0 && unpriced_calls >= usage.calls;
        let none_estimated = unpriced_calls > 0 && estimated_calls == 0;
        Self {
            usage,
            cost_usd: if none_priced { None } else { Some(priced) },
            unpriced_calls,
            estimated_usd: if none_estimated { None } else { Some(estimated) },
            estimated_calls,
        }
    }

    /// The dollars that come from prices.
    pub fn priced(&self) -> Usd {
        self.cost_usd.unwrap_or_default()
    }

    pub fn estimated(&self) -> Usd {
        self.estimated_usd.unwrap_or_default()
    }

    /// Priced and estimated together, which is what budgets count. [`Self::cost_text`] shows it.
    pub fn total(&self) -> Usd {
        self.priced() + self.estimated()
    }

    /// The calls that have neither a price nor an estimate, and so are not in [`Self::total`].
    pub fn unknown_calls(&self) -> u64 {
        self.unpriced_calls.saturating_sub(self.estimated_calls)
    }

    /// There are calls, and [`Self::total`] covers none of them.
    pub fn is_unknown(&self) -> bool {
        self.cost_usd.is_none() && self.estimated_calls == 0
    }

    /// `$1.94`, `$1.94 est.` if any of it is an estimate, either with ` + unpriced`, or `unpriced`.
    pub fn cost_text(&self) -> String {
        if self.is_unknown() {
            return "unpriced".to_owned();
        }
        let mark = if self.estimated_calls > 0 { " est." } else { "" };
        let rest = if self.unknown_calls() > 0 { " + unpriced" } else { "" };
        format!("{}{mark}{rest}", self.total())
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.usage.calls += other.usage.calls;
        self.usage.tokens += other.usage.tokens;
        *self = Self::of_sums(
            self.usage,
            self.priced() + other.priced(),
            self.unpriced_calls + other.unpriced_calls,
            self.estimated() + other.estimated(),
            self.estimated_calls + other.estimated_calls,
        );
    }
}

/// What the estimate for an unpriced model rests on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub model: String,
    /// The model whose prices stand in, or `agent` for the dollars that the agent itself reported.
    pub basis: String,
}

impl Estimate {
    pub const AGENT: &str = "agent";
    /// The model has a price, and the call's tier has none.
    pub const USUAL_TIER: &str = "usual tier";
    /// The list knows the tier's price only from a later date.
    pub const LATER_PRICE: &str = "later price";
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = one_line(&self.model, 60);
        match self.basis.as_str() {
            Self::AGENT => write!(f, "{model} by the agent's own figure"),
            Self::USUAL_TIER => write!(f, "{model} at its usual prices, since its tier's are not known"),
            Self::LATER_PRICE => write!(f, "{model} at the prices that its tier had later"),
            basis => write!(f, "{model} at the prices of {}", one_line(basis, 60)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn sum(costs: &[Cost]) -> Spend {
        let mut spend = Spend::default();
        for cost in costs {
            spend += Spend::of_call(Tokens::default(), *cost);
        }
        spend
    }

    #[test]
    fn an_estimate_is_marked_and_an_unknown_cost_is_never_free() {
        let dollar = Usd::from_nanos(1_000_000_000);
        let (priced, estimated, unknown) = (Cost::Priced(dollar), Cost::Estimated(dollar), Cost::Unknown);
        let cases: [(&[Cost], &str, _, _); 7] = [
            (&[], "$0.00", Some(0.0), Some(0.0)),
            (&[priced], "$1.00", Some(1.0), Some(0.0)),
            (&[estimated], "$1.00 est.", None, Some(1.0)),
            (&[unknown], "unpriced", None, None),
            (&[priced, estimated], "$2.00 est.", Some(1.0), Some(1.0)),
            (&[priced, unknown], "$1.00 + unpriced", Some(1.0), None),
            (&[estimated, unknown], "$1.00 est. + unpriced", None, Some(1.0)),
        ];
        for (costs, text, cost, estimate) in cases {
            let spend = sum(costs);
            assert_eq!(
                (
                    spend.cost_text().as_str(),
                    spend.cost_usd.map(Usd::dollars),
                    spend.estimated_usd.map(Usd::dollars)
                ),
                (text, cost, estimate)
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn sums_do_not_depend_on_grouping(calls in prop::collection::vec((0..3usize, 0..1000u64), 0..8), cut in 0..8usize) {
            let cost = |(kind, nanos): (usize, u64)| {
                [Cost::Priced(Usd::from_nanos(nanos)), Cost::Estimated(Usd::from_nanos(nanos)), Cost::Unknown][kind]
            };
            let costs: Vec<Cost> = calls.into_iter().map(cost).collect();
            let (first, second) = costs.split_at(cut.min(costs.len()));
            let mut parts = sum(second);
            parts += sum(first);
            prop_assert_eq!(parts, sum(&costs));
        }
    }
}
