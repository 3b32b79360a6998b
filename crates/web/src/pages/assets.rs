//! The style sheet and the script, which are built into the program.

use std::sync::LazyLock;

use axum::{http::header, response::IntoResponse};

const STYLE: &str = concat!(include_str!("../../assets/app.css"), include_str!("../../assets/spend.css"));
const SCRIPT: &str = include_str!("../../assets/app.js");
pub const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
    %3Cpath d='M5 2h6M3 6h10M3 10h10M5 14h6' stroke='%232b7a78' stroke-width='2.6' stroke-linecap='round'/%3E%3C/svg%3E";

/// In both URLs, so that a browser can keep the files until they change.
static EDITION: LazyLock<String> =
    LazyLock::new(|| blake3::hash([STYLE, SCRIPT].concat().as_bytes()).to_hex()[..12].to_owned());

pub fn style_url() -> String {
    format!("/login/style.css?v={}", *EDITION)
}

pub fn script_url() -> String {
    format!("/assets/app.js?v={}", *EDITION)
}

pub async fn style() -> impl IntoResponse {
    lasting("text/css; charset=utf-8", STYLE)
}

pub async fn script() -> impl IntoResponse {
    lasting("text/javascript; charset=utf-8", SCRIPT)
}

fn lasting(content_type: &'static str, text: &'static str) -> impl IntoResponse {
    (
        [
            (header::CONTENT_TYPE, content_type),
            (header::CACHE_CONTROL, "private, max-age=31536000, immutable"),
        ],
        text,
    )
}
