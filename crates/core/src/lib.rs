//! Spine's vocabulary: events, ids, usage, money and receipts. No I/O, and no clocks.

pub mod changes;
pub mod cursor;
pub mod error;
pub mod event;
pub mod event_summary;
pub mod evidence;
mod evidence_rows;
mod failure;
pub mod fold;
pub mod grade;
pub mod id;
pub mod imported;
pub mod job;
pub mod job_fold;
pub mod job_receipt;
mod job_rows;
mod json_schema;
pub mod kinds;
pub mod links;
pub mod money;
pub mod offer;
pub mod permission;
pub mod provider;
mod provider_rows;
pub mod receipt;
pub mod receipt_rows;
pub mod repeats;
pub mod request;
mod row;
pub mod spec;
mod status;
pub mod target;
pub mod text;
pub mod time;
pub mod tone;
pub mod usage;
mod usage_rows;
pub mod waiting;
mod words;

pub use error::{Context, Error, Result};
pub use event::{Data, Event, Fact};
pub use failure::Failure;
pub use id::{CycleId, EventId, Seq, SpanId, TraceId};
pub use kinds::Payload;
pub use links::Links;
pub use money::Usd;
pub use receipt::Receipt;
pub use request::Request;
/// For this crate's macros.
#[doc(hidden)]
pub use schemars;
pub use spec::{Approvals, CycleSpec, DriverKind, Sandbox, Settings};
pub use status::{Reason, Status};
pub use time::Time;
pub use usage::{Cost, Estimate, Spend, Tokens, Usage};
