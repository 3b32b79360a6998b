//! What a report is asked for: its range, its time zone and its groups.

use std::fmt::Write;

use jiff::{civil::Date, tz::TimeZone};
use spine_core::{Result, Time, words};
use spine_timeline::derived::SpendRow;

use crate::period::{self, monday_of};

words! {
    Grouping {
        Day = "day",
        /// Named by its Monday.
        Week = "week",
        Month = "month",
        Model = "model",
        Agent = "agent",
        Project = "project",
        Host = "host",
        Requester = "requester",
        Cycle = "cycle",
        /// A cycle with several labels is in the row of each.
        Label = "label",
        Job = "job",
    }
}

impl Grouping {
    pub fn is_time(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month)
    }

    /// Reuses the memory of `key`, since a report may visit a million rows.
    pub(crate) fn write_key(self, row: &SpendRow<'_>, date: Date, key: &mut Option<String>) {
        let (labels, mut text) = (row.labels, key.take().unwrap_or_default());
        text.clear();
        let written = match self {
            Self::Day => write!(text, "{date}").ok(),
            Self::Week => write!(text, "{}", monday_of(date)).ok(),
            Self::Month => write!(text, "{}", date.strftime("%Y-%m")).ok(),
            Self::Model => labels.model.map(|label| text += label),
            Self::Agent => labels.agent.map(|label| text += label),
            Self::Project => labels.project.map(|label| text += label),
            Self::Host => labels.host.map(|label| text += label),
            Self::Requester => labels.requester.map(|label| text += label),
            Self::Cycle => labels.cycle.and_then(|cycle| write!(text, "{cycle}").ok()),
            Self::Job => row.owner.job.map(|job| text += job),
            // The report fills in each label in turn.
            Self::Label => None,
        };
        *key = written.map(|()| text);
    }
}

pub struct Question {
    pub by: Vec<Grouping>,
    pub since: Option<Time>,
    /// The first instant that is left out.
    pub until: Option<Time>,
    pub zone: TimeZone,
    pub now: Time,
}

impl Question {
    /// From a range and a zone as people type them.
    pub fn new(
        by: &[Grouping],
        since: Option<&str>,
        until: Option<&str>,
        zone: TimeZone,
        now: Time,
    ) -> Result<Self> {
        let (since, until) = period::range(since, until, &zone, now)?;
        let by = if by.is_empty() { &[Grouping::Day] } else { by };
        let mut distinct = Vec::new();
        for grouping in by {
            if !distinct.contains(grouping) {
                distinct.push(*grouping);
            }
        }
        Ok(Self { by: distinct, since, until, zone, now })
    }
}
