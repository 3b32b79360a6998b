//! A page that waits for an index to be built says how far that has got.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use tokio::time::timeout;

use crate::{
    pages,
    state::{Lane, Shared},
};

const PATIENCE: Duration = Duration::from_secs(2);
/// An index that lacks fewer events than this is about to be ready.
const FAR_BEHIND: u64 = 100_000;

/// The page's work goes on once it has begun, so the index is further on when the browser asks again.
pub async fn or_progress(shared: &Arc<Shared>, page: impl Future<Output = Response>) -> Response {
    let mut page = pin!(page);
    if let Ok(response) = timeout(PATIENCE, &mut page).await {
        return response;
    }
    match shared.blocking(Lane::Quick, |app| Ok(app.timeline.index_progress()?)).await {
        Ok(indexes) if indexes.iter().any(|index| index.total.saturating_sub(index.done) >= FAR_BEHIND) => {
            let again = [(header::REFRESH, "1"), (header::RETRY_AFTER, "1")];
            (StatusCode::SERVICE_UNAVAILABLE, again, pages::indexing(&indexes)).into_response()
        }
        _ => page.await,
    }
}
