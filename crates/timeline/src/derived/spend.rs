//! Counted calls, and their sums by quarter of an hour, which is the grain of every time zone's midnight.

use std::ops::Range;

use rusqlite::Row;
use spine_core::{CycleId, Estimate, Spend, Status, Time, TraceId};

use super::{Derived, Fault, Figures};

/// In microseconds.
pub const QUARTER_HOUR: i64 = 15 * 60 * 1_000_000;

pub(super) const SCHEMA: &str = "
CREATE TABLE spend (labels_hash INTEGER, at INTEGER, cycle BLOB, model TEXT, agent TEXT, project TEXT, host TEXT, requester TEXT,
    basis TEXT, fallback TEXT, trace BLOB,
    calls INTEGER, input INTEGER, cache_read INTEGER, cache_write INTEGER, output INTEGER, reasoning INTEGER,
    cost INTEGER, unpriced INTEGER, uncached INTEGER, estimate INTEGER, estimated INTEGER);
CREATE TABLE calls (labels_hash INTEGER, at INTEGER, cycle BLOB, model TEXT, agent TEXT, project TEXT, host TEXT, requester TEXT,
    basis TEXT, fallback TEXT, trace BLOB,
    calls INTEGER, input INTEGER, cache_read INTEGER, cache_write INTEGER, output INTEGER, reasoning INTEGER,
    cost INTEGER, unpriced INTEGER, uncached INTEGER, estimate INTEGER, estimated INTEGER,
    session TEXT, provider TEXT, tier TEXT, sources TEXT, seq INTEGER PRIMARY KEY);
CREATE INDEX spend_at ON spend (at, labels_hash);
CREATE INDEX spend_cycle ON spend (cycle);
CREATE INDEX spend_model ON spend (model, at);
CREATE INDEX spend_unpriced ON spend (unpriced) WHERE unpriced > 0;
CREATE INDEX calls_unpriced ON calls (session) WHERE unpriced > 0;
CREATE INDEX calls_at ON calls (at);
";

/// What spend can be grouped by, besides time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels<'a> {
    pub cycle: Option<CycleId>,
    pub model: Option<&'a str>,
    pub agent: Option<&'a str>,
    pub project: Option<&'a str>,
    pub host: Option<&'a str>,
    pub requester: Option<&'a str>,
    /// What an unpriced call's estimate rests on.
    pub basis: Option<&'a str>,
    /// The agent that had taken its cycle over. When spend is read, that is its `agent`.
    pub fallback: Option<&'a str>,
    /// Set for a call that was seen only over OTLP.
    pub trace: Option<TraceId>,
}

/// What the calls' cycle says about itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Owner<'a> {
    pub job: Option<&'a str>,
    /// Where it worked. For a worktree, the same folder in its repository.
    pub folder: Option<&'a str>,
    /// A JSON list.
    labels: Option<&'a str>,
}

impl Owner<'_> {
    /// Those of `spine run --label`.
    pub fn labels(&self) -> Vec<String> {
        self.labels.and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
    }
}

/// One call, or the sum of some in one quarter of an hour.
pub struct SpendRow<'a> {
    pub at: Time,
    pub labels: Labels<'a>,
    pub owner: Owner<'a>,
    pub figures: Figures,
    /// Whether its cycle failed.
    pub failed: bool,
}

impl Derived<'_> {
    /// Visits everything spent in `range`: whole quarters as sums, and the ragged ends call by call.
    pub fn spent_in(&self, range: Range<Time>, mut visit: impl FnMut(&SpendRow<'_>)) -> Result<(), Fault> {
        let [start, first, last, end] = edges(range);
        for (table, from, to) in [("calls", start, first), ("spend", first, last), ("calls", last, end)] {
            self.visit(&select(table, "s.at >= ? AND s.at < ?"), [from, to], &mut visit)?;
        }
        Ok(())
    }

    /// The same with no labels, in a time that does not grow with the number of sessions.
    pub fn totals_in(&self, range: Range<Time>, mut visit: impl FnMut(&SpendRow<'_>)) -> Result<(), Fault> {
        let [start, first, last, end] = edges(range);
        for ragged in [start..first, last..end] {
            self.spent_in(Time::from_micros(ragged.start)..Time::from_micros(ragged.end), &mut visit)?;
        }
        self.quarters(first..last, |at, figures| {
            visit(&SpendRow {
                at,
                labels: Labels::default(),
                owner: Owner::default(),
                figures,
                failed: false,
            })
        })
    }

    /// Visits, once each, the sums that are of failed cycles or have unpriced calls.
    pub fn failed_or_unpriced(&self, mut visit: impl FnMut(&SpendRow<'_>)) -> Result<(), Fault> {
        self.visit(&select("spend", FAILED), [], &mut visit)?;
        self.visit(&select("spend", UNPRICED), [], &mut visit)
    }

    pub fn spent_by(&self, cycle: CycleId) -> Result<Spend, Fault> {
        let mut spend = Spend::default();
        self.visit(&select("spend", "cycle = ?"), [cycle.trace().0], &mut |row| spend += row.figures.spend)?;
        Ok(spend)
    }

    pub fn estimates_of(&self, cycle: CycleId) -> Result<Vec<Estimate>, Fault> {
        let sql = "SELECT DISTINCT model, basis FROM spend WHERE cycle = ? AND estimated > 0 ORDER BY 1, 2";
        self.rows(sql, [cycle.trace().0], |row| Ok(Estimate { model: row.get(0)?, basis: row.get(1)? }))
    }

    pub fn first_call(&self) -> Result<Option<Time>, Fault> {
        let first = self.rows("SELECT at FROM calls ORDER BY at LIMIT 1", [], |row| row.get(0))?;
        Ok(first.first().copied().map(Time::from_micros))
    }

    fn visit(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        visit: &mut dyn FnMut(&SpendRow<'_>),
    ) -> Result<(), Fault> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(values)?;
        while let Some(row) = rows.next()? {
            visit(&spend_row(row)?);
        }
        Ok(())
    }
}

const FAILED: &str = "cycle IN (SELECT id FROM heads WHERE status = 'failed')";
const UNPRICED: &str = "unpriced > 0 AND status IS NOT 'failed'";

/// A range's ends, and between them those of its whole quarters.
fn edges(range: Range<Time>) -> [i64; 4] {
    let (start, end) = (range.start.micros(), range.end.micros());
    let first = quarter_of(start.saturating_add(QUARTER_HOUR - 1)).min(end);
    [start, first, quarter_of(end).max(first), end]
}

pub(super) fn quarter_of(micros: i64) -> i64 {
    micros.saturating_sub(micros.rem_euclid(QUARTER_HOUR))
}

/// A cycle's own description wins over its calls', until a fallback takes over.
fn select(table: &str, condition: &str) -> String {
    format!(
        "SELECT s.at, h.id, model, coalesce(s.fallback, h.agent, s.agent), coalesce(h.project, s.project), coalesce(h.host, s.host),
         coalesce(h.requester, s.requester), status, basis, trace, h.job, h.folder, h.labels,
         calls, input, cache_read, cache_write, output, reasoning, cost, unpriced, uncached, estimate, estimated
         FROM {table} s LEFT JOIN heads h ON h.id = cycle WHERE {condition}"
    )
}

fn spend_row<'a>(row: &'a Row<'_>) -> rusqlite::Result<SpendRow<'a>> {
    let text = |column| -> rusqlite::Result<_> { Ok(row.get_ref(column)?.as_str_or_null()?) };
    let mut numbers = [0; Figures::COUNT];
    for (column, number) in (13..).zip(&mut numbers) {
        *number = row.get(column).map(i64::unsigned_abs)?;
    }
    let cycle = row.get::<_, Option<_>>(1)?.map(|id| TraceId(id).into());
    Ok(SpendRow {
        at: Time::from_micros(row.get(0)?),
        labels: Labels {
            cycle,
            model: text(2)?,
            agent: text(3)?,
            project: text(4)?,
            host: text(5)?,
            requester: text(6)?,
            basis: text(8)?,
            fallback: None,
            trace: row.get::<_, Option<_>>(9)?.map(TraceId),
        },
        owner: Owner { job: text(10)?, folder: text(11)?, labels: text(12)? },
        figures: Figures::of(numbers),
        failed: text(7)? == Some(Status::Failed.as_str()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_use_their_indexes() {
        let connection = super::super::connect(":memory:".as_ref()).unwrap();
        let cases = [
            ("spend", "s.at >= 1 AND s.at < 2", "spend_at"),
            ("calls", "s.at >= 1 AND s.at < 2", "calls_at"),
            ("spend", "cycle = x'00'", "spend_cycle"),
            ("spend", UNPRICED, "spend_unpriced"),
            ("spend", FAILED, "spend_cycle"),
        ];
        for (table, condition, index) in cases {
            let sql = format!("EXPLAIN QUERY PLAN {}", select(table, condition));
            let plan: String = connection.query_row(&sql, [], |row| row.get(3)).unwrap();
            assert!(plan.starts_with(&format!("SEARCH s USING INDEX {index}")), "{plan}");
        }
    }
}
