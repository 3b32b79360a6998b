//! `spine wait`, `steer`, `approve`, `deny` and `cancel`.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use spine_core::{Error, Result, text::exposed};
use spine_runner::{Host, if_reached};

use super::run::{person, print_receipt, report};
use crate::{
    Verdict,
    args::{DecideArgs, WaitArgs},
    output,
    view::{ask::Keyboard, live::Live},
};

/// Longer than a runner needs to stop a tree that resists.
const CANCEL_TIME: Duration = Duration::from_secs(30);

pub fn wait(host: &Host, args: &WaitArgs, json: bool) -> Result<Verdict> {
    let (id, started) = (host.find(&args.id)?, Instant::now());
    if !host.has_finished(id)? {
        let asker =
            Some(Keyboard::open(true)).filter(Keyboard::is_attended).map(|keyboard| (keyboard, person()));
        Live::new(host, id, args.quiet, asker)?.watch(|time| {
            thread::sleep(time);
            if_reached(host.has_finished(id)).is_ok_and(|finished| finished != Some(true))
                && !args.timeout.is_some_and(|limit| limit.passed(started.elapsed()))
        })?;
    }
    let receipt = host.full_receipt(id)?;
    if !receipt.status.is_final() {
        return Err(Error::new(format!("cycle {} is still {}", id.short(), receipt.status))
            .hint("It goes on. Wait again, or cancel it."));
    }
    report(&receipt, json)
}

pub fn steer(host: &Host, id: &str, text: &str, json: bool) -> Result<()> {
    let id = host.find(id)?;
    host.steer(id, text, &person())?;
    if json {
        output::json(&json!({"id": id, "steered": true}))
    } else {
        output::line(&format!("Sent to {}.", id.short()))
    }
}

pub fn decide(host: &Host, args: &DecideArgs, allow: bool, json: bool) -> Result<()> {
    let id = host.find(&args.id)?;
    let request = host.decide(id, args.approval.as_deref(), allow, &person())?;
    if json {
        return output::json(&json!({"id": id, "allowed": allow, "approval": request}));
    }
    output::line(&format!(
        "{} for {}: {}",
        if allow { "Approved" } else { "Refused" },
        id.short(),
        exposed(&request.action)
    ))
}

pub fn cancel(id: &str, json: bool) -> Result<()> {
    let host = crate::config::open().or_else(|error| {
        let host = crate::config::open_without_config()?;
        host.cancel(host.find(id)?, &person())?;
        // A receipt's dollars may depend on the config, so none is shown.
        Err(error.hint("The cycle was cancelled all the same."))
    })?;
    let id = host.find(id)?;
    host.cancel(id, &person())?;
    if !host.await_until(Host::tree_has_finished, id, Instant::now() + CANCEL_TIME)? {
        output::warning("its runner has not stopped it yet; the request stands");
    }
    print_receipt(&host.full_receipt(id)?, json)
}
