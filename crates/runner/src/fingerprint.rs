//! Notes each failure, so that the next one like it finds it.

use spine_core::{CycleId, EventId, Fact, Failure, Result, Time, fold::Record, kinds::FailureSeen, repeats};
use spine_timeline::{Timeline, now};

/// A receipt names this many, the latest.
const MAX_REPEATS: usize = 50;
/// The time in every failure's id. No other id has it, so this is the one range where a worker chooses its own.
const FAILURES: Time = Time::from_micros(1000);

pub(crate) fn fingerprint(
    timeline: &Timeline,
    record: &Record,
    failure: &Failure,
    evidence: Option<&str>,
) -> String {
    let project = record.queued.links.project.as_ref().unwrap_or(&record.queued.spec.settings.cwd);
    let text = timeline.redactor().text(evidence.unwrap_or(&failure.error.message));
    repeats::fingerprint(&project.to_string_lossy(), failure.reason, &text)
}

/// Notes a failure, and returns the earlier cycles that share its fingerprint.
///
/// The nth occurrence of a fingerprint has an id derived from both, so finding them needs no search.
pub(crate) fn note_failure(timeline: &Timeline, failed: CycleId, fingerprint: &str) -> Result<Vec<CycleId>> {
    let mut earlier = Vec::new();
    loop {
        let id = EventId::derive(
            FAILURES,
            &[b"failure", fingerprint.as_bytes(), earlier.len().to_string().as_bytes()],
        );
        match timeline.event(id)?.map(|event| event.cycle()) {
            Some(Some(cycle)) if cycle != failed => earlier.push(cycle),
            Some(_) => break,
            None => {
                let seen = FailureSeen { fingerprint: fingerprint.to_owned(), occurrence: earlier.len() + 1 };
                timeline.claim(Fact { id, ..Fact::once(failed, "", now(), &seen.into()) })?;
            }
        }
    }
    Ok(earlier.split_off(earlier.len().saturating_sub(MAX_REPEATS)))
}
