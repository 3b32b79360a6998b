//! A whole HTML document, and the pages that have no frame.

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};
use spine_core::text::{grouped, printable};
use spine_timeline::upkeep::IndexProgress;

use super::assets;

pub fn document(title: &str, body: &Markup) -> Html<String> {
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
        body { main.narrow { h1 { (title) } p.prose { (sentence(message)) } p { a href="/" { "Back to the inbox" } } } }
    };
    document(title, &body)
}

pub fn indexing(indexes: &[IndexProgress]) -> Html<String> {
    let body = html! {
        body { main.narrow {
            h1 { "Spine is indexing the timeline" }
            p { "It does that after a large import or an upgrade. This page opens by itself once the index that it needs is ready." }
            @for IndexProgress { name, done, total } in indexes {
                p { label { (name) ": " (grouped(*done)) " of " (grouped(*total)) " events" br; progress value=(done) max=(total) {} } }
            }
        } }
    };
    document("Indexing", &body)
}

pub fn login(refusal: Option<&str>, next: &str) -> Html<String> {
    let body = html! {
        body {
            main.narrow {
                h1 { "Log in to Spine" }
                p { "Open the link that " code { "spine serve" } " printed, or paste a token. To make one, run:" }
                pre { "spine token new phone --scope merge" }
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

/// One of Spine's own messages, with its `quoted` words as code.
pub fn sentence(text: &str) -> Markup {
    let text = printable(text);
    let paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if paired {
            @for (place, part) in text.split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } }
        } @else { (text) }
    }
}
