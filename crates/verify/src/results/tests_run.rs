//! The tests that one check ran.

use serde::{Deserialize, Serialize};

/// A longer message is left out, since cutting it could leave half a secret that is no longer recognised.
const MAX_MESSAGE_BYTES: usize = 200;
/// Bounds what a line such as `9999999999 passed` can make Spine hold.
const MAX_UNNAMED: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
    /// A file or package of tests that could not be imported or built.
    Unloadable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Test {
    /// Empty where the runner only counted it.
    pub name: String,
    pub outcome: Outcome,
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Results {
    pub tests: Vec<Test>,
    /// A runner began, and ended without reporting all its tests.
    pub cut_short: bool,
    /// A test file was reported only as a whole.
    pub coarse: bool,
}

impl Results {
    pub(crate) fn add(&mut self, name: impl Into<String>, outcome: Outcome) {
        self.tests.push(Test { name: name.into(), outcome, message: None });
    }

    /// Gives the last test the first line of `text`.
    pub(crate) fn explain(&mut self, text: &str) {
        let line = text.lines().map(str::trim).find(|line| !line.is_empty());
        if let Some(test) = self.tests.last_mut().filter(|test| test.message.is_none()) {
            test.message = line.filter(|line| line.len() <= MAX_MESSAGE_BYTES).map(str::to_owned);
        }
    }

    /// Adds tests with no name, until those from `first` on have this outcome `count` times.
    pub(crate) fn fill(&mut self, first: usize, outcome: Outcome, count: usize) {
        let named = self.tests[first..].iter().filter(|test| test.outcome == outcome).count();
        for _ in named..count.min(MAX_UNNAMED.saturating_sub(self.tests.len())) {
            self.add("", outcome);
        }
    }

    pub(crate) fn merge(&mut self, more: Self) {
        self.tests.extend(more.tests);
        self.cut_short |= more.cut_short;
        self.coarse |= more.coarse;
    }

    pub fn is_empty(&self) -> bool {
        self.tests.is_empty() && !self.cut_short
    }

    pub fn is_complete(&self) -> bool {
        !self.tests.is_empty() && !self.cut_short && !self.coarse
    }

    pub fn with(&self, outcome: Outcome) -> impl Iterator<Item = &Test> {
        self.tests.iter().filter(move |test| test.outcome == outcome)
    }

    /// Those that have names.
    pub fn failures(&self) -> impl Iterator<Item = &Test> {
        self.with(Outcome::Failed).chain(self.with(Outcome::Unloadable)).filter(|test| !test.name.is_empty())
    }
}

/// Without its file, module or suite.
pub fn short_name(name: &str) -> &str {
    let (head, _) = name.split_once('[').unwrap_or((name, ""));
    let start = ["::", " > "].iter().filter_map(|mark| Some(head.rfind(mark)? + mark.len())).max();
    &name[start.unwrap_or(0)..]
}

/// The number before each of these words, added up: 3 for `failed` in `3 failed, 2 passed`.
pub(crate) fn count_of(line: &str, words: &[&str]) -> usize {
    let parts = Vec::from_iter(line.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()));
    let counts =
        parts.windows(2).filter(|pair| words.contains(&pair[1])).filter_map(|pair| pair[0].parse().ok());
    counts.fold(0, usize::saturating_add)
}

#[cfg(test)]
impl Results {
    /// `+passed -failed ~skipped !unloadable`, and `…` if it was cut short.
    pub(crate) fn brief(&self) -> String {
        let tests = self.tests.iter().map(|test| {
            let message = test.message.as_ref().map(|message| format!("({message})")).unwrap_or_default();
            format!("{}{}{message}", ['+', '-', '~', '!'][test.outcome as usize], test.name)
        });
        Vec::from_iter(tests.chain(self.cut_short.then(|| "…".to_owned()))).join(" ")
    }

    pub(crate) fn of_brief(brief: &str) -> Self {
        let mut results = Self::default();
        for word in brief.split_whitespace() {
            match "+-~!".find(word.chars().next().unwrap()) {
                Some(index) => results.add(
                    &word[1..],
                    [Outcome::Passed, Outcome::Failed, Outcome::Skipped, Outcome::Unloadable][index],
                ),
                None => results.cut_short = true,
            }
        }
        results
    }
}
