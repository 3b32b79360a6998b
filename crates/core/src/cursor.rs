//! A reader's place on the timeline.

use std::{fmt, str::FromStr};

use crate::{Error, Event, EventId, Seq, serde_as_text, text::one_line};

/// The last event that was read. Its id tells this timeline from a restored or different one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub seq: Seq,
    /// `None` at the start, and where the reader gave a bare `seq`.
    pub id: Option<EventId>,
}

impl Cursor {
    pub fn after(event: &Event) -> Self {
        Self { seq: event.seq, id: Some(event.id) }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.seq.0)?;
        self.id.iter().try_for_each(|id| write!(f, "-{id}"))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (seq, id) = text.split_once('-').map_or((text, None), |(seq, id)| (seq, Some(id)));
        let cursor = || Some(Self { seq: Seq(seq.parse().ok()?), id: id.map(str::parse).transpose().ok()? });
        cursor().ok_or_else(|| {
            Error::new(format!("`{}` is not a cursor", one_line(text, 60)))
                .hint("Give an event's `seq`, or a cursor that Spine gave you.")
        })
    }
}

serde_as_text!(Cursor);
crate::json_schema_as!(Cursor, {"type": "string"});
