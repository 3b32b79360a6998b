//! Money, in whole nano-dollars so that sums are exact in any order.

use std::{fmt, iter::Sum, ops::Add, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, text::grouped};

/// An amount of US dollars. JSON shows it as a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub const fn nanos(self) -> u64 {
        self.0
    }

    /// `None` for a negative amount, or one that is not a number.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        (dollars.is_finite() && dollars >= 0.0).then(|| Self((dollars * 1e9).round() as u64))
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e9
    }

    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Usd {
    /// Cents, or four places under ten cents, so that a small cost never reads as free.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cents = self.0.saturating_add(5_000_000) / 10_000_000;
        f.pad(&match self.0 {
            1..50_000 => "<$0.0001".to_owned(),
            50_000..100_000_000 => format!("$0.{:04}", (self.0 + 50_000) / 100_000),
            _ => format!("${}.{:02}", grouped(cents / 100), cents % 100),
        })
    }
}

impl FromStr for Usd {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let dollars = text.trim().trim_start_matches('$').parse().ok().and_then(Self::from_dollars);
        dollars.ok_or_else(|| Error::new(format!("`{text}` is not an amount of dollars; write 5 or 0.25")))
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_dollars(f64::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("an amount of dollars cannot be negative"))
    }
}

crate::json_schema_as!(Usd, {"type": "number"});

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn small_amounts_never_read_as_free() {
        let shown = [0, 1, 9_400_000, 1_944_000_000, 1_234_567_000_000].map(|nanos| Usd(nanos).to_string());
        assert_eq!(shown, ["$0.00", "<$0.0001", "$0.0094", "$1.94", "$1,234.57"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn json_keeps_every_nano_dollar(nanos in 0..1_000_000_000_000_000u64) {
            let json = serde_json::to_string(&Usd(nanos)).unwrap();
            prop_assert_eq!(serde_json::from_str::<Usd>(&json).unwrap(), Usd(nanos));
        }
    }
}
