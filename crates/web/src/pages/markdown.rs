//! An agent's Markdown, as HTML in which nothing runs or loads.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{
    Alignment, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, html::push_html,
};
use spine_core::text::{is_web_address, printable};

const TABLE_BOX: &str = r#"<section class="scrolls" tabindex="0">"#;

pub fn render(text: &str) -> Markup {
    let (text, mut html) = (printable(text), String::from(r#"<div class="markdown">"#));
    // Whether each open link or image is shown as a link.
    let mut links: Vec<bool> = Vec::new();
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let events = Parser::new_ext(&text, options).filter_map(|event| match event {
        Event::Html(raw) | Event::InlineHtml(raw) => Some(Event::Text(raw)),
        Event::Start(Tag::HtmlBlock) => {
            Some(Event::Start(Tag::CodeBlock(pulldown_cmark::CodeBlockKind::Indented)))
        }
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        // An image would tell its server who is reading, so it is only a link.
        Event::Start(Tag::Link { dest_url, title, id, .. } | Tag::Image { dest_url, title, id, .. }) => {
            let linked = is_web_address(&dest_url) && !links.contains(&true);
            links.push(linked);
            linked.then_some(Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, title, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            links.pop().unwrap_or(false).then_some(Event::End(TagEnd::Link))
        }
        // The page's own headings stay above an agent's.
        Event::Start(Tag::Heading { .. }) => Some(Event::Start(Tag::Heading {
            level: HeadingLevel::H3,
            id: None,
            classes: Vec::new(),
            attrs: Vec::new(),
        })),
        Event::End(TagEnd::Heading(_)) => Some(Event::End(TagEnd::Heading(HeadingLevel::H3))),
        // Alignment is written as an inline style, which the page's policy forbids.
        Event::Start(Tag::Table(columns)) => {
            Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()])))
        }
        Event::SoftBreak => Some(Event::HardBreak),
        other => Some(other),
    });
    // A wide table scrolls, where squeezing it would break its words apart. The keyboard must reach it to scroll it.
    let wrapped = events.flat_map(|event| match event {
        Event::Start(Tag::Table(_)) => vec![Event::Html(TABLE_BOX.into()), event],
        Event::End(TagEnd::Table) => vec![event, Event::Html("</section>".into())],
        _ => vec![event],
    });
    push_html(&mut html, wrapped);
    PreEscaped(html + "</div>")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn markdown_is_rendered_and_markup_is_not() {
        let cases = [
            ("**a** `<b>`", "<p><strong>a</strong> <code>&lt;b&gt;</code></p>"),
            ("Vec<String> <img src=x>", "<p>Vec&lt;String&gt; &lt;img src=x&gt;</p>"),
            ("[a](javascript:alert(1)) [b](/logout) [c](//x)", "<p>a b c</p>"),
            ("![a](https://example.com/x.png)", r#"<p><a href="https://example.com/x.png">a</a></p>"#),
        ];
        for (text, html) in cases {
            assert_eq!(render(text).0, format!("<div class=\"markdown\">{html}\n</div>"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_harmless_tags_come_out(
            text in r#"(<script>|</div>|<a href=x>|<!--|!?\[a\]\(|javascript:|https://a|[)"'<>&`*_|:# \n-]|\n\n|```|\|-:\|\n|&lt;|1\. |x){0,30}"#,
        ) {
            let html = render(&text).0;
            let inner = html.strip_prefix(r#"<div class="markdown">"#).unwrap().strip_suffix("</div>").unwrap();
            let inner = inner.replace(&format!("{TABLE_BOX}<table>"), "<table>").replace("</table>\n</section>", "</table>");
            for tag in inner.split('<').skip(1).map(|rest| rest.split('>').next().unwrap().trim_matches('/').trim()) {
                let plain = "p br hr a em strong del code pre h3 ul ol li blockquote table thead tbody tr th td".split(' ').any(|name| name == tag);
                let with_value = [r#"a href="http"#, r#"code class="language-"#, r#"ol start=""#].iter().any(|start| tag.starts_with(start));
                let names = tag.split('"').step_by(2).skip(1).all(|between| matches!(between, "" | " title="));
                prop_assert!(plain || (with_value && names), "{tag} in {html}");
            }
        }
    }
}
