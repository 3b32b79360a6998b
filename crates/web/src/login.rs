//! Logging a browser in. Its cookie holds a token, so it outlasts the server and ends when that is revoked.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use spine_core::{Result, kinds::Scope};

use crate::{
    auth, body,
    call::{Answer, Call, Params},
    pages,
    problem::Problem,
    state::{Lane, Shared},
    tokens,
};

const COOKIE_SECONDS: u64 = 180 * 24 * 3600;
/// Who issued the tokens that the link makes. Logging out revokes those.
const BY_LINK: &str = "log-in link";

pub async fn log_in(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let attempt = async {
        let given = match parts.method.is_safe() {
            true => Params::parse(parts.uri.query().unwrap_or_default().as_bytes()),
            false => Params::parse(body::receive(&shared, &parts.headers, body, 1 << 20).await?.plain()?),
        };
        // Only a path of ours: a browser reads `//host` and `/\host` as another site.
        let is_local = |next: &&str| {
            next.starts_with('/')
                && !next[1..].starts_with(['/', '\\'])
                && next.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let next = given.get("next").filter(is_local).unwrap_or("/");
        let refusal = match given.get("token") {
            None => None,
            Some(token) => match admit(&shared, token).await? {
                Ok(token) => return Ok(with_cookie(&shared, &parts.headers, Some(&token), next)),
                Err(reason) => Some(reason),
            },
        };
        if parts.method.is_safe() && auth::check_token(&shared, &parts.headers, Scope::Read).await.is_ok() {
            return Ok(Redirect::to(next).into_response());
        }
        let status = if refusal.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
        Ok::<_, Problem>((status, pages::login(refusal, next)).into_response())
    };
    attempt.await.unwrap_or_else(|problem| problem.for_request(&parts.uri, &parts.headers))
}

/// The token for the cookie, or why there is none.
async fn admit(shared: &Arc<Shared>, given: &str) -> Result<Result<String, &'static str>, Problem> {
    if shared.link.redeem(given) {
        let issued = shared.blocking(Lane::Quick, |app| {
            let name = tokens::free_name(&app.timeline, "browser")?;
            Ok(tokens::issue(&app.timeline, &name, Scope::Owner, BY_LINK)?)
        });
        return issued.await.map(Ok).inspect_err(|_| shared.link.give_back());
    }
    Ok(match shared.identify(given).await? {
        Some(bearer) if bearer.scope.allows(Scope::Read) => Ok(given.to_owned()),
        Some(_) => Err("That token can only send events. It cannot read."),
        None => {
            Err("That token is unknown or revoked. The link that Spine prints works once, within an hour.")
        }
    })
}

pub fn log_out(call: &Call<'_>) -> Answer {
    let made_here =
        |token: &tokens::Token| token.bearer.hash == call.bearer.hash && token.issued_by == BY_LINK;
    if tokens::list(&call.app.timeline)?.iter().any(made_here) {
        tokens::revoke(&call.app.timeline, &call.bearer.name, &call.bearer.name)?;
    }
    Ok(with_cookie(call.shared, call.headers, None, "/login"))
}

fn with_cookie(shared: &Shared, headers: &HeaderMap, token: Option<&str>, next: &str) -> Response {
    let proxied_by_tls = |url: &String| {
        url.strip_prefix("https://")
            .is_some_and(|host| Some(host) == crate::headers::header_text(headers, "host"))
    };
    let secure = crate::headers::header_text(headers, "x-forwarded-proto") == Some("https")
        || shared.options.url.as_ref().is_some_and(proxied_by_tls);
    let value: String = form_urlencoded::byte_serialize(token.unwrap_or_default().as_bytes()).collect();
    let (age, secure) = (token.map_or(0, |_| COOKIE_SECONDS), if secure { "; Secure" } else { "" });
    // Lax, so that a link in a chat opens its cycle. No GET changes anything.
    let cookie = format!("{}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}", shared.cookie);
    (AppendHeaders([(header::SET_COOKIE, cookie)]), Redirect::to(next)).into_response()
}
