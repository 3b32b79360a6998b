//! Which events a digest covers.

use std::ops::Range;

use spine_core::{Event, Result, Seq, Time};
use spine_runner::Machine;
use spine_timeline::{Filter, Query};

const PAGE: usize = 2000;

#[derive(Clone)]
pub(crate) enum Cover {
    /// Those that happened then.
    During(Range<Time>),
    /// Those that were recorded after this one, whenever they happened.
    After(Seq),
}

impl Cover {
    /// Visits them, newest first, up to `head`.
    pub fn visit(
        &self,
        machine: &Machine,
        kind: &'static str,
        head: Seq,
        mut visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let mut until = head;
        loop {
            let page = match self {
                Self::After(after) => machine.timeline.read(
                    &Query { after: *after, until: Some(until), ..Query::default() }
                        .kinds(&[kind])
                        .newest(PAGE),
                )?,
                Self::During(times) => {
                    let filter = Filter {
                        kind: Some(kind.to_owned()),
                        since: Some(times.start),
                        until: Some(times.end),
                        ..Filter::default()
                    };
                    machine.timeline.sift(&filter, Seq(until.0 + 1), PAGE)?
                }
            };
            let Some(last) = page.last() else { return Ok(()) };
            until = Seq(last.seq.0 - 1);
            for item in page {
                visit(item)?;
            }
        }
    }
}
