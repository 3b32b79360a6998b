//! Changing the counted calls, and with them their sums.

use std::collections::BTreeMap;

use rusqlite::{Row, ToSql, params, params_from_iter, types::Value};
use spine_core::{Seq, Time};

use super::{Derived, Fault, Figures, Labels, QUARTER_HOUR, Scope, quarters::Changes, spend::quarter_of};

/// In the order of [`Figures::numbers`].
macro_rules! numbers {
    () => {
        "calls, input, cache_read, cache_write, output, reasoning, cost, unpriced, uncached, estimate, estimated"
    };
}

type Numbers = [i64; Figures::COUNT];

pub struct CallRow<'a> {
    /// Its fullest report.
    pub seq: Seq,
    pub at: Time,
    pub labels: Labels<'a>,
    pub figures: Figures,
    pub session: Option<&'a str>,
    pub provider: Option<&'a str>,
    pub tier: Option<&'a str>,
    pub sources: &'a str,
}

/// What the calls that were added and removed do to their sums, by quarter and hash of labels.
#[derive(Default)]
pub struct Recounts(BTreeMap<(i64, i64), Change>);

#[derive(Default)]
struct Change {
    numbers: [i128; Figures::COUNT],
    /// Set once a call is added, since the sum may be new.
    labels: Option<[Value; 9]>,
}

impl Recounts {
    fn add(&mut self, at: i64, labels_hash: i64, numbers: Numbers, sign: i128) -> &mut Change {
        let change = self.0.entry((quarter_of(at), labels_hash)).or_default();
        for (sum, number) in change.numbers.iter_mut().zip(numbers) {
            *sum += sign * i128::from(number);
        }
        change
    }
}

impl Derived<'_> {
    pub fn add_call(&self, call: &CallRow<'_>, recounts: &mut Recounts) -> Result<(), Fault> {
        let Labels { cycle, model, agent, project, host, requester, basis, fallback, trace } = call.labels;
        let (cycle, trace) = (cycle.map(|cycle| cycle.trace().0), trace.map(|trace| trace.0));
        let texts = [model, agent, project, host, requester, basis, fallback];
        let (at, numbers, hash) =
            (call.at.micros(), call.figures.numbers(), hash_of(&[cycle, trace], &texts));
        let head = params![hash, at, cycle, model, agent, project, host, requester, basis, fallback, trace];
        let tail = params![call.session, call.provider, call.tier, call.sources, call.seq.0];
        let values = head
            .iter()
            .copied()
            .chain(numbers.iter().map(|number| number as &dyn ToSql))
            .chain(tail.iter().copied());
        self.execute(
            "INSERT INTO calls VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            params_from_iter(values),
        )?;
        recounts.add(at, hash, numbers, 1).labels.get_or_insert_with(|| {
            let [cycle, trace] = [cycle, trace].map(|id| Value::from(id.map(Vec::from)));
            let [model, agent, project, host, requester, basis, fallback] =
                texts.map(|text| Value::from(text.map(str::to_owned)));
            [cycle, model, agent, project, host, requester, basis, fallback, trace]
        });
        Ok(())
    }

    /// Removes the call that rests on this report, if there is one.
    pub fn remove_call(&self, seq: Seq, recounts: &mut Recounts) -> Result<(), Fault> {
        let sql = concat!("SELECT ", numbers!(), ", at, labels_hash FROM calls WHERE seq = ?");
        let read =
            |row: &Row<'_>| Ok((numbers_in(row)?, row.get(Figures::COUNT)?, row.get(Figures::COUNT + 1)?));
        for (numbers, at, hash) in self.rows(sql, [seq.0], read)? {
            self.execute("DELETE FROM calls WHERE seq = ?", [seq.0])?;
            recounts.add(at, hash, numbers, -1);
        }
        Ok(())
    }

    pub fn unpriced_calls(&self, session: &str) -> Result<Vec<Seq>, Fault> {
        self.rows("SELECT seq FROM calls WHERE session = ? AND unpriced > 0", [session], |row| {
            row.get(0).map(Seq)
        })
    }

    /// Must follow [`Self::add_call`] and [`Self::remove_call`], in the same transaction.
    pub fn update_sums(&self, recounts: Recounts) -> Result<(), Fault> {
        let mut quarters = Changes::default();
        for ((at, hash), change) in recounts.0 {
            if change.numbers == [0; Figures::COUNT] {
                continue;
            }
            let sql = concat!("SELECT ", numbers!(), " FROM spend WHERE at = ? AND labels_hash = ?");
            let old = self.rows(sql, [at, hash], numbers_in)?.pop();
            let before = old.unwrap_or_default();
            let after = if before.contains(&i64::MAX) {
                self.sum_again(at, hash)?
            } else {
                std::array::from_fn(|index| {
                    i64::try_from(i128::from(before[index]) + change.numbers[index]).unwrap_or(i64::MAX)
                })
            };
            quarters.add(at, before, -1);
            quarters.add(at, after, 1);
            if after == Numbers::default() {
                self.execute("DELETE FROM spend WHERE at = ? AND labels_hash = ?", [at, hash])?;
            } else if old.is_some() {
                let sql = concat!(
                    "UPDATE spend SET (",
                    numbers!(),
                    ") = (?,?,?,?,?,?,?,?,?,?,?) WHERE at = ? AND labels_hash = ?"
                );
                self.execute(sql, params_from_iter(after.into_iter().chain([at, hash])))?;
            } else {
                let labels = change.labels.into_iter().flatten();
                let values =
                    [hash, at].map(Value::from).into_iter().chain(labels).chain(after.map(Value::from));
                self.execute(
                    "INSERT INTO spend VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                    params_from_iter(values),
                )?;
            }
        }
        self.change_quarters(quarters)
    }

    /// Nothing can be taken from a sum that has reached its column's limit.
    fn sum_again(&self, at: i64, hash: i64) -> Result<Numbers, Fault> {
        let sql = concat!("SELECT ", numbers!(), " FROM calls WHERE at >= ? AND at < ? AND labels_hash = ?");
        let mut sums = Numbers::default();
        for numbers in self.rows(sql, [at, at.saturating_add(QUARTER_HOUR), hash], numbers_in)? {
            sums = std::array::from_fn(|index| sums[index].saturating_add(numbers[index]));
        }
        Ok(sums)
    }
}

fn numbers_in(row: &Row<'_>) -> rusqlite::Result<Numbers> {
    let mut numbers = Numbers::default();
    for (column, number) in numbers.iter_mut().enumerate() {
        *number = row.get(column)?;
    }
    Ok(numbers)
}

fn hash_of(ids: &[Option<[u8; 16]>], texts: &[Option<&str>]) -> i64 {
    let mut bytes = Vec::with_capacity(128);
    let ids = ids.iter().map(|id| id.as_ref().map(<[u8; 16]>::as_slice));
    for label in ids.chain(texts.iter().map(|text| text.map(str::as_bytes))) {
        bytes.extend(label.map_or(u32::MAX, |label| label.len() as u32).to_le_bytes());
        bytes.extend(label.unwrap_or_default());
    }
    Scope::of(bytes).0
}
