//! The OpenAPI document. Its schemas come from the types, and the tests hold it to the route table and to real replies.

mod bodies;
mod components;

use axum::http::StatusCode;
use serde_json::{Value, json};
use spine_app::stats;
use spine_core::{
    Data, Event, Receipt, Status,
    job::JobStatus,
    job_receipt::JobReceipt,
    kinds::{Scope, WorkspaceChanged},
};
use spine_cycles::limits::AgentLimits;
use spine_digest::{Digest, inbox::Item, roster::Roster};
use spine_ingest::{
    import::{self, relay},
    otlp::ErrorReply,
};
use spine_ledger::report;

use self::{
    bodies::{FollowUp, NewEvents, NewJob, Options, Task},
    components::{Components, Type, of},
};
use super::{
    cycles::Agent,
    emit::Stored,
    events::{Events, Hit},
    jobs::Dismissal,
    tokens::{IssuedToken, NewToken, Revoked},
};
use crate::{
    actions::{Decision, Reply, Steer},
    call::{Answer, json},
    job_actions::{MergeRequest, PlanApproval, Revision},
    tokens::Token,
};

/// A route's method, path and scope.
pub type Route = (String, &'static str, Option<Scope>);

pub fn document(routes: &[Route]) -> Answer {
    let mut components = Components::new();
    let paths = paths(&mut components, routes);
    let document = json!({
        "openapi": "3.1.0",
        "info": {"title": "Spine", "version": env!("CARGO_PKG_VERSION"), "description": "Later versions may add fields and enum values."},
        "servers": [{"url": "/api/v1"}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": components.into_schemas()},
    });
    json(StatusCode::OK, &document)
}

fn paths(components: &mut Components, routes: &[Route]) -> Value {
    let mut paths = json!({});
    for operation in operations() {
        paths[operation.path][operation.method] = operation.described(components, routes);
    }
    paths
}

/// A parameter's name, type and meaning.
type Parameter = (&'static str, Type, &'static str);

const TIMES: &[Parameter] = &[
    ("since", of::<String>, "A time, a day, a month, `today`, or an age such as `7d`"),
    ("until", of::<String>, "The same. A day or a month is included whole."),
    ("tz", of::<String>, "The zone of those; the server's by default"),
];
const SOURCES: &[Parameter] =
    &[("agent", of::<String>, "An agent's name"), ("host", of::<String>, "A host's name")];
const CYCLES: &[Parameter] = &[
    ("q", of::<String>, "Words in any of its events"),
    ("status", of::<Status>, "How it stands"),
    ("project", of::<String>, "Its folder"),
    ("requester", of::<String>, "Who asked for it"),
    ("label", of::<String>, "A label that it has"),
    ("model", of::<String>, "A model that it spent on"),
    ("before", of::<String>, "The last id of the page before"),
    ("limit", of::<u64>, "50 by default, and at most 500"),
];
const JOBS: &[Parameter] = &[
    ("status", of::<JobStatus>, "How it stands"),
    ("label", of::<String>, "A label that it has"),
    ("before", of::<String>, "The last id of the page before"),
    ("limit", of::<u64>, "50 by default, and at most 500"),
];
const STATS: &[Parameter] =
    &[("by", of::<Vec<stats::By>>, "What to group by; agent and model by default"), TIMES[0], TIMES[2]];
const EVENTS: &[Parameter] = &[
    ("kind", of::<String>, "The start of a kind"),
    ("cycle", of::<String>, "A cycle's or a trace's id"),
    ("span", of::<String>, "A span of that cycle, and those below it"),
    ("errors", of::<bool>, "Only what went wrong"),
    ("after", of::<String>, "A cursor or a `seq`, from which to read forward"),
    ("full", of::<bool>, "Put blobs back in place"),
];
const PAGES: &[Parameter] = &[
    ("before", of::<u64>, "A `seq`, from which to read back"),
    ("limit", of::<u64>, "100 by default, and at most 1,000"),
];
const SEARCH: &[Parameter] = &[
    ("q", of::<String>, "Words, or a phrase in double quotes"),
    ("cycle", of::<String>, "A cycle's id"),
    ("limit", of::<u64>, "20 by default, and at most 500"),
];

const WIKI_FILE: &[Parameter] = &[
    ("register", of::<String>, "A digit, a host or a register's name. Required."),
    ("name", of::<String>, "An entity, or an asset's path. Required."),
    ("asset", of::<bool>, "The name is an asset's"),
];

struct Operation {
    method: &'static str,
    path: &'static str,
    name: &'static str,
    summary: &'static str,
    query: &'static [&'static [Parameter]],
    takes: Option<Type>,
    gives: Type,
}

fn operations() -> Vec<Operation> {
    let get = |path, name, query, gives: Type, summary| Operation {
        method: "get",
        path,
        name,
        summary,
        query,
        takes: None,
        gives,
    };
    let post = |path, name, takes: Option<Type>, gives: Type, summary| Operation {
        method: "post",
        takes,
        ..get(path, name, &[], gives, summary)
    };
    vec![
        get("/openapi.json", "openapi", &[], of::<Data>, "This document"),
        get("/agents", "listAgents", &[], of::<Vec<Agent<'_>>>, "The agents that can be given a task"),
        get(
            "/cycles",
            "listCycles",
            &[CYCLES, SOURCES, TIMES],
            of::<Vec<Receipt>>,
            "Cycles and imported sessions, newest first",
        ),
        post("/cycles", "dispatch", Some(of::<Task>), of::<Receipt>, "Start a cycle"),
        get("/cycles/{id}", "getReceipt", &[], of::<Receipt>, "A receipt, as it stands"),
        get(
            "/cycles/{id}/diff",
            "getDiff",
            &[&[("branch", of::<bool>, "All that its worktree holds")]],
            of::<WorkspaceChanged>,
            "What a cycle changed",
        ),
        post(
            "/cycles/{id}/steer",
            "steer",
            Some(of::<Steer>),
            of::<Receipt>,
            "Say something to a running cycle",
        ),
        post(
            "/cycles/{id}/approve",
            "approve",
            Some(of::<Decision>),
            of::<Receipt>,
            "Allow what a cycle asks for",
        ),
        post(
            "/cycles/{id}/deny",
            "deny",
            Some(of::<Decision>),
            of::<Receipt>,
            "Refuse what a cycle asks for",
        ),
        post(
            "/cycles/{id}/answer",
            "answer",
            Some(of::<Reply>),
            of::<Receipt>,
            "Answer a question that a cycle asks",
        ),
        post("/cycles/{id}/cancel", "cancel", None, of::<Receipt>, "Stop a cycle and its children"),
        post(
            "/cycles/{id}/continue",
            "continue",
            Some(of::<FollowUp>),
            of::<Receipt>,
            "Go on with a finished cycle's conversation",
        ),
        post(
            "/cycles/{id}/retry",
            "retry",
            Some(of::<Options>),
            of::<Receipt>,
            "Run a finished cycle's task afresh",
        ),
        get("/jobs", "listJobs", &[JOBS], of::<Vec<JobReceipt>>, "Jobs, newest first"),
        post(
            "/jobs",
            "ship",
            Some(of::<NewJob>),
            of::<JobReceipt>,
            "Carry a spec to a branch. `merge: auto` and `pr` need the scope `merge`.",
        ),
        get("/jobs/{id}", "getJob", &[], of::<JobReceipt>, "A job, as it stands"),
        get("/jobs/{id}/diff", "getJobDiff", &[], of::<WorkspaceChanged>, "A job's whole change"),
        post(
            "/jobs/{id}/merge",
            "merge",
            Some(of::<MergeRequest>),
            of::<JobReceipt>,
            "Put a ready job, or a worktree cycle, in the merge queue",
        ),
        post(
            "/jobs/{id}/discard",
            "discard",
            None,
            of::<JobReceipt>,
            "Drop the work of a job, or of a worktree cycle",
        ),
        post(
            "/jobs/{id}/continue",
            "continueJob",
            Some(of::<Revision>),
            of::<JobReceipt>,
            "Send a job that has stopped back to its builder",
        ),
        post(
            "/jobs/{id}/approve",
            "approveJob",
            Some(of::<PlanApproval>),
            of::<JobReceipt>,
            "Let a job build from its plan, or push a change to CI workflows",
        ),
        post(
            "/jobs/{id}/retry",
            "retryJob",
            Some(of::<Options>),
            of::<JobReceipt>,
            "Let a job go on where it stopped, or else ship it afresh",
        ),
        post("/jobs/{id}/cancel", "cancelJob", None, of::<JobReceipt>, "Stop a job"),
        get("/inbox", "inbox", &[], of::<Vec<Item>>, "What waits for a person, most pressing first"),
        post(
            "/inbox/dismiss",
            "dismiss",
            Some(of::<Dismissal>),
            of::<Vec<Item>>,
            "Take an item off the inbox",
        ),
        get(
            "/stats",
            "stats",
            &[STATS],
            of::<Vec<stats::Row>>,
            "Outcomes, grades, and dollars for each merged change",
        ),
        get(
            "/events",
            "listEvents",
            &[EVENTS, SOURCES, TIMES, PAGES],
            of::<Events>,
            "Events: newest first, or oldest first with `after`",
        ),
        post("/events", "emit", Some(of::<NewEvents>), of::<Stored>, "Append events, all or none"),
        post(
            "/import",
            "import",
            Some(of::<relay::Batch>),
            of::<import::Counts>,
            "What `spine import --to` sends",
        ),
        get("/events/{seq}", "getEvent", &[], of::<Event>, "One event, with its blobs in place"),
        get(
            "/stream",
            "stream",
            &[EVENTS, SOURCES, TIMES],
            of::<String>,
            "Server-sent events, one an event. `Last-Event-ID` resumes.",
        ),
        get("/search", "search", &[SEARCH], of::<Vec<Hit>>, "The latest events that have every word"),
        get(
            "/cost",
            "cost",
            &[
                &[
                    ("by", of::<Vec<report::Grouping>>, "What to group by; `day` by default"),
                    ("label", of::<String>, "Only the cycles with this label"),
                    ("project", of::<String>, "Only this project's, by its name or its folder"),
                ],
                TIMES,
            ],
            of::<report::Answer>,
            "What was spent",
        ),
        get("/audit", "getAudit", &[], of::<spine_audit::Report>, "The last audit of the fleet's backups"),
        get(
            "/wiki",
            "getWiki",
            &[],
            of::<spine_wiki::Grid>,
            "The wiki's entities, and the state of their ten pages",
        ),
        Operation {
            query: &[
                WIKI_FILE,
                &[("replace", of::<bool>, "Overwrite what somebody has written; the old one is kept")],
            ],
            ..post(
                "/wiki/files",
                "publish",
                Some(of::<Value>),
                of::<spine_wiki::Published>,
                "Publish the body as a page or an asset",
            )
        },
        get(
            "/wiki/versions",
            "listVersions",
            &[WIKI_FILE],
            of::<Vec<spine_wiki::Version>>,
            "What a page or an asset was before, oldest first",
        ),
        Operation {
            query: &[WIKI_FILE, &[("version", of::<u64>, "The last by default")]],
            ..post(
                "/wiki/restore",
                "restoreVersion",
                None,
                of::<spine_wiki::Published>,
                "Put a version back. What it replaces is kept.",
            )
        },
        get("/fleet", "fleet", &[], of::<Roster>, "Every agent and host, and how it stands"),
        get(
            "/limits",
            "limits",
            &[],
            of::<Vec<AgentLimits>>,
            "Each agent's usage windows, and the limits that it has met",
        ),
        get(
            "/digest",
            "digest",
            &[TIMES],
            of::<Digest>,
            "The digest of a window; the last 24 hours by default",
        ),
        get("/tokens", "listTokens", &[], of::<Vec<Token>>, "The tokens that are in force"),
        post(
            "/tokens",
            "issueToken",
            Some(of::<NewToken>),
            of::<IssuedToken>,
            "Make a token, which is shown only this once",
        ),
        Operation {
            method: "delete",
            ..get("/tokens/{name}", "revokeToken", &[], of::<Revoked<'_>>, "Revoke a token")
        },
    ]
}

impl Operation {
    fn described(&self, components: &mut Components, routes: &[Route]) -> Value {
        let content = |media: &str, schema: Value| json!({media: {"schema": schema}});
        let text = components.request(of::<String>);
        let reply =
            |description: &str, content: Value| json!({"description": description, "content": content});
        let in_path = self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path =
            in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": text}));
        let in_query = self.query.concat().into_iter();
        let in_query = in_query.map(|(name, kind, meaning)| json!({"name": name, "in": "query", "description": meaning, "schema": components.request(kind)}));
        let mut parameters: Vec<Value> = in_path.chain(in_query).collect();
        let success = content(
            if self.name == "stream" { "text/event-stream" } else { "application/json" },
            components.reply(self.gives),
        );
        let problem = content("application/json", components.reply(of::<ErrorReply<'_>>));
        let mut responses = json!({"default": reply("Why it was refused, and what to do", problem)});
        if matches!(self.name, "dispatch" | "continue" | "retry" | "ship") {
            let (what, other_body) =
                if self.name == "ship" { ("job", "") } else { ("cycle", " With another body, it gets 422.") };
            let meaning = format!("A later request with this key and token starts nothing.{other_body}");
            parameters.push(
                json!({"name": "Idempotency-Key", "in": "header", "description": meaning, "schema": text}),
            );
            responses["201"] = reply(&format!("The new {what}"), success.clone());
            responses["200"] = reply(&format!("The {what} that this key had already started"), success);
        } else {
            responses[if self.name == "issueToken" { "201" } else { "200" }] = reply("Done", success);
        }
        let mut described = json!({
            "operationId": self.name, "summary": self.summary, "security": [{"token": self.scopes(routes)}],
            "parameters": parameters, "responses": responses,
        });
        if let Some(takes) = self.takes {
            let media = if self.name == "publish" { "application/octet-stream" } else { "application/json" };
            let required =
                !matches!(self.name, "approve" | "deny" | "retry" | "merge" | "approveJob" | "retryJob");
            described["requestBody"] =
                json!({"required": required, "content": content(media, components.request(takes))});
        }
        described
    }

    fn scopes(&self, routes: &[Route]) -> Vec<Scope> {
        let whole = format!("/api/v1{}", self.path);
        let serves = |path: &str| {
            path == whole || path.strip_suffix("{action}").is_some_and(|stem| whole.starts_with(stem))
        };
        let routes = routes
            .iter()
            .filter(|(method, path, _)| method.eq_ignore_ascii_case(self.method) && serves(path));
        // A path of its own wins over `{action}`.
        routes.max_by_key(|(_, path, _)| *path == whole).and_then(|(.., scope)| *scope).into_iter().collect()
    }
}
