//! Dispatching at most once for each key, however often it is asked for and wherever the asker died.

use std::{fs::File, path::PathBuf};

use serde_json::json;
use spine_core::{
    Context, CycleId, Error, EventId, Fact, Links, Payload, Request, Result, Time,
    kinds::{DispatchReserved, SteerRequested},
};
use spine_timeline::now;

use crate::{Host, Task, cycle::new_id};

/// What a front door can ask for.
#[derive(Clone, Debug)]
pub enum Order {
    Run(Request),
    Continue(CycleId, Request),
    Retry(CycleId, Request),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placed {
    Started(CycleId),
    /// The key had already started this cycle.
    Repeated(CycleId),
    /// The key had already started this cycle, for a different order.
    Conflict(CycleId),
}

impl Placed {
    pub fn id(self) -> CycleId {
        let (Self::Started(id) | Self::Repeated(id) | Self::Conflict(id)) = self;
        id
    }
}

impl Order {
    fn digest(&self) -> String {
        let whole = match self {
            Self::Run(request) => json!(["run", request]),
            Self::Continue(of, request) => json!(["continue", of, request]),
            Self::Retry(of, request) => json!(["retry", of, request]),
        };
        blake3::hash(whole.to_string().as_bytes()).to_hex()[..16].to_owned()
    }
}

impl Host {
    /// Starts a detached cycle. With a `key`, a later order of the same requester and key starts nothing.
    pub fn place(&self, order: Order, key: Option<&str>, by: &str) -> Result<Placed> {
        let Some(key) = key else {
            let id = new_id();
            return self.dispatch(self.task(id, order, by)?)?.detach().map(|()| Placed::Started(id));
        };
        // Held throughout, so a reservation that is found without its cycle is one whose maker failed or died.
        let _turn = take_turn(self.home.data.join("dispatch.lock"))?;
        let (digest, mut attempt) = (order.digest(), 0);
        loop {
            let slot = reservation(key, by, attempt);
            let Some((at, earlier)) = self.reserved(slot)? else {
                let task = self.task(new_id(), order.clone(), by)?;
                let (id, digest) = (task.id, digest.clone());
                let reserved = DispatchReserved { cycle: id, order: digest, server: self.name.clone() };
                if self.timeline.claim(Fact::apart(slot, now(), &reserved.into()))? {
                    return self.dispatch(task)?.detach().map(|()| Placed::Started(id));
                }
                continue;
            };
            if self.is_dispatched(earlier.cycle)? {
                let same = earlier.order == digest;
                return Ok(if same {
                    Placed::Repeated(earlier.cycle)
                } else {
                    Placed::Conflict(earlier.cycle)
                });
            }
            if earlier.server != self.name && now().since(at).as_secs() < ABANDONED_SECONDS {
                return Err(Error::new(format!("{} is still starting that task", earlier.server))
                    .hint("Ask again in a moment."));
            }
            attempt += 1;
        }
    }

    /// The cycle that a key started, if it did.
    pub fn placed(&self, key: &str, by: &str) -> Result<Option<CycleId>> {
        let mut attempt = 0;
        while let Some((_, reserved)) = self.reserved(reservation(key, by, attempt))? {
            if self.is_dispatched(reserved.cycle)? {
                return Ok(Some(reserved.cycle));
            }
            attempt += 1;
        }
        Ok(None)
    }

    /// Steers a running cycle, unless this key already has.
    pub fn steer_once(&self, id: CycleId, text: &str, key: &str, by: &str) -> Result<()> {
        self.timeline.claim(Fact { id: steer_id(key, by), ..self.steering(id, text, by)? }).map(drop)
    }

    /// The cycle that a key steered, if it did.
    pub fn steered(&self, key: &str, by: &str) -> Result<Option<CycleId>> {
        Ok(self.timeline.event(steer_id(key, by))?.and_then(|event| event.cycle()))
    }

    fn reserved(&self, id: EventId) -> Result<Option<(Time, DispatchReserved)>> {
        match self.timeline.event(id)?.map(|event| (event.at, event.payload())) {
            None => Ok(None),
            Some((at, Some(Payload::DispatchReserved(reserved)))) => Ok(Some((at, reserved))),
            Some(_) => Err(Error::new("that key cannot be used").hint("Choose another.")),
        }
    }

    fn task(&self, id: CycleId, order: Order, by: &str) -> Result<Task> {
        match order {
            Order::Run(request) => self.resolve_as(id, request, Links::default(), by),
            Order::Continue(of, changes) => self.continuation_as(id, of, changes, by),
            Order::Retry(of, changes) => self.retry_as(id, of, changes, by),
        }
    }
}

/// Another machine's reservation that has no cycle after this long never will.
const ABANDONED_SECONDS: u64 = 600;

fn reservation(key: &str, by: &str, attempt: u32) -> EventId {
    EventId::of_key(&[DispatchReserved::KIND, by, key, &attempt.to_string()])
}

fn steer_id(key: &str, by: &str) -> EventId {
    EventId::of_key(&[SteerRequested::KIND, by, key])
}

fn take_turn(path: PathBuf) -> Result<File> {
    let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
    lock.context(format_args!("cannot lock {}", path.display()))
}
