//! What `spine prices` does: quoting a model's prices, and refreshing the list.

use std::{io::Write, path::Path};

use serde::Serialize;
use spine_core::{Context, Error, Result, Time, Usd, kinds::LlmReported};

use crate::{
    Ledger,
    prices::{Prices, parse},
};

/// A model's prices, in dollars per million tokens of a short prompt.
#[derive(Debug, Serialize)]
pub struct Quote {
    pub input: Usd,
    pub cache_read: Usd,
    pub cache_write: Usd,
    pub cache_write_1h: Usd,
    pub output: Usd,
    /// `config`, `refreshed` or `bundled`.
    pub source: &'static str,
}

impl Ledger {
    /// Refuses a tier that neither the config nor a list has a price for.
    pub fn check_tier(&self, tier: &str) -> Result<()> {
        self.prices().1.check_tier(tier)
    }

    /// `None` for a model with no known price.
    pub fn quote(&self, model: &str, tier: Option<&str>, at: Time) -> Result<Option<Quote>> {
        const SAMPLE: u64 = 10_000;
        let (_, prices) = self.prices();
        let rate = |fill: fn(&mut LlmReported)| {
            let mut call = LlmReported {
                model: Some(model.to_owned()),
                tier: tier.map(str::to_owned),
                ..LlmReported::default()
            };
            fill(&mut call);
            let per_million = |cost: Usd| Usd::from_nanos(cost.nanos().saturating_mul(1_000_000 / SAMPLE));
            prices.price(at, &call).map(|price| price.map(|(cost, source)| (per_million(cost), source)))
        };
        let Some((input, source)) = rate(|call| call.usage.input = SAMPLE)? else { return Ok(None) };
        let rate = |fill| rate(fill).map(|rate| rate.unwrap_or_default().0);
        Ok(Some(Quote {
            input,
            cache_read: rate(|call| call.usage.cache_read = SAMPLE)?,
            cache_write: rate(|call| call.usage.cache_write = SAMPLE)?,
            cache_write_1h: rate(|call| (call.usage.cache_write, call.cache_write_1h) = (SAMPLE, SAMPLE))?,
            output: rate(|call| call.usage.output = SAMPLE)?,
            source,
        }))
    }

    /// For a model with no price: the model that its estimates rest on, and that one's prices.
    pub fn estimated_quote(
        &self,
        model: &str,
        tier: Option<&str>,
        at: Time,
    ) -> Result<Option<(String, Quote)>> {
        let Some(basis) = self.prices().1.nearest(model)? else { return Ok(None) };
        Ok(self.quote(&basis, tier, at)?.map(|quote| (basis, quote)))
    }

    /// Puts a newer price list in front of the bundled one, if it is valid. Returns how many models it has.
    pub fn refresh_prices(&self, bytes: &[u8]) -> Result<usize> {
        let models = parse(bytes)?.providers().map(|provider| provider.models().count()).sum();
        if models == 0 {
            return Err(Error::new("it is a price list with no models").hint("The prices in use were kept."));
        }
        let write = || {
            let mut file =
                tempfile::NamedTempFile::new_in(self.list_file.parent().unwrap_or(Path::new(".")))?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist(&self.list_file).map_err(std::io::Error::from)
        };
        write().context(format_args!("cannot write {}", self.list_file.display()))?;
        let prices = Prices::current(&self.list_file, self.prices().1.overrides().clone());
        *self.prices.lock().unwrap_or_else(std::sync::PoisonError::into_inner) =
            (spine_timeline::now(), prices.into());
        Ok(models)
    }
}
