//! What the wiki's files were before, and putting a version back. A version is only ever shown as text.

use std::time::Duration;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use similar::TextDiff;
use spine_core::{
    kinds::Scope,
    text::{exposed_line, grouped},
};
use spine_wiki::{Item, Register, Wiki};

use super::{
    Frame, Live, advice,
    diff::Diff,
    parts::{clock, size},
    wiki::{served_at, url_of},
};
use crate::{
    api::wiki::{named_file, put_back, required},
    call::{Answer, Call, Params, link},
    problem::Refuse,
};

const MAX_ROWS: usize = 300;
const MAX_COMPARED_BYTES: usize = 2 << 20;
const COMPARE_TIME: Duration = Duration::from_millis(200);

/// An asset's name is its whole path, so that names a page too.
fn history_url(register: Register, item: &Item, version: Option<u64>) -> String {
    let version = version.map(|version| version.to_string()).unwrap_or_default();
    link(
        "/wiki/history",
        &[("register", &register.to_string()), ("name", item.path()), ("version", &version)],
    )
}

fn title(wiki: &Wiki, register: Register, item: &Item) -> String {
    exposed_line(&format!("{}/{}", wiki.host(register), item.path()))
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, wiki) = (Frame::new(call, "/wiki")?, required(call)?);
    if call.query.get("name").is_none() {
        return frame.show("History", Live::Never, all_files(call, &wiki)?);
    }
    let (register, item) = named_file(call, &wiki, &call.query)?;
    let name = title(&wiki, register, &item);
    let Some(version) = call.query.parsed("version")? else {
        return frame.show(&name, Live::Never, versions(call, &wiki, register, &item)?);
    };
    let old = wiki.read_version(register, &item, Some(version)).refuse(StatusCode::NOT_FOUND, call.app)?;
    let patch = patch(&wiki.read_current(register, &item)?.unwrap_or_default(), &old, item.path());
    let around = |diff: Markup| {
        html! {
            h1 { "Version " (version) " of " a href=(history_url(register, &item, None)) { (name) } }
            .verdict {
                p.dim { @if patch.is_some() { "This is what restoring it would change." } @else { "It is not text, or is too large to compare." } }
                (restore_button(call, register, &item, version))
            }
            (diff)
        }
    };
    let url = &history_url(register, &item, Some(version));
    Diff { patch: patch.as_deref().unwrap_or_default(), guarded: &[], notes: &[], url, comments_url: None }
        .answer(call, frame, &name, around)
}

fn patch(current: &[u8], old: &[u8], path: &str) -> Option<String> {
    if current.len().max(old.len()) > MAX_COMPARED_BYTES {
        return None;
    }
    let compared = TextDiff::configure()
        .timeout(COMPARE_TIME)
        .diff_lines(str::from_utf8(current).ok()?, str::from_utf8(old).ok()?);
    Some(format!("diff --git a/{path} b/{path}\n{}", compared.unified_diff()))
}

fn all_files(call: &Call<'_>, wiki: &Wiki) -> spine_core::Result<Markup> {
    let files = wiki.revised()?;
    Ok(html! {
        h1 { "History" }
        ol.issues {
            @for file in files.iter().take(MAX_ROWS) {
                li {
                    span.dim { (clock(file.last.replaced_at, &call.zone)) }
                    a href=(history_url(file.register, &file.item, None)) data-row { (title(wiki, file.register, &file.item)) }
                }
            }
        }
        @if files.is_empty() { p.empty { "No file has been replaced yet." } }
        @if files.len() > MAX_ROWS { p.dim { "These are the latest " (MAX_ROWS) " of " (grouped(files.len() as u64)) "." } }
        p { a href="/wiki" { "Back to the grid" } }
    })
}

fn versions(call: &Call<'_>, wiki: &Wiki, register: Register, item: &Item) -> spine_core::Result<Markup> {
    let versions = wiki.versions(register, item)?;
    Ok(html! {
        h1 { "History of " a href=(url_of(&served_at(call, wiki), register, item)) rel="noreferrer" { (title(wiki, register, item)) } }
        @if let Some(restored) = call.query.get("restored").and_then(|number| number.parse::<u64>().ok()) {
            p.card.good role="status" { "Readers now get version " (restored) "." }
        }
        ol.issues.versions {
            @for old in versions.iter().rev().take(MAX_ROWS) {
                li {
                    a href=(history_url(register, item, Some(old.version))) data-row { "Version " (old.version) }
                    span { "replaced " (clock(old.replaced_at, &call.zone)) " · " (size(old.bytes)) }
                    (restore_button(call, register, item, old.version))
                }
            }
        }
        @if versions.is_empty() { p.empty { "It has no earlier version." } } @else { p.dim { "What a restore replaces becomes a version too." } }
        p { a href="/wiki/history" { "All files" } }
    })
}

fn restore_button(call: &Call<'_>, register: Register, item: &Item, version: u64) -> Markup {
    html! {
        @if call.bearer.scope.allows(Scope::Dispatch) {
            form method="post" action="/wiki/restore" data-act data-weighty {
                input type="hidden" name="register" value=(register);
                input type="hidden" name="name" value=(item.path());
                input type="hidden" name="version" value=(version);
                button aria-label={ "Restore version " (version) } { "Restore" }
            }
        }
    }
}

pub fn restore(call: &Call<'_>) -> Answer {
    let form = Params::parse(call.body);
    put_back(call, &form).map_err(advice::for_page)?;
    let restored = form.get("version").unwrap_or_default();
    Ok(Redirect::to(&form.link("/wiki/history", &[("key", ""), ("version", ""), ("restored", restored)]))
        .into_response())
}
