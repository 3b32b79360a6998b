//! The digests that were issued, and one for any recent window.

use axum::http::StatusCode;
use maud::html;
use spine_core::Seq;
use spine_digest::outline::Outline;

use super::{
    Frame, Live,
    parts::{clock, tabs},
};
use crate::{
    api::reports,
    call::{Answer, Call, link},
    problem::Refuse,
};

const PAGE: usize = 50;

pub fn list(call: &Call<'_>) -> Answer {
    let frame = Frame::new(call, "/digests")?;
    let issued = spine_digest::issued(call.app, call.query.parsed("before")?.map(Seq), PAGE)?;
    let windows = [("Last hour", "1h"), ("24 hours", "24h"), ("7 days", "7d")];
    let main = html! {
        .toolbar { h1 { "Digests" } (tabs("A digest of", windows.map(|(name, since)| (name, link("/digest", &[("since", since)]), false)))) }
        #digests data-live {
            ol.issues {
                @for event in &issued {
                    li {
                        span.dim { (clock(event.at, &call.zone)) }
                        a href={ "/digests/" (event.seq.0) } data-row { (event.data.get("headline").and_then(|text| text.as_str()).unwrap_or("Digest")) }
                    }
                }
            }
            @if issued.is_empty() {
                .empty {
                    p { "None has been issued. For one each hour in which something happens, add this to the config:" }
                    pre { "[schedules.hourly]\ncron = \"@hourly\"\nrun = \"digest\"" }
                }
            }
            @if let Some(last) = issued.last().filter(|_| issued.len() == PAGE) {
                p { a href=(link("/digests", &[("before", &last.seq.0.to_string())])) { "Older digests" } }
            }
        }
    };
    frame.show("Digests", Live::Refresh(5000), main)
}

pub fn issued(call: &Call<'_>) -> Answer {
    show(call, &spine_digest::read(call.app, call.event()?).refuse(StatusCode::NOT_FOUND, call.app)?)
}

pub fn of_window(call: &Call<'_>) -> Answer {
    show(call, &reports::digest_of_window(call)?)
}

fn show(call: &Call<'_>, digest: &spine_digest::Digest) -> Answer {
    let outline = Outline::of_digest(digest, &call.zone);
    Frame::new(call, "/digests")?.show(
        &outline.title,
        Live::Never,
        html! { article.digest { (outline.html("")) } },
    )
}
