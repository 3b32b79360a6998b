//! Tables of prices for the user to paste into the config.

use std::collections::BTreeMap;

use spine_core::Result;
use spine_timeline::now;

use crate::Ledger;

impl Ledger {
    /// A `[prices]` table for each model, filled in with its estimate. The text can be added to a config as it is.
    pub fn price_tables<'a>(&self, models: impl IntoIterator<Item = &'a str>) -> Result<String> {
        let mut tables = BTreeMap::new();
        for model in models {
            // The config takes a `*` only at the end of a name.
            let name = model.split_inclusive('*').next().unwrap_or_default();
            let head = format!("[prices.{}]", toml_string(name));
            let table = if self.prices().1.overrides().has_table(name) {
                // A second table of that name would break the config.
                format!("# {head} is there already, but its conditions leave out some calls.")
            } else if let Some((basis, quote)) = self.estimated_quote(model, None, now())? {
                let [input, output, read, write] =
                    [quote.input, quote.output, quote.cache_read, quote.cache_write]
                        .map(|rate| rate.dollars());
                format!(
                    "{head}\n# Dollars per million tokens. These are the prices of {}: put in the real ones.\n\
                     input = {input}\noutput = {output}\ncache_read = {read}\ncache_write = {write}",
                    toml_string(&basis)
                )
            } else {
                format!(
                    "{head}\n# Dollars per million tokens. These are only examples: put in the real ones.\n\
                     input = 5\noutput = 25\ncache_read = 0.5"
                )
            };
            tables.insert(name, table);
        }
        Ok(Vec::from_iter(tables.into_values()).join("\n\n"))
    }
}

/// Escapes more than TOML needs, so that the text is safe in a terminal too.
fn toml_string(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08X}", u32::from(character)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{Overrides, PricingConfig};

    fn ledger(config: &str) -> Ledger {
        let mut tables: BTreeMap<String, Overrides> = toml::from_str(config).unwrap();
        let prices = tables.remove("prices").unwrap_or_default();
        Ledger::new(Path::new("/dev/null"), PricingConfig { prices, ..PricingConfig::default() })
    }

    #[test]
    fn a_table_that_is_there_already_is_not_given_again() {
        let config = "[prices.m]\nsince = 2099-01-01\ninput = 1\noutput = 1\n";
        let tables = ledger(config).price_tables(["m", "n"]).unwrap();
        assert!(ledger(&format!("{config}{tables}")).quote("n", None, now()).unwrap().is_some());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn pasted_tables_price_their_models(models in prop::collection::vec(r#"(gpt-99\.|m)[a.*"\\\]\n\x1b\x7fé😀 ]{0,6}"#, 1..4)) {
            let tables = ledger("").price_tables(models.iter().map(String::as_str)).unwrap();
            prop_assert!(tables.chars().all(|character| character == '\n' || (' '..='~').contains(&character)));
            let pasted = ledger(&tables);
            for model in &models {
                prop_assert_eq!(pasted.quote(model, None, now()).unwrap().unwrap().source, "config");
            }
        }
    }
}
