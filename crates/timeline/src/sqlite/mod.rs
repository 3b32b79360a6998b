//! The timeline in one SQLite file.

mod checkpoint;
mod connection;

use std::{
    collections::HashSet,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use rusqlite::{
    Connection, ErrorCode, Row, TransactionBehavior,
    ffi::SQLITE_CONSTRAINT_UNIQUE,
    params, params_from_iter,
    types::{Value, ValueRef},
};
use spine_core::{
    CycleId, Error, Event, EventId, Fact, Result, Seq, SpanId, Time, TraceId, error::DISK_FULL,
    receipt::ToolCounts,
};

use self::connection::{BUSY_TIMEOUT, cannot_write, read_only, reopen, tune};
use crate::{
    FORMAT_VERSION, Prepared, Query,
    store::{Parts, Store, already_gone},
};

const PAGE_BYTES: u32 = 16384;
/// SQLite cannot notify other processes, so followers look this often.
const POLL: Duration = Duration::from_millis(15);

const SCHEMA: &str = "
CREATE TABLE events (
    seq       INTEGER PRIMARY KEY AUTOINCREMENT,
    id        BLOB NOT NULL UNIQUE,
    at        INTEGER NOT NULL,
    kind      TEXT NOT NULL,
    trace_id  BLOB,
    span_id   BLOB,
    parent_id BLOB,
    data      BLOB NOT NULL
) STRICT;
CREATE INDEX events_trace ON events (trace_id, kind);
CREATE INDEX events_kind ON events (kind);
CREATE INDEX events_cycles ON events (kind, at, trace_id) WHERE kind = 'cycle.queued';
CREATE TRIGGER events_append_only BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
";

/// A repeat fails to be inserted. Repeats come together, so the next is then looked for first. `OR IGNORE` would use up a `seq`
/// and write to the disk, and `INSERT … SELECT` would copy every page that it touches to a statement journal.
const EXISTS: &str = "SELECT 1 FROM events WHERE id = ?";
const INSERT: &str = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, jsonb(?))";
const HEAD: &str = "SELECT coalesce(max(seq), 0) FROM events";

const CYCLES: &str = "
SELECT trace_id FROM events INDEXED BY events_cycles WHERE kind = 'cycle.queued' ORDER BY at DESC LIMIT ?1";

pub struct Sqlite {
    path: PathBuf,
    /// `None` while the disk is full or read-only. Each read then opens a connection of its own.
    connection: Mutex<Option<Connection>>,
    /// Opened when a reader first finds the other in use, so that it waits for no commit.
    spare: Mutex<Option<Connection>>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = Connection::open(path)
            .and_then(|mut connection| Ok((prepare(&mut connection)?, Some(connection))));
        let opened = opened.or_else(|cause| match cannot_write(&cause).then(|| format(&read_only(path)?)) {
            Some(Ok(Some(version))) => Ok((version, None)),
            _ => Err(cause),
        });
        let (version, connection) = opened.map_err(|cause| explain(path, &cause))?;
        match version { FORMAT_VERSION => Ok(Self { path: path.to_owned(), connection: Mutex::new(connection), spare: Mutex::default() }),
            0 => Err(Error::new(format!("{} is a database, but not a Spine timeline", path.display()))
                .hint("Move it aside, or set SPINE_HOME to another folder.")),
            version => Err(Error::new(format!(
                "{} was written by a newer Spine: it has format {version}, and this version reads format {FORMAT_VERSION}",
                path.display()
            ))
            .hint("Upgrade Spine, or set SPINE_HOME to another folder. The file was left as it is.")),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        connected(&mut connection, &self.path).and_then(work).map_err(|cause| explain(&self.path, &cause))
    }

    fn reading<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.try_lock().unwrap_or_else(|_| {
            let mut spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner);
            if connected(&mut spare, &self.path).is_ok() {
                spare
            } else {
                self.connection.lock().unwrap_or_else(PoisonError::into_inner)
            }
        });
        let done = match connected(&mut connection, &self.path) {
            Ok(connection) => work(connection),
            Err(cause) if cannot_write(&cause) => {
                read_only(&self.path).and_then(|connection| work(&connection))
            }
            Err(cause) => Err(cause),
        };
        done.map_err(|cause| explain(&self.path, &cause))
    }
}

/// `None` for an empty file. One statement, so that both answers come from one moment.
fn format(connection: &Connection) -> rusqlite::Result<Option<u32>> {
    let sql = "SELECT user_version, EXISTS (SELECT 1 FROM sqlite_schema) FROM pragma_user_version";
    let (version, used): (u32, bool) = connection.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    if used || version != 0 { Ok(Some(version)) } else { Ok(None) }
}

/// Tries again to open a timeline whose disk was full or read-only.
fn connected<'a>(
    connection: &'a mut Option<Connection>,
    path: &Path,
) -> rusqlite::Result<&'a mut Connection> {
    match connection {
        Some(connection) => Ok(connection),
        None => {
            let opened = reopen(path)?;
            format(&opened)?;
            Ok(connection.insert(opened))
        }
    }
}

/// Creates the schema in an empty file. Returns the format version, and writes nothing to any other file.
fn prepare(connection: &mut Connection) -> rusqlite::Result<u32> {
    tune(connection)?;
    if let Some(version) = format(connection)? {
        return Ok(version);
    }
    use_wal(connection, PAGE_BYTES)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if let Some(version) = format(&transaction)? {
        return Ok(version);
    }
    transaction.execute_batch(SCHEMA)?;
    transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    transaction.commit()?;
    Ok(FORMAT_VERSION)
}

/// Changing the journal mode does not wait for other openers, as other statements do.
pub(crate) fn use_wal(connection: &Connection, page_size: u32) -> rusqlite::Result<()> {
    let (started, sql) =
        (Instant::now(), format!("PRAGMA page_size = {page_size}; PRAGMA journal_mode = WAL"));
    while let Err(cause) = connection.execute_batch(&sql) {
        if cause.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > BUSY_TIMEOUT {
            return Err(cause);
        }
        thread::sleep(POLL);
    }
    Ok(())
}

fn explain(path: &Path, cause: &rusqlite::Error) -> Error {
    let error = Error::new(format!("cannot use the timeline at {}: {cause}", path.display()));
    error.hint(match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => DISK_FULL,
        Some(ErrorCode::SystemIoFailure) => "The disk may be full or failing. Free some space and try again.",
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "Another program has held it locked for 30 seconds. Close that program and try again."
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "The file is damaged or is not a timeline. Restore it from a backup, or move it aside to start afresh."
        }
        _ => "Check that the folder exists and that you can write to it, or set SPINE_HOME to another.",
    })
}

fn select(query: &Query) -> (String, Vec<Value>) {
    let mut sql = "SELECT seq, id, at, kind, trace_id, span_id, parent_id, json(data) FROM events".to_owned();
    if query.seqs.is_some() {
        sql += " NOT INDEXED";
    } else if query.trace.is_some() && query.id.is_none() {
        // Left alone, the planner walks every event of a kind to save sorting one cycle's.
        sql += " INDEXED BY events_trace";
    } else if query.until.is_some() && !query.kinds.is_empty() {
        // And here it reads every event in the range, to save sorting a few.
        sql += " INDEXED BY events_kind";
    }
    sql += " WHERE seq > ?";
    let mut values = vec![Value::from(query.after.0)];
    if let Some(until) = query.until {
        sql += " AND seq <= ?";
        values.push(until.0.into());
    }
    if let Some(seqs) = &query.seqs {
        sql += " AND seq IN (SELECT value FROM json_each(?))";
        values.push(serde_json::json!(seqs).to_string().into());
    }
    if let Some(id) = query.id {
        sql += " AND id = ?";
        values.push(id.0.to_vec().into());
    }
    if let Some(trace) = query.trace {
        sql += " AND trace_id = ?";
        values.push(trace.0.to_vec().into());
    }
    if !query.kinds.is_empty() {
        sql += &format!(" AND kind IN ({})", vec!["?"; query.kinds.len()].join(", "));
        values.extend(query.kinds.iter().map(|kind| Value::from((*kind).to_owned())));
    }
    if let Some(prefix) = &query.kind_prefix {
        sql += " AND instr(kind, ?) = 1";
        values.push(prefix.clone().into());
    }
    if let Some(past) = query.past_condition() {
        sql += &format!(" AND {past}");
    }
    sql += match (query.by_time, query.newest_first) {
        (false, false) => " ORDER BY seq LIMIT ?",
        (false, true) => " ORDER BY seq DESC LIMIT ?",
        (true, false) => " ORDER BY at, seq LIMIT ?",
        (true, true) => " ORDER BY at DESC, seq DESC LIMIT ?",
    };
    values.push(sql_limit(query.limit).into());
    (sql, values)
}

pub(crate) fn sql_limit(limit: Option<usize>) -> i64 {
    limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1)
}

fn event(row: &Row<'_>) -> rusqlite::Result<Event> {
    let data = serde_json::from_str(row.get_ref(7)?.as_str()?).map_err(|cause| {
        rusqlite::Error::FromSqlConversionFailure(7, rusqlite::types::Type::Text, cause.into())
    })?;
    let fact = Fact {
        id: EventId(row.get(1)?),
        at: Time::from_micros(row.get(2)?),
        kind: row.get(3)?,
        trace_id: row.get::<_, Option<_>>(4)?.map(TraceId),
        span_id: row.get::<_, Option<_>>(5)?.map(SpanId),
        parent_id: row.get::<_, Option<_>>(6)?.map(SpanId),
        data,
    };
    Ok(Event { seq: Seq(row.get(0)?), fact })
}

fn insert(transaction: &Connection, facts: &[Prepared]) -> rusqlite::Result<Vec<Option<Seq>>> {
    let mut seqs = Vec::with_capacity(facts.len());
    let mut head: i64 = transaction.prepare_cached(HEAD)?.query_row([], |row| row.get(0))?;
    let (mut stored, mut insert) = (transaction.prepare_cached(EXISTS)?, transaction.prepare_cached(INSERT)?);
    for Prepared { fact, text, seq } in facts {
        if seqs.last() == Some(&None) && stored.exists([fact.id.0])? {
            seqs.push(None);
            continue;
        }
        let inserted = insert.insert(params![
            seq.map(|seq| seq.0).filter(|seq| *seq > head),
            fact.id.0,
            fact.at.micros(),
            fact.kind,
            fact.trace_id.map(|id| id.0),
            fact.span_id.map(|id| id.0),
            fact.parent_id.map(|id| id.0),
            ValueRef::Text(text),
        ]);
        match inserted {
            Err(cause)
                if cause
                    .sqlite_error()
                    .is_some_and(|error| error.extended_code.get() == SQLITE_CONSTRAINT_UNIQUE) =>
            {
                seqs.push(None)
            }
            inserted => {
                head = inserted?;
                seqs.push(Some(Seq(head)));
            }
        }
    }
    Ok(seqs)
}

impl Store for Sqlite {
    fn append(&self, facts: &[Prepared]) -> Result<Vec<Option<Seq>>> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let seqs = insert(&transaction, facts)?;
            transaction.commit().map(|()| seqs)
        })
    }

    fn append_parts(&self, parts: Parts<'_>) -> Result<Vec<Option<Seq>>> {
        self.with(|connection| {
            let (transaction, mut seqs) =
                (connection.transaction_with_behavior(TransactionBehavior::Immediate)?, Vec::new());
            for part in parts {
                match part {
                    Ok(facts) => seqs.extend(insert(&transaction, &facts)?),
                    Err(error) => return Ok(Err(error)),
                }
            }
            transaction.commit().map(|()| Ok(seqs))
        })?
    }

    fn replace(&self, seqs: &[Seq], instead: &[Prepared]) -> Result<()> {
        let replaced = self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let sql = "DELETE FROM events WHERE seq IN (SELECT value FROM json_each(?))";
            if transaction.execute(sql, [serde_json::json!(seqs).to_string()])? != seqs.len() {
                return Ok(false);
            }
            insert(&transaction, instead)?;
            transaction.commit().map(|()| true)
        });
        if replaced? { Ok(()) } else { Err(already_gone()) }
    }

    fn holds(&self, ids: &[EventId]) -> Result<HashSet<EventId>> {
        self.reading(|connection| {
            let mut stored = connection.prepare_cached(EXISTS)?;
            let mut held = HashSet::new();
            for id in ids {
                if stored.exists([id.0])? {
                    held.insert(*id);
                }
            }
            Ok(held)
        })
    }

    fn sent(&self, seqs: RangeInclusive<Seq>) -> Result<Vec<(CycleId, String)>> {
        let sql = "SELECT trace_id, data ->> 'on' FROM events queued INDEXED BY events_kind
                   WHERE kind = 'cycle.queued' AND seq BETWEEN ? AND ? AND json_type(data, '$.on') = 'text' AND NOT EXISTS
                   (SELECT 1 FROM events INDEXED BY events_trace WHERE trace_id = queued.trace_id AND kind = 'cycle.finished')
                   ORDER BY seq";
        self.reading(|connection| {
            let read = |row: &Row<'_>| Ok((TraceId(row.get(0)?).into(), row.get(1)?));
            connection.prepare_cached(sql)?.query_map([seqs.start().0, seqs.end().0], read)?.collect()
        })
    }

    fn read(&self, query: &Query) -> Result<Vec<Event>> {
        let (sql, values) = select(query);
        self.reading(|connection| {
            connection.prepare_cached(&sql)?.query_map(params_from_iter(values), event)?.collect()
        })
    }

    fn head(&self) -> Result<Seq> {
        self.reading(|connection| connection.prepare_cached(HEAD)?.query_row([], |row| row.get(0).map(Seq)))
    }

    fn cycles(&self, limit: Option<usize>) -> Result<Vec<CycleId>> {
        self.reading(|connection| {
            let mut statement = connection.prepare_cached(CYCLES)?;
            statement.query_map([sql_limit(limit)], |row| Ok(TraceId(row.get(0)?).into()))?.collect()
        })
    }

    fn tool_counts(&self, trace: TraceId) -> Result<ToolCounts> {
        let sql = "SELECT (SELECT count(*) FROM events WHERE trace_id = ?1 AND kind = 'tool.started'),
                   count(*) FILTER (WHERE data ->> 'status' = 'failed'), count(*) FILTER (WHERE data ->> 'status' = 'denied')
                   FROM events INDEXED BY events_trace WHERE trace_id = ?1 AND kind = 'tool.completed'";
        self.reading(|connection| {
            connection.prepare_cached(sql)?.query_row([trace.0], |row| {
                let count = |column| row.get(column).map(i64::unsigned_abs);
                Ok(ToolCounts { calls: count(0)?, failed: count(1)?, denied: count(2)? })
            })
        })
    }

    fn widen_cache(&self) -> Result<()> {
        self.with(|connection| {
            connection.execute_batch("PRAGMA cache_size = -16000")?;
            checkpoint::in_background(connection, &self.path)
        })
    }

    fn wait(&self, after: Seq, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < timeout && self.head()? <= after {
            thread::sleep(POLL);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(sql: &str, values: Vec<Value>) -> String {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(SCHEMA).unwrap();
        let mut statement = connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).unwrap();
        let steps = statement.query_map(params_from_iter(values), |row| row.get::<_, String>(3)).unwrap();
        steps.map(Result::unwrap).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn reads_use_their_indexes() {
        let cycle = Query::cycle(TraceId([1; 16]).into());
        let cases = [
            (cycle.clone(), "events_trace (trace_id=?)"),
            (cycle.kinds(&["a", "b"]), "events_trace (trace_id=? AND kind=? AND rowid>?)"),
            (Query::default().kinds(&["a"]), "events_kind (kind=? AND rowid>?)"),
            (
                Query { until: Some(Seq(9)), ..Query::default() }.kinds(&["a", "b"]),
                "events_kind (kind=? AND rowid>? AND rowid<?)",
            ),
            (Query { seqs: Some(vec![Seq(9)]), ..Query::default() }, "INTEGER PRIMARY KEY (rowid=?)"),
        ];
        for (query, expected) in cases {
            let (sql, values) = select(&query);
            let plan = plan(&sql, values);
            assert!(plan.contains(expected), "{plan}");
        }
        assert_eq!(plan(CYCLES, vec![1.into()]), "SEARCH events USING COVERING INDEX events_cycles (kind=?)");
    }
}
