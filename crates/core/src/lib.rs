//! Spine's vocabulary: events, ids, usage, money and receipts. No I/O, and no clocks.

pub mod cursor;
pub mod error;
pub mod event;
pub mod fold;
pub mod id;
mod imported;
pub mod kinds;
pub mod money;
pub mod offer;
pub mod reading;
pub mod receipt;
pub mod remarks;
pub mod repeats;
pub mod spec;
pub mod text;
pub mod time;
pub mod usage;

pub use error::{Context, Error, Result};
pub use event::{Data, Event, Fact};
pub use id::{CycleId, EventId, Seq, SpanId, TraceId};
pub use kinds::Payload;
pub use money::Usd;
pub use receipt::{Failure, Reason, Receipt, Status};
pub use spec::{Approvals, CycleSpec, DriverKind, Sandbox, Settings};
pub use time::Time;
pub use usage::{Spend, Tokens, Usage};
