//! A hunk's lines with their syntax coloured, and the words that changed marked.

use std::collections::HashMap;

use maud::{Markup, html};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use spine_core::text::exposed;
use synoptic::{Highlighter, TokOpt};

use super::patch::{File, Hunk, Kind};

const MAX_LINE_BYTES: usize = 2000;
/// A longer line, as in minified code, is shown plain. So is a longer file.
const MAX_STYLED_BYTES: usize = 400;
const MAX_STYLED_LINES: usize = 3000;

/// How one character is shown.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Style {
    class: Option<&'static str>,
    changed: bool,
}

/// One for each language, since a new one starts with cold caches.
#[derive(Default)]
pub struct Highlighters(HashMap<String, Option<Highlighter>>);

impl Highlighters {
    /// For each hunk, its lines.
    pub fn file(&mut self, file: &File<'_>) -> Vec<Vec<Markup>> {
        // Where every line ends in a carriage return, showing them would only hide the rest.
        let is_dos = file.lines().all(|line| line.kind == Kind::Remark || line.text.ends_with('\r'));
        let is_styled = file.length() <= MAX_STYLED_LINES;
        // A tab must count as one character, for the pieces to line up with the text.
        let syntax =
            self.0.entry(language(&file.path)).or_insert_with_key(|name| synoptic::from_extension(name, 1));
        let mut hunks = Vec::new();
        for hunk in &file.hunks {
            let texts: Vec<String> = hunk.lines.iter().map(|line| shown(line.text, is_dos)).collect();
            if !is_styled {
                hunks.push(texts.iter().map(|text| html! { (text) }).collect());
                continue;
            }
            let mut styles: Vec<Vec<Style>> =
                texts.iter().map(|text| vec![Style::default(); text.chars().count()]).collect();
            if let Some(syntax) = syntax {
                for side in [Kind::Removed, Kind::Added] {
                    colour(syntax, hunk, side, &texts, &mut styles);
                }
            }
            mark_words(hunk, &texts, &mut styles);
            hunks.push(texts.iter().zip(&styles).map(|(text, styles)| styled(text, styles)).collect());
        }
        hunks
    }
}

fn language(path: &str) -> String {
    let ending = path.rsplit(['.', '/']).next().unwrap_or_default().to_lowercase();
    match ending.as_str() {
        "mjs" | "cjs" | "jsx" => "js".to_owned(),
        "mts" | "cts" => "ts".to_owned(),
        "pyi" => "py".to_owned(),
        _ => ending,
    }
}

fn shown(text: &str, is_dos: bool) -> String {
    let text = if is_dos { text.strip_suffix('\r').unwrap_or(text) } else { text };
    let kept = &text[..text.floor_char_boundary(MAX_LINE_BYTES)];
    exposed(kept) + if kept.len() < text.len() { "…" } else { "" }
}

/// The old and the new lines are read apart, so that a string which only one of them opens does not colour the other.
fn colour(
    syntax: &mut Highlighter,
    hunk: &Hunk<'_>,
    side: Kind,
    texts: &[String],
    styles: &mut [Vec<Style>],
) {
    if hunk.lines.iter().all(|line| line.kind != side) {
        return;
    }
    let is_read = |place: &usize| {
        [side, Kind::Context].contains(&hunk.lines[*place].kind) && texts[*place].len() <= MAX_STYLED_BYTES
    };
    let places: Vec<usize> = (0..texts.len()).filter(is_read).collect();
    let lines: Vec<String> = places.iter().map(|place| texts[*place].clone()).collect();
    syntax.run(&lines);
    for (number, (place, line)) in places.iter().zip(&lines).enumerate() {
        let mut characters = styles[*place].iter_mut();
        for token in syntax.line(number, line) {
            let (text, class) = match token {
                TokOpt::Some(text, name) => (text, class_of(&name)),
                TokOpt::None(text) => (text, None),
            };
            for style in characters.by_ref().take(text.chars().count()) {
                style.class = class;
            }
        }
    }
}

fn class_of(token: &str) -> Option<&'static str> {
    match token {
        "comment" => Some("comment"),
        "string" | "character" => Some("string"),
        "keyword" | "tag" | "heading" | "table" => Some("keyword"),
        "digit" | "digits" | "boolean" | "number" => Some("literal"),
        "function" | "macro" | "struct" | "type" | "attribute" | "key" => Some("name"),
        _ => None,
    }
}

/// Compares each run of removed lines with the added lines that follow it, line by line.
fn mark_words(hunk: &Hunk<'_>, texts: &[String], styles: &mut [Vec<Style>]) {
    let (mut removed, mut next) = (Vec::new(), 0);
    for (place, line) in hunk.lines.iter().enumerate() {
        if line.kind == Kind::Context || (line.kind == Kind::Removed && next > 0) {
            (removed, next) = (Vec::new(), 0);
        }
        if line.kind == Kind::Removed {
            removed.push(place);
        } else if line.kind == Kind::Added {
            if let Some(&old) = removed.get(next)
                && let Some(changed) = changed_characters(&texts[old], &texts[place])
            {
                for (place, changed) in [old, place].into_iter().zip(changed) {
                    for (style, changed) in styles[place].iter_mut().zip(changed) {
                        style.changed = changed;
                    }
                }
            }
            next += 1;
        }
    }
}

/// For each character of the two lines. `None` if they share too little for marks to help.
fn changed_characters(old: &str, new: &str) -> Option<[Vec<bool>; 2]> {
    if old.len().max(new.len()) > MAX_STYLED_BYTES {
        return None;
    }
    let (before, after) = (words(old), words(new));
    let (mut changed, mut shared) = ([Vec::new(), Vec::new()], 0);
    for operation in capture_diff_slices(Algorithm::Myers, &before, &after) {
        let (tag, removed, added) = operation.as_tag_tuple();
        let texts = [before[removed].concat(), after[added].concat()];
        if tag == DiffTag::Equal {
            shared += texts[0].trim().len();
        }
        for (changed, text) in changed.iter_mut().zip(texts) {
            changed.extend(text.chars().map(|_| tag != DiffTag::Equal));
        }
    }
    if 3 * shared >= old.trim().len().max(new.trim().len()) { Some(changed) } else { None }
}

/// Each run of letters and digits, and each other character.
fn words(text: &str) -> Vec<&str> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = if is_letter(first) {
            rest.find(|c| !is_letter(c)).unwrap_or(rest.len())
        } else {
            first.len_utf8()
        };
        words.push(&rest[..length]);
        rest = &rest[length..];
    }
    words
}

fn styled(text: &str, styles: &[Style]) -> Markup {
    let mut characters = text.chars();
    html! {
        @for run in styles.chunk_by(|style, next| style == next) {
            @let piece: String = characters.by_ref().take(run.len()).collect();
            @match run[0] {
                Style { changed: true, class } => mark class=[class] { (piece) },
                Style { class: Some(class), .. } => span class=(class) { (piece) },
                _ => (piece),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{super::patch::parse, *};

    fn lines(path: &str, body: &str) -> Vec<String> {
        let patch = format!("diff --git a/{path} b/{path}\n@@ -1 +1 @@\n{body}");
        Highlighters::default().file(&parse(&patch)[0]).concat().into_iter().map(|line| line.0).collect()
    }

    #[test]
    fn syntax_is_coloured_and_only_the_changed_words_are_marked() {
        assert_eq!(
            lines("a.py", "-\treturn old # <é>\n+\treturn new # <é>\n+unpaired\n"),
            [
                "\t<span class=\"keyword\">return</span> <mark>old</mark> <span class=\"comment\"># &lt;é&gt;</span>",
                "\t<span class=\"keyword\">return</span> <mark>new</mark> <span class=\"comment\"># &lt;é&gt;</span>",
                "unpaired"
            ]
        );
        assert_eq!(lines("a", "-one thing\n+wholly different\n"), ["one thing", "wholly different"]);
    }

    #[test]
    fn a_carriage_return_is_shown_unless_every_line_has_one() {
        assert_eq!(lines("a", " a\r\n+b\r\n"), ["a", "b"]);
        assert_eq!(lines("a", "-same\r\n+same\n"), ["same<mark>\\r</mark>", "same"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

        #[test]
        fn styling_neither_adds_nor_loses_text(
            ending in "rs|py|js|html",
            body in r#"([-+ ](f?"|'|`|\$\{|\}|/\*|\*/|//|#|\\|<b>|\t|é|😀|fn |x|1| ){0,12}\n){1,6}"#,
        ) {
            for (line, source) in lines(&format!("a.{ending}"), &body).iter().zip(body.lines()) {
                let text: String = line.split('<').map(|piece| piece.rsplit('>').next().unwrap()).collect();
                prop_assert_eq!(text, html! { (source[1..]) }.0);
            }
        }
    }
}
