//! Reads a request's headers.

use axum::http::{HeaderMap, header};

pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers
        .get_all(header::COOKIE)
        .into_iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut pairs = lines.flat_map(|pair| form_urlencoded::parse(pair.trim_ascii()));
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Whether a browser is loading a page.
pub fn wants_html(headers: &HeaderMap) -> bool {
    header_text(headers, "accept").is_some_and(|accepted| accepted.contains("text/html"))
}
