//! Every path, with the scope that it needs. Only the health check and logging in are open.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    handler::Handler,
    http::{HeaderName, HeaderValue, Method, StatusCode, header},
    middleware,
    response::Response,
    routing::{MethodFilter, MethodRouter, on},
};
use spine_core::kinds::Scope::{self, Dispatch, Ingest, Merge, Owner, Read};
use spine_ingest::otlp::Signal;

use crate::{
    api, auth,
    call::{self, Answer, Call},
    login, otlp, pages,
    problem::Problem,
    refresh,
    state::Shared,
    stream,
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

fn table() -> Vec<Route> {
    let export = |path, signal: Signal| {
        Route::raw(Method::POST, path, Some(Ingest), move |State(shared), headers, body| {
            otlp::export(shared, signal, headers, body)
        })
    };
    vec![
        Route::raw(Method::GET, "/healthz", None, "ok\n"),
        Route::raw(Method::GET, "/login", None, login::log_in),
        Route::raw(Method::POST, "/login", None, login::log_in),
        Route::raw(Method::GET, "/login/style.css", None, pages::assets::style),
        Route::post("/logout", Read, login::log_out),
        Route::raw(Method::GET, "/assets/{edition}/{name}", Some(Read), pages::assets::script),
        Route::raw(Method::GET, "/live", Some(Read), stream::for_page),
        Route::live("/", pages::inbox::page),
        Route::post("/dismiss", Dispatch, pages::inbox::dismiss),
        Route::live("/cycles", pages::cycles::page),
        Route::post("/cycles", Dispatch, pages::forms::dispatch),
        Route::live("/cycles/{id}", pages::cycle::page),
        Route::get("/cycles/{id}/diff", Read, pages::changes::page),
        Route::post("/cycles/{id}/comments", Dispatch, pages::changes::send_comments),
        Route::post("/cycles/{id}/{action}", Dispatch, pages::forms::act),
        Route::live("/jobs", pages::jobs::page),
        Route::post("/jobs", Dispatch, pages::forms::ship),
        Route::live("/jobs/{id}", pages::job::page),
        Route::get("/jobs/{id}/diff", Read, pages::job_changes::page),
        Route::post("/jobs/{id}/comments", Dispatch, pages::job_changes::send_comments),
        Route::post("/jobs/{id}/merge", Merge, pages::forms::merge),
        Route::post("/jobs/{id}/{action}", Dispatch, pages::forms::act_on_job),
        Route::get("/stats", Read, pages::stats::page),
        Route::get("/timeline", Read, pages::timeline::page),
        Route::get("/events/{seq}", Read, pages::event::page),
        Route::live("/traces", pages::traces::page),
        Route::live("/traces/{id}", pages::trace::page),
        Route::live("/spend", pages::spend::page),
        Route::live("/fleet", pages::fleet::page),
        Route::post("/fleet/lift", Dispatch, pages::limits::lift),
        Route::get("/digest", Read, pages::digests::of_window),
        Route::live("/digests", pages::digests::list),
        Route::get("/digests/{seq}", Read, pages::digests::issued),
        Route::live("/audit", pages::audit::page),
        Route::get("/audits", Read, pages::audit::list),
        Route::get("/audits/{seq}", Read, pages::audit::earlier),
        Route::get("/wiki", Read, pages::wiki::grid),
        Route::get("/wiki/upload", Read, pages::wiki::upload),
        Route::get("/wiki/history", Read, pages::wiki_history::page),
        Route::post("/wiki/restore", Dispatch, pages::wiki_history::restore),
        Route::get("/api/v1/openapi.json", Read, |_| api::openapi::document(&listed())),
        Route::get("/api/v1/agents", Read, api::cycles::agents),
        Route::get("/api/v1/cycles", Read, api::cycles::list),
        Route::post("/api/v1/cycles", Dispatch, api::cycles::dispatch),
        Route::get("/api/v1/cycles/{id}", Read, api::cycles::receipt),
        Route::get("/api/v1/cycles/{id}/diff", Read, api::cycles::diff),
        Route::post("/api/v1/cycles/{id}/{action}", Dispatch, api::cycles::act),
        Route::get("/api/v1/jobs", Read, api::jobs::list),
        Route::post("/api/v1/jobs", Dispatch, api::jobs::ship),
        Route::get("/api/v1/jobs/{id}", Read, api::jobs::receipt),
        Route::get("/api/v1/jobs/{id}/diff", Read, api::jobs::diff),
        Route::post("/api/v1/jobs/{id}/merge", Merge, api::jobs::merge),
        Route::post("/api/v1/jobs/{id}/{action}", Dispatch, api::jobs::act),
        Route::get("/api/v1/inbox", Read, api::jobs::inbox),
        Route::post("/api/v1/inbox/dismiss", Dispatch, api::jobs::dismiss),
        Route::get("/api/v1/stats", Read, api::jobs::stats),
        Route::get("/api/v1/events", Read, api::events::list),
        Route::raw(Method::POST, "/api/v1/events", Some(Ingest), api::emit::append),
        Route::raw(Method::POST, spine_ingest::import::relay::PATH, Some(Ingest), api::import::receive),
        Route::get("/api/v1/events/{seq}", Read, api::events::one),
        Route::raw(Method::GET, "/api/v1/stream", Some(Read), stream::for_script),
        Route::get("/api/v1/search", Read, api::events::search),
        Route::get("/api/v1/cost", Read, api::reports::cost),
        Route::get("/api/v1/fleet", Read, api::reports::fleet),
        Route::get("/api/v1/limits", Read, api::reports::limits),
        Route::get("/api/v1/digest", Read, api::reports::digest),
        Route::get("/api/v1/audit", Read, api::audit::latest),
        Route::get("/api/v1/wiki", Read, api::wiki::grid),
        Route::plain(
            Method::POST,
            "/api/v1/wiki/files",
            Dispatch,
            spine_wiki::MAX_FILE_BYTES,
            api::wiki::upload,
        ),
        Route::get("/api/v1/wiki/versions", Read, api::wiki::versions),
        Route::post("/api/v1/wiki/restore", Dispatch, api::wiki::restore),
        Route::get("/api/v1/tokens", Owner, api::tokens::list),
        Route::post("/api/v1/tokens", Owner, api::tokens::issue),
        Route::plain(Method::DELETE, "/api/v1/tokens/{name}", Owner, call::BODY_BYTES, api::tokens::revoke),
        export("/v1/traces", Signal::Traces),
        export("/v1/logs", Signal::Logs),
        export("/v1/metrics", Signal::Metrics),
    ]
}

struct Route {
    method: Method,
    path: &'static str,
    scope: Option<Scope>,
    handler: MethodRouter<Arc<Shared>>,
}

impl Route {
    fn raw<T: 'static>(
        method: Method,
        path: &'static str,
        scope: Option<Scope>,
        handler: impl Handler<T, Arc<Shared>>,
    ) -> Self {
        let filter = MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET);
        Self { method, path, scope, handler: on(filter, handler) }
    }

    /// A handler that may block, and takes a body of up to `limit` bytes.
    fn plain(
        method: Method,
        path: &'static str,
        scope: Scope,
        limit: usize,
        handler: fn(&Call<'_>) -> Answer,
    ) -> Self {
        Self::raw(method, path, Some(scope), move |State(shared), request: Request| {
            call::answer(shared, request, limit, handler)
        })
    }

    fn get(path: &'static str, scope: Scope, handler: fn(&Call<'_>) -> Answer) -> Self {
        Self::plain(Method::GET, path, scope, 0, handler)
    }

    /// A page that open tabs keep fetching.
    fn live(path: &'static str, handler: fn(&Call<'_>) -> Answer) -> Self {
        Self::raw(Method::GET, path, Some(Read), move |State(shared), request: Request| {
            refresh::page(shared, request, handler)
        })
    }

    fn post(path: &'static str, scope: Scope, handler: fn(&Call<'_>) -> Answer) -> Self {
        Self::plain(Method::POST, path, scope, call::BODY_BYTES, handler)
    }
}

/// Each route's method, path and scope.
pub fn listed() -> Vec<(String, &'static str, Option<Scope>)> {
    table().into_iter().map(|route| (route.method.to_string(), route.path, route.scope)).collect()
}

pub(crate) fn router(shared: Arc<Shared>, streams: Arc<stream::Streams>) -> Router {
    let add = |router: Router<Arc<Shared>>, Route { path, scope, handler, .. }| {
        router.route(
            path,
            handler.route_layer(middleware::from_fn_with_state((Arc::clone(&shared), scope), auth::require)),
        )
    };
    let missing = async |request: Request| {
        let message = "there is nothing at this path; the API is under /api/v1, and OTLP goes to /v1/traces and /v1/logs, over HTTP";
        Problem::new(StatusCode::NOT_FOUND, message).for_request(request.uri(), request.headers())
    };
    let router = table().into_iter().fold(Router::new(), add);
    router
        .fallback(missing)
        .layer(middleware::map_response(guarded))
        .layer(axum::Extension(streams))
        .layer(axum::Extension(Arc::<refresh::Refreshes>::default()))
        .with_state(shared)
}

async fn guarded(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Under `no-referrer`, browsers leave the origin out of a form's request.
        (header::REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
