//! The OpenAPI document. The tests hold it to the route table and to real replies.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};
use spine_core::{
    Approvals, DriverKind, Reason, Sandbox, Status,
    kinds::{Cloud, Rule, Scope, Severity},
    receipt::FileStatus,
};
use spine_ledger::report::Grouping;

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

/// A field's type in short: `text`, `count`, `time`, `Receipt`, with `[]` for a list and `?` where it may be null.
fn kind(short: &str) -> Value {
    if let Some(inner) = short.strip_suffix('?') {
        return json!({"anyOf": [kind(inner), {"type": "null"}]});
    }
    if let Some(item) = short.strip_suffix("[]") {
        return json!({"type": "array", "items": kind(item)});
    }
    match short {
        "text" => json!({"type": "string"}),
        "time" => json!({"type": "string", "format": "date-time"}),
        "count" => json!({"type": "integer"}),
        "number" | "boolean" | "object" => json!({"type": short}),
        "any" => json!({}),
        name => json!({"$ref": format!("#/components/schemas/{name}")}),
    }
}

/// An object from `name:type` words. A name that ends in `!` is required.
fn object(fields: &str) -> Value {
    let fields = fields.split_whitespace().filter_map(|field| field.split_once(':'));
    let required: Vec<&str> = fields.clone().filter_map(|(name, _)| name.strip_suffix('!')).collect();
    let properties: Map<_, _> =
        fields.map(|(name, short)| (name.trim_end_matches('!').to_owned(), kind(short))).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn schemas() -> Value {
    let spend = "usage!:Usage cost_usd!:number? unpriced_calls!:count";
    let options = "agent:text? cwd:text? model:text? effort:text? sandbox:Sandbox? approvals:Approvals? network:boolean? add_dirs:text[]?
                   checks:text[] trust_checks:boolean fix:count? timeout:text? idle_timeout:text? budget_usd:number? params:Param[]
                   commit:boolean worktree:boolean on_finish:text[] on:text?";
    let finding = "rule!:Rule severity!:Severity resource!:text message!:text evidence!:text[] fix!:text cloud:Cloud? project:text? location:text? key!:text";
    let resource = "name!:text cloud!:Cloud project!:text location!:text id!:text retired!:boolean protection!:Protection loss!:text loss_seconds:count key!:text";
    let disk = format!("{resource} instances!:text[] size_gb:count? schedule:text? interval_seconds:count? window_seconds:count? retention_days:count?
         snapshots!:count newest_snapshot:time? local:boolean");
    let receipt = format!(
        "id!:text status!:Status reason:Reason? error:text? hint:text? verified!:boolean agent!:text driver!:Driver provider:text? model:text?
         host!:text requested_by!:text parent:text? continues:text? retries:text? project:text? trace_id!:text root_span_id!:text session_id:text?
         queued_at!:time started_at:time? finished_at:time? prompt!:text config!:Config enforced_by:text? answer:text? changes!:Changes
         worktree:Worktree? merge:text? checks!:Check[] fixes:count tools!:Tools approvals:ApprovalCounts {spend} usage_complete!:boolean
         warnings:text[] fingerprint:text? repeats!:text[] repeated:Repeated? tree:Tree?"
    );
    let changes = "files!:FileChange[] commits!:Commit[] ignored:text[]";
    let objects = [
        ("Problem", "code!:count message!:text"),
        ("Task", &format!("prompt!:text {options}")),
        ("Sequel", &format!("text!:text {options}")),
        ("Options", options),
        ("Param", "method!:text key!:text value!:any"),
        ("Steer", "text!:text"),
        ("Decision", "approval_id:text?"),
        ("Receipt", &receipt),
        ("Config", "requested!:Settings effective:Effective?"),
        ("Settings", "sandbox!:Sandbox network:boolean add_dirs:text[] cwd:text model:text? effort:text? approvals:Approvals"),
        ("Effective", "sandbox:text? network:boolean? add_dirs:text[]? cwd:text? model:text? effort:text? approval_policy:text?"),
        ("Changes", changes),
        ("Diff", &format!("{changes} patch!:text")),
        ("FileChange", "path!:text status!:FileStatus added:count? removed:count?"),
        ("Commit", "id!:text subject!:text"),
        ("Worktree", "repository:text path:text branch:text base:text"),
        ("Check", "command!:text passed!:boolean exit_code:count? duration_ms:count enforced_by:text?"),
        ("Tools", "calls!:count failed!:count denied!:count"),
        ("ApprovalCounts", "allowed:count denied:count pending:Approval[]"),
        ("Approval", "approval_id!:text tool_use_id:text? action!:text reason:text?"),
        ("Usage", "calls!:count input!:count cache_read!:count cache_write!:count output!:count reasoning!:count"),
        ("Repeated", "times:count changed:Difference[] cost_usd:number"),
        ("Difference", "key:text values:any[]"),
        ("Tree", &format!("{spend} children:Branch[]")),
        ("Branch", &format!("id:text agent:text status:Status reason:Reason? verified:boolean task:text {spend} children:Branch[]")),
        ("Agent", "name!:text model:text? effort:text? sandbox:Sandbox? cwd:text?"),
        ("Event", "seq!:count id!:text at!:time kind!:text trace_id:text? span_id:text? parent_id:text? data!:object"),
        ("Events", "events!:Event[] cursor!:text more!:boolean"),
        ("Hit", "event!:Event excerpt!:text"),
        ("NewEvent", "kind!:text data:object at:time? id:text?"),
        ("Stored", "ids!:text[] stored!:count"),
        ("Logs", "host!:text records!:object[]"),
        ("Imported", "new_events!:count new_sessions!:count new_reports!:count"),
        ("Spend", spend),
        ("Row", &format!("key!:object {spend}")),
        ("Failed", &format!("cycles:count {spend}")),
        ("Rate", "per_day_usd!:number per_month_usd!:number window_days!:count since:time until:time previous_per_day_usd:number? change:number?"),
        ("Budget", "period:text agent:text? requester:text? limit_usd:number spent_usd:number unpriced_calls:count"),
        ("Cost", "rows!:Row[] total!:Spend rate!:Rate today:Spend last_7_days:Spend last_30_days:Spend cache_saved_usd:number failed:Failed
                  unpriced_models:text[] budgets:Budget[]"),
        ("Audit", "verdict!:text complete!:boolean as_of!:time instances!:Instance[] disks!:Disk[] findings!:Finding[] waived:Waived[] previous:time?
                   new:FindingId[] fixed:Finding[] vanished:Vanished[] unseen_findings:UnseenFinding[] unseen_disks:UnseenDisk[] notes:text[]"),
        ("Instance", &format!("{resource} status!:text running!:boolean deletion_protection!:boolean disks!:text[] scratch_disks:count")),
        ("Disk", &disk),
        ("UnseenDisk", &format!("{disk} last_seen!:time")),
        ("Finding", finding),
        ("FindingId", "rule!:Rule key!:text"),
        ("UnseenFinding", &format!("{finding} last_seen!:time")),
        ("Waived", &format!("{finding} reason!:text expires!:text")),
        ("Vanished", "disk!:text cloud!:Cloud project!:text location!:text retired!:boolean last_seen!:time message!:text"),
        ("Wiki", "domain!:text registers!:Voice[] entities!:Entity[]"),
        ("Voice", "name!:text description!:text"),
        ("Entity", "name!:text pages!:PageState[]"),
        ("Published", "register!:count file!:text address!:text outcome!:Outcome replaced:count?"),
        ("Roster", "agents!:Member[] hosts!:Member[] audited_at:time?"),
        ("Member", "name!:text state!:text last_activity:time? expected:text? last_outcome:LastOutcome? failure_streak!:count unfinished:count
                    last_7_days!:Spend protection:text?"),
        ("LastOutcome", "cycle!:text status!:Status reason:Reason? at:time?"),
        ("Digest", &format!("since!:time until!:time cycles!:Finishes {spend} late_cost_usd:number per_day_usd:number per_month_usd:number
                    rate_basis:text agents:AgentSpend[] speakers!:Speaker[] watch!:Thread[] resolved:Thread[] narrative:object? quiet:boolean reach:object")),
        ("Finishes", "total!:count completed:count verified:count failed!:count cancelled:count repeated:count listed:Finish[]"),
        ("Finish", &format!("id!:text at:time late:boolean agent:text task:text status!:Status reason:Reason? verified:boolean error:text?
                    answer:text? changes:text? repeats:count {spend}")),
        ("AgentSpend", &format!("name:text? {spend}")),
        ("Speaker", "name!:text messages!:count words:count"),
        ("Thread", "key!:text concern!:text tone:text text!:text since!:time new:boolean path:text cycle:text?"),
        ("Token", "name!:text scope!:Scope issued_at:time issued_by:text"),
        ("NewToken", "name!:text scope:Scope?"),
        ("IssuedToken", "name!:text scope!:Scope token!:text"),
        ("Revoked", "revoked!:text"),
    ];
    let words = [
        ("Status", Status::WORDS),
        ("Reason", Reason::WORDS),
        ("Driver", DriverKind::WORDS),
        ("Sandbox", Sandbox::WORDS),
        ("Approvals", Approvals::WORDS),
        ("FileStatus", FileStatus::WORDS),
        ("Scope", Scope::WORDS),
        ("Grouping", Grouping::WORDS),
        ("Rule", Rule::WORDS),
        ("Severity", Severity::WORDS),
        ("Cloud", Cloud::WORDS),
        ("Protection", spine_audit::Protection::WORDS),
        ("PageState", spine_wiki::State::WORDS),
        ("Outcome", spine_wiki::Outcome::WORDS),
    ];
    let words = words.map(|(name, words)| (name, json!({"type": "string", "enum": words})));
    let new_events = ("NewEvents", json!({"anyOf": [kind("NewEvent"), kind("NewEvent[]")]}));
    objects
        .map(|(name, fields)| (name, object(fields)))
        .into_iter()
        .chain(words)
        .chain([new_events])
        .collect()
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
