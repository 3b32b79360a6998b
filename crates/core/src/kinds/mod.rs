//! The kinds of event that this version knows, each with its payload.

mod agent;
mod audit;
mod chat;
mod control;
mod cycle;
mod finished;
mod fleet;
mod job;
mod llm;
mod outside;
mod provider;
mod question;
mod routine;
mod wiki;

pub use agent::*;
pub use audit::*;
pub use chat::*;
pub use control::*;
pub use cycle::*;
pub use finished::*;
pub use fleet::*;
pub use job::*;
pub use llm::*;
pub use outside::*;
pub use provider::*;
pub use question::*;
pub use routine::*;
use serde::Deserialize;
use serde_json::Value;
pub use wiki::*;

use crate::Data;

/// Who may append a kind on a shared timeline. `spine db upgrade` gives the database this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// Only the database's owner.
    Owner,
    /// Also a worker, in its own cycles.
    Runner,
    /// Also a worker, under a rule of its own in `spine.admits`.
    Guarded,
}

macro_rules! kinds {
    ($($name:ident = $kind:literal by $writer:ident),+ $(,)?) => {
        #[derive(Clone, Debug, PartialEq)]
        #[allow(clippy::large_enum_variant, reason = "payloads are decoded one at a time and matched by value")]
        pub enum Payload {
            $($name($name)),+
        }

        $(
            impl $name {
                pub const KIND: &str = $kind;
            }

            impl From<$name> for Payload {
                fn from(payload: $name) -> Self {
                    Self::$name(payload)
                }
            }
        )+

        impl Payload {
            pub const KINDS: &[&str] = &[$($kind),+];

            pub const WRITERS: &[(&str, Writer)] = &[$(($kind, Writer::$writer)),+];

            pub fn writer(&self) -> Writer {
                match self {
                    $(Self::$name(_) => Writer::$writer),+
                }
            }

            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => $kind),+
                }
            }

            /// Absent and null mean the same, so top-level nulls are left out.
            pub fn to_data(&self) -> Data {
                let value = match self {
                    $(Self::$name(payload) => serde_json::to_value(payload)),+
                };
                match value {
                    Ok(Value::Object(mut data)) => {
                        data.retain(|_, value| !value.is_null());
                        data
                    }
                    _ => Data::new(),
                }
            }

            pub fn decode(kind: &str, data: &Data) -> Option<Self> {
                match kind {
                    $($kind => $name::deserialize(data).ok().map(Self::$name),)+
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    CycleQueued = "cycle.queued" by Guarded,
    CycleAssigned = "cycle.assigned" by Guarded,
    CycleStarted = "cycle.started" by Guarded,
    CycleFinished = "cycle.finished" by Runner,
    CyclePaused = "cycle.paused" by Runner,
    CycleResumed = "cycle.resumed" by Runner,
    Handover = "cycle.handover" by Runner,
    Notice = "cycle.notice" by Runner,
    ProviderFailed = "provider.failed" by Runner,
    ProviderUsage = "provider.usage" by Runner,
    QuestionAsked = "question.asked" by Runner,
    QuestionAnswered = "control.answer" by Runner,
    AgentConfigured = "agent.configured" by Runner,
    SandboxProbed = "sandbox.probed" by Runner,
    TurnStarted = "turn.started" by Runner,
    TurnCompleted = "turn.completed" by Runner,
    MessageSent = "message.sent" by Runner,
    MessageReceived = "message.received" by Runner,
    ToolStarted = "tool.started" by Runner,
    ToolOutput = "tool.output" by Runner,
    ToolCompleted = "tool.completed" by Runner,
    ApprovalRequested = "approval.requested" by Runner,
    ApprovalAnswered = "control.approval" by Guarded,
    CancelRequested = "control.cancel" by Runner,
    SteerRequested = "control.steer" by Runner,
    DelegationRequested = "control.delegate" by Runner,
    DispatchReserved = "dispatch.reserved" by Owner,
    ChildDispatched = "cycle.child" by Runner,
    FailureSeen = "cycle.failure" by Guarded,
    HookAttempted = "hook.attempted" by Runner,
    LlmReported = "llm.reported" by Runner,
    WorkspaceChanged = "workspace.changed" by Runner,
    CheckStarted = "check.started" by Runner,
    CheckCompleted = "check.completed" by Runner,
    JobQueued = "job.queued" by Guarded,
    JobAssigned = "job.assigned" by Guarded,
    JobStep = "job.step" by Guarded,
    JobExamined = "job.examined" by Guarded,
    JobMerging = "job.merging" by Guarded,
    JobPublished = "job.published" by Guarded,
    JobState = "job.state" by Guarded,
    JobCommand = "control.job" by Guarded,
    AuditFound = "audit.found" by Owner,
    AuditFixed = "audit.fixed" by Owner,
    AuditVanished = "audit.vanished" by Owner,
    AuditCompleted = "audit.completed" by Owner,
    WikiPublished = "wiki.published" by Owner,
    SessionImported = "session.imported" by Owner,
    OtelSpan = "otel.span" by Owner,
    OtelLog = "otel.log" by Owner,
    TokenIssued = "token.issued" by Owner,
    TokenRevoked = "token.revoked" by Owner,
    ChatReceived = "chat.received" by Owner,
    ChatAsked = "chat.asked" by Owner,
    ChatHandled = "chat.handled" by Owner,
    ChatWatches = "chat.watches" by Owner,
    ChatDue = "chat.due" by Owner,
    ChatSent = "chat.sent" by Owner,
    ChatDelivered = "chat.delivered" by Owner,
    ChatSettled = "chat.settled" by Owner,
    ChatMoved = "chat.moved" by Owner,
    ChatNotifySet = "chat.notify_set" by Owner,
    ScheduleAdded = "schedule.added" by Owner,
    ScheduleFired = "schedule.fired" by Owner,
    FleetSilent = "fleet.silent" by Owner,
    FleetRecovered = "fleet.recovered" by Owner,
    DigestIssued = "digest.issued" by Owner,
    DigestResolved = "digest.resolved" by Owner,
    WorkerJoined = "worker.joined" by Guarded,
    WorkerHeartbeat = "worker.heartbeat" by Guarded,
    Pruned = "db.pruned" by Owner,
    Tallied = "db.tallied" by Owner,
}
