//! The pages. They are rendered here, where `maud` escapes all text, and `assets/app.js` keeps them current.

pub mod assets;
pub mod audit;
mod chart;
pub mod cycle;
pub mod cycles;
pub mod diff;
pub mod digests;
pub mod event;
pub mod fleet;
pub mod forms;
mod markdown;
mod parts;
mod receipt;
pub mod spend;
pub mod timeline;
pub mod transcript;
pub mod waterfall;
pub mod wiki;

use axum::response::{Html, IntoResponse};
use maud::{DOCTYPE, Markup, html};
use spine_core::{Seq, cursor::Cursor};

use crate::{
    call::{Answer, Call},
    problem::Problem,
};

/// Each section's name, path and key.
const SECTIONS: &[(&str, &str, char)] = &[
    ("Cycles", "/", 'c'),
    ("Timeline", "/timeline", 't'),
    ("Spend", "/spend", 's'),
    ("Fleet", "/fleet", 'f'),
    ("Digests", "/digests", 'd'),
    ("Audit", "/audit", 'a'),
    ("Wiki", "/wiki", 'w'),
];

/// How a page keeps up.
pub enum Live {
    Never,
    /// Its `data-live` parts are fetched again after any event, at least this many milliseconds apart.
    Refresh(u32),
    /// Its feed gets new events from this URL, and its `data-live` parts are fetched again.
    Feed(String),
}

/// What goes around a page. Make it before reading anything, so that no event falls between page and stream.
pub struct Frame<'a> {
    call: &'a Call<'a>,
    section: &'static str,
    cursor: Cursor,
    /// Stands in for the usual header.
    pub header: Option<Markup>,
}

impl<'a> Frame<'a> {
    pub fn new(call: &'a Call<'a>, section: &'static str) -> Result<Self, Problem> {
        let cursor = call.host.timeline.cursor_at(call.host.timeline.head()?)?;
        Ok(Self { call, section, cursor, header: None })
    }

    /// The first event that the stream will bring, or else `?before=`.
    pub fn before(&self) -> Result<Seq, Problem> {
        Ok(Seq(self.call.query.parsed("before")?.unwrap_or(i64::MAX).min(self.cursor.seq.0 + 1)))
    }

    pub fn show(self, title: &str, live: Live, main: Markup) -> Answer {
        if self.call.is_refresh() {
            return Ok(
                document(title, &html! { body { (self.header.unwrap_or_default()) (main) } }).into_response()
            );
        }
        let (stream, pace) = match live {
            Live::Never => (None, None),
            Live::Refresh(pace) => (Some("/live?view=changes".to_owned()), Some(pace)),
            Live::Feed(url) => (Some(url), Some(300)),
        };
        let sections = html! {
            @for (name, path, key) in SECTIONS {
                a href=(path) data-key=(key) aria-current=[(*path == self.section).then_some("page")] { (name) }
            }
        };
        let body = html! {
            body data-stream=[stream] data-cursor=(self.cursor) data-pace=[pace] data-zone=[self.call.zone.iana_name()] {
                a.skip href="#main" { "Skip to content" }
                @match &self.header {
                    Some(header) => (header),
                    None => header.top { span.brand { "Spine" } nav aria-label="Sections" { (sections) } },
                }
                main #main { p #offline role="status" {} (main) }
                footer {
                    @if self.header.is_some() { nav aria-label="Sections" { (sections) } }
                    p.keys {
                        kbd { "j" } kbd { "k" } " move · " kbd { "/" } " search or type · " kbd { "n" } " new task · "
                        @for (_, _, key) in SECTIONS { kbd { (key) } } " sections · "
                        button.link #keys type="button" aria-pressed="true" { "keys" }
                    }
                    form method="post" action="/logout" {
                        (self.call.bearer.name) " (" (self.call.bearer.scope) ") " button.link { "Log out" }
                    }
                }
                script src=(assets::script_url()) type="module" {}
            }
        };
        Ok(document(title, &body).into_response())
    }
}

fn document(title: &str, body: &Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · Spine" }
                link rel="icon" href=(assets::ICON);
                link rel="stylesheet" href=(assets::style_url());
            }
            (body)
        }
    };
    Html(page.0)
}

pub fn trouble(title: &str, message: &str) -> Html<String> {
    let body = html! {
        body { main.narrow { h1 { (title) } p.prose { (parts::sentence(message)) } p { a href="/" { "Back to the cycles" } } } }
    };
    document(title, &body)
}

pub fn login(refusal: Option<&str>, next: &str) -> Html<String> {
    let body = html! {
        body {
            main.narrow {
                h1 { "Log in to Spine" }
                p { "Open the link that " code { "spine serve" } " printed, or paste a token. To make one, run:" }
                pre { "spine token new phone --scope dispatch" }
                form.stack method="post" action="/login" {
                    input type="hidden" name="next" value=(next);
                    label { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
                    @if let Some(refusal) = refusal { p.bad role="alert" { (refusal) } }
                    p { button.primary { "Log in" } }
                }
            }
        }
    };
    document("Log in", &body)
}
