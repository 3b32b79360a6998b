//! Read-only SQL over the timeline, with the views `cycles`, `jobs`, `llm_calls` and `tool_calls`.

use std::{
    fmt::Write,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rusqlite::{
    Connection, OpenFlags,
    fallible_iterator::FallibleIterator,
    functions::FunctionFlags,
    hooks::{AuthAction, AuthContext, Authorization},
    types::ValueRef,
};
use serde_json::Value;
use spine_core::{CycleId, Error, Result, Time, TraceId};

use crate::{Timeline, mirror::Mirror};

const VIEWS: &str = "
CREATE TEMP VIEW cycles AS SELECT
    ulid(h.id) AS id,
    coalesce(h.status, CASE WHEN h.session IS NOT NULL THEN 'imported'
        WHEN EXISTS (SELECT 1 FROM events WHERE trace_id = h.id AND kind = 'cycle.started') THEN 'running'
        ELSE 'queued' END) AS status,
    h.reason, h.agent, h.project, h.host, h.requester AS requested_by,
    rfc3339(h.at) AS queued_at, rfc3339(h.finished_at) AS finished_at,
    (SELECT coalesce(data ->> 'prompt', data ->> 'text') FROM events INDEXED BY events_trace
        WHERE trace_id = h.id AND kind = iif(h.session IS NULL, 'cycle.queued', 'message.sent') ORDER BY at LIMIT 1) AS prompt,
    coalesce(sum(s.calls), 0) AS calls, coalesce(sum(s.input), 0) AS input,
    coalesce(sum(s.cache_read), 0) AS cache_read, coalesce(sum(s.cache_write), 0) AS cache_write,
    coalesce(sum(s.output), 0) AS output, coalesce(sum(s.reasoning), 0) AS reasoning,
    iif(sum(s.unpriced) = sum(s.calls), NULL, total(s.cost) / 1e9) AS cost_usd,
    coalesce(sum(s.unpriced), 0) AS unpriced_calls,
    (SELECT coalesce(data ->> '$.evidence.grade', iif(data ->> 'verified', 'passed', iif(h.reason = 'check_failed', 'failed', 'none')))
        FROM events INDEXED BY events_trace WHERE trace_id = h.id AND kind = 'cycle.finished' AND h.session IS NULL) AS grade,
    (SELECT data ->> '$.evidence.why' FROM events INDEXED BY events_trace WHERE trace_id = h.id AND kind = 'cycle.finished') AS evidence,
    iif(sum(s.unpriced) > 0 AND sum(s.estimated) = 0, NULL, total(s.estimate) / 1e9) AS estimated_usd,
    EXISTS (SELECT 1 FROM events INDEXED BY events_trace
        WHERE trace_id = h.id AND kind = 'cycle.finished' AND h.status = 'completed' AND data ->> 'verified') AS verified,
    coalesce(
        (SELECT data ->> '$.effective.model' FROM events INDEXED BY events_trace
            WHERE trace_id = h.id AND kind IN ('cycle.finished', 'agent.configured') ORDER BY seq DESC LIMIT 1),
        (SELECT data ->> '$.settings.model' FROM events INDEXED BY events_trace
            WHERE trace_id = h.id AND kind IN ('cycle.queued', 'cycle.assigned') ORDER BY seq DESC LIMIT 1),
        (SELECT model FROM derived.spend INDEXED BY spend_cycle WHERE cycle = h.id AND model IS NOT NULL
            GROUP BY model ORDER BY total(calls) DESC, model LIMIT 1)) AS model,
    coalesce(
        (SELECT data ->> 'fixes' FROM events INDEXED BY events_trace WHERE trace_id = h.id AND kind = 'cycle.finished'),
        (SELECT count(*) FROM events INDEXED BY events_trace
            WHERE trace_id = h.id AND kind = 'message.sent' AND h.session IS NULL AND data ->> 'purpose' = 'fix')) AS fixes,
    (SELECT data ->> 'parent' FROM events INDEXED BY events_trace WHERE trace_id = h.id AND kind = 'cycle.queued') AS parent,
    h.job
FROM derived.listed h LEFT JOIN derived.spend s ON s.cycle = h.id GROUP BY h.id;

CREATE TEMP VIEW jobs AS
    SELECT ulid(q.trace_id) AS id,
        CASE WHEN s.data ->> 'status' IN ('merged', 'discarded') OR s.data ->> 'commands' =
                (SELECT count(*) FROM events INDEXED BY events_trace WHERE trace_id = q.trace_id AND kind = 'control.job')
            THEN s.data ->> 'status' WHEN s.seq IS NULL THEN 'queued' ELSE 'running' END AS status,
        s.data ->> 'reason' AS reason, s.data ->> 'grade' AS grade, s.data ->> 'commit' AS merged_commit,
        q.data ->> '$.options.into' AS branch, q.data ->> 'repository' AS project, q.data ->> '$.request.agent' AS agent,
        q.data ->> '$.options.review_with' AS reviewer, q.data ->> 'host' AS host, q.data ->> 'requested_by' AS requested_by,
        rfc3339((SELECT at FROM events INDEXED BY events_trace WHERE trace_id = q.trace_id AND kind = 'job.queued')) AS queued_at, q.data ->> '$.request.prompt' AS spec,
        count(c.id) AS cycles, iif(count(c.id) > 0 AND count(c.cost_usd) = 0, NULL, total(c.cost_usd)) AS cost_usd,
        total(c.estimated_usd) AS estimated_usd
    FROM events q
    LEFT JOIN events s ON s.seq =
        (SELECT max(seq) FROM events INDEXED BY events_trace WHERE trace_id = q.trace_id AND kind IN ('job.state', 'job.step'))
    LEFT JOIN (SELECT id, job, cost_usd, estimated_usd FROM cycles WHERE job IS NOT NULL) c ON c.job = ulid(q.trace_id)
    WHERE q.seq IN (SELECT max(seq) FROM events WHERE kind IN ('job.queued', 'job.assigned') AND trace_id IS NOT NULL GROUP BY trace_id)
    GROUP BY q.trace_id;

    CREATE TEMP VIEW llm_calls AS SELECT
    rfc3339(c.at) AS at, ulid(h.id) AS cycle, c.session AS session_id,
    coalesce(c.fallback, h.agent, c.agent) AS agent, coalesce(h.project, c.project) AS project,
    coalesce(h.host, c.host) AS host, coalesce(h.requester, c.requester) AS requested_by,
    provider, model, tier, input, cache_read, cache_write, output, reasoning,
    iif(unpriced, NULL, cost / 1e9) AS cost_usd, sources,
    iif(unpriced > estimated, NULL, estimate / 1e9) AS estimated_usd, basis AS estimate_basis
FROM derived.calls c LEFT JOIN derived.heads h ON h.id = c.cycle;

CREATE TEMP VIEW tool_calls AS SELECT
    ulid(trace_id) AS cycle, data ->> 'tool_use_id' AS tool_use_id,
    max(data ->> 'name') AS name, max(data ->> 'summary') AS summary,
    max(data ->> 'status') AS status, max(data ->> 'exit_code') AS exit_code,
    rfc3339(min(at)) AS started_at,
    iif(count(*) > 1, (max(at) - min(at)) / 1000, NULL) AS duration_ms,
    max(data -> 'input') AS input, max(data ->> 'output') AS output
FROM events WHERE kind IN ('tool.started', 'tool.completed') AND trace_id IN (SELECT id FROM derived.listed)
GROUP BY trace_id, data ->> 'tool_use_id';
";

const HINT: &str = "The views are `cycles`, `jobs`, `llm_calls` and `tool_calls`, and the table is `events`. \
                    `spine sql 'PRAGMA table_info(cycles)'` lists a view's columns.";

impl Timeline {
    /// Runs one statement that changes nothing. `visit` gets the column names with each row, and says whether
    /// to go on. The ledger must have been caught up. Returns the column names.
    pub fn sql(
        &self,
        sql: &str,
        mut visit: impl FnMut(&[String], Vec<Value>) -> Result<bool>,
    ) -> Result<Vec<String>> {
        let scratch =
            tempfile::tempdir().map_err(|cause| Error::io("cannot make a temporary folder", &cause));
        let derived =
            self.derived(|derived| match derived.connection().path().filter(|path| !path.is_empty()) {
                Some(path) => Ok(path.to_owned()),
                // The ledger was folded in memory, where no other connection can see it.
                None => {
                    let copy = scratch
                        .as_ref()
                        .map_err(Error::clone)?
                        .path()
                        .join("derived.db")
                        .to_string_lossy()
                        .into_owned();
                    derived.connection().execute("VACUUM INTO ?", [&copy])?;
                    Ok(copy)
                }
            })?;
        let mirror = self.shared.as_ref().map(|_| Mirror::open(self)).transpose()?;
        let events =
            mirror.as_ref().map_or_else(|| self.folder.join("timeline.db"), |mirror| mirror.path.clone());
        let reads_events = Arc::<AtomicBool>::default();
        let connection = connect(&events, &derived, Arc::clone(&reads_events)).map_err(explain)?;
        let mut statements = rusqlite::Batch::new(&connection, sql);
        let Some(mut statement) = statements.next().map_err(explain)? else {
            return Err(Error::new("there is no query to run").hint(HINT));
        };
        if statements.next().map_err(explain)?.is_some() {
            return Err(Error::new("there is more than one statement").hint("Run them one at a time."));
        }
        if !statement.readonly() {
            return Err(read_only());
        }
        if let Some(mirror) = &mirror
            && reads_events.load(Ordering::Relaxed)
        {
            mirror.catch_up(self)?;
        }
        let columns: Vec<String> = statement.column_names().map(str::to_owned).collect();
        let mut rows = statement.query([]).map_err(explain)?;
        while let Some(row) = rows.next().map_err(explain)? {
            let values =
                (0..columns.len()).map(|column| row.get_ref(column).map(|value| json(&connection, value)));
            if !visit(&columns, values.collect::<Result<_, _>>().map_err(explain)?)? {
                break;
            }
        }
        Ok(columns)
    }
}

/// `reads_events` is set once a statement that reads that table has been prepared.
fn connect(timeline: &Path, derived: &str, reads_events: Arc<AtomicBool>) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_with_flags(timeline, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let pure =
        FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    connection.create_scalar_function("ulid", 1, pure, |call| {
        Ok(call.get::<Option<_>>(0)?.map(|id| CycleId::from(TraceId(id)).to_string()))
    })?;
    connection.create_scalar_function("rfc3339", 1, pure, |call| {
        Ok(call.get::<Option<_>>(0)?.map(|at| Time::from_micros(at).to_string()))
    })?;
    connection.execute("ATTACH ? AS derived", [derived])?;
    connection.execute_batch(VIEWS)?;
    connection.pragma_update(None, "query_only", true)?;
    // A read-only connection could still attach or vacuum into another file.
    connection.authorizer(Some(move |context: AuthContext<'_>| match context.action {
        AuthAction::Read { table_name, .. } if table_name.eq_ignore_ascii_case("events") => {
            reads_events.store(true, Ordering::Relaxed);
            Authorization::Allow
        }
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => Authorization::Allow,
        AuthAction::Pragma { pragma_name, .. } if ["table_info", "table_list"].contains(&pragma_name) => {
            Authorization::Allow
        }
        // Table-valued functions such as `json_each` ask for this when first used.
        AuthAction::Update { table_name: "sqlite_master", .. } => Authorization::Ignore,
        _ => Authorization::Deny,
    }))?;
    Ok(connection)
}

/// A blob is shown as the JSON that it encodes, or else in hex, as ids are.
fn json(connection: &Connection, value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => {
            let decoded = connection.prepare_cached("SELECT json(?1) WHERE json_valid(?1, 8)");
            let decoded =
                decoded.and_then(|mut statement| statement.query_row([bytes], |row| row.get::<_, String>(0)));
            let object =
                decoded.ok().and_then(|text| serde_json::from_str(&text).ok()).filter(Value::is_object);
            object.unwrap_or_else(|| {
                bytes
                    .iter()
                    .fold(String::new(), |mut hex, byte| {
                        write!(hex, "{byte:02x}").ok();
                        hex
                    })
                    .into()
            })
        }
    }
}

fn read_only() -> Error {
    Error::new("`spine sql` is read-only, and that statement is not a query")
        .hint("Use SELECT. Events are never changed.")
}

fn explain(cause: rusqlite::Error) -> Error {
    match cause {
        cause if cause.sqlite_error_code() == Some(rusqlite::ErrorCode::AuthorizationForStatementDenied) => {
            read_only()
        }
        rusqlite::Error::SqlInputError { msg, .. } => {
            Error::new(format!("the query is not valid: {msg}")).hint(HINT)
        }
        cause => Error::new(format!("the query failed: {cause}")).hint(HINT),
    }
}
