//! Request bodies: few at a time, and limited in size before and after decompression.

use std::{io::Read, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, header},
};
use http_body_util::BodyExt;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use crate::{problem::Problem, state::Shared};

/// How long a sender waits for its turn. Exporters give up after 10 seconds.
const QUEUE_TIME: Duration = Duration::from_secs(3);
const UPLOAD_TIME: Duration = Duration::from_secs(30);
const DISCARD_TIME: Duration = Duration::from_secs(1);

pub struct Upload {
    bytes: Vec<u8>,
    gzip: bool,
    limit: usize,
    _turn: OwnedSemaphorePermit,
}

pub async fn receive(
    shared: &Shared,
    headers: &HeaderMap,
    mut body: Body,
    limit: usize,
) -> Result<Upload, Problem> {
    let received = take(shared, headers, &mut body, limit).await;
    if received.is_err() {
        discard(body).await;
    }
    received
}

/// Many clients read no reply until they have sent everything, and would see a reset in place of a refusal.
pub async fn discard(mut body: Body) {
    timeout(DISCARD_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await.ok();
}

async fn take(
    shared: &Shared,
    headers: &HeaderMap,
    body: &mut Body,
    limit: usize,
) -> Result<Upload, Problem> {
    let text = |name| {
        headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_ascii_lowercase())
    };
    let gzip = match text(header::CONTENT_ENCODING).as_deref() {
        None | Some("" | "identity" | "none") => false,
        Some("gzip" | "x-gzip") => true,
        Some(_) => {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "compress the body with gzip, or not at all",
            ));
        }
    };
    if text(header::CONTENT_LENGTH)
        .and_then(|length| length.parse::<usize>().ok())
        .is_some_and(|length| length > limit)
    {
        return Err(too_large(limit));
    }
    let turn =
        timeout(QUEUE_TIME, Arc::clone(&shared.uploads).acquire_owned()).await.ok().and_then(Result::ok);
    let turn = turn.ok_or_else(|| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is busy; send this again shortly")
    })?;
    let read = async {
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|cause| {
                Problem::new(StatusCode::BAD_REQUEST, format!("the body broke off: {cause}"))
            })?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            if bytes.len() > limit {
                return Err(too_large(limit));
            }
        }
        Ok(bytes)
    };
    let slow = |_| {
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the body took over 30 seconds to arrive; send smaller batches",
        )
    };
    Ok(Upload { bytes: timeout(UPLOAD_TIME, read).await.map_err(slow)??, gzip, limit, _turn: turn })
}

impl Upload {
    /// The body, decompressed. The sender's turn lasts until the upload is dropped.
    pub fn plain(&mut self) -> Result<&[u8], Problem> {
        if std::mem::take(&mut self.gzip) {
            let mut plain = Vec::new();
            let read = flate2::read::MultiGzDecoder::new(&self.bytes[..])
                .take(self.limit as u64 + 1)
                .read_to_end(&mut plain);
            if read.map_err(|cause| {
                Problem::new(StatusCode::BAD_REQUEST, format!("the body is not gzip: {cause}"))
            })? > self.limit
            {
                return Err(too_large(self.limit));
            }
            self.bytes = plain;
        }
        Ok(&self.bytes)
    }
}

fn too_large(limit: usize) -> Problem {
    let message =
        format!("a body can be at most {} MiB once decompressed; send smaller batches", limit >> 20);
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}
