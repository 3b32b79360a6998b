//! `spine events` and `follow`.

use std::time::Duration;

use clap::Args;
use console::Term;
use spine_app::{App, Subject, wait_for_jobs::JobWait};
use spine_core::{
    Event, Result, Seq, event_summary::EventSummary, kinds::CycleFinished, text::one_line, tone::Tone,
};
use spine_timeline::{Query, offline::none_if_offline};

use crate::render::{
    output,
    output::DIM,
    style::{fit, local, step, tone_mark},
};

const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct EventsArgs {
    /// Only this cycle's events
    #[arg(long, value_name = "ID")]
    pub cycle: Option<String>,
    /// Only kinds that start with this, such as `tool.`
    #[arg(long, value_name = "PREFIX")]
    pub kind: Option<String>,
    /// Only events with a higher `seq`
    #[arg(long, value_name = "SEQ")]
    pub after: Option<i64>,
    /// Put large values back in place of their previews
    #[arg(long)]
    pub full: bool,
}

#[derive(Args)]
pub struct FollowArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    pub id: Option<String>,
    /// Print every event as JSON
    #[arg(long)]
    pub raw: bool,
    /// Print only failures, denials and warnings
    #[arg(long)]
    pub errors: bool,
}

pub fn events(app: &App, args: EventsArgs, json: bool) -> Result<()> {
    let trace = args.cycle.map(|id| trace_of(app, &id)).transpose()?.map(|id| id.trace());
    let query =
        Query { trace, kind_prefix: args.kind, after: Seq(args.after.unwrap_or(0)), ..Query::default() };
    // The end is fixed now, or a busy timeline would never let this finish.
    let (head, mut follower, terminal) = (app.timeline.head()?, app.timeline.follow(query), Term::stdout());
    loop {
        let mut page = follower.next_page(Duration::ZERO)?;
        page.retain(|event| event.seq <= head);
        if page.is_empty() || output::closed() {
            return Ok(());
        }
        for mut event in page {
            if args.full {
                app.timeline.restore(&mut event)?;
            }
            if json || args.full {
                output::json_line(&event)?;
            } else {
                let summary = EventSummary::of(&event);
                let (_, style) = tone_mark(summary.tone);
                let (time, kind) = (local(event.at, "%b %d %H:%M:%S"), one_line(&event.kind, 60));
                let line = format!(
                    "{DIM}{:>5} {time} {}{DIM:#} {style}{kind:<18}{style:#} {}",
                    event.seq.0,
                    owner(&event),
                    summary.text
                );
                output::line(&fit(&line, &terminal))?;
            }
        }
    }
}

pub fn follow(app: &App, args: &FollowArgs, json: bool) -> Result<()> {
    let cycle = args.id.as_ref().map(|id| trace_of(app, id)).transpose()?;
    let query = match cycle {
        Some(id) => Query::cycle(id),
        None => {
            let after = app.timeline.head()?;
            output::aside(&format!(
                "{DIM}Following every cycle from now on. Ctrl-C ends this, and no cycle.{DIM:#}"
            ));
            Query { after, ..Query::default() }
        }
    };
    let (mut follower, terminal, raw) = (app.timeline.follow(query), Term::stdout(), args.raw || json);
    let show = |event: &Event| {
        let summary = EventSummary::of(event);
        let wanted = if args.errors { summary.is_error() } else { raw || summary.tone != Tone::Quiet };
        if wanted && raw {
            output::json_line(event)
        } else if wanted {
            let owner = if cycle.is_some() { String::new() } else { format!(" {}", owner(event)) };
            let line = format!("{DIM}{}{owner}{DIM:#} {}", local(event.at, "%H:%M:%S"), step(&summary));
            output::line(&fit(&line, &terminal))
        } else {
            Ok(())
        }
    };
    if let Some(job) = cycle.map(|id| id.trace().into())
        && spine_cycles::jobs::exists(&app.timeline, job)?
    {
        let wait = JobWait { app, jobs: &[job], after: Seq(0), with_cycles: true };
        return wait.until_at_rest(|| !output::closed(), |event| drop(show(event))).map(drop);
    }
    if let Some(id) = cycle
        && !spine_cycles::is_dispatched(&app.timeline, id)?
    {
        // An imported session has no runner to wait for, and its files were committed in no special order.
        let mut events = app.timeline.read(&Query::cycle(id))?;
        events.sort_by_key(|event| event.at);
        return events.iter().try_for_each(show);
    }
    let mut away = false;
    while !output::closed() {
        let Some(page) = none_if_offline(follower.next_page(PATIENCE))? else {
            if !std::mem::replace(&mut away, true) {
                output::warning("the database is out of reach; this goes on from here once it is back");
            }
            std::thread::sleep(PATIENCE);
            continue;
        };
        away = false;
        for item in &page {
            show(item)?;
        }
        match cycle {
            Some(_) if page.iter().any(|event| event.kind == CycleFinished::KIND) => break,
            // A runner that has died sends no last event until somebody notices.
            Some(id) if page.is_empty() => drop(app.keep_going(&[id])),
            None if page.is_empty() => drop(spine_dispatch::start_dispatcher::if_work_is_unowned(app)),
            _ => {}
        }
    }
    Ok(())
}

/// A job's own events are on a trace like a cycle's.
fn trace_of(app: &App, text: &str) -> Result<spine_core::CycleId> {
    Ok(match app.subject(text)? {
        Subject::Job(id) => id.as_cycle(),
        Subject::Cycle(id) => id,
    })
}

fn owner(event: &Event) -> String {
    format!("{:6}", event.cycle().map(|cycle| cycle.short()).unwrap_or_default())
}
