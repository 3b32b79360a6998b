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
    /// In the order of the tables' columns, and within their range.
    pub(super) fn numbers(self) -> [i64; 9] {
        let Spend { usage: Usage { calls, tokens }, unpriced_calls, .. } = self.spend;
        let Tokens { input, cache_read, cache_write, output, reasoning } = tokens;
        let (cost, uncached) = (self.spend.priced().nanos(), self.uncached.nanos());
        [calls, input, cache_read, cache_write, output, reasoning, cost, unpriced_calls, uncached]
            .map(|number| i64::try_from(number).unwrap_or(i64::MAX))
    }

    pub(super) fn of(numbers: [u64; 9]) -> Self {
        let [calls, input, cache_read, cache_write, output, reasoning, cost, unpriced_calls, uncached] =
            numbers;
        let spend = Spend {
            usage: Usage { calls, tokens: Tokens { input, cache_read, cache_write, output, reasoning } },
            cost_usd: if unpriced_calls < calls { Some(Usd::from_nanos(cost)) } else { None },
            unpriced_calls,
        };
        Self { spend, uncached: Usd::from_nanos(uncached) }
    }
}
