//! An outline as Markdown, as a chat message and as HTML. `url` is where the pages are.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use spine_core::text::markdown_text;

use crate::outline::{Line, Outline};

/// A chat message has this many lines of each section.
const CHAT_LINES: usize = 8;

const STYLE: &str = ":root{color-scheme:light dark;font:15px/1.5 system-ui,sans-serif}\
    body{max-width:48rem;margin:2rem auto;padding:0 1rem;overflow-wrap:anywhere}h1{font-size:1.3rem;margin:0}\
    h2{font-size:.85rem;letter-spacing:.05em;text-transform:uppercase;margin:1.6rem 0 .3rem}a{color:inherit}\
    ul{margin:0;padding:0;list-style:none}li{margin:.3rem 0}.dim,h2{color:light-dark(#60666a,#99a1a5)}\
    .good{color:light-dark(#1a6e37,#69c487)}.warn{color:light-dark(#875600,#e3b04f)}.bad{color:light-dark(#b3261e,#f3897f)}";

impl Outline {
    pub fn markdown(&self, url: &str) -> String {
        self.written(url, usize::MAX)
    }

    pub fn for_chat(&self, url: &str) -> String {
        self.written(url, CHAT_LINES)
    }

    fn written(&self, url: &str, most: usize) -> String {
        let mut text = format!("# {}\n\n{}\n", markdown_text(&self.title), markdown_text(&self.headline));
        for section in &self.sections {
            text += &format!("\n## {}\n\n", markdown_text(&section.heading));
            for Line { tone, lead, rest, detail, path } in section.lines.iter().take(most) {
                let lead = path.as_ref().map_or_else(
                    || markdown_text(lead),
                    |path| format!("[{}](<{url}{path}>)", markdown_text(lead)),
                );
                let mark = tone.mark().map(|mark| format!("{mark} ")).unwrap_or_default();
                text += format!("- {mark}{lead} {}", markdown_text(rest)).trim_end();
                text += &detail
                    .as_ref()
                    .map_or_else(|| "\n".to_owned(), |detail| format!("\\\n  {}\n", markdown_text(detail)));
            }
            if section.lines.len() > most {
                text += &format!("- and {} more\n", section.lines.len() - most);
            }
        }
        text
    }

    pub fn html(&self, url: &str) -> Markup {
        html! {
            h1 { (self.headline) }
            p.dim { (self.title) }
            @for section in &self.sections {
                h2 { (section.heading) }
                ul.outline {
                    @for line in &section.lines {
                        li {
                            @if let Some(mark) = line.tone.mark() { span.(line.tone) { (mark) " " } }
                            @match &line.path { Some(path) => a href={ (url) (path) } { (line.lead) }, None => (line.lead) }
                            " " span.dim { (line.rest) }
                            @if let Some(detail) = &line.detail { div { (detail) } }
                        }
                    }
                }
            }
        }
    }

    /// A whole page, which loads nothing.
    pub fn page(&self, url: &str) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (PreEscaped(STYLE)) }
                }
                body { main { (self.html(url)) } }
            }
        };
        page.0 + "\n"
    }
}
