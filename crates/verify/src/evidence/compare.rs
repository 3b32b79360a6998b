//! How the tests of two runs differ.

use std::collections::{BTreeMap, BTreeSet};

use spine_core::{evidence::TestChanges, text::counted};

use crate::results::{Outcome, Results, Test, short_name};

/// The cases of one test count together, since adding a case can rename the others.
fn family(name: &str) -> &str {
    let name = name.split('[').next().unwrap_or(name);
    let own = name.len() - short_name(name).len();
    let subtest = name[own..].find('/').filter(|_| name[own..].starts_with("Test"));
    &name[..subtest.map_or(name.len(), |slash| own + slash)]
}

/// For each family, how many of its tests are listed and how many of those ran.
fn counts(results: &Results, by_name: bool) -> BTreeMap<&str, [usize; 2]> {
    let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for test in results.tests.iter().filter(|test| test.outcome != Outcome::Unloadable) {
        let [listed, ran] = counts.entry(if by_name { family(&test.name) } else { "" }).or_default();
        *listed += 1;
        *ran += usize::from(test.outcome != Outcome::Skipped);
    }
    counts
}

pub fn compare(earlier: &Results, later: &Results) -> TestChanges {
    let names = |results: &'_ Results, wanted: fn(&Test) -> bool| -> BTreeSet<String> {
        results
            .tests
            .iter()
            .filter(|test| !test.name.is_empty() && wanted(test))
            .map(|test| test.name.clone())
            .collect()
    };
    let failed: fn(&Test) -> bool = |test| test.outcome == Outcome::Failed;
    let passed: fn(&Test) -> bool = |test| test.outcome == Outcome::Passed;
    let by_name = !earlier.tests.iter().chain(&later.tests).any(|test| test.name.is_empty());
    let mut changes = TestChanges::default();
    changes.fixed.extend(match by_name {
        true => &names(earlier, failed) & &names(later, passed),
        false => &names(earlier, failed) - &names(later, failed),
    });
    // Neither lists what passed.
    if earlier.coarse && later.coarse && later.tests.is_empty() {
        return changes;
    }
    let (old, new) = (counts(earlier, by_name), counts(later, by_name));
    // A test that moved to another file keeps its own name.
    let mut arrived: BTreeMap<&str, Vec<&[usize; 2]>> = BTreeMap::new();
    for (name, counts) in new.iter().filter(|(name, _)| !old.contains_key(*name)) {
        arrived.entry(short_name(name)).or_default().push(counts);
    }
    for (name, [listed, ran]) in &old {
        let found = new.get(name).or_else(|| arrived.get_mut(short_name(name))?.pop());
        let [now_listed, now_ran] = found.copied().unwrap_or_default();
        let shown = |count: usize| if by_name { (*name).to_owned() } else { counted(count as u64, "test") };
        if now_ran < *ran && now_listed < *listed {
            changes.vanished.push(shown(listed - now_listed));
        } else if now_ran < *ran {
            changes.skipped.push(shown(ran - now_ran));
        }
    }
    // But a case that failed must not be traded for another.
    if by_name && !later.tests.is_empty() {
        let listed = BTreeSet::from_iter(later.tests.iter().map(|test| short_name(&test.name)));
        let traded = names(earlier, failed)
            .into_iter()
            .filter(|name| family(name) != name && !listed.contains(short_name(name)));
        changes.vanished.extend(traded);
    }
    // A run that failed may have stopped early.
    if by_name && !earlier.tests.is_empty() && earlier.failures().next().is_none() {
        changes.added.extend(&names(later, passed) - &names(earlier, |_| true));
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_test_that_no_longer_runs_is_lost() {
        let cases = [
            ("+a -b", "+a +b", "fixed b"),
            ("+a", "+a +b", "added b"),
            ("+a +b", "+a +c", "added c; vanished b"),
            ("+a +b", "+a ~b", "skipped b"),
            ("+a ~b", "+a", ""),
            ("+f::a", "+g::a", "added g::a"),
            ("+f::a +g::a", "+g::a", "vanished f::a"),
            ("+a[0] +a[1]", "+a[x] +a[y]", "added a[x] a[y]"),
            ("+a[0] +a[1]", "+a[0]", "vanished a"),
            ("-a[0]", "+a[1]", "vanished a[0]"),
            ("+p/q::TestA/x", "+p/q::TestA/y", "added p/q::TestA/y"),
            ("+ -b", "+ +", "fixed b"),
            ("+ + +", "+", "vanished 2 tests"),
            ("+ +", "+ ~", "skipped 1 test"),
            ("!file", "+file::a", ""),
        ];
        for (earlier, later, expected) in cases {
            let TestChanges { fixed, added, vanished, skipped, .. } =
                compare(&Results::of_brief(earlier), &Results::of_brief(later));
            let lists = [("fixed", fixed), ("added", added), ("vanished", vanished), ("skipped", skipped)];
            let found = lists
                .iter()
                .filter(|(_, names)| !names.is_empty())
                .map(|(what, names)| format!("{what} {}", names.join(" ")));
            assert_eq!(Vec::from_iter(found).join("; "), expected, "{earlier} then {later}");
        }
    }
}
