//! The OpenAPI document. The tests hold it to the route table and to real replies.

mod schemas;

use axum::http::StatusCode;
use serde_json::{Value, json};
use spine_core::kinds::Scope;

use self::schemas::{kind, schemas};
use crate::{
    call::{Answer, Call, json},
    routes,
};

pub fn document(_: &Call<'_>) -> Answer {
    let mut paths = json!({});
    for operation in operations() {
        paths[operation.path][operation.method] = operation.described();
    }
    let document = json!({
        "openapi": "3.1.0",
        "info": {"title": "Spine", "version": env!("CARGO_PKG_VERSION"), "description": "Later versions may add fields and enum values."},
        "servers": [{"url": "/api/v1"}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas()},
    });
    json(StatusCode::OK, &document)
}

/// A parameter's name, type and meaning.
type Parameter = (&'static str, &'static str, &'static str);

const TIMES: &[Parameter] = &[
    ("since", "text", "A time, a day, a month, `today`, or an age such as `7d`"),
    ("until", "text", "The same. A day or a month is included whole."),
    ("tz", "text", "The zone of those; the server's by default"),
];
const SOURCES: &[Parameter] = &[("agent", "text", "An agent's name"), ("host", "text", "A host's name")];
const CYCLES: &[Parameter] = &[
    ("q", "text", "Words in any of its events"),
    ("status", "Status", "How it stands"),
    ("project", "text", "Its folder"),
    ("requester", "text", "Who asked for it"),
    ("model", "text", "A model that it spent on"),
    ("before", "text", "The last id of the page before"),
    ("limit", "count", "50 by default, and at most 500"),
];
const EVENTS: &[Parameter] = &[
    ("kind", "text", "The start of a kind"),
    ("cycle", "text", "A cycle's or a trace's id"),
    ("span", "text", "A span of that cycle, and those below it"),
    ("errors", "boolean", "Only what went wrong"),
    ("after", "text", "A cursor or a `seq`, from which to read forward"),
    ("full", "boolean", "Put blobs back in place"),
];
const PAGES: &[Parameter] = &[
    ("before", "count", "A `seq`, from which to read back"),
    ("limit", "count", "100 by default, and at most 1,000"),
];
const SEARCH: &[Parameter] = &[
    ("q", "text", "Words, or a phrase in double quotes"),
    ("cycle", "text", "A cycle's id"),
    ("limit", "count", "20 by default, and at most 500"),
];

const UPLOAD: &[Parameter] = &[
    ("register", "text", "A digit, a host or a register's name. Required."),
    ("name", "text", "An entity, or an asset's path. Required."),
    ("asset", "boolean", "The name is an asset's"),
    ("replace", "boolean", "Overwrite what somebody has written; the old one is kept"),
];

struct Operation {
    method: &'static str,
    path: &'static str,
    name: &'static str,
    summary: &'static str,
    query: &'static [&'static [Parameter]],
    takes: Option<&'static str>,
    gives: &'static str,
}

fn operations() -> Vec<Operation> {
    let get = |path, name, query, gives, summary| Operation {
        method: "get",
        path,
        name,
        summary,
        query,
        takes: None,
        gives,
    };
    let post = |path, name, takes, gives, summary| Operation {
        method: "post",
        takes,
        ..get(path, name, &[], gives, summary)
    };
    vec![
        get("/openapi.json", "openapi", &[], "object", "This document"),
        get("/agents", "listAgents", &[], "Agent[]", "The agents that can be given a task"),
        get(
            "/cycles",
            "listCycles",
            &[CYCLES, SOURCES, TIMES],
            "Receipt[]",
            "Cycles and imported sessions, newest first",
        ),
        post("/cycles", "dispatch", Some("Task"), "Receipt", "Start a cycle"),
        get("/cycles/{id}", "getReceipt", &[], "Receipt", "A receipt, as it stands"),
        get("/cycles/{id}/diff", "getDiff", &[], "Diff", "What a cycle changed"),
        post("/cycles/{id}/steer", "steer", Some("Steer"), "Receipt", "Say something to a running cycle"),
        post("/cycles/{id}/approve", "approve", Some("Decision"), "Receipt", "Allow what a cycle asks for"),
        post("/cycles/{id}/deny", "deny", Some("Decision"), "Receipt", "Refuse what a cycle asks for"),
        post("/cycles/{id}/cancel", "cancel", None, "Receipt", "Stop a cycle and its children"),
        post(
            "/cycles/{id}/continue",
            "continue",
            Some("Sequel"),
            "Receipt",
            "Go on with a finished cycle's conversation",
        ),
        post("/cycles/{id}/retry", "retry", Some("Options"), "Receipt", "Run a finished cycle's task afresh"),
        get(
            "/events",
            "listEvents",
            &[EVENTS, SOURCES, TIMES, PAGES],
            "Events",
            "Events: newest first, or oldest first with `after`",
        ),
        post("/events", "emit", Some("NewEvents"), "Stored", "Append events, all or none"),
        post("/import", "import", Some("Logs"), "Imported", "What `spine import --to` sends"),
        get("/events/{seq}", "getEvent", &[], "Event", "One event, with its blobs in place"),
        get(
            "/stream",
            "stream",
            &[EVENTS, SOURCES, TIMES],
            "text",
            "Server-sent events, one an event. `Last-Event-ID` resumes.",
        ),
        get("/search", "search", &[SEARCH], "Hit[]", "The latest events that have every word"),
        get(
            "/cost",
            "cost",
            &[&[("by", "Grouping[]", "What to group by; `day` by default")], TIMES],
            "Cost",
            "What was spent",
        ),
        get("/audit", "getAudit", &[], "Audit", "The last audit of the fleet's backups"),
        get("/wiki", "getWiki", &[], "Wiki", "The wiki's entities, and the state of their ten pages"),
        Operation {
            query: &[UPLOAD],
            ..post(
                "/wiki/files",
                "publish",
                Some("any"),
                "Published",
                "Publish the body as a page or an asset",
            )
        },
        get("/fleet", "fleet", &[], "Roster", "Every agent and host, and how it stands"),
        get("/digest", "digest", &[TIMES], "Digest", "The digest of a window; the last 24 hours by default"),
        get("/tokens", "listTokens", &[], "Token[]", "The tokens that are in force"),
        post(
            "/tokens",
            "issueToken",
            Some("NewToken"),
            "IssuedToken",
            "Make a token, which is shown only this once",
        ),
        Operation {
            method: "delete",
            ..get("/tokens/{name}", "revokeToken", &[], "Revoked", "Revoke a token")
        },
    ]
}

impl Operation {
    fn described(&self) -> Value {
        let content = |media: &str, short: &str| json!({media: {"schema": kind(short)}});
        let reply =
            |description: &str, content: Value| json!({"description": description, "content": content});
        let in_path = self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path =
            in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": kind("text")}));
        let in_query = self.query.concat().into_iter();
        let in_query = in_query.map(|(name, short, meaning)| json!({"name": name, "in": "query", "description": meaning, "schema": kind(short)}));
        let mut parameters: Vec<Value> = in_path.chain(in_query).collect();
        let success =
            content(if self.name == "stream" { "text/event-stream" } else { "application/json" }, self.gives);
        let mut responses = json!({"default": reply("Why it was refused, and what to do", content("application/json", "Problem"))});
        if matches!(self.name, "dispatch" | "continue" | "retry") {
            let meaning =
                "A later request with this key and token starts nothing. With another body, it gets 422.";
            parameters.push(json!({"name": "Idempotency-Key", "in": "header", "description": meaning, "schema": kind("text")}));
            responses["201"] = reply("The new cycle", success.clone());
            responses["200"] = reply("The cycle that this key had already started", success);
        } else {
            responses[if self.name == "issueToken" { "201" } else { "200" }] = reply("Done", success);
        }
        let mut described = json!({
            "operationId": self.name, "summary": self.summary, "security": [{"token": self.scopes()}],
            "parameters": parameters, "responses": responses,
        });
        if let Some(takes) = self.takes {
            let media = if self.name == "publish" { "application/octet-stream" } else { "application/json" };
            described["requestBody"] = json!({"required": !matches!(takes, "Decision" | "Options"), "content": content(media, takes)});
        }
        described
    }

    fn scopes(&self) -> Vec<Scope> {
        let whole = format!("/api/v1{}", self.path);
        let serves = |path: &str| {
            path == whole || path.strip_suffix("{action}").is_some_and(|stem| whole.starts_with(stem))
        };
        let routes = routes()
            .into_iter()
            .filter(|(method, path, _)| method.eq_ignore_ascii_case(self.method) && serves(path));
        routes.filter_map(|(.., scope)| scope).collect()
    }
}
