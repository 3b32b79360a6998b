//! What goes around every page: the sections, the footer, and how it keeps up.

use axum::response::IntoResponse;
use maud::{Markup, html};
use spine_core::{Seq, cursor::Cursor};

use super::{
    advice, assets,
    document::{document, sentence},
};
use crate::{
    call::{Answer, Call},
    problem::Problem,
};

/// Each section's name, path and key.
const SECTIONS: &[(&str, &str, char)] = &[
    ("Inbox", "/", 'i'),
    ("Cycles", "/cycles", 'c'),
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
        let cursor = call.app.timeline.cursor_at(call.app.timeline.head()?)?;
        Ok(Self { call, section, cursor, header: None })
    }

    /// The last event that the page may show, since the stream brings those after it.
    pub fn head(&self) -> Seq {
        self.cursor.seq
    }

    /// The first event that the stream will bring, or else `?before=`.
    pub fn before(&self) -> Result<Seq, Problem> {
        Ok(Seq(self.call.query.parsed("before")?.unwrap_or(i64::MAX).min(self.cursor.seq.0 + 1)))
    }

    fn config_banner(&self) -> Markup {
        html! {
            #config-mistake data-live {
                @if let Some(mistake) = self.call.shared.options.live.mistake() {
                    p.card.bad role="alert" {
                        "No cycle starts and no schedule fires until the config is mended. " (sentence(&mistake.sentences()))
                    }
                }
            }
        }
    }

    /// For a filter that cannot be used: its form again, as it was filled in, and what is wrong with it.
    pub fn refuse(self, title: &str, form: Markup, problem: Problem) -> Answer {
        if !problem.status.is_client_error() {
            return Err(problem);
        }
        let main = html! { h1.unseen { (title) } (form) p.card.bad role="alert" { (advice::markup(&problem.message)) } };
        Ok((problem.status, self.show(title, Live::Never, main)?).into_response())
    }

    pub fn show(self, title: &str, live: Live, main: Markup) -> Answer {
        if self.call.is_refresh() {
            return Ok(
                document(title, &html! { body { @if let Some(header) = &self.header { (header) } (self.config_banner()) (main) } }).into_response()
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
                main #main { p #offline role="status" {} (self.config_banner()) (main) }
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
                (assets::scripts())
            }
        };
        Ok(document(title, &body).into_response())
    }
}
