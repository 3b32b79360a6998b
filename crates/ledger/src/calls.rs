//! Counting each model call once.

use std::collections::BTreeMap;

use spine_core::{Time, kinds::LlmReported};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub at: Time,
    pub report: LlmReported,
}

/// One driver's reports as calls, in any order: those that share a key are one call, and the fullest wins.
pub fn count_once(reports: Vec<Call>) -> Vec<Call> {
    let mut keyless = Vec::new();
    let mut keyed: BTreeMap<String, Call> = BTreeMap::new();
    for call in reports {
        let report = &call.report;
        let Some(key) =
            [&report.response_id, &report.message_id, &report.request_id].into_iter().flatten().next()
        else {
            keyless.push(call);
            continue;
        };
        let best = keyed.entry(key.clone()).or_insert_with(|| call.clone());
        if (call.report.usage.total(), &call) > (best.report.usage.total(), best) {
            *best = call;
        }
    }
    let mut calls: Vec<Call> = keyed.into_values().chain(keyless).collect();
    calls.sort();
    calls
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use spine_core::Tokens;

    use super::*;

    fn call(key: Option<&str>, output: u64) -> Call {
        let usage = Tokens { output, ..Tokens::default() };
        Call {
            at: Time::from_micros(0),
            report: LlmReported { message_id: key.map(Into::into), usage, ..Default::default() },
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_fullest_report_wins_in_any_order(
            reports in Just(vec![call(Some("a"), 9), call(Some("a"), 159), call(Some("b"), 9), call(None, 1), call(None, 1)]).prop_shuffle()
        ) {
            let mut outputs: Vec<u64> = count_once(reports).iter().map(|call| call.report.usage.output).collect();
            outputs.sort_unstable();
            prop_assert_eq!(outputs, [1, 1, 9, 159]);
        }
    }
}
