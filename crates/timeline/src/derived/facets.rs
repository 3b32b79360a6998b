//! Which events have each kind, agent, host and day, and which are errors: one bit an event, in blocks.

use std::{collections::BTreeMap, ops::Range};

use rusqlite::params;
use spine_core::{Seq, Time};

use super::{Derived, Fault};

pub(super) const SCHEMA: &str = "
CREATE TABLE facets (
    facet INTEGER, value TEXT, block INTEGER, earliest INTEGER, latest INTEGER, bits BLOB,
    PRIMARY KEY (facet, value, block)
) WITHOUT ROWID;
";

const BLOCK_BYTES: usize = 256;
pub(crate) const BLOCK: i64 = 8 * BLOCK_BYTES as i64;

type Bits = [u8; BLOCK_BYTES];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Facet {
    Kind = 0,
    Agent = 1,
    Host = 2,
    Day = 3,
    Error = 4,
    /// Its agent or host did it, and did not merely have it asked of them. Only the times are kept, in one block.
    ActiveAgent = 5,
    ActiveHost = 6,
}

/// A set of events.
#[derive(Default)]
pub(crate) struct Marks(BTreeMap<i64, Bits>);

impl Marks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keep_those_in(&mut self, other: &Self) {
        self.0.retain(|block, bits| {
            let Some(theirs) = other.0.get(block) else { return false };
            for (ours, theirs) in bits.iter_mut().zip(theirs) {
                *ours &= theirs;
            }
            true
        });
    }

    pub fn newest_first(&self, before: Seq) -> impl Iterator<Item = Seq> {
        let blocks = self.0.range(..=before.0 / BLOCK).rev();
        let bytes = blocks.flat_map(|(block, bits)| {
            let set = bits.iter().enumerate().rev().filter(|(_, byte)| **byte != 0);
            set.map(move |(index, byte)| (block * BLOCK + 8 * index as i64, *byte))
        });
        let seqs = bytes.flat_map(|(first, byte)| {
            (0..8).rev().filter(move |bit| byte >> bit & 1 == 1).map(move |bit| Seq(first + bit))
        });
        seqs.filter(move |seq| *seq < before)
    }
}

/// Marks that are yet to be stored.
#[derive(Default)]
pub(crate) struct NewMarks(BTreeMap<(Facet, i64), BTreeMap<String, Block>>);

/// The earliest and latest times of the events that are marked.
type Block = (Time, Time, Bits);

impl NewMarks {
    pub fn mark(&mut self, facet: Facet, value: &str, seq: Seq, at: Time) {
        let seq = if matches!(facet, Facet::ActiveAgent | Facet::ActiveHost) { Seq::default() } else { seq };
        let values = self.0.entry((facet, seq.0 / BLOCK)).or_default();
        let (earliest, latest, bits) = values.entry(value.to_owned()).or_insert((at, at, [0; BLOCK_BYTES]));
        (*earliest, *latest) = (at.min(*earliest), at.max(*latest));
        let index = seq.0.rem_euclid(BLOCK) as usize;
        bits[index / 8] |= 1 << (index % 8);
    }
}

fn add(bits: &mut Bits, more: &Bits) {
    for (ours, theirs) in bits.iter_mut().zip(more) {
        *ours |= theirs;
    }
}

impl Derived<'_> {
    pub(crate) fn clear_facets(&self) -> Result<(), Fault> {
        self.execute("DELETE FROM facets", []).map(drop)
    }

    pub(crate) fn add_marks(&self, marks: &NewMarks) -> Result<(), Fault> {
        for ((facet, block), values) in &marks.0 {
            for (value, (earliest, latest, bits)) in values {
                let (facet, mut bits) = (*facet as i64, *bits);
                let stored = "SELECT bits FROM facets WHERE facet = ? AND value = ? AND block = ?";
                for old in self.rows(stored, params![facet, value, block], |row| row.get(0))? {
                    add(&mut bits, &old);
                }
                let sql = "INSERT INTO facets VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                           SET earliest = min(earliest, ?4), latest = max(latest, ?5), bits = ?6";
                self.execute(sql, params![facet, value, block, earliest.micros(), latest.micros(), bits])?;
            }
        }
        Ok(())
    }

    /// The events with any value from `first` to `last`, in the blocks that touch both `seqs` and `during`.
    pub(crate) fn marks(
        &self,
        (facet, first, last): &(Facet, String, String),
        seqs: &Range<Seq>,
        during: &Range<Time>,
    ) -> Result<Marks, Fault> {
        // Value by value, so that the key can narrow the blocks too.
        let sql = "WITH RECURSIVE each (name) AS (
                       SELECT min(value) FROM facets WHERE facet = ?1 AND value >= ?2 UNION ALL
                       SELECT (SELECT min(value) FROM facets WHERE facet = ?1 AND value > name) FROM each WHERE name < ?3)
                   SELECT block, bits FROM each CROSS JOIN facets ON facet = ?1 AND value = name
                   WHERE name <= ?3 AND block BETWEEN ?4 AND ?5 AND latest >= ?6 AND earliest < ?7";
        let mut marks = Marks::default();
        let (low, high) = (seqs.start.0 / BLOCK, (seqs.end.0 - 1) / BLOCK);
        let values =
            params![*facet as i64, first, last, low, high, during.start.micros(), during.end.micros()];
        self.rows(sql, values, |row| {
            add(marks.0.entry(row.get(0)?).or_insert([0; BLOCK_BYTES]), &row.get(1)?);
            Ok(())
        })?;
        Ok(marks)
    }

    /// Each value of a facet, with the time of its latest event.
    pub(crate) fn latest_by(&self, facet: Facet) -> Result<Vec<(String, Time)>, Fault> {
        let sql = "SELECT value, latest FROM facets WHERE facet = ?";
        self.rows(sql, [facet as i64], |row| Ok((row.get(0)?, Time::from_micros(row.get(1)?))))
    }
}
