//! An open page fetches itself again after each event. Pages that are alike are rendered once.

use std::sync::Arc;

use axum::{
    body::{self, Body, Bytes},
    extract::Request,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use spine_core::kinds::Scope;

use crate::{
    call::{self, Answer, Call},
    sharing::Sharing,
    state::{Lane, Shared},
    tokens::Bearer,
};

/// All that a refreshed page may take from its request. It leaves out the frame, which names the viewer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    uri: Uri,
    scope: Scope,
    zone: Option<String>,
    accept: Option<String>,
}

pub type Refreshes = Sharing<Question, (StatusCode, HeaderMap, Bytes)>;

pub async fn page(shared: Arc<Shared>, request: Request, handler: fn(&Call<'_>) -> Answer) -> Response {
    let (headers, bearer) = (request.headers(), request.extensions().get::<Bearer>());
    let question = bearer.filter(|_| call::is_refresh(headers)).map(|bearer| Question {
        uri: request.uri().clone(),
        scope: bearer.scope,
        zone: crate::headers::cookie(headers, call::ZONE_COOKIE),
        accept: crate::headers::header_text(headers, "accept").map(str::to_owned),
    });
    let refreshes = request.extensions().get::<Arc<Refreshes>>().cloned();
    let render = call::answer(Arc::clone(&shared), request, 0, handler);
    let (Some(question), Some(refreshes)) = (question, refreshes) else { return render.await };
    // Read after the request came, so that the page has every event that its viewer has heard of.
    let Ok(head) = shared.blocking(Lane::Quick, |app| Ok(app.timeline.head()?)).await else {
        return render.await;
    };
    let reply = async {
        let (parts, body) = render.await.into_parts();
        (parts.status, parts.headers, body::to_bytes(body, usize::MAX).await.unwrap_or_default())
    };
    let (status, headers, bytes) = refreshes.answer(head, question, reply).await;
    (status, headers, Body::from(bytes)).into_response()
}
