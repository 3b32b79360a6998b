//! Request bodies: admitted by the memory that they take, and limited in size before and after decompression.

use std::{io::Read, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, header},
};
use http_body_util::BodyExt;
use spine_app::App;
use spine_ingest::memory;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use crate::{
    problem::Problem,
    state::{Lane, Shared},
};

/// How long a sender waits for room, and then for its turn. Exporters give up after 10 seconds.
const QUEUE_TIME: Duration = Duration::from_secs(3);
/// A body may pause for this long. It may also take this long, and a second more for each [`SLOWEST_RATE`] bytes of it.
const UPLOAD_TIME: Duration = Duration::from_secs(30);
const SLOWEST_RATE: u64 = 16_000;
const DISCARD_TIME: Duration = Duration::from_secs(1);
/// A body up to this size needs no room, so an approval or a cancel never waits behind uploads.
const FREE_BYTES: usize = 16 << 10;
/// Senders' bodies over this size are worked on one at a time.
const LIGHT_BYTES: usize = 1 << 20;
/// The same where memory is short, since JSON can take a hundred times its size.
const LIGHT_BYTES_IF_SHORT: usize = 64 << 10;

pub struct Upload {
    bytes: Vec<u8>,
    gzip: bool,
    limit: usize,
    /// One permit a byte.
    room: Option<OwnedSemaphorePermit>,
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

/// Receives a sender's body, and gives it to `work`, decompressed, when it is its turn.
pub async fn ingest<T: Send + 'static>(
    shared: &Arc<Shared>,
    headers: &HeaderMap,
    body: Body,
    limit: usize,
    work: impl FnOnce(&App, Vec<u8>) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let mut upload = receive(shared, headers, body, limit).await?;
    let (mut light_turn, light_bytes) =
        (None, if memory::is_short() { LIGHT_BYTES_IF_SHORT } else { LIGHT_BYTES });
    if upload.bytes.len() <= light_bytes {
        light_turn = Some(wait_for(&shared.light_turns, 1).await?);
        if upload.gzip {
            upload =
                shared.blocking(Lane::Ingest, move |_| upload.inflate(light_bytes).map(|()| upload)).await?;
        }
    }
    let turn = match light_turn.filter(|_| !upload.gzip) {
        Some(turn) => turn,
        None => wait_for(&shared.heavy_turn, 1).await?,
    };
    shared
        .blocking(Lane::Ingest, move |app| {
            let (_turn, mut upload) = (turn, upload);
            upload.plain()?;
            work(app, std::mem::take(&mut upload.bytes))
        })
        .await
}

/// The same for JSON that `work` decodes whole.
pub async fn ingest_json<T: Send + 'static>(
    shared: &Arc<Shared>,
    headers: &HeaderMap,
    body: Body,
    limit: usize,
    work: impl FnOnce(&App, Vec<u8>) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let own = Arc::clone(shared);
    ingest(shared, headers, body, limit, move |app, bytes| {
        memory::check_fits(&bytes).map_err(|why| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, why))?;
        own.give_way_to_people();
        work(app, bytes)
    })
    .await
}

/// Many clients read no reply until they have sent everything, and would see a reset in place of a refusal.
pub async fn discard(mut body: Body) {
    timeout(DISCARD_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await.ok();
}

async fn wait_for(permits: &Arc<Semaphore>, count: usize) -> Result<OwnedSemaphorePermit, Problem> {
    let acquired =
        timeout(QUEUE_TIME, Arc::clone(permits).acquire_many_owned(u32::try_from(count).unwrap_or(u32::MAX)))
            .await;
    acquired.ok().and_then(Result::ok).ok_or_else(|| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is busy; send this again shortly")
    })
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
    let declared = text(header::CONTENT_LENGTH).and_then(|length| length.parse::<usize>().ok());
    let mut upload = Upload { bytes: Vec::new(), gzip, limit, room: None };
    upload.make_room(shared, declared.unwrap_or(0)).await?;
    let slow = |_| {
        let message =
            "the body stalled for 30 seconds, or came at under 16 KB a second; send smaller batches";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, message)
    };
    let began = Instant::now();
    while let Some(frame) =
        timeout(patience(upload.bytes.len(), began.elapsed()), body.frame()).await.map_err(slow)?
    {
        let frame = frame.map_err(|cause| Problem::bad(format!("the body broke off: {cause}")))?;
        let data = frame.data_ref().map_or(&[][..], |data| data);
        let needed = upload.bytes.len() + data.len();
        if needed > upload.bytes.capacity() {
            upload.make_room(shared, needed.max(limit.min(2 * upload.bytes.len()))).await?;
        }
        upload.bytes.extend_from_slice(data);
    }
    Ok(upload)
}

/// How long to wait for more of a body.
fn patience(received: usize, elapsed: Duration) -> Duration {
    let earned = Duration::from_secs(received as u64 / SLOWEST_RATE);
    (UPLOAD_TIME + earned).saturating_sub(elapsed).min(UPLOAD_TIME)
}

impl Upload {
    async fn make_room(&mut self, shared: &Shared, bytes: usize) -> Result<(), Problem> {
        if bytes > self.limit {
            return Err(too_large(self.limit));
        }
        if bytes > FREE_BYTES {
            let held = self.room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
            let mut room = wait_for(&shared.room, bytes.saturating_sub(held)).await?;
            if let Some(held) = self.room.take() {
                room.merge(held);
            }
            self.room = Some(room);
        }
        self.bytes.reserve_exact(bytes - self.bytes.len());
        Ok(())
    }

    /// The body, decompressed. It takes up room until the upload is dropped.
    pub fn plain(&mut self) -> Result<&[u8], Problem> {
        self.inflate(self.limit)?;
        if self.gzip { Err(too_large(self.limit)) } else { Ok(&self.bytes) }
    }

    /// Leaves it compressed if it comes to over `most` bytes.
    fn inflate(&mut self, most: usize) -> Result<(), Problem> {
        if self.gzip {
            let mut plain = Vec::with_capacity(most + 1);
            let read = flate2::read::MultiGzDecoder::new(&self.bytes[..])
                .take(most as u64 + 1)
                .read_to_end(&mut plain);
            if read.map_err(|cause| Problem::bad(format!("the body is not gzip: {cause}")))? <= most {
                plain.shrink_to_fit();
                (self.bytes, self.gzip) = (plain, false);
            }
        }
        Ok(())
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
