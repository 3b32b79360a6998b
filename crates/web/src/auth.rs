//! Who is asking. A token is needed on loopback too, since agents and web pages can reach that.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    middleware::Next,
    response::Response,
};
use spine_app::App;
use spine_core::{Result, kinds::Scope};

use crate::{
    body,
    connections::Connection,
    headers::{bearer_token, cookie, header_text},
    problem::Problem,
    state::{Lane, Shared},
    tokens::{self, Bearer},
};

/// Lets a request through if its token has `scope`. Handlers find the [`Bearer`] in its extensions.
pub async fn require(
    State((shared, scope)): State<(Arc<Shared>, Option<Scope>)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let admitted = async {
        if !parts.method.is_safe() {
            check_origin(&shared, &parts.headers)?;
        }
        match scope {
            Some(scope) => check_token(&shared, &parts.headers, scope).await.map(Some),
            None => Ok(None),
        }
    };
    match admitted.await {
        Ok(bearer) => {
            if let Some(bearer) = bearer {
                parts.extensions.insert(bearer);
                if let Some(connection) = parts.extensions.get::<Arc<Connection>>() {
                    connection.note_known();
                }
            }
            next.run(Request::from_parts(parts, body)).await
        }
        Err(problem) => {
            body::discard(body).await;
            problem.for_request(&parts.uri, &parts.headers)
        }
    }
}

/// A browser sends its cookie with any page's request, so a write must be shown to come from ours.
fn check_origin(shared: &Shared, headers: &HeaderMap) -> Result<(), Problem> {
    let ours = |origin: &str| {
        let authority = origin.split_once("://").map(|(_, authority)| authority);
        (authority.is_some() && authority == header_text(headers, "host"))
            || shared.options.url.as_deref() == Some(origin)
    };
    let allowed = match (header_text(headers, "sec-fetch-site"), header_text(headers, "origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => ours(origin),
        (None, None) => bearer_token(headers).is_some() || cookie(headers, &shared.cookie).is_none(),
    };
    let message = "this request did not come from Spine's own pages; a script should send `Authorization: Bearer TOKEN` and no Origin";
    allowed.then_some(()).ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, message))
}

pub async fn check_token(shared: &Arc<Shared>, headers: &HeaderMap, scope: Scope) -> Result<Bearer, Problem> {
    let refuse = |message| Problem::new(StatusCode::UNAUTHORIZED, message);
    let token = bearer_token(headers).map(str::to_owned).or_else(|| cookie(headers, &shared.cookie));
    let token = token.ok_or_else(|| {
        refuse("send the header `Authorization: Bearer TOKEN`; `spine token new` makes a token")
    })?;
    let bearer = shared.identify(&token).await?;
    let bearer =
        bearer.ok_or_else(|| refuse("that token is unknown or revoked; `spine token new` makes another"))?;
    if !bearer.scope.allows(scope) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!("this needs a token with the scope `{scope}`, not `{}`", bearer.scope),
        ));
    }
    Ok(bearer)
}

impl Shared {
    pub(crate) async fn identify(self: &Arc<Self>, token: &str) -> Result<Option<Bearer>, Problem> {
        let (hash, shared) = (tokens::hash(token), Arc::clone(self));
        self.blocking(Lane::Quick, move |app| Ok(shared.bearer(app, hash)?)).await
    }

    fn bearer(&self, app: &App, hash: blake3::Hash) -> Result<Option<Bearer>> {
        if self.owner == Some(hash) {
            return Ok(Some(Bearer { name: tokens::OWNER.to_owned(), scope: Scope::Owner, hash }));
        }
        tokens::bearer(&app.timeline, hash)
    }
}
