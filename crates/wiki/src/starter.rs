//! The pages that Spine writes, once. From then on they are their author's.

use std::{fmt, str::FromStr};

use spine_core::Error;

use crate::{Entity, Register, Wiki};

/// Starts the last line, which holds a hash of the rest. Any edit makes the page no longer a starter.
const MARK: &str = "<!-- starter ";
/// No starter is this long, so a longer page need not be read to tell.
pub const MAX_BYTES: u64 = 64 << 10;

/// A CSS colour, as it was written.
#[derive(Clone, Debug)]
pub struct Accent(String);

impl Default for Accent {
    fn default() -> Self {
        Self("#5b5bd6".to_owned())
    }
}

impl FromStr for Accent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let inert = text.chars().all(|c| c.is_ascii_alphanumeric() || "#(),.%/- ".contains(c));
        // A shell takes `#` for a comment, so people leave it out.
        let hash = if text.chars().all(|c| c.is_ascii_hexdigit()) { "#" } else { "" };
        if inert && csscolorparser::parse(text).is_ok() {
            return Ok(Self(format!("{hash}{text}")));
        }
        Err(Error::new(format!("`{text}` is not a colour such as '#c2410c', teal or 'rgb(0 128 128)'")))
    }
}

impl fmt::Display for Accent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

pub fn page(wiki: &Wiki, register: Register, entity: &Entity, accent: &Accent) -> String {
    let nav = nav(wiki, register, Some(entity));
    let body = "<p>This page has not been written yet.</p>";
    document(wiki, register, &escaped(entity.as_str()), accent, &nav, body)
}

/// It is served at any address, so only a script can link to the same entity in the other registers.
pub fn fallback(wiki: &Wiki, register: Register) -> String {
    let body = r#"<p>Nobody has written this page yet. Names are case-sensitive.</p>
<script>
  document.querySelectorAll("nav a").forEach((link, n) => (link.href = "//" + n + location.host.slice(1) + location.pathname));
  // The server tells letter case apart, so the usual spellings of this name are tried.
  const name = decodeURIComponent(location.pathname.slice(1));
  const lower = name.toLowerCase();
  const capital = (text, where) => text.replace(where, (letter) => letter.toUpperCase());
  const spellings = new Set([capital(lower, /^./u), capital(name, /^./u), capital(lower, /(^|[ _-])./gu), lower, name.toUpperCase()]);
  for (const spelling of spellings) {
    if (spelling === name) continue;
    const href = "/" + encodeURIComponent(spelling);
    fetch(href, { method: "HEAD" }).then((reply) => {
      if (!reply.ok) return;
      const offer = document.createElement("p");
      offer.append("Did you mean ", Object.assign(document.createElement("a"), { href, text: spelling, style: "color: inherit" }), "?");
      document.querySelector("main").append(offer);
    });
  }
</script>"#;
    document(wiki, register, "Not found", &Accent::default(), &nav(wiki, register, None), body)
}

fn nav(wiki: &Wiki, register: Register, entity: Option<&Entity>) -> String {
    let link = |to: Register| {
        let current = if to == register { " aria-current=\"page\"" } else { "" };
        // With no scheme, so that it works with and without TLS.
        let href = entity.map(|entity| format!(" href=\"//{}\"", wiki.address(to, &entity.page())));
        format!(
            "  <a{}{current}><b>{to}</b> {}</a>\n",
            href.unwrap_or_default(),
            escaped(&wiki.voice(to).name)
        )
    };
    format!("<nav aria-label=\"Registers\">\n{}</nav>", Register::ALL.map(link).concat())
}

fn document(wiki: &Wiki, register: Register, title: &str, accent: &Accent, nav: &str, body: &str) -> String {
    let voice = wiki.voice(register);
    let (name, description) = (escaped(&voice.name), escaped(&voice.description));
    let page = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · {name}</title>
<style>
  :root {{ --accent: {accent}; color-scheme: light dark; }}
  body {{ max-width: 42rem; margin: 0 auto; padding: 1.25rem; font: 1.125rem/1.6 Georgia, serif; }}
  nav {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(7.5rem, 1fr)); gap: 0 .75rem; font: .8125rem system-ui, sans-serif; }}
  nav a {{ padding: .6rem 0; border-bottom: 2px solid #8884; color: inherit; text-decoration: none; }}
  nav a:hover, nav a[aria-current] {{ border-color: var(--accent); }}
  h1 {{ margin: 3rem 0 0; font-size: 2.5rem; line-height: 1.15; overflow-wrap: anywhere; }}
  .register {{ padding-left: .75rem; border-left: 3px solid var(--accent); font-style: italic; }}
</style>
{nav}
<main>
<h1>{title}</h1>
<p class="register">{register} · {name}. {description}</p>
{body}
</main>
</html>
"#
    );
    format!("{page}{}", mark(page.as_bytes()))
}

fn mark(page: &[u8]) -> String {
    format!("{MARK}{} -->\n", &blake3::hash(page).to_hex()[..16])
}

/// Line endings do not count, since git may change them.
pub fn is_untouched(page: &[u8]) -> bool {
    let length = mark(b"").len();
    let tail = &page[page.len().saturating_sub(length + 1)..];
    if !tail.windows(MARK.len()).any(|window| window == MARK.as_bytes()) {
        return false;
    }
    let page: Vec<u8> = page.iter().copied().filter(|byte| *byte != b'\r').collect();
    let (rest, last) = page.split_at(page.len().saturating_sub(length));
    last == mark(rest).as_bytes()
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
