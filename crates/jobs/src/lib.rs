//! Jobs. `decide` says what a job does next, `drive` does it in a short-lived process, and `wake` starts that process again
//! when what it waits for has happened.

mod advance;
mod attempts;
mod checkout;
mod cleanup;
pub mod control;
mod decide;
mod drive;
mod driver;
mod examine;
pub mod find;
mod head;
mod merge_check;
mod merge_queue;
mod private;
mod prompts;
mod publish;
mod receipt;
mod resolve;
mod ship;
mod shipped_before;
pub mod spec;
pub mod stats;
mod steps;
mod task_outcomes;
mod wake;
pub mod worker;

pub use drive::drive;
pub use driver::Forge;

pub use receipt::{of as receipt_of, receipt};
pub use ship::{Shipment, Shipped, retry, ship, shipped_by};
pub use wake::{Waker, head_has_moved};
