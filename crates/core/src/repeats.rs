//! Telling that two cycles failed the same way, and what differed between them.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{CycleSpec, Reason, Sandbox, Usd, text::one_line};

/// How much of the end of a failure's output identifies it.
const TAIL_LINES: usize = 20;

/// A hash of a failure that ignores paths, ids, times, durations and amounts.
pub fn fingerprint(project: &str, reason: Reason, text: &str) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let words =
        lines[lines.len().saturating_sub(TAIL_LINES)..].iter().flat_map(|line| line.split(is_separator));
    let mut words: Vec<&str> =
        words.map(|word| word.trim_matches(['.', ':'])).filter(|word| !word.is_empty()).collect();
    // `3 ms` is a duration too.
    for index in 1..words.len() {
        if is_unit(words[index]) && words[index - 1].parse::<f64>().is_ok() {
            (words[index - 1], words[index]) = ("0s", "0s");
        }
        // A process's id can be a small number.
        if words[index - 1].eq_ignore_ascii_case("pid") && words[index].parse::<u32>().is_ok() {
            words[index] = "0s";
        }
    }
    words.retain(|word| !varies(word));
    blake3::hash(format!("{project}\0{reason}\0{}", words.join(" ")).as_bytes()).to_hex()[..16].to_owned()
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || "\"'`()[]{}<>,;=".contains(c)
}

fn is_unit(word: &str) -> bool {
    ["ns", "us", "µs", "ms", "s", "m", "h", "sec", "secs", "second", "seconds", "min", "minute", "minutes"]
        .contains(&word)
}

/// Small whole numbers stay, since "expected 4, got 5" and "expected 4, got 0" are different failures.
fn varies(word: &str) -> bool {
    const DATES: &str = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec AM PM";
    let digits = word.chars().filter(char::is_ascii_digit).count();
    let numeric =
        word.starts_with(|c: char| c.is_ascii_digit() || c == '$') && (digits < word.len() || digits > 3);
    let id = (digits > 0 && word.len() >= 12)
        || (word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit()))
        || digits > 4;
    // The sandbox level is one of the settings that people change in vain.
    word.contains(['/', '\\'])
        || numeric
        || id
        || Sandbox::WORDS.contains(&word)
        || DATES.split(' ').any(|name| name == word)
}

/// A setting with the values that it took, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub key: String,
    pub values: Vec<Value>,
}

impl Difference {
    /// `effort: low → high`.
    pub fn text(&self) -> String {
        let show = |value: &Value| match value {
            Value::Null => "unset".to_owned(),
            Value::String(text) => one_line(text, 60),
            other => one_line(&other.to_string(), 60),
        };
        format!("{}: {}", self.key, self.values.iter().map(show).collect::<Vec<_>>().join(" → "))
    }
}

/// The top-level keys in which the objects differ.
pub fn differences(objects: &[Value]) -> Vec<Difference> {
    let keys: BTreeSet<&String> = objects.iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
    let difference = |key: &String| {
        let mut values: Vec<Value> = objects.iter().map(|object| object[key].clone()).collect();
        values.dedup();
        (values.len() > 1).then(|| Difference { key: key.clone(), values })
    };
    keys.into_iter().filter_map(difference).collect()
}

/// Everything that was asked for, as one flat object. A worktree's place is new each time, and is no setting.
pub fn requested(spec: &CycleSpec) -> Value {
    let mut settings = spec.settings.clone();
    if let Some(worktree) = &spec.worktree {
        settings.cwd = worktree.original_of(&settings.cwd);
    }
    let (Value::Object(mut all), Value::Object(settings)) =
        (serde_json::json!(spec), serde_json::json!(settings))
    else {
        return Value::Null;
    };
    for key in ["settings", "labels", "message"] {
        all.shift_remove(key);
    }
    all.extend(settings);
    all.insert("worktree".to_owned(), spec.worktree.is_some().into());
    all.into()
}

/// What failing the same way again and again has come to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Repeated {
    /// This cycle included.
    pub times: usize,
    /// What was changed between them, to no effect.
    pub changed: Vec<Difference>,
    pub cost_usd: Usd,
    /// The same cycles' spend in full, with what is estimated or unpriced.
    #[serde(default)]
    pub spend: Option<crate::Spend>,
}

impl Repeated {
    pub fn cost_text(&self) -> String {
        self.spend.map_or_else(|| self.cost_usd.to_string(), |spend| spend.cost_text())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn print(text: &str) -> String {
        fingerprint("project", Reason::CheckFailed, text)
    }

    #[test]
    fn what_went_wrong_tells_failures_apart() {
        let texts = [
            "expected 4, got 5",
            "expected 4, got 0",
            "error[E0308]: types",
            "error[E0599]: types",
            "test a::b failed",
            "test a::c failed",
        ];
        assert_eq!(texts.map(print).iter().collect::<BTreeSet<_>>().len(), texts.len());
        assert_eq!(print("died (pid 592)"), print("died (pid 1361)"));
        assert_ne!(fingerprint("other", Reason::CheckFailed, "x"), print("x"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn paths_ids_times_and_durations_do_not(
            path in "(/[a-zA-Z0-9._]{1,8}){1,4}",
            id in "[0-9a-f]{7,40}|req_[0-9][0-9A-Za-z]{20}|[0-9]{4,7}|01[0-9A-Z]{24}",
            time in "2026-[01][0-9]-[0-3][0-9][T ][0-2][0-9]:[0-5][0-9]:[0-5][0-9]Z?",
            duration in "[0-9]{1,3}(\\.[0-9]{1,3})? ?(ms|s|seconds)|[1-9]m[0-5][0-9]s",
        ) {
            prop_assert_eq!(print(&format!("[{time}] cannot open '{path}' (id={id}) after {duration}.")), print("cannot open id after"));
        }
    }
}
