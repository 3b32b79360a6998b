//! The shapes of the API's requests and replies.

use serde_json::{Map, Value, json};
use spine_core::{
    Approvals, DriverKind, Reason, Sandbox, Status,
    kinds::{Cloud, Rule, Scope, Severity},
    receipt::FileStatus,
};
use spine_ledger::report::Grouping;

/// A field's type in short: `text`, `count`, `time`, `Receipt`, with `[]` for a list and `?` where it may be null.
pub fn kind(short: &str) -> Value {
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

pub fn schemas() -> Value {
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
