//! Everything spent in each quarter of an hour, whoever spent it.

use std::{collections::BTreeMap, ops::Range};

use rusqlite::params;
use spine_core::Time;

use super::{Derived, Fault, Figures};

/// Sums are 128 bits wide, so that taking a sum out again is exact, however absurd its counts.
pub(super) const SCHEMA: &str = "CREATE TABLE quarters (at INTEGER PRIMARY KEY, sums BLOB NOT NULL);";

type Sums = [i128; Figures::COUNT];

#[derive(Default)]
pub(super) struct Changes(BTreeMap<i64, Sums>);

impl Changes {
    pub fn add(&mut self, quarter: i64, numbers: [i64; Figures::COUNT], sign: i128) {
        for (sum, number) in self.0.entry(quarter).or_default().iter_mut().zip(numbers) {
            *sum += sign * i128::from(number);
        }
    }
}

impl Derived<'_> {
    pub(super) fn change_quarters(&self, changes: Changes) -> Result<(), Fault> {
        for (at, mut sums) in changes.0.into_iter().filter(|(_, change)| *change != Sums::default()) {
            for stored in
                self.rows("SELECT sums FROM quarters WHERE at = ?", [at], |row| row.get(0).map(decode))?
            {
                sums = std::array::from_fn(|index| sums[index].wrapping_add(stored[index]));
            }
            if sums == Sums::default() {
                self.execute("DELETE FROM quarters WHERE at = ?", [at])?;
            } else {
                self.execute(
                    "REPLACE INTO quarters VALUES (?, ?)",
                    params![at, sums.map(i128::to_le_bytes).as_flattened()],
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn quarters(
        &self,
        range: Range<i64>,
        mut visit: impl FnMut(Time, Figures),
    ) -> Result<(), Fault> {
        let visited = self.rows(
            "SELECT at, sums FROM quarters WHERE at >= ? AND at < ?",
            [range.start, range.end],
            |row| {
                let numbers = decode(row.get(1)?).map(|sum| u64::try_from(sum).unwrap_or(u64::MAX));
                row.get(0).map(|at| visit(Time::from_micros(at), Figures::of(numbers)))
            },
        );
        visited.map(drop)
    }
}

fn decode(bytes: [u8; size_of::<Sums>()]) -> Sums {
    std::array::from_fn(|index| i128::from_le_bytes(bytes.as_chunks().0[index]))
}
