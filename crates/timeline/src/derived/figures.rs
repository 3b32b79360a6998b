//! The numbers that are kept for a call, or for a sum of calls.

use std::ops::AddAssign;

use spine_core::{Spend, Tokens, Usage, Usd};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub spend: Spend,
    /// What the priced calls would have cost with no cache.
    pub uncached: Usd,
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.spend += other.spend;
        self.uncached = self.uncached + other.uncached;
    }
}

impl Figures {
    pub(super) const COUNT: usize = 11;

    /// In the order of the tables' columns, and within their range.
    pub(super) fn numbers(self) -> [i64; Self::COUNT] {
        let Spend {
            usage: Usage { calls, tokens },
            unpriced_calls: unpriced,
            estimated_calls: estimated,
            ..
        } = self.spend;
        let Tokens { input, cache_read, cache_write, output, reasoning } = tokens;
        let [cost, uncached, estimate] =
            [self.spend.priced(), self.uncached, self.spend.estimated()].map(Usd::nanos);
        [
            calls,
            input,
            cache_read,
            cache_write,
            output,
            reasoning,
            cost,
            unpriced,
            uncached,
            estimate,
            estimated,
        ]
        .map(|number| i64::try_from(number).unwrap_or(i64::MAX))
    }

    pub(super) fn of(numbers: [u64; Self::COUNT]) -> Self {
        let [
            calls,
            input,
            cache_read,
            cache_write,
            output,
            reasoning,
            cost,
            unpriced,
            uncached,
            estimate,
            estimated,
        ] = numbers;
        let usage = Usage { calls, tokens: Tokens { input, cache_read, cache_write, output, reasoning } };
        let [cost, uncached, estimate] = [cost, uncached, estimate].map(Usd::from_nanos);
        Self { spend: Spend::of_sums(usage, cost, unpriced, estimate, estimated), uncached }
    }
}
