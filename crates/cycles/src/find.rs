//! From what a person types to cycles' ids.

use spine_core::{CycleId, Error, Result, TraceId, text::one_line};
use spine_ledger::Ledger;
use spine_timeline::{
    Query, Timeline,
    derived::{CycleFilter, Stage},
};

use crate::record::is_dispatched;

/// The cycle that `text` names: `last`, a whole id, a unique prefix or suffix of one, a trace id, or an
/// imported session's own id.
pub fn find(timeline: &Timeline, ledger: &Ledger, text: &str) -> Result<CycleId> {
    let wanted = text.trim().to_uppercase();
    let whole = wanted.parse::<CycleId>().ok().or_else(|| wanted.parse::<TraceId>().ok().map(CycleId::from));
    let matches = match whole.filter(|id| has_events(timeline, *id).unwrap_or(true)) {
        Some(id) => vec![id],
        None if wanted == "LAST" => Vec::from_iter(last(timeline)?),
        None if wanted.is_empty() => Vec::new(),
        None => ledger.fitting(timeline, text.trim())?,
    };
    let text = one_line(text, 40);
    match matches[..] {
        [id] => Ok(id),
        [] if wanted == "LAST" => {
            Err(Error::new("there are no cycles yet").hint("Start one with `spine run`."))
        }
        [] => Err(Error::new(format!("no cycle has the id `{text}`")).hint("`spine list` shows the ids.")),
        [first, second, ..] => Err(Error::new(format!("`{text}` fits {} cycles", matches.len()))
            .hint(format!("Give more of the id, such as {} or {}.", first.short(), second.short()))),
    }
}

/// The newest by time. One that is dated in the future, by a clock that was wrong, yields to any recorded after it.
fn last(timeline: &Timeline) -> Result<Option<CycleId>> {
    const MAX_MISDATED: usize = 1000;
    let mut last = None;
    for id in timeline.cycles(Some(MAX_MISDATED))? {
        let Some(queued) =
            timeline.read(&Query::cycle(id).kinds(&[spine_core::kinds::CycleQueued::KIND]))?.pop()
        else {
            continue;
        };
        last = last.max(Some((queued.seq, id)));
        if queued.at <= spine_timeline::now() {
            break;
        }
    }
    Ok(last.map(|(_, id)| id))
}

fn has_events(timeline: &Timeline, id: CycleId) -> Result<bool> {
    let any = Query { limit: Some(1), ..Query::cycle(id) };
    Ok(is_dispatched(timeline, id)? || !timeline.read(&any)?.is_empty())
}

/// Every cycle that is queued, running or waiting, oldest first. With `host`, only that host's.
pub fn unfinished(timeline: &Timeline, ledger: &Ledger, host: Option<&str>) -> Result<Vec<CycleId>> {
    let filter = CycleFilter {
        stage: Some(Stage::Unfinished),
        host: host.map(str::to_owned),
        ..CycleFilter::default()
    };
    Ok(ledger.cycles(timeline, &filter, None)?.into_iter().rev().map(|head| head.id).collect())
}
