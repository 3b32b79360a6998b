//! Text with ranges of formatting. Telegram is sent the two apart, so no text can be taken for markup.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};
use spine_core::text::printable;

/// In UTF-16 units.
pub const MAX_MESSAGE: usize = 4096;
/// Telegram drops the formatting of any further ones.
const MAX_ENTITIES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Style {
    Bold,
    Italic,
    Struck,
    Code,
    Block(Option<String>),
    Quote,
    Link(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rich {
    pub text: String,
    /// Over bytes of `text`.
    styles: Vec<(Range<usize>, Style)>,
}

impl Rich {
    #[must_use]
    pub fn plain(mut self, text: &str) -> Self {
        self.text += text;
        self
    }

    #[must_use]
    pub fn styled(mut self, text: &str, style: Style) -> Self {
        self.styles.push((self.text.len()..self.text.len() + text.len(), style));
        self.plain(text)
    }

    /// `more` as a paragraph of its own.
    #[must_use]
    pub fn then(self, more: Self) -> Self {
        self.joined(more, 2)
    }

    /// `more` on a line of its own.
    #[must_use]
    pub fn line(self, more: Self) -> Self {
        self.joined(more, 1)
    }

    fn joined(mut self, more: Self, breaks: usize) -> Self {
        if !more.text.is_empty() {
            self.end_line(breaks);
        }
        let shift = self.text.len();
        self.styles.extend(
            more.styles.into_iter().map(|(range, style)| (range.start + shift..range.end + shift, style)),
        );
        self.text += &more.text;
        self
    }

    fn end_line(&mut self, breaks: usize) {
        let has = self.text.bytes().rev().take_while(|byte| *byte == b'\n').take(breaks).count();
        if !self.text.is_empty() {
            self.text.extend(std::iter::repeat_n('\n', breaks - has));
        }
    }

    pub fn of_markdown(source: &str) -> Self {
        let (source, mut rich) = (printable(source), Self::default());
        // Each open tag's start and style, and each open list's next number.
        let (mut open, mut lists) = (Vec::<(usize, Option<Style>)>::new(), Vec::<Option<u64>>::new());
        let (mut item_start, mut in_table, mut in_address) = (None, false, false);
        for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES)
            .into_offset_iter()
        {
            let mut begin_block = |rich: &mut Self, nested: bool| {
                if item_start.take() != Some(rich.text.len()) {
                    rich.end_line(if nested { 1 } else { 2 });
                }
            };
            match event {
                Event::End(TagEnd::Table) => in_table = false,
                _ if in_table => {}
                // A chat has no tables, and in a fixed font their source reads as one.
                Event::Start(Tag::Table(_)) => {
                    begin_block(&mut rich, !lists.is_empty());
                    (rich, in_table) = (rich.styled(source[range].trim_end(), Style::Block(None)), true);
                }
                // `Name <a@example.com>` keeps its brackets, and Telegram finds the address itself.
                Event::Start(Tag::Link { link_type: LinkType::Email, .. }) => {
                    rich.text += "<";
                    in_address = true;
                    open.push((0, None));
                }
                Event::Start(tag) => {
                    let is_inline = matches!(
                        tag,
                        Tag::Strong
                            | Tag::Emphasis
                            | Tag::Strikethrough
                            | Tag::Link { .. }
                            | Tag::Image { .. }
                    );
                    if !is_inline {
                        let after_heading = rich.styles.last().is_some_and(|(range, style)| {
                            *style == Style::Bold && range.end == rich.text.len()
                        });
                        begin_block(
                            &mut rich,
                            !lists.is_empty() || (after_heading && matches!(tag, Tag::List(_))),
                        );
                    }
                    let indent = "   ".repeat(lists.len().saturating_sub(1).min(6));
                    match (&tag, lists.last_mut()) {
                        (Tag::List(first), _) => lists.push(*first),
                        (Tag::Item, Some(Some(number))) => {
                            rich.text +=
                                &format!("{indent}{}. ", std::mem::replace(number, number.saturating_add(1)))
                        }
                        (Tag::Item, _) => rich.text += &format!("{indent}• "),
                        _ => {}
                    }
                    if matches!(tag, Tag::Item | Tag::BlockQuote(_)) {
                        item_start = Some(rich.text.len());
                    }
                    // Telegram lets neither a quotation nor a link hold another.
                    let is_open = |style: &Style| {
                        open.iter()
                            .filter_map(|(_, style)| style.as_ref())
                            .any(|outer| std::mem::discriminant(outer) == std::mem::discriminant(style))
                    };
                    let style = style_of(&tag).filter(|style| !is_open(style));
                    open.push((rich.text.len(), style));
                }
                Event::End(tag) => {
                    if std::mem::take(&mut in_address) {
                        rich.text += ">";
                    }
                    lists.pop_if(|_| matches!(tag, TagEnd::List(_)));
                    let end = rich.text.trim_end().len();
                    rich.styles.extend(open.pop().and_then(|(start, style)| Some((start..end, style?))));
                }
                // Nor does it let code overlap other formatting.
                Event::Code(code)
                    if open
                        .iter()
                        .any(|(_, style)| style.as_ref().is_some_and(|style| *style != Style::Quote)) =>
                {
                    rich.text += &code
                }
                Event::Code(code) => rich = rich.styled(&code, Style::Code),
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => rich.text += &text,
                Event::SoftBreak | Event::HardBreak => rich.text += "\n",
                Event::Rule => rich = rich.then(Self::default().plain("———")),
                _ => {}
            }
        }
        rich.part(0..rich.text.len())
    }

    /// Those bytes, without the blank lines around them.
    fn part(&self, range: Range<usize>) -> Self {
        let end = range.start + self.text[range.clone()].trim_end().len();
        let start = end - self.text[range.start..end].trim_start_matches('\n').len();
        let clip = |(range, style): &(Range<usize>, Style)| {
            let (from, to) = (range.start.max(start), range.end.min(end));
            (from < to).then(|| (from - start..to - start, style.clone()))
        };
        Self { text: self.text[start..end].to_owned(), styles: self.styles.iter().filter_map(clip).collect() }
    }

    /// Parts of at most `limit` UTF-16 units, broken between paragraphs, lines or words where it can be.
    pub fn split(&self, limit: usize) -> impl Iterator<Item = Self> {
        let mut start = 0;
        let parts = std::iter::from_fn(move || {
            let (rest, mut units) = (&self.text[start..], 0);
            let over = rest.char_indices().find(|(place, c)| {
                units += c.len_utf16();
                units > limit && *place > 0
            });
            let length = over.map_or(rest.len(), |(most, _)| {
                let breaks = ["\n\n", "\n", " "]
                    .into_iter()
                    .filter_map(|gap| Some(rest[..most].rfind(gap)? + gap.len()));
                breaks.into_iter().find(|length| *length > most / 2).unwrap_or(most)
            });
            start += length;
            (length > 0).then(|| self.part(start - length..start))
        });
        parts.filter(|part| !part.text.is_empty())
    }

    pub fn entities(&self) -> Value {
        let mut styles: Vec<_> = self.styles.iter().collect();
        styles.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        let entity = |(range, style): &(Range<usize>, Style)| {
            let mut entity = match style {
                Style::Bold => json!({"type": "bold"}),
                Style::Italic => json!({"type": "italic"}),
                Style::Struck => json!({"type": "strikethrough"}),
                Style::Code => json!({"type": "code"}),
                Style::Block(None) => json!({"type": "pre"}),
                Style::Block(Some(language)) => json!({"type": "pre", "language": language}),
                Style::Quote => json!({"type": "blockquote"}),
                Style::Link(url) => json!({"type": "text_link", "url": url}),
            };
            entity["offset"] = self.text[..range.start].encode_utf16().count().into();
            entity["length"] = self.text[range.clone()].encode_utf16().count().into();
            entity
        };
        styles.into_iter().take(MAX_ENTITIES).map(entity).collect()
    }
}

fn style_of(tag: &Tag<'_>) -> Option<Style> {
    match tag {
        Tag::Strong | Tag::Heading { .. } => Some(Style::Bold),
        Tag::Emphasis => Some(Style::Italic),
        Tag::Strikethrough => Some(Style::Struck),
        Tag::BlockQuote(_) => Some(Style::Quote),
        Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
            let language = info
                .split(|c: char| !c.is_ascii_alphanumeric())
                .next()
                .filter(|word| (1..20).contains(&word.len()));
            Some(Style::Block(language.map(str::to_owned)))
        }
        Tag::CodeBlock(CodeBlockKind::Indented) => Some(Style::Block(None)),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            spine_core::text::is_web_address(dest_url).then(|| Style::Link(dest_url.to_string()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use spine_core::text::markdown_text;

    use super::*;

    #[test]
    fn markdown_becomes_ranges_and_markup_stays_text() {
        let rich = Rich::of_markdown(
            "# 😀 Hi\n\n- Name <a@example.com>, `Vec<T>`\n  1. <b>x</b>\n\n```sh\nls\n```\n[a](tg://user?id=1) [b](https://example.com)",
        );
        assert_eq!(rich.text, "😀 Hi\n• Name <a@example.com>, Vec<T>\n   1. <b>x</b>\n\nls\n\na b");
        let expected = json!([
            {"type": "bold", "offset": 0, "length": 5}, {"type": "code", "offset": 30, "length": 6},
            {"type": "pre", "language": "sh", "offset": 53, "length": 2}, {"type": "text_link", "url": "https://example.com", "offset": 59, "length": 1},
        ]);
        assert_eq!(rich.entities(), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn splitting_loses_nothing_and_every_part_fits(
            source in r"(\*\*|_|`|```\n|\n\n|\n| |- |> |1\. |😀|é|word|\[a\]\(https://b\)|\|a\|\n\|-\|\n|<b>|#){0,80}", limit in 2..60usize,
        ) {
            let (rich, visible) = (Rich::of_markdown(&source), |text: &str| text.split_whitespace().collect::<String>());
            let parts: Vec<Rich> = rich.split(limit).collect();
            prop_assert_eq!(parts.iter().map(|part| visible(&part.text)).collect::<String>(), visible(&rich.text));
            for part in parts {
                let units = part.text.encode_utf16().count() as u64;
                prop_assert!(!part.text.trim().is_empty() && units <= limit as u64);
                for entity in part.entities().as_array().unwrap() {
                    let (offset, length) = (entity["offset"].as_u64().unwrap(), entity["length"].as_u64().unwrap());
                    prop_assert!(length > 0 && offset + length <= units);
                }
            }
        }

        #[test]
        fn escaped_text_comes_back_as_it_was(text in r"[!-~]{1,8}( [!-~]{1,8}){0,2}|[0-9]{1,2}[.)] a|[-+=]{1,4}( a)?") {
            prop_assert_eq!(Rich::of_markdown(&format!("a\n{}", markdown_text(&text))), Rich::default().plain(&format!("a\n{text}")));
            prop_assert_eq!(Rich::of_markdown(&markdown_text(&text)), Rich::default().plain(&text));
        }
    }
}
