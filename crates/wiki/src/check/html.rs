//! The links and anchors of a page or a style sheet.

use std::{collections::HashSet, convert::Infallible, sync::LazyLock};

use html5gum::{
    Span, Tokenizer,
    emitters::callback::{CallbackEmitter, CallbackEvent},
};
use regex::bytes::Regex;

/// A comment, which is matched only to be passed over, or a `url(…)` or `@import`.
static STYLE_LINK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?is-u)/\*.*?\*/|(?:url\(|@import)\s*(?:"([^"]*)"|'([^']*)')|url\(\s*([^)\s]*)"#).ok()
});

#[derive(Debug, Default)]
pub struct Outline {
    /// Each with the byte at which it stands.
    pub links: Vec<(usize, String)>,
    pub anchors: HashSet<String>,
    pub base: Option<String>,
}

pub fn of_style(text: &[u8]) -> Outline {
    let mut outline = Outline::default();
    outline.style(0, text);
    outline
}

/// Tokenised as a browser does it, so that what is in a comment or a script is no link.
pub fn of_page(page: &[u8]) -> Outline {
    let (mut outline, mut tag, mut attribute) = (Outline::default(), Vec::new(), Vec::new());
    // The address in a `link` or `meta` tag waits for the tag's end, since its other attributes say whether it is a link.
    let (mut pending, mut is_link) = (None, false);
    let mut emitter =
        CallbackEmitter::new(|event: CallbackEvent<'_>, span: Span<usize>| -> Option<Infallible> {
            match event {
                CallbackEvent::OpenStartTag { name } => {
                    name.clone_into(&mut tag);
                    (pending, is_link) = (None, name == b"link");
                }
                CallbackEvent::AttributeName { name } => name.clone_into(&mut attribute),
                CallbackEvent::AttributeValue { value } => {
                    let text = || String::from_utf8_lossy(value).into_owned();
                    match (tag.as_slice(), attribute.as_slice()) {
                        (_, b"id") | (b"a", b"name") => outline.anchors.extend([text()]),
                        (b"base", b"href") => outline.base = outline.base.take().or_else(|| Some(text())),
                        (b"link", b"href") => pending = Some((span.start, text())),
                        (b"link", b"rel") => is_link = !matches!(value, b"preconnect" | b"dns-prefetch"),
                        (b"meta", b"content") => {
                            pending = refresh_target(&text()).map(|target| (span.start, target))
                        }
                        (b"meta", b"http-equiv") => is_link = value.eq_ignore_ascii_case(b"refresh"),
                        (_, b"href" | b"xlink:href" | b"src" | b"poster") | (b"object", b"data") => {
                            outline.links.push((span.start, text()));
                        }
                        (_, b"srcset") => {
                            outline.links.extend(sources(&text()).into_iter().map(|link| (span.start, link)))
                        }
                        (_, b"style") => outline.style(span.start, value),
                        _ => {}
                    }
                }
                CallbackEvent::CloseStartTag { .. } => {
                    if let Some(link) = pending.take()
                        && is_link
                    {
                        outline.links.push(link);
                    }
                }
                CallbackEvent::String { value } if tag == b"style" => outline.style(span.start, value),
                CallbackEvent::EndTag { .. } => tag.clear(),
                _ => {}
            }
            None
        });
    emitter.naively_switch_states(true);
    let Ok(()) = Tokenizer::new_with_emitter(page, emitter).finish();
    outline
}

impl Outline {
    fn style(&mut self, start: usize, text: &[u8]) {
        let found = STYLE_LINK.iter().flat_map(|pattern| pattern.captures_iter(text));
        let links = found.filter_map(|groups| groups.iter().skip(1).flatten().next());
        // In a style, `#x` is an element of whichever page uses it.
        let links = links.filter(|link| !link.as_bytes().starts_with(b"#"));
        self.links.extend(
            links.map(|link| (start + link.start(), String::from_utf8_lossy(link.as_bytes()).into_owned())),
        );
    }
}

/// Of `0; url=/Noma`.
fn refresh_target(content: &str) -> Option<String> {
    let (_, target) = content.split_once([';', ','])?.1.split_once('=')?;
    Some(target.trim().trim_matches(['\'', '"']).to_owned())
}

/// The addresses of a `srcset`, which may themselves hold commas.
fn sources(set: &str) -> Vec<String> {
    let (mut links, mut rest) = (Vec::new(), set);
    loop {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        let (link, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        if link.is_empty() {
            return links;
        }
        links.push(link.trim_end_matches(',').to_owned());
        rest = if link.ends_with(',') { after } else { after.split_once(',').map_or("", |(_, next)| next) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_what_a_browser_would_follow() {
        let page = r#"<A HREF=a?x=1&amp;y=2 name=old><!-- <a href=no> --><script>"<a href=no>"</script>
            <textarea><a href=no></textarea><p id='s&#233;'>href="no" url(no)</p><link href=no rel=preconnect>
            <link href=b rel=stylesheet><img src=c srcset="d 1x,e,f 2x, g, h"><meta name=x content="1;url=no">
            <style>/* url(no) */ @import "i"; p { fill: url(#no); background: URL( j ), url('k l') }</style>
            <meta content="0; URL='m'" http-equiv=Refresh><i style="background:url(&quot;n&quot;)"><base href=/o/>"#;
        let outline = of_page(page.as_bytes());
        let links: Vec<&str> = outline.links.iter().map(|(_, link)| link.as_str()).collect();
        assert_eq!(links, ["a?x=1&y=2", "b", "c", "d", "e,f", "g", "h", "i", "j", "k l", "m", "n"]);
        assert_eq!(outline.anchors, HashSet::from(["old".to_owned(), "sé".to_owned()]));
        assert_eq!(outline.base.as_deref(), Some("/o/"));
    }
}
