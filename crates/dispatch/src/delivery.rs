//! The process that hands one receipt over, and tries again until it is taken.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use spine_core::{
    Context, CycleId, Error, Fact, Result, error::root_cause, kinds::HookAttempted, text::one_line,
};
use spine_cycles::{full_receipt, has_finished};
use spine_process::Launch;
use spine_runner::Machine;
use spine_timeline::now;

use crate::{
    delegation::resume_parent,
    outbox::{self, LONGEST_PAUSE},
    start_dispatcher::if_cycles_are_unowned,
    task::Delivery,
};

/// About a week.
const MAX_ATTEMPTS: usize = 175;
const COMMAND_TIME: Duration = Duration::from_secs(60);
const WEBHOOK_TIME: Duration = Duration::from_secs(30);

/// `name` is its file in the outbox.
pub fn deliver(machine: &Machine, name: &str, interrupted: &AtomicBool) -> Result<()> {
    let Machine { home, timeline, .. } = machine;
    let id = outbox::cycle_of(name).ok_or_else(|| Error::new("no such delivery"))?;
    let (delivery, _) = outbox::read(home, name)?;
    while let Some((attempt, pause)) = outbox::next_attempt(timeline, id, name)? {
        if pause > LONGEST_PAUSE || interrupted.load(Ordering::Relaxed) {
            return Ok(());
        }
        if !pause.is_zero() || parent_is_busy(machine, &delivery)? {
            thread::sleep(Duration::from_millis(250));
            continue;
        }
        let error = match hand_over(machine, &delivery, id, &id.to_string(), &body(machine, &delivery, id)?) {
            Ok(()) => None,
            // That is no attempt. The dispatcher starts this again.
            Err(error) if error.outage => return Err(error),
            Err(error) => Some(one_line(&error.sentences(), 400)),
        };
        tracing::info!(cycle = %id, attempt, delivered = error.is_none(), "delivery");
        // A refused continuation would be refused again.
        let given_up =
            error.is_some() && (attempt >= MAX_ATTEMPTS || matches!(delivery, Delivery::Parent { .. }));
        let (target, delivered) = (label(&delivery), error.is_none());
        let event = HookAttempted { delivery: name.to_owned(), target, attempt, delivered, given_up, error };
        timeline.claim(Fact::once(id, &format!("{name} {attempt}"), now(), &event.into()))?;
    }
    fs::remove_file(home.outbox().join(name)).context("cannot clear a delivery")
}

fn parent_is_busy(machine: &Machine, delivery: &Delivery) -> Result<bool> {
    match delivery {
        Delivery::Parent { parent, .. } if !has_finished(&machine.timeline, *parent)? => {
            if_cycles_are_unowned(machine, &[*parent]).map(|_| true)
        }
        _ => Ok(false),
    }
}

fn body(machine: &Machine, delivery: &Delivery, id: CycleId) -> Result<Vec<u8>> {
    match delivery {
        Delivery::Job { receipt, .. } => serde_json::to_vec(receipt),
        _ => serde_json::to_vec(&full_receipt(&machine.timeline, &machine.ledger, id)?),
    }
    .context("cannot encode the receipt")
}

fn hand_over(machine: &Machine, delivery: &Delivery, id: CycleId, key: &str, body: &[u8]) -> Result<()> {
    match delivery {
        // A job can stop several times, and each is news.
        Delivery::Job { to, .. } => {
            hand_over(machine, to, id, &format!("{key}-{:.16}", blake3::hash(body).to_hex().as_str()), body)
        }
        Delivery::Parent { parent, next, then } => resume_parent(
            machine,
            *parent,
            *next,
            then,
            &full_receipt(&machine.timeline, &machine.ledger, id)?,
        ),
        Delivery::Command { command, cwd } => {
            let mut launch = Launch::shell(command).in_folder(cwd);
            launch.env.insert("SPINE_CYCLE".to_owned(), id.to_string());
            launch.run_within(COMMAND_TIME, body)?.success().map(drop)
        }
        Delivery::Webhook { url } => {
            // A redirect would turn the POST into a GET, and its 200 would be no delivery.
            let client = reqwest::blocking::Client::builder().redirect(reqwest::redirect::Policy::none());
            let sent = client.timeout(WEBHOOK_TIME).build().and_then(|client| {
                let request = client.post(url).header("content-type", "application/json");
                request.header("idempotency-key", key).body(body.to_vec()).send()
            });
            match sent {
                Ok(response) if response.status().is_success() => Ok(()),
                Ok(response) => Err(Error::new(format!("it answered {}", response.status()))),
                Err(cause) => Err(Error::new(root_cause(&cause.without_url()))),
            }
        }
    }
}

/// A program or a host. The rest of a command or URL may be secret.
fn label(delivery: &Delivery) -> String {
    match delivery {
        Delivery::Command { command, .. } => command.split_whitespace().next().unwrap_or_default().to_owned(),
        Delivery::Webhook { url } => {
            reqwest::Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
        }
        Delivery::Job { to, .. } => label(to),
        Delivery::Parent { parent, .. } => format!("its parent {}", parent.short()),
    }
}
