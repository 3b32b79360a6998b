//! Parts a Rust source file into its code and the tests that live in it.

use std::ops::Range;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// An item that exists only for tests, with its attributes.
struct Item {
    /// The modules that it is in, and its own name.
    path: Vec<String>,
    range: Range<usize>,
}

#[derive(Default)]
struct Outline {
    items: Vec<Item>,
    /// Each inline module that is code, and where its closing brace is.
    modules: Vec<(Vec<String>, usize)>,
}

impl Outline {
    fn of(source: &str) -> Option<Self> {
        let mut outline = Self::default();
        let read = source.parse().ok().map(|tokens| outline.read(tokens, &[]));
        // Or the text of every file that was ever read would stay in memory.
        proc_macro2::extra::invalidate_current_thread_spans();
        read.map(|()| outline)
    }

    fn read(&mut self, tokens: TokenStream, module: &[String]) {
        let (mut start, mut is_test, mut words) = (None, false, Vec::new());
        for token in tokens {
            let range = token.span().byte_range();
            let first = *start.get_or_insert(range.start);
            let body = match &token {
                TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group),
                TokenTree::Punct(mark) if mark.as_char() == ';' => None,
                TokenTree::Group(group)
                    if group.delimiter() == Delimiter::Bracket && words.iter().all(|word| word == "!") =>
                {
                    // An inner attribute is an item of its own.
                    if words.is_empty() {
                        is_test |= marks_a_test(group);
                    } else {
                        (start, words) = (None, Vec::new());
                    }
                    continue;
                }
                TokenTree::Ident(_) | TokenTree::Punct(_) => {
                    words.extend(Some(token.to_string()).filter(|word| word != "#"));
                    continue;
                }
                _ => continue,
            };
            let name = words
                .windows(2)
                .find(|pair| pair[0] == "mod" || pair[0] == "fn")
                .map_or(words.concat(), |pair| pair[1].clone());
            let path = [module, &[name]].concat();
            let last = self.items.last_mut().filter(|last| words.is_empty() && last.range.end == first);
            if let Some(last) = last {
                // The semicolon after `use a::{b, c}`.
                last.range.end = range.end;
            } else if is_test || (body.is_some() && words == ["proptest", "!"]) {
                self.items.push(Item { path, range: first..range.end });
            } else if let Some(body) = body.filter(|_| words.iter().any(|word| word == "mod")) {
                self.read(body.stream(), &path);
                self.modules.push((path, range.end - 1));
            }
            (start, is_test, words) = (None, false, Vec::new());
        }
    }

    fn texts<'a>(&self, source: &'a str) -> Vec<&'a str> {
        self.items.iter().map(|item| &source[item.range.clone()]).collect()
    }
}

fn marks_a_test(attribute: &Group) -> bool {
    let text = attribute.stream().to_string().replace(' ', "");
    let name = text.split('(').next().unwrap_or_default();
    text == "cfg(test)"
        || text.starts_with("cfg(all(test,")
        || ["test", "rstest", "test_case", "quickcheck"]
            .contains(&name.rsplit("::").next().unwrap_or_default())
}

/// `code`, with the tests of `checks` in place of its own. `None` if both have the same tests.
pub fn combined(code: &str, checks: &str) -> Option<String> {
    if !code.contains("test") && !checks.contains("test") {
        return None;
    }
    // A file that cannot be read is not compiled, or its checks would have failed.
    let (ours, mut theirs) = (Outline::of(code)?, Outline::of(checks)?);
    if ours.texts(code) == theirs.texts(checks) {
        return None;
    }
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for Item { path, range } in &ours.items {
        match theirs.items.iter().position(|other| other.path == *path) {
            Some(index) => edits.push((range.clone(), checks[theirs.items.remove(index).range].to_owned())),
            None => edits.push((code[..range.start].trim_end().len()..range.end, String::new())),
        }
    }
    for Item { path, range } in theirs.items {
        let module = ours.modules.iter().find(|(module, _)| *module == path[..path.len() - 1]);
        let end = code[..module.map_or(code.len(), |(_, end)| *end)].trim_end().len();
        edits.push((end..end, format!("\n\n{}", &checks[range])));
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut text, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        text += &code[done..range.start.max(done)];
        text += &replacement;
        done = range.end.max(done);
    }
    Some(text + &code[done..])
}

/// Whether it has anything but tests.
pub fn has_code(source: &str) -> bool {
    combined(source, "").is_none_or(|code| !code.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const CODE: &[&str] = &[
        "//! é\nfn a() { \"}#[test]\"; }\n",
        "#[cfg(not(test))]\nconst B: [u8; 1] = [1];\n",
        "/// Says test.\npub mod c { pub fn d<'a>() {} }\n",
    ];
    const TESTS: &[&str] = &[
        "#[cfg(test)]\nmod tests { #[test] fn a() { assert!(true) } }\n",
        "#[cfg(test)]\nmod tests { #[test] #[ignore] fn a() {} }\n",
        "/// Doc.\n#[ignore]\n#[tokio::test(flavor = \"é\")]\nasync fn b() {}\n",
        "#[cfg(test)]\nuse a::{b, c};\n",
        "#[cfg(test)]\nmod more;\n",
    ];

    #[test]
    fn tests_go_back_into_the_module_that_had_them() {
        let (old, new) = ("mod m {\nfn f() { 1 }\n\n#[test]\nfn t() {}\n}\n", "mod m {\nfn f() { 2 }\n}\n");
        assert_eq!(combined(new, old), Some(old.replace('1', "2")));
        assert_eq!(combined(old, new), Some(new.replace('2', "1")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_result_has_the_ones_code_and_the_others_tests(
            code in [select(CODE), select(CODE)],
            tests in [vec(select(TESTS), 0..3), vec(select(TESTS), 0..3)],
        ) {
            let [ours, theirs] = [0, 1].map(|side| code[side].to_owned() + &tests[side].concat());
            let result = combined(&ours, &theirs).unwrap_or(ours);
            let mut found = Outline::of(&result).unwrap().texts(&result);
            let mut wanted = Vec::from_iter(tests[1].iter().map(|text| text.trim()));
            found.sort();
            wanted.sort();
            prop_assert_eq!(found, wanted);
            prop_assert!(result.starts_with(code[0].trim_end()), "{}", result);
        }
    }
}
