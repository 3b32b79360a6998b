//! `spine serve`.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use spine_core::{Result, Seq, kinds::Scope};
use spine_runner::Host;
use spine_web::{Server, tokens};

use super::args::ServeArgs;
use crate::{
    commands::{interrupt_flag, person},
    config, output,
};

/// Derived data is caught up once nothing has been appended for this long.
const LULL: Duration = Duration::from_secs(2);
/// The ledger is also caught up this often when there is no lull, so that no runner finds much to count.
const LEDGER_TIME: Duration = Duration::from_secs(10);

pub fn serve(host: Host, args: &ServeArgs, json: bool) -> Result<()> {
    let (host, stop) = (Arc::new(host), interrupt_flag()?);
    let owner =
        env::var("SPINE_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    let server = Server::bind(Arc::clone(&host), &args.listen, owner.as_deref())?;
    let (address, timeline) = (server.address()?, &host.timeline);
    let unowned =
        owner.is_none() && !tokens::list(timeline)?.iter().any(|token| token.bearer.scope == Scope::Owner);
    let token = unowned
        .then(|| {
            tokens::issue(timeline, &tokens::free_name(timeline, tokens::OWNER)?, Scope::Owner, &person())
        })
        .transpose()?;
    if json {
        output::json_line(&json!({"url": format!("http://{address}"), "token": token}))?;
    } else {
        output::line(&format!("Listening on http://{address}"))?;
        token.iter().try_for_each(|token| {
            output::line(&format!("The owner's token, shown only this once: {token}"))
        })?;
    }
    if !address.ip().is_loopback() {
        output::warning(
            "other machines can reach this address, and tokens travel in the clear: put a TLS proxy in front of it",
        );
    }
    // With connections of its own, so that no request waits for its reads.
    let (keeper, stopped) = (config::open_at(host.home.clone())?, Arc::clone(&stop));
    thread::spawn(move || keep_up(&keeper, &stopped));
    server.run(&stop)
}

/// Counts and indexes what has arrived, away from the path to any acknowledgement.
fn keep_up(host: &Host, stop: &AtomicBool) {
    let (mut seen, mut indexed, mut counted, mut last_error) =
        (Seq::default(), Seq::default(), Instant::now(), None);
    let mut step = || -> Result<()> {
        let head = host.timeline.head()?;
        let lull = std::mem::replace(&mut seen, head) == head;
        if head != indexed && (lull || counted.elapsed() >= LEDGER_TIME) {
            host.ledger.catch_up(&host.timeline)?;
            counted = Instant::now();
        }
        while lull && head != indexed && host.timeline.head()? == head && !stop.load(Ordering::Relaxed) {
            if host.timeline.index_page()? == 0 {
                indexed = head;
            }
        }
        Ok(())
    };
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(LULL);
        // Queued cycles and undelivered receipts must not wait for somebody to run a command.
        let error = step().and(host.recover()).err();
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            output::warning(&format!("reports, search or the queue are not being kept up: {error}"));
        }
        last_error = error;
    }
}
