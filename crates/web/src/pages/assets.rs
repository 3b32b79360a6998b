//! The style sheets and the scripts, which are built into the program.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use maud::{Markup, html};

const STYLE: &str = concat!(
    include_str!("../../assets/app.css"),
    include_str!("../../assets/diff.css"),
    include_str!("../../assets/jobs.css"),
    include_str!("../../assets/spend.css")
);
/// Modules, of which the first imports the others.
const SCRIPTS: &[(&str, &str)] = &[
    ("app.js", include_str!("../../assets/app.js")),
    ("dom.js", include_str!("../../assets/dom.js")),
    ("forms.js", include_str!("../../assets/forms.js")),
    ("keys.js", include_str!("../../assets/keys.js")),
    ("live.js", include_str!("../../assets/live.js")),
    ("payloads.js", include_str!("../../assets/payloads.js")),
    ("review.js", include_str!("../../assets/review.js")),
    ("time.js", include_str!("../../assets/time.js")),
    ("upload.js", include_str!("../../assets/upload.js")),
];
pub const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
    %3Cpath d='M5 2h6M3 6h10M3 10h10M5 14h6' stroke='%232b7a78' stroke-width='2.6' stroke-linecap='round'/%3E%3C/svg%3E";

/// In every URL, so that a browser can keep the files until they change.
static EDITION: LazyLock<String> = LazyLock::new(|| {
    let all: String = SCRIPTS.iter().map(|(_, text)| *text).chain([STYLE]).collect();
    blake3::hash(all.as_bytes()).to_hex()[..12].to_owned()
});

pub fn style_url() -> String {
    format!("/login/style.css?v={}", *EDITION)
}

pub fn scripts() -> Markup {
    let url = |name: &str| format!("/assets/{}/{name}", *EDITION);
    html! {
        @for (name, _) in &SCRIPTS[1..] { link rel="modulepreload" href=(url(name)); }
        script src=(url(SCRIPTS[0].0)) type="module" {}
    }
}

pub async fn style() -> Response {
    lasting("text/css; charset=utf-8", STYLE)
}

pub async fn script(Path((_edition, name)): Path<(String, String)>) -> Response {
    match SCRIPTS.iter().find(|(each, _)| *each == name) {
        Some((_, text)) => lasting("text/javascript; charset=utf-8", text),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

fn lasting(content_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "private, max-age=31536000, immutable"),
    ];
    (headers, text).into_response()
}
