//! At most one cycle for each key, however often it is asked for and wherever the asker died.

use serde_json::{Value, json};
use spine_core::{CycleId, Error, EventId, Fact, Payload, Request, Result, Time, kinds::DispatchReserved};
use spine_cycles::is_dispatched;
use spine_process::lock::Lock;
use spine_runner::Machine;
use spine_timeline::{Timeline, now};

use crate::task::{Order, Task};

/// Another machine's reservation that has no cycle after this long never will.
const ABANDONED_SECONDS: u64 = 600;

/// An order's digest is stored, so later options are in it only when they are used.
const FIRST_RELEASE_OPTIONS: &str = "prompt agent cwd model effort sandbox approvals attended network add_dirs checks \
    trust_checks fix timeout idle_timeout budget_usd params commit worktree on_finish on";

/// What a key had already been used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Earlier {
    SameOrder,
    OtherOrder,
}

/// A task with the lock that must be held until it is recorded, or else the cycle that the key started before.
pub(crate) type Reservation = Result<(Task, Lock), (CycleId, Earlier)>;

pub(crate) fn reserve(
    machine: &Machine,
    order: &Order,
    key: &str,
    by: &str,
    resolve: impl Fn() -> Result<Task>,
) -> Result<Reservation> {
    // So a reservation that is found without its cycle is one whose maker failed or died.
    let lock = Lock::wait(&machine.home.data.join("dispatch.lock"))?;
    let (timeline, digest, mut attempt) = (&machine.timeline, digest(order), 0);
    loop {
        let slot = reservation_id(key, by, attempt);
        let Some((at, earlier)) = reserved(timeline, slot)? else {
            let task = resolve()?;
            let reserved =
                DispatchReserved { cycle: task.id, order: digest.clone(), server: machine.name.clone() };
            if timeline.claim(Fact::apart(slot, now(), &reserved.into()))? {
                return Ok(Ok((task, lock)));
            }
            continue;
        };
        if is_dispatched(timeline, earlier.cycle)? {
            let used_for = if earlier.order == digest { Earlier::SameOrder } else { Earlier::OtherOrder };
            return Ok(Err((earlier.cycle, used_for)));
        }
        if earlier.server != machine.name && now().since(at).as_secs() < ABANDONED_SECONDS {
            return Err(Error::new(format!("{} is still starting that task", earlier.server))
                .hint("Ask again in a moment."));
        }
        attempt += 1;
    }
}

/// The cycle that a key started, if it did.
pub fn started_by(timeline: &Timeline, key: &str, by: &str) -> Result<Option<CycleId>> {
    let mut attempt = 0;
    while let Some((_, reserved)) = reserved(timeline, reservation_id(key, by, attempt))? {
        if is_dispatched(timeline, reserved.cycle)? {
            return Ok(Some(reserved.cycle));
        }
        attempt += 1;
    }
    Ok(None)
}

fn reserved(timeline: &Timeline, id: EventId) -> Result<Option<(Time, DispatchReserved)>> {
    match timeline.event(id)?.map(|event| (event.at, event.payload())) {
        None => Ok(None),
        Some((at, Some(Payload::DispatchReserved(reserved)))) => Ok(Some((at, reserved))),
        Some(_) => Err(Error::new("that key cannot be used").hint("Choose another.")),
    }
}

fn reservation_id(key: &str, by: &str, attempt: u32) -> EventId {
    EventId::of_key(&[DispatchReserved::KIND, by, key, &attempt.to_string()])
}

fn digest(order: &Order) -> String {
    let whole = match order {
        Order::Run(request) => json!(["run", options(request)]),
        Order::Continue(of, request) => json!(["continue", of, options(request)]),
        Order::Retry(of, request) => json!(["retry", of, options(request)]),
    };
    blake3::hash(whole.to_string().as_bytes()).to_hex()[..16].to_owned()
}

fn options(request: &Request) -> Value {
    let (mut options, unset) = (request.fields(), Request::default().fields());
    options.retain(|key, value| {
        *value != unset[key] || FIRST_RELEASE_OPTIONS.split_whitespace().any(|old| old == key)
    });
    options.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_the_first_release_stored_still_means_the_same_order() {
        let request = Request { prompt: "p".into(), ..Request::default() };
        let released = r#"["run",{"prompt":"p","agent":null,"cwd":null,"model":null,"effort":null,"sandbox":null,"approvals":null,"attended":false,"network":null,"add_dirs":null,"checks":[],"trust_checks":false,"fix":null,"timeout":null,"idle_timeout":null,"budget_usd":null,"params":[],"commit":false,"worktree":false,"on_finish":[],"on":null}]"#;
        let stored = &blake3::hash(released.as_bytes()).to_hex()[..16];
        assert_eq!(digest(&Order::Run(request.clone())), stored);
        assert_ne!(digest(&Order::Run(Request { from: Some("main".into()), ..request })), stored);
    }
}
