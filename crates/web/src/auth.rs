//! Every request but the health check carries a token, on loopback too: agents and web pages can reach that.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use spine_core::kinds::Scope;
use spine_ingest::otlp::Encoding;

use crate::{
    App, body,
    problem::{Problem, encoding_of},
    tokens::Bearer,
};

/// Lets a request through if its token has `scope`. Handlers find the [`Bearer`] in its extensions.
pub async fn require(
    State((app, scope)): State<(Arc<App>, Scope)>,
    mut request: Request,
    next: Next,
) -> Response {
    let given =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).map(str::to_owned);
    match check(&app, given.as_deref(), scope).await {
        Ok(bearer) => {
            request.extensions_mut().insert(bearer);
            next.run(request).await
        }
        Err(problem) => {
            let encoding = encoding_of(request.headers()).unwrap_or(Encoding::Json);
            body::discard(request.into_body()).await;
            problem.encoded(encoding)
        }
    }
}

async fn check(app: &Arc<App>, header: Option<&str>, scope: Scope) -> Result<Bearer, Problem> {
    let refuse = |message| Problem::new(StatusCode::UNAUTHORIZED, message);
    let given = header
        .and_then(|header| header.trim().split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let (_, token) = given.ok_or_else(|| {
        refuse("send the header `Authorization: Bearer TOKEN`; `spine token new` makes a token")
    })?;
    let bearer = app
        .bearer(token.trim())
        .await?
        .ok_or_else(|| refuse("that token is unknown or revoked; `spine token new` makes another"))?;
    if !bearer.scope.allows(scope) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!("this needs a token with the scope `{scope}`, not `{}`", bearer.scope),
        ));
    }
    Ok(bearer)
}
