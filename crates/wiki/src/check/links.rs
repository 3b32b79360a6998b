//! Follows every link that stays within the ten domains.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet, hash_map},
};

use percent_encoding::percent_decode_str;
use reqwest::Url;
use spine_core::{
    Result,
    text::{decode, one_line},
};

use super::{
    Checked, Kind, Problem,
    html::{self, Outline},
    parallel::in_parallel,
    site::{Entry, Site},
};
use crate::{
    files, media,
    name::{difference, folded},
    route::{Route, link_to, route},
    starter,
};

#[derive(Default)]
struct Scanned {
    links: usize,
    anchors: HashSet<String>,
    /// Links to a part of a page, which can be judged once that page is read: the page, the part, and the line.
    deep: Vec<(usize, String, usize)>,
    problems: Vec<Problem>,
}

pub fn check(site: &Site<'_>, finished: bool) -> Result<Checked> {
    let has_links = |entry: &Entry| matches!(media::type_of(&entry.path), media::HTML | media::CSS);
    let chosen =
        site.entries.iter().enumerate().filter(|(_, entry)| entry.chosen && entry.kind == files::Kind::File);
    let chosen: Vec<(usize, &Entry)> = chosen.filter(|(_, entry)| has_links(entry)).collect();
    let pages = chosen.iter().filter(|(_, entry)| is_page(entry)).count();
    let mut checked = Checked { pages, links: 0, requests: 0, problems: Vec::new() };
    let (mut anchors, mut deep) = (HashMap::new(), Vec::new());
    for ((index, entry), scanned) in
        chosen.iter().zip(in_parallel(&chosen, None, |(_, entry)| scan(site, entry, finished)))
    {
        let scanned = scanned?;
        checked.links += scanned.links;
        checked.problems.extend(scanned.problems);
        anchors.insert(*index, scanned.anchors);
        deep.push((entry, scanned.deep));
    }
    for (from, (target, fragment, line)) in
        deep.iter().flat_map(|(from, links)| links.iter().map(move |link| (from, link)))
    {
        let (page, decoded) = (&site.entries[*target], percent_decode_str(fragment).decode_utf8_lossy());
        let known = match anchors.entry(*target) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(unread) => unread.insert(html::of_page(&text_of(&page.read()?)).anchors),
        };
        if !known.contains(fragment) && !known.contains(&*decoded) && !decoded.eq_ignore_ascii_case("top") {
            let wanted = folded(&decoded);
            let near = known
                .iter()
                .filter(|anchor| folded(anchor) == wanted)
                .min()
                .map(|near| format!(", only #{near}"));
            let message = format!(
                "{} has no anchor #{}{}",
                page.file,
                one_line(&decoded, 200),
                near.unwrap_or_default()
            );
            checked
                .problems
                .push(Problem { line: Some(*line), ..Problem::of(&from.file, Kind::DeadAnchor, message) });
        }
    }
    Ok(checked)
}

fn is_page(entry: &Entry) -> bool {
    media::type_of(&entry.path) == media::HTML
}

/// A browser obeys a UTF-16 byte-order mark, whatever the server says.
fn text_of(bytes: &[u8]) -> Cow<'_, [u8]> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            decode(bytes).map_or(bytes.into(), |text| text.into_bytes().into())
        }
        _ => bytes.into(),
    }
}

fn scan(site: &Site<'_>, entry: &Entry, finished: bool) -> Result<Scanned> {
    let bytes = entry.read()?;
    let text = text_of(&bytes);
    let Outline { links, anchors, base } =
        if is_page(entry) { html::of_page(&text) } else { html::of_style(&text) };
    let mut scanned = Scanned { anchors, ..Scanned::default() };
    // Links come in the page's order, so each count goes on from the one before.
    let mut counted = (0, 1);
    let mut line_at = |at: usize| {
        let (from, line) = if counted.0 <= at { counted } else { (0, 1) };
        counted =
            (at, line + text.get(from..at).unwrap_or_default().iter().filter(|byte| **byte == b'\n').count());
        counted.1
    };
    let problem =
        |line, kind, message| Problem { line: Some(line), ..Problem::of(&entry.file, kind, message) };
    if let Err(cause) = str::from_utf8(&text) {
        let message = "it is not UTF-8, which is what it is served as".to_owned();
        scanned.problems.push(problem(line_at(cause.valid_up_to()), Kind::Encoding, message));
    }
    if finished && is_page(entry) && entry.path != crate::name::FALLBACK {
        if text.trim_ascii().is_empty() {
            scanned.problems.push(Problem::of(&entry.file, Kind::Unwritten, "it is empty"));
        } else if starter::is_untouched(&bytes) {
            scanned.problems.push(Problem::of(&entry.file, Kind::Unwritten, "it is still the starter"));
        }
    }
    let Ok(own) = Url::parse(&format!("https://{}{}", site.wiki.host(entry.register), link_to(&entry.path)))
    else {
        return Ok(scanned);
    };
    let base = base.and_then(|base| own.join(&base).ok()).unwrap_or(own);
    for (at, link) in links {
        let Some(url) = base.join(&link).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            continue;
        };
        let Some(register) = url.host_str().and_then(|host| site.wiki.domain.register_of(host)) else {
            continue;
        };
        scanned.links += 1;
        let candidates = match route(url.path()) {
            Route::Files(candidates) => candidates,
            Route::Malformed => Vec::new(),
        };
        let candidates = || candidates.iter().filter_map(|path| str::from_utf8(path).ok());
        if let Some(target) = candidates().find_map(|path| site.find(register, path)) {
            // What follows `:~:` is text to scroll to.
            let fragment =
                url.fragment().and_then(|fragment| fragment.split(":~:").next()).unwrap_or_default();
            if !fragment.is_empty() && is_page(&site.entries[target]) {
                scanned.deep.push((target, fragment.to_owned(), line_at(at)));
            }
            continue;
        }
        // On a fallback, a link to a part of the page itself has no path of its own.
        if link.trim().is_empty() || link.trim().starts_with(['#', '?']) {
            continue;
        }
        let shown = one_line(&link, 200);
        let (kind, message) =
            match candidates().find_map(|path| Some((path, site.find_lookalike(register, path)?))) {
                Some((path, near)) => (
                    Kind::WrongCase,
                    format!("{shown} differs from {} in {}", near.file, difference(path, &near.path)),
                ),
                None => (Kind::DeadLink, format!("{shown} leads nowhere")),
            };
        scanned.problems.push(problem(line_at(at), kind, message));
    }
    Ok(scanned)
}
