//! Tokens, scopes, cookies and origins.

use reqwest::blocking::{RequestBuilder, Response};
use serde_json::json;
use spine_core::kinds::Scope;
use spine_test_support::{
    Rig, has,
    served::{Served, TOKEN, answer},
};

use crate::browser::Browser;

pub fn token(rig: &Rig, scope: &str) -> String {
    rig.json(&["token", "new", "--scope", scope])["token"].as_str().unwrap().to_owned()
}

fn header(response: &Response, name: &str) -> String {
    response.headers().get(name).map(|value| value.to_str().unwrap().to_owned()).unwrap_or_default()
}

#[test]
fn every_route_but_health_and_log_in_needs_a_token_with_its_scope() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let tokens = [Scope::Read, Scope::Ingest, Scope::Dispatch, Scope::Merge, Scope::Owner]
        .map(|scope| (scope, token(&rig, scope.as_str())));
    for (method, path, scope) in spine_web::routes() {
        // Written out here, so that a slip in the route table is not also the test's.
        let expected: &[Scope] = match (method.as_str(), path) {
            (_, "/healthz" | "/login" | "/login/style.css") => {
                assert_eq!(scope, None);
                continue;
            }
            (_, path) if path.starts_with("/api/v1/tokens") => &[Scope::Owner],
            ("GET", _) | (_, "/logout") => &[Scope::Read, Scope::Dispatch, Scope::Merge, Scope::Owner],
            (_, path) if path.ends_with("/merge") => &[Scope::Merge, Scope::Owner],
            (_, "/api/v1/events" | "/api/v1/import") => &[Scope::Ingest, Scope::Owner],
            (_, path) if path.starts_with("/v1/") => &[Scope::Ingest, Scope::Owner],
            _ => &[Scope::Dispatch, Scope::Merge, Scope::Owner],
        };
        let filled = path.replace(['{', '}', '*'], "");
        let status = |add: &dyn Fn(RequestBuilder) -> RequestBuilder| {
            add(served.any(&method, &filled)).send().unwrap().status().as_u16()
        };
        let by_cookie = |token: &str| {
            status(&|request| request.header("cookie", served.cookie(token)).header("origin", &served.url))
        };
        let strangers =
            [status(&|request| request), status(&|request| request.bearer_auth("wrong")), by_cookie("wrong")];
        assert_eq!(strangers, [401; 3], "{method} {path}");
        assert_eq!(status(&|request| request.header("accept", "text/html")), 401, "{method} {path}");
        for (scope, token) in &tokens {
            for status in [status(&|request| request.bearer_auth(token)), by_cookie(token)] {
                assert_eq!(
                    (status == 403, status == 401),
                    (!expected.contains(scope), false),
                    "{method} {path} as {scope}"
                );
            }
        }
    }
}

#[test]
fn a_write_by_cookie_must_come_from_our_own_pages() {
    let rig = Rig::new();
    rig.write("spine/config.toml", "[server]\nurl = 'https://spine.example.com/'\n");
    let served = Served::start(&rig);
    let post = |headers: &[(&str, &str)]| {
        let request = served
            .any("POST", "/api/v1/events")
            .header("cookie", served.cookie(TOKEN))
            .body(r#"{"kind": "note"}"#);
        answer(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).0
    };
    let foreign = [
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("sec-fetch-site", "cross-site"),
        ("x", ""),
    ];
    assert_eq!(foreign.map(|header| post(&[header])), [403; 5]);
    assert!(rig.events("note").is_empty());
    let ours = [
        ("origin", served.url.as_str()),
        ("origin", "https://spine.example.com"),
        ("sec-fetch-site", "same-origin"),
    ];
    assert_eq!(ours.map(|header| post(&[header])), [200; 3]);
    assert!(served.login_url.starts_with("https://spine.example.com/login?token="));
}

#[test]
fn the_link_works_once_and_its_cookie_is_guarded() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let link = served.login_url.trim_start_matches(&served.url);
    let first = served.get(link).header("x-forwarded-proto", "https").send().unwrap();
    has(&header(&first, "set-cookie"), &["HttpOnly", "SameSite=Lax", "Secure"]);
    assert_eq!(served.get(link).send().unwrap().status(), 401);
    let cookie = header(&first, "set-cookie").split(';').next().unwrap().to_owned();
    let page = served.get("/").header("cookie", &cookie).send().unwrap();
    assert_eq!(page.status(), 200);
    let policy = header(&page, "content-security-policy");
    has(&policy, &["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"]);
    assert!(!policy.contains("unsafe"));
    assert_eq!(rig.sh(&format!("grep -rl {} ../spine || true", cookie.split_once('=').unwrap().1)), "");
    served.any("POST", "/logout").header("cookie", &cookie).header("origin", &served.url).send().unwrap();
    assert_eq!(served.get("/").header("cookie", &cookie).send().unwrap().status(), 401);

    let next = |next: &str| {
        header(&served.get(&format!("/login?token={TOKEN}&next={next}")).send().unwrap(), "location")
    };
    assert_eq!(
        ["/spend", "//example.com", "/%5Cexample.com", "/%09/example.com", "https://example.com"].map(next),
        ["/spend", "/", "/", "/", "/"]
    );
}

#[test]
fn a_pasted_token_reaches_the_page_asked_for_until_it_is_revoked() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let mut browser = Browser::open(&rig, &served.url);
    browser.with(
        json!([token(&rig, "ingest"), token(&rig, "read")]),
        r#"await page.goto("/?status=failed");
        await page.getByLabel("Token").fill(given[0]);
        await page.keyboard.press("Enter");
        await expect(page.getByRole("alert")).toContainText("cannot read");
        expect(await axe()).toEqual([]);
        await page.getByLabel("Token").fill(` ${given[1]} `);
        await page.keyboard.press("Enter");
        await expect(page).toHaveURL("/?status=failed");
        await connected();
        await expect(page.getByText("New task", { exact: true })).toHaveCount(0);
        expect(await page.evaluate("document.cookie")).toBe("spine_tz=UTC");"#,
    );
    rig.json(&["token", "revoke", "read"]);
    browser.run(r#"await expect(page.locator("h1")).toHaveText("Log in to Spine")"#);
}
