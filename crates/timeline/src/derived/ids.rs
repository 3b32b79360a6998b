//! Finding a cycle by either end of its id.

use rusqlite::params;
use spine_core::{CycleId, TraceId};

use super::{Derived, Fault};

pub(super) const SCHEMA: &str = "CREATE INDEX heads_tail ON heads (substr(id, 15));";

const ID_CHARACTERS: usize = 26;
/// This many characters give the two bytes that are indexed.
const TAIL_CHARACTERS: usize = 4;

impl Derived<'_> {
    /// The cycles and imported sessions whose ids begin or end with `part`, and the session that it names.
    pub fn fitting(&self, part: &str) -> Result<Vec<CycleId>, Fault> {
        let (session, part) = (CycleId::of_session(part), part.to_uppercase());
        let bytes = |text: String| text.parse::<CycleId>().ok().map(|id| id.trace().0);
        let (first, last) = match part.len() < TAIL_CHARACTERS {
            true => (Some([0; 16]), Some([0xff; 16])),
            false => (bytes(format!("{part:0<ID_CHARACTERS$}")), bytes(format!("{part:Z<ID_CHARACTERS$}"))),
        };
        let tail = bytes(format!("{part:0>ID_CHARACTERS$}")).map(|id| id[14..].to_vec());
        let sql = "SELECT id FROM heads WHERE at IS NOT NULL AND id IN (
                   SELECT id FROM heads WHERE id BETWEEN ? AND ? UNION SELECT id FROM heads WHERE substr(id, 15) = ? UNION SELECT ?)";
        let values = params![first, last, tail, session.trace().0];
        let mut ids: Vec<CycleId> = self.rows(sql, values, |row| Ok(TraceId(row.get(0)?).into()))?;
        ids.retain(|id| {
            let whole = id.to_string();
            *id == session || whole.starts_with(&part) || whole.ends_with(&part)
        });
        Ok(ids)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use spine_core::Time;

    use super::*;
    use crate::{Timeline, derived::CycleRow};

    #[test]
    fn the_indexes_find_what_a_scan_finds() {
        let folder = tempfile::tempdir().unwrap();
        let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
        let mut ids: Vec<CycleId> =
            (0..300).map(|number| CycleId::of_session(&format!("s-{number}"))).collect();
        ids.sort();
        for id in &ids {
            timeline
                .derived(|books| books.describe_cycle(&CycleRow::bare(*id, Time::from_micros(0))))
                .unwrap();
        }
        let fitting = |part: &str| timeline.derived(|books| books.fitting(part)).unwrap();
        assert_eq!(fitting("s-7"), [CycleId::of_session("s-7")]);
        assert_eq!([fitting("s-300"), fitting("é"), fitting(&"0".repeat(40))], [[]; 3]);
        let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() };
        proptest!(config, |(which in 0..300usize, length in 1..=26usize, head: bool)| {
            let whole = ids[which].to_string();
            let part = if head { &whole[..length] } else { &whole[26 - length..] };
            let fits = |id: &&CycleId| id.to_string().starts_with(part) || id.to_string().ends_with(part);
            prop_assert_eq!(fitting(&part.to_lowercase()), Vec::from_iter(ids.iter().filter(fits).copied()));
        });
    }
}
