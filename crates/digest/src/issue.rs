//! Issued digests. Each takes over where the last left off, so every event is in exactly one.

use std::{ops::Range, time::Duration};

use jiff::tz::TimeZone;
use serde_json::json;
use spine_core::{
    Context, Error, Event, EventId, Fact, Result, Seq, Time, Usd,
    kinds::{ChatDue, Destination, DigestIssued},
};
use spine_ledger::{period::LATEST, report::Question};
use spine_runner::Machine;
use spine_timeline::{Query, now};

use crate::{Digest, Setup, cover::Cover, gather::gather, narrate, outline::Outline};

/// The first digest has none before it, and covers at least this long.
const FIRST_WINDOW: Duration = Duration::from_secs(3600);

pub(crate) struct Last {
    id: EventId,
    pub digest: Digest,
    pub through: Seq,
}

/// The `digest.issued` events before `before`, newest first, with previews in place of large values.
pub fn issued(machine: &Machine, before: Option<Seq>, limit: usize) -> Result<Vec<Event>> {
    let until = before.map(|before| Seq(before.0.saturating_sub(1)));
    machine.timeline.read(&Query { until, ..Query::default() }.kinds(&[DigestIssued::KIND]).newest(limit))
}

/// The digest in a `digest.issued`.
pub fn read(machine: &Machine, mut event: Event) -> Result<Digest> {
    // Any script may emit an event of its own kind with a `digest` in it.
    if event.kind != DigestIssued::KIND {
        return Err(Error::new(format!("event {} is not a digest", event.seq.0)));
    }
    machine.timeline.restore(&mut event)?;
    decode(event)
}

fn decode(mut event: Event) -> Result<Digest> {
    serde_json::from_value(event.fact.data.shift_remove("digest").unwrap_or_default())
        .context("that digest cannot be read")
}

pub(crate) fn last(machine: &Machine) -> Result<Option<Last>> {
    let Some(event) = issued(machine, None, 1)?.pop() else { return Ok(None) };
    let (id, seq) = (event.id, event.seq);
    // A lost blob must not stop the series. The event keeps the start of each long list.
    let digest = read(machine, event.clone())
        .or_else(|error| if error.outage { Err(error) } else { decode(event) })?;
    let through = match digest.reach.through {
        // If that event has been pruned, the digest's own is the nearest.
        Some(id) => machine.timeline.event(id)?.map_or(seq, |event| event.seq),
        None => Seq::default(),
    };
    Ok(Some(Last { id, digest, through }))
}

/// The digest of what happened in `window`. Its watch list is as things stand now.
pub fn of_window(machine: &Machine, setup: &Setup, window: Range<Time>) -> Result<Digest> {
    let last = last(machine)?;
    gather(
        machine,
        setup,
        window.clone(),
        &Cover::During(window),
        last.as_ref().map(|last| (&last.digest, last.through)),
    )
}

/// Makes the next digest, stores it, and makes its message due. A quiet one is only returned. `interval` is the
/// time between digests, where that is known.
pub fn issue(
    machine: &Machine,
    setup: &Setup,
    to: Option<&Destination>,
    zone: &TimeZone,
    interval: Duration,
) -> Result<Digest> {
    let (last, until) = (last(machine)?, now());
    let mut digest = match &last {
        Some(last) => gather(
            machine,
            setup,
            last.digest.until..until.max(last.digest.until),
            &Cover::After(last.through),
            Some((&last.digest, last.through)),
        )?,
        None => {
            let since = until.minus(interval.max(FIRST_WINDOW));
            gather(machine, setup, since..until, &Cover::During(since..LATEST), None)?
        }
    };
    count_earlier_spend(machine, &mut digest, last.as_ref().map(|last| &last.digest))?;
    if digest.quiet {
        return Ok(digest);
    }
    digest.narrative = narrate(machine, setup, &digest);
    let (id, outline) = (
        last.map_or_else(|| EventId::of_key(&["digest"]), |last| last.id).derived(DigestIssued::KIND),
        Outline::of_digest(&digest, zone),
    );
    let issued = DigestIssued { headline: outline.headline.clone(), digest: json!(digest) };
    let message = to.map(|to| ChatDue::because(id, now(), to.clone(), None, outline.for_chat(&setup.url)));
    machine.timeline.append([Fact::apart(id, now(), &issued.into())].into_iter().chain(message).collect())?;
    Ok(digest)
}

/// What the ledger has before the window, beyond what the last issue knew of, was recorded late.
fn count_earlier_spend(machine: &Machine, digest: &mut Digest, last: Option<&Digest>) -> Result<()> {
    let question =
        Question { by: Vec::new(), since: None, until: Some(digest.since), zone: TimeZone::UTC, now: now() };
    let before = machine.ledger.report(&machine.timeline, &question)?.total.total();
    digest.late_cost_usd = last.map_or(Usd::ZERO, |last| before.saturating_sub(last.reach.spent_usd));
    digest.quiet &= digest.late_cost_usd == Usd::ZERO;
    digest.reach.spent_usd = before + digest.spend.total();
    Ok(())
}

/// Makes a message due that nothing else called for.
pub fn send(machine: &Machine, to: &Destination, markdown: String) -> Result<()> {
    let at = now();
    let cause = EventId::derive(at, &[&at.micros().to_be_bytes(), markdown.as_bytes()]);
    machine.timeline.claim(ChatDue::because(cause, at, to.clone(), None, markdown)).map(drop)
}
