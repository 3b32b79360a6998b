//! Who is asking. A token is needed on loopback too, since agents and web pages can reach that.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::Response,
};
use spine_core::{Result, kinds::Scope};
use spine_runner::Host;

use crate::{
    App, body,
    hosts::Lane,
    problem::Problem,
    tokens::{self, Bearer},
};

/// Lets a request through if its token has `scope`. Handlers find the [`Bearer`] in its extensions.
pub async fn require(
    State((app, scope)): State<(Arc<App>, Option<Scope>)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let admitted = async {
        if !parts.method.is_safe() {
            check_origin(&app, &parts.headers)?;
        }
        match scope {
            Some(scope) => check_token(&app, &parts.headers, scope).await.map(Some),
            None => Ok(None),
        }
    };
    match admitted.await {
        Ok(bearer) => {
            bearer.into_iter().for_each(|bearer| drop(parts.extensions.insert(bearer)));
            next.run(Request::from_parts(parts, body)).await
        }
        Err(problem) => {
            body::discard(body).await;
            problem.for_request(&parts.uri, &parts.headers)
        }
    }
}

pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers
        .get_all(header::COOKIE)
        .into_iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut pairs = lines.flat_map(|pair| form_urlencoded::parse(pair.trim_ascii()));
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A browser sends its cookie with any page's request, so a write must be shown to come from ours.
fn check_origin(app: &App, headers: &HeaderMap) -> Result<(), Problem> {
    let ours = |origin: &str| {
        let authority = origin.split_once("://").map(|(_, authority)| authority);
        (authority.is_some() && authority == header_text(headers, "host"))
            || app.site.url.as_deref() == Some(origin)
    };
    let allowed = match (header_text(headers, "sec-fetch-site"), header_text(headers, "origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => ours(origin),
        (None, None) => bearer_token(headers).is_some() || cookie(headers, &app.cookie).is_none(),
    };
    let message = "this request did not come from Spine's own pages; a script should send `Authorization: Bearer TOKEN` and no Origin";
    allowed.then_some(()).ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, message))
}

pub async fn check_token(app: &Arc<App>, headers: &HeaderMap, scope: Scope) -> Result<Bearer, Problem> {
    let refuse = |message| Problem::new(StatusCode::UNAUTHORIZED, message);
    let token = bearer_token(headers).map(str::to_owned).or_else(|| cookie(headers, &app.cookie));
    let token = token.ok_or_else(|| {
        refuse("send the header `Authorization: Bearer TOKEN`; `spine token new` makes a token")
    })?;
    let bearer = app.identify(&token).await?;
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

impl App {
    pub(crate) async fn identify(self: &Arc<Self>, token: &str) -> Result<Option<Bearer>, Problem> {
        let (hash, app) = (tokens::hash(token), Arc::clone(self));
        self.blocking(Lane::Quick, move |host| Ok(app.bearer(host, hash)?)).await
    }

    fn bearer(&self, host: &Host, hash: blake3::Hash) -> Result<Option<Bearer>> {
        if self.owner == Some(hash) {
            return Ok(Some(Bearer { name: tokens::OWNER.to_owned(), scope: Scope::Owner, hash }));
        }
        tokens::bearer(&host.timeline, hash)
    }
}
