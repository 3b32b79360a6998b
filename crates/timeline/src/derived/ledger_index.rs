//! What the ledger keeps about cycles: their descriptions, and the sessions that they ran.

use rusqlite::params;
use spine_core::{CycleId, Time, TraceId};

use super::{Derived, Fault};
use crate::sqlite::sql_limit;

pub(super) const SCHEMA: &str = "
CREATE TABLE claims (scope INTEGER, cycle BLOB, turn TEXT, session TEXT, PRIMARY KEY (scope, turn, cycle)) WITHOUT ROWID;
CREATE INDEX claims_cycle ON claims (cycle);
CREATE TABLE handovers (cycle BLOB, at INTEGER, agent TEXT, PRIMARY KEY (cycle, at)) WITHOUT ROWID;
CREATE TABLE heads (
    id BLOB PRIMARY KEY, at INTEGER, rank TEXT, session INTEGER,
    agent TEXT, project TEXT, host TEXT, requester TEXT, status TEXT, reason TEXT, finished_at INTEGER, follows BLOB,
    job TEXT, folder TEXT, labels TEXT, task INTEGER
) WITHOUT ROWID;
CREATE INDEX heads_at ON heads (at);
CREATE INDEX heads_agent ON heads (agent, at);
CREATE INDEX heads_host ON heads (host, at);
CREATE INDEX heads_project ON heads (project, at);
CREATE INDEX heads_requester ON heads (requester, at);
CREATE INDEX heads_status ON heads (status, at) WHERE status IS NOT NULL;
CREATE INDEX heads_imported ON heads (at) WHERE session IS NOT NULL;
CREATE INDEX heads_unfinished ON heads (status) WHERE session IS NULL AND status IS NULL;
CREATE INDEX heads_finished ON heads (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX heads_follows ON heads (follows) WHERE follows IS NOT NULL;
CREATE INDEX heads_task ON heads (task, finished_at) WHERE task IS NOT NULL AND status = 'completed';
-- A session that Spine ran is listed as its cycles, and as itself only if it went on outside them.
CREATE VIEW listed AS SELECT * FROM heads WHERE at IS NOT NULL AND (
    session IS NULL
    OR NOT EXISTS (SELECT 1 FROM claims WHERE scope = heads.session)
    OR EXISTS (SELECT 1 FROM spend WHERE cycle = heads.id));
";

/// A hash that names a set of reports, usually one session's. A collision only makes a recount larger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope(pub(super) i64);

impl Scope {
    pub fn of(name: impl AsRef<[u8]>) -> Self {
        let hash = blake3::hash(name.as_ref());
        Self(i64::from_be_bytes(hash.as_bytes().first_chunk().copied().unwrap_or_default()))
    }
}

/// Says that a cycle ran a session, or one of its turns, and so owns its calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub from: Option<Time>,
    pub until: Option<Time>,
    pub cycle: CycleId,
    pub session: String,
    pub turn: Option<String>,
}

/// What spend is grouped by, for a cycle or an imported session.
pub struct CycleRow<'a> {
    pub id: CycleId,
    pub at: Time,
    /// Of several descriptions of one session, the lowest rank stays.
    pub rank: String,
    /// Set for an imported session.
    pub session: Option<Scope>,
    pub agent: Option<&'a str>,
    pub project: Option<&'a str>,
    pub host: Option<&'a str>,
    pub requester: Option<&'a str>,
    /// The cycle that it retries or continues.
    pub follows: Option<CycleId>,
    pub job: Option<&'a str>,
    /// Where it worked, if that is not `project`.
    pub folder: Option<&'a str>,
    pub labels: Vec<&'a str>,
    /// The same for all cycles with one prompt in one project. Of a long prompt, it covers only the two ends.
    pub task: Option<Scope>,
}

#[cfg(test)]
impl CycleRow<'_> {
    pub(super) fn bare(id: CycleId, at: Time) -> Self {
        Self {
            id,
            at,
            rank: String::new(),
            session: None,
            agent: None,
            project: None,
            host: None,
            requester: None,
            follows: None,
            job: None,
            folder: None,
            labels: Vec::new(),
            task: None,
        }
    }
}

impl Derived<'_> {
    pub fn clear_ledger_index(&self) -> Result<(), Fault> {
        let tables = [
            "marks",
            "senders",
            "rivals",
            "keys",
            "late_keys",
            "links",
            "claims",
            "handovers",
            "heads",
            "job_heads",
            "memos",
            "calls",
            "spend",
            "quarters",
        ];
        Ok(self.connection.execute_batch(&tables.map(|table| format!("DELETE FROM {table};")).concat())?)
    }

    /// With no `turn`, the claim is on the session for as long as the cycle lasts. Says whether it is new.
    pub fn add_claim(&self, cycle: CycleId, session: &str, turn: Option<&str>) -> Result<bool, Fault> {
        let values = params![Scope::of(session).0, cycle.trace().0, turn.unwrap_or_default(), session];
        Ok(self.execute("INSERT OR IGNORE INTO claims VALUES (?, ?, ?, ?)", values)? > 0)
    }

    /// When a cycle was asked for and when it ended, as far as they are known.
    pub fn lifetime(&self, cycle: CycleId) -> Result<[Option<Time>; 2], Fault> {
        let found = self.rows("SELECT at, finished_at FROM heads WHERE id = ?", [cycle.trace().0], |row| {
            Ok([row.get(0)?, row.get(1)?])
        });
        Ok(found?.pop().unwrap_or([None; 2]).map(|time| time.map(Time::from_micros)))
    }

    pub fn add_handover(&self, cycle: CycleId, at: Time, agent: &str) -> Result<(), Fault> {
        let sql = "INSERT OR IGNORE INTO handovers VALUES (?, ?, ?)";
        self.execute(sql, params![cycle.trace().0, at.micros(), agent]).map(drop)
    }

    /// Each agent that took the cycle over, and when. Oldest first.
    pub fn handovers(&self, cycle: CycleId) -> Result<Vec<(Time, String)>, Fault> {
        self.rows("SELECT at, agent FROM handovers WHERE cycle = ? ORDER BY at", [cycle.trace().0], |row| {
            Ok((Time::from_micros(row.get(0)?), row.get(1)?))
        })
    }

    pub fn claims(&self, scope: Scope, turn: Option<&str>) -> Result<Vec<Claim>, Fault> {
        let sql = "SELECT at, finished_at, cycle, claims.session, nullif(turn, '')
                   FROM claims LEFT JOIN heads ON id = cycle WHERE scope = ? AND turn = ?";
        self.rows(sql, params![scope.0, turn.unwrap_or_default()], |row| {
            Ok(Claim {
                from: row.get::<_, Option<_>>(0)?.map(Time::from_micros),
                until: row.get::<_, Option<_>>(1)?.map(Time::from_micros),
                cycle: TraceId(row.get(2)?).into(),
                session: row.get(3)?,
                turn: row.get(4)?,
            })
        })
    }

    pub fn claimed_by(&self, cycle: CycleId) -> Result<Vec<Scope>, Fault> {
        self.rows("SELECT DISTINCT scope FROM claims WHERE cycle = ?", [cycle.trace().0], |row| {
            row.get(0).map(Scope)
        })
    }

    /// A worker that is older than jobs or labels leaves them out of its own description, so they are kept.
    pub fn describe_cycle(&self, row: &CycleRow<'_>) -> Result<(), Fault> {
        let sql = "INSERT INTO heads (id, at, rank, session, agent, project, host, requester, follows, job, folder, labels, task)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) ON CONFLICT DO UPDATE
                   SET at = ?2, rank = ?3, session = ?4, agent = ?5, project = ?6, host = ?7, requester = ?8, follows = ?9,
                       job = coalesce(?10, job), folder = ?11, labels = coalesce(?12, labels), task = coalesce(?13, task)
                   WHERE rank IS NULL OR ?3 < rank";
        let (id, at, session) = (row.id.trace().0, row.at.micros(), row.session.map(|scope| scope.0));
        let follows = row.follows.map(|earlier| earlier.trace().0);
        let labels =
            if row.labels.is_empty() { None } else { Some(serde_json::json!(row.labels).to_string()) };
        let CycleRow { rank, agent, project, host, requester, job, folder, .. } = row;
        let task = row.task.map(|task| task.0);
        let values = params![
            id, at, rank, session, agent, project, host, requester, follows, job, folder, labels, task
        ];
        self.execute(sql, values).map(drop)
    }

    pub fn finish_cycle(
        &self,
        id: CycleId,
        at: Time,
        status: Option<&str>,
        reason: Option<&str>,
    ) -> Result<(), Fault> {
        let sql = "INSERT INTO heads (id, finished_at, status, reason) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET finished_at = ?2, status = ?3, reason = ?4";
        self.execute(sql, params![id.trace().0, at.micros(), status, reason]).map(drop)
    }

    /// The first `limit` cycles that completed after this one ended, and may have had the same task.
    pub fn later_successes(&self, cycle: CycleId, limit: usize) -> Result<Vec<CycleId>, Fault> {
        // A bound limit would have it compiled again for each cycle.
        let sql = format!("SELECT later.id FROM heads earlier CROSS JOIN heads later INDEXED BY heads_task
                   ON later.task = earlier.task AND later.finished_at > earlier.finished_at AND later.status = 'completed'
                   WHERE earlier.id = ? ORDER BY later.finished_at LIMIT {limit}");
        self.rows(&sql, [cycle.trace().0], |row| Ok(TraceId(row.get(0)?).into()))
    }

    /// Cycles and imported sessions, newest first.
    pub fn listed(&self, limit: Option<usize>) -> Result<Vec<CycleId>, Fault> {
        let sql = "SELECT id FROM listed ORDER BY at DESC, id DESC LIMIT ?";
        self.rows(sql, [sql_limit(limit)], |row| Ok(TraceId(row.get(0)?).into()))
    }
}
