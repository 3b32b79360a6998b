//! `spine events` and `follow`.

use std::time::Duration;

use console::Term;
use spine_core::{
    Event, Result, Seq,
    kinds::CycleFinished,
    reading::{Reading, Tone},
    text::one_line,
};
use spine_runner::{Host, if_reached};
use spine_timeline::Query;

use crate::{
    args::{EventsArgs, FollowArgs},
    output::{self, DIM},
    view::{fit, local, step, tone_mark},
};

const PATIENCE: Duration = Duration::from_millis(500);

pub fn events(host: &Host, args: EventsArgs, json: bool) -> Result<()> {
    let trace = args.cycle.map(|id| host.find(&id)).transpose()?.map(|id| id.trace());
    let query =
        Query { trace, kind_prefix: args.kind, after: Seq(args.after.unwrap_or(0)), ..Query::default() };
    // The end is fixed now, or a busy timeline would never let this finish.
    let (head, mut follower, terminal) = (host.timeline.head()?, host.timeline.follow(query), Term::stdout());
    loop {
        let mut page = follower.next_page(Duration::ZERO)?;
        page.retain(|event| event.seq <= head);
        if page.is_empty() || output::closed() {
            return Ok(());
        }
        for mut event in page {
            if args.full {
                host.timeline.restore(&mut event)?;
            }
            if json || args.full {
                output::json_line(&event)?;
            } else {
                let reading = Reading::of(&event);
                let (_, style) = tone_mark(reading.tone);
                let (time, kind) = (local(event.at, "%b %d %H:%M:%S"), one_line(&event.kind, 60));
                let line = format!(
                    "{DIM}{:>5} {time} {}{DIM:#} {style}{kind:<18}{style:#} {}",
                    event.seq.0,
                    owner(&event),
                    reading.text
                );
                output::line(&fit(&line, &terminal))?;
            }
        }
    }
}

pub fn follow(host: &Host, args: &FollowArgs, json: bool) -> Result<()> {
    let cycle = args.id.as_ref().map(|id| host.find(id)).transpose()?;
    let query = match cycle {
        Some(id) => Query::cycle(id),
        None => {
            let after = host.timeline.head()?;
            output::aside(&format!(
                "{DIM}Following every cycle from now on. Ctrl-C ends this, and no cycle.{DIM:#}"
            ));
            Query { after, ..Query::default() }
        }
    };
    let (mut follower, terminal, raw) = (host.timeline.follow(query), Term::stdout(), args.raw || json);
    let show = |event: &Event| {
        let reading = Reading::of(event);
        let wanted = if args.errors { reading.is_error() } else { raw || reading.tone != Tone::Quiet };
        if wanted && raw {
            output::json_line(event)
        } else if wanted {
            let owner = if cycle.is_some() { String::new() } else { format!(" {}", owner(event)) };
            let line = format!("{DIM}{}{owner}{DIM:#} {}", local(event.at, "%H:%M:%S"), step(&reading));
            output::line(&fit(&line, &terminal))
        } else {
            Ok(())
        }
    };
    if let Some(id) = cycle
        && !host.is_dispatched(id)?
    {
        // An imported session has no runner to wait for, and its files were committed in no special order.
        let mut events = host.timeline.read(&Query::cycle(id))?;
        events.sort_by_key(|event| event.at);
        return events.iter().try_for_each(show);
    }
    let mut away = false;
    while !output::closed() {
        let Some(page) = if_reached(follower.next_page(PATIENCE))? else {
            if !std::mem::replace(&mut away, true) {
                output::warning("the database is out of reach; this goes on from here once it is back");
            }
            std::thread::sleep(PATIENCE);
            continue;
        };
        away = false;
        page.iter().try_for_each(show)?;
        match cycle {
            Some(_) if page.iter().any(|event| event.kind == CycleFinished::KIND) => break,
            // A runner that has died sends no last event until somebody notices.
            Some(id) if page.is_empty() => drop(if_reached(host.close_if_lost(id))?),
            None if page.is_empty() => drop(if_reached(host.recover())?),
            _ => {}
        }
    }
    Ok(())
}

fn owner(event: &Event) -> String {
    format!("{:6}", event.cycle().map(|cycle| cycle.short()).unwrap_or_default())
}
