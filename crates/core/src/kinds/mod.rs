//! The kinds of event that this version knows, each with its payload.

mod agent;
mod audit;
mod chat;
mod control;
mod cycle;
mod fleet;
mod llm;
mod outside;
mod routine;
mod wiki;

pub use agent::*;
pub use audit::*;
pub use chat::*;
pub use control::*;
pub use cycle::*;
pub use fleet::*;
pub use llm::*;
pub use outside::*;
pub use routine::*;
use serde::Deserialize;
use serde_json::Value;
pub use wiki::*;

use crate::Data;

macro_rules! kinds {
    ($($name:ident = $kind:literal),+ $(,)?) => {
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
    CycleQueued = "cycle.queued",
    CycleAssigned = "cycle.assigned",
    CycleStarted = "cycle.started",
    CycleFinished = "cycle.finished",
    Notice = "cycle.notice",
    AgentConfigured = "agent.configured",
    SandboxProbed = "sandbox.probed",
    TurnStarted = "turn.started",
    TurnCompleted = "turn.completed",
    MessageSent = "message.sent",
    MessageReceived = "message.received",
    ToolStarted = "tool.started",
    ToolOutput = "tool.output",
    ToolCompleted = "tool.completed",
    ApprovalRequested = "approval.requested",
    ApprovalAnswered = "control.approval",
    CancelRequested = "control.cancel",
    SteerRequested = "control.steer",
    DelegationRequested = "control.delegate",
    DispatchReserved = "dispatch.reserved",
    ChildDispatched = "cycle.child",
    FailureSeen = "cycle.failure",
    HookAttempted = "hook.attempted",
    LlmReported = "llm.reported",
    WorkspaceChanged = "workspace.changed",
    CheckStarted = "check.started",
    CheckCompleted = "check.completed",
    AuditFound = "audit.found",
    AuditFixed = "audit.fixed",
    AuditVanished = "audit.vanished",
    AuditCompleted = "audit.completed",
    WikiPublished = "wiki.published",
    SessionImported = "session.imported",
    OtelSpan = "otel.span",
    OtelLog = "otel.log",
    TokenIssued = "token.issued",
    TokenRevoked = "token.revoked",
    ChatReceived = "chat.received",
    ChatAsked = "chat.asked",
    ChatHandled = "chat.handled",
    ChatWatches = "chat.watches",
    ChatDue = "chat.due",
    ChatSent = "chat.sent",
    ChatDelivered = "chat.delivered",
    ChatSettled = "chat.settled",
    ChatMoved = "chat.moved",
    ChatNotifySet = "chat.notify_set",
    ScheduleAdded = "schedule.added",
    ScheduleFired = "schedule.fired",
    FleetSilent = "fleet.silent",
    FleetRecovered = "fleet.recovered",
    DigestIssued = "digest.issued",
    DigestResolved = "digest.resolved",
    WorkerJoined = "worker.joined",
    WorkerHeartbeat = "worker.heartbeat",
    Pruned = "db.pruned",
    Tallied = "db.tallied",
}
