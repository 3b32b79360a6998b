//! Choosing the priced model that is most like one with no price.

use std::collections::BTreeSet;

use spine_core::Usd;

/// These say nothing about what a model costs.
const NOISE: [&str; 4] = ["latest", "preview", "exp", "beta"];

/// `claude-opus-5-6-20270101` is the series `claude`, the family `opus` and the version 5.6.
#[derive(Debug, PartialEq, Eq)]
struct Name {
    series: String,
    family: BTreeSet<String>,
    /// In hundredths.
    version: Option<u32>,
}

impl Name {
    fn parse(model: &str) -> Option<Self> {
        let model = model.to_lowercase();
        // A gateway's prefix, and Bedrock's.
        let model = model.rsplit('/').next()?.rsplit("anthropic.").next()?;
        let model = model.split(['[', '@']).next()?;
        let (mut words, mut numbers, mut dated) = (Vec::new(), Vec::new(), false);
        for part in model.split(|character: char| !character.is_ascii_alphanumeric()) {
            // The first part may hold the version too, as in `o3`.
            let letters =
                if words.is_empty() { part.trim_end_matches(|c: char| c.is_ascii_digit()) } else { part };
            let is_word = !letters.bytes().all(|byte| byte.is_ascii_digit());
            let (word, digits) = if is_word { part.split_at(letters.len()) } else { ("", part) };
            dated |= digits.len() > 2;
            if !dated && let Ok(number) = digits.parse::<u32>() {
                numbers.push(number);
            }
            if !word.is_empty() && !NOISE.contains(&word) {
                words.push(word.to_owned());
            }
        }
        let version = numbers.first().map(|major| 100 * major + numbers.get(1).unwrap_or(&0));
        let mut words = words.into_iter();
        Some(Self { series: words.next()?, family: words.collect(), version })
    }
}

/// The dearer of the two nearest versions in the model's family, or else in its whole series. `price` is what a
/// sample call to a candidate costs at its maker.
pub fn nearest<'a>(
    model: &str,
    candidates: impl Iterator<Item = &'a str>,
    price: impl Fn(&str) -> Option<Usd>,
) -> Option<&'a str> {
    let ours = Name::parse(model)?;
    let mut series = Vec::new();
    for id in BTreeSet::from_iter(candidates) {
        if id.starts_with(&ours.series)
            && let Some(name) = Name::parse(id).filter(|name| name.series == ours.series)
            && let Some(version) = name.version
            && let Some(cost) = price(id).filter(|cost| *cost > Usd::ZERO)
        {
            // A model with no version is taken for the newest.
            series.push((id, name, version.abs_diff(ours.version.unwrap_or(u32::MAX)), cost));
        }
    }
    // A candidate with a word that the model lacks, such as `mini` or `pro`, is of another family.
    let shared = |name: &Name| {
        let is_relative = if name.family.is_empty() {
            ours.family.is_empty() || name.version == ours.version
        } else {
            name.family.is_subset(&ours.family)
        };
        if is_relative { Some(name.family.len()) } else { None }
    };
    let most_shared = series.iter().filter_map(|(_, name, ..)| shared(name)).max();
    series.retain(|(_, name, ..)| shared(name) == most_shared);
    let distances = BTreeSet::from_iter(series.iter().map(|(_, _, distance, _)| *distance));
    // Another name for a known version needs no second opinion.
    let versions = if distances.contains(&0) { 1 } else { 2 };
    let furthest = distances.into_iter().take(versions).next_back()?;
    series.retain(|(_, _, distance, _)| *distance <= furthest);
    let dearest = series
        .into_iter()
        .min_by_key(|(id, _, distance, cost)| (std::cmp::Reverse(*cost), *distance, id.len()));
    dearest.map(|(id, ..)| id)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const LIST: [(&str, u64); 13] = [
        ("claude-opus-4-1", 15),
        ("claude-opus-5", 5),
        ("claude-opus-5-5", 4),
        ("claude-opus-5-6", 4),
        ("claude-3-5-haiku-latest", 1),
        ("claude-fable-5-5", 10),
        ("gpt-5.4", 3),
        ("gpt-5.5", 5),
        ("gpt-5.5-pro", 30),
        ("gpt-5.4-mini", 1),
        ("gpt-6.2-astra", 9),
        ("gpt-6.3-astra", 8),
        ("o3", 2),
    ];

    fn basis(model: &str) -> Option<&'static str> {
        let price = |id: &str| Some(Usd::from_nanos(LIST.iter().find(|(name, _)| *name == id)?.1));
        nearest(model, LIST.iter().map(|(name, _)| *name), price)
    }

    #[test]
    fn the_basis_is_near_and_errs_high() {
        let cases = [
            ("claude-opus-5-7", Some("claude-opus-5-6")),
            ("claude-opus-5-2", Some("claude-opus-5")),
            ("Claude-Opus-6-20270101[1m]", Some("claude-opus-5-6")),
            ("us.anthropic.claude-haiku-6-20270101-v1:0", Some("claude-3-5-haiku-latest")),
            ("claude-epic-6", Some("claude-fable-5-5")),
            ("claude-next", Some("claude-fable-5-5")),
            ("gpt-6.4-astra", Some("gpt-6.2-astra")),
            ("gateway/gpt-6.3-astra-eu", Some("gpt-6.3-astra")),
            ("gpt-5.7", Some("gpt-5.5")),
            ("gpt-5.5-team", Some("gpt-5.5")),
            ("gpt-7-mini", Some("gpt-5.4-mini")),
            ("gpt-7-nova", Some("gpt-6.2-astra")),
            ("o5", Some("o3")),
            ("home-made-7b", None),
            ("opus", None),
            ("5.5", None),
            ("", None),
        ];
        for (model, expected) in cases {
            assert_eq!(basis(model), expected, "{model}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_name_in_a_series_has_a_basis_in_it(series in "claude|gpt", rest in "(-[a-z0-9.é]{0,12}){0,5}") {
            let found = basis(&format!("{series}{rest}")).unwrap();
            prop_assert!(found.starts_with(&series));
        }

        #[test]
        fn a_later_version_stays_in_its_family(major in 6..99u32, minor in 0..99u32) {
            let found = basis(&format!("claude-opus-{major}-{minor}")).unwrap();
            prop_assert!(found.starts_with("claude-opus-5"));
        }
    }
}
