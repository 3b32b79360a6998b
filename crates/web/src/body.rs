//! Request bodies: few at a time, and limited in size before and after decompression.

use std::{io::Read, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, header},
};
use http_body_util::BodyExt;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout},
};

use crate::{problem::Problem, state::Shared};

/// How long a sender waits for its turn. Exporters give up after 10 seconds.
const QUEUE_TIME: Duration = Duration::from_secs(3);
/// A body may pause for this long. It may also take this long, and a second more for each [`SLOWEST_RATE`] bytes of it.
const UPLOAD_TIME: Duration = Duration::from_secs(30);
const SLOWEST_RATE: u64 = 16_000;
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
    let slow = |_| {
        let message =
            "the body stalled for 30 seconds, or came at under 16 KB a second; send smaller batches";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, message)
    };
    let (mut bytes, began) = (Vec::new(), Instant::now());
    while let Some(frame) =
        timeout(patience(bytes.len(), began.elapsed()), body.frame()).await.map_err(slow)?
    {
        let frame = frame.map_err(|cause| Problem::bad(format!("the body broke off: {cause}")))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if bytes.len() > limit {
            return Err(too_large(limit));
        }
    }
    Ok(Upload { bytes, gzip, limit, _turn: turn })
}

/// How long to wait for more of a body.
fn patience(received: usize, elapsed: Duration) -> Duration {
    let earned = Duration::from_secs(received as u64 / SLOWEST_RATE);
    (UPLOAD_TIME + earned).saturating_sub(elapsed).min(UPLOAD_TIME)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_line_is_waited_for_and_a_trickle_is_not() {
        let seconds_left = |(received, elapsed)| patience(received, Duration::from_secs(elapsed)).as_secs();
        assert_eq!([(0, 0), (8_000_000, 43), (100, 29), (160_000, 45)].map(seconds_left), [30, 30, 1, 0]);
    }
}
