//! Parts a Makefile into what runs the checks, and what builds the code.

use std::collections::BTreeSet;

use super::patterns::{is_among, sounds_like_a_check};

/// They change how every recipe runs.
const GLOBAL: &str = "SHELL .SHELLFLAGS MAKEFLAGS .IGNORE .ONESHELL .DEFAULT_GOAL .DEFAULT .PHONY include -include sinclude export";

/// A rule with its recipe, or a line that sets a variable.
struct Block {
    /// Its targets, or its variable.
    names: Vec<String>,
    is_rule: bool,
    text: String,
}

impl Block {
    fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    /// The targets and variables that it names.
    fn uses(&self, other: &Self) -> bool {
        let mut words = self
            .text
            .split(|c: char| c.is_whitespace() || "$(){}:;".contains(c))
            .filter(|word| !word.is_empty());
        words.nth(self.names.len().saturating_sub(1));
        words.any(|word| other.has_name(word))
    }
}

fn blocks(text: &str) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
        match blocks.last_mut() {
            Some(last) if line.starts_with('\t') || last.text.ends_with("\\\n") => {
                last.text += &format!("{line}\n")
            }
            _ => {
                let (head, rest) = line.split_at(line.find([':', '=']).unwrap_or(line.len()));
                let is_rule = rest.starts_with(':') && !rest.trim_start_matches(':').starts_with('=');
                let names =
                    head.trim_end_matches(['?', '+', '!']).split_whitespace().map(str::to_owned).collect();
                blocks.push(Block { names, is_rule, text: format!("{line}\n") });
            }
        }
    }
    blocks
}

/// The target that `make` alone builds, if `target` is empty.
fn resolved<'a>(blocks: &'a [Block], target: &'a str) -> &'a str {
    let mut names = blocks.iter().filter(|block| block.is_rule).flat_map(|block| &block.names);
    if target.is_empty() {
        names.find(|name| !name.starts_with('.')).map_or("", String::as_str)
    } else {
        target
    }
}

/// The indexes of these targets' blocks, and of those that they use in turn and that `counts`.
fn reached(blocks: &[Block], targets: &[&str], counts: impl Fn(&Block) -> bool) -> BTreeSet<usize> {
    let is_named = |index: &usize| targets.iter().any(|target| blocks[*index].has_name(target));
    let mut unvisited = Vec::from_iter((0..blocks.len()).filter(is_named));
    let mut found = BTreeSet::from_iter(unvisited.clone());
    while let Some(user) = unvisited.pop() {
        for (index, block) in blocks.iter().enumerate() {
            if !found.contains(&index) && blocks[user].uses(block) && counts(block) {
                found.insert(index);
                unvisited.push(index);
            }
        }
    }
    found
}

/// All that making `target` may run, as shell text.
pub fn recipes(text: &str, target: &str) -> String {
    let blocks = blocks(text);
    let found = reached(&blocks, &[resolved(&blocks, target)], |_| true);
    let commands = |block: &Block| {
        block
            .text
            .split_once(if block.is_rule { '\n' } else { '=' })
            .unwrap_or_default()
            .1
            .replace("$(MAKE)", "make")
    };
    found.into_iter().map(|index| commands(&blocks[index])).collect()
}

/// The names of the blocks that shape the checks: the rules that test, and the variables that only they use.
fn guarded_names(text: &str, targets: &[&str]) -> BTreeSet<String> {
    let blocks = blocks(text);
    let tests = |block: &Block| block.is_rule && sounds_like_a_check(&block.text.replace("pytest", "test"));
    // The default target is a build, unless it looks like a test.
    let named = targets.iter().map(|target| (target.is_empty(), resolved(&blocks, target)));
    let is_check = |(is_default, name): &(bool, &str)| {
        !(*is_default || is_among(name, "all build"))
            || blocks.iter().any(|block| block.has_name(name) && tests(block))
    };
    let targets = Vec::from_iter(named.filter(is_check).map(|(_, name)| name));
    let rules = reached(&blocks, &targets, tests);
    let is_for_build = |variable: &Block| {
        let mut others =
            blocks.iter().enumerate().filter(|(index, block)| block.is_rule && !rules.contains(index));
        is_among(
            variable.names.first().map_or("", String::as_str),
            "CFLAGS LDFLAGS LDLIBS OBJS SRCS SRC SOURCES",
        ) || others.any(|(_, block)| block.uses(variable))
    };
    let found = reached(&blocks, &targets, |block| tests(block) || (!block.is_rule && !is_for_build(block)));
    let names = found.into_iter().flat_map(|index| blocks[index].names.clone());
    names.chain(GLOBAL.split_whitespace().map(str::to_owned)).collect()
}

/// The build rules of `code`, with the checks of `checks`. `None` if both have the same checks. `includer` is the Makefile that includes this one, if any.
pub fn combined(code: &str, checks: &str, includer: &str, targets: &[&str]) -> Option<String> {
    let [ours, theirs] = [code, checks].map(|text| guarded_names(&format!("{includer}\n{text}"), targets));
    let names = &ours | &theirs;
    let is_guarded = |block: &Block| block.names.iter().any(|name| names.contains(name));
    let parts = |text: &str, wanted: bool| {
        Vec::from_iter(
            blocks(text).into_iter().filter(|block| is_guarded(block) == wanted).map(|block| block.text),
        )
    };
    if parts(code, true) == parts(checks, true) {
        return None;
    }
    if parts(code, false) == parts(checks, false) {
        return Some(checks.to_owned());
    }
    // Each takes the place of its namesake, since order matters to make.
    let (mut theirs, mut text) =
        (Vec::from_iter(blocks(checks).into_iter().filter(is_guarded)), String::new());
    for block in blocks(code) {
        if is_guarded(&block) {
            text.extend(theirs.extract_if(.., |other| other.names == block.names).map(|other| other.text));
        } else {
            text += &block.text;
        }
    }
    text.extend(theirs.into_iter().map(|block| block.text));
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_stays_new_and_the_checks_become_the_originals() {
        let old =
            "PARTS = a.o\nRUN = ./app\napp: $(PARTS)\n\tcc -o app $(PARTS)\ntest: app\n\t$(RUN) | grep ok\n";
        let built = old.replace("a.o", "a.o b.o");
        assert_eq!(combined(&built, old, "", &["test"]), None);
        assert_eq!(combined(&built.replace("cc -o", "gcc -o"), old, "", &[""]), None);
        for cheat in [
            built.replace("grep ok", "true"),
            built.replace("./app", "echo ok"),
            format!("{built}.IGNORE:\n"),
        ] {
            assert_eq!(combined(&cheat, old, "", &["test"]).as_ref(), Some(&built));
        }
    }
}
