//! The timeline in PostgreSQL, for many machines.

mod address;
mod grants;
mod link;
mod lock;
mod pooler;
mod role;
mod select;
mod table;
mod tls;
mod upgrade;

use std::{collections::HashSet, error::Error as StdError, ops::RangeInclusive, sync::Arc, time::Duration};

pub use address::password;
use link::{Link, REPLY_TIME, Refusal, SCAN_TIME, Value, time_to_send};
pub use lock::AdvisoryLock;
pub use role::Role;
use select::{Select, bytes};
use spine_core::{CycleId, Error, Event, EventId, Result, Seq, TraceId, receipt::ToolCounts};
use tokio_postgres::{
    error::SqlState,
    types::{IsNull, ToSql, Type, private::BytesMut, to_sql_checked},
};

use crate::{
    Access, FORMAT_VERSION, Prepared, Query,
    blob_store::{self, BlobStore},
    store::{Store, already_gone},
};

const APPEND: &str = "spine.append($1, $2, $3, $4, $5, $6, $7, $8)";

#[derive(Clone)]
pub struct Postgres {
    link: Arc<Link>,
    /// Tells this timeline from any other, whatever its address.
    pub identity: String,
    /// A bucket or folder. `None` if blobs are in the database.
    pub blobs: Option<String>,
    /// Set if the URL is a worker's.
    pub role: Option<Role>,
}

impl Postgres {
    /// Creates the schema in a database that has none.
    pub(crate) fn open(url: &str) -> Result<Self> {
        let link = Arc::new(Link::to(address::Address::parse(url)?)?);
        let sql = "SELECT format, replace(identity::text, '-', ''), blobs, role::text, host, labels
                   FROM spine.settings LEFT JOIN spine.workers ON role = session_user";
        let read = || {
            link.rows(sql, &[], REPLY_TIME, |row| {
                let (identity, blobs) = (row.try_get(1)?, row.try_get(2)?);
                let store = Self { link: Arc::clone(&link), identity, blobs, role: Role::read(row, 3).ok() };
                Ok((row.try_get::<_, i32>(0)?, store))
            })
        };
        let found = match read() {
            Err(Refusal(Some(SqlState::UNDEFINED_TABLE), _)) => {
                let schema = concat!(
                    "SELECT pg_advisory_xact_lock(x'7370696e65'::bigint);",
                    include_str!("schema.sql")
                );
                match link.script(&(schema.to_owned() + &upgrade::script())) {
                    // Another process was first, or the schema is a stranger's.
                    Ok(()) | Err(Refusal(Some(SqlState::DUPLICATE_SCHEMA), _)) => read(),
                    Err(Refusal(Some(SqlState::INSUFFICIENT_PRIVILEGE), error)) => {
                        return Err(
                            Error::new(error.message).hint("The first URL to be used must be its owner's.")
                        );
                    }
                    Err(refusal) => Err(refusal),
                }
            }
            found => found,
        };
        let found = match found {
            Err(Refusal(Some(SqlState::UNDEFINED_TABLE | SqlState::UNDEFINED_COLUMN), _)) => None,
            found => found?.pop(),
        };
        let shown = &link.address.shown;
        match found {
            Some((format, store)) if format.cast_unsigned() == FORMAT_VERSION => Ok(store),
            Some((format, _)) => Err(Error::new(format!(
                "{shown} was written by a newer Spine: it has format {format}, and this version reads format {FORMAT_VERSION}"
            ))
            .hint("Upgrade Spine. The database was left as it is.")),
            None => Err(Error::new(format!("{shown} has a schema named `spine` that is not a Spine timeline"))
                .hint("Use another database. This one was left as it is.")),
        }
    }

    /// Whether it lacks something that this version's workers need.
    pub fn needs_upgrade(&self) -> Result<bool> {
        upgrade::is_needed(&self.link)
    }

    /// Adds that. False if there was nothing to add.
    pub fn upgrade(&self) -> Result<bool> {
        upgrade::apply(&self.link)
    }

    pub fn shown(&self) -> &str {
        &self.link.address.shown
    }

    pub(crate) fn blob_store(&self, access: &Access) -> Result<Arc<dyn BlobStore>> {
        match &self.blobs {
            Some(place) => blob_store::open(place, "", access),
            None => Ok(Arc::new(table::Table(Arc::clone(&self.link)))),
        }
    }

    /// Only before the first event, or blobs would be left behind.
    pub fn keep_blobs_at(&self, place: &str, access: &Access) -> Result<()> {
        let blobs = blob_store::open(place, "", access)?;
        if !place.contains("://") && !place.starts_with('/') {
            return Err(Error::new("a relative path would be another folder on each machine")
                .hint("Give the whole path."));
        }
        let begun = Error::new("this timeline already has events, and keeps its blobs elsewhere")
            .hint("Set up an empty database with --blobs, and `spine db copy` to it.");
        if self.blobs.as_deref() != Some(place) && self.head()? > Seq(0) {
            return Err(begun);
        }
        let owner = blobs.get(blob_store::OWNER)?;
        if owner.map_or_else(
            || blobs.list().map(|items| !items.is_empty()),
            |owner| Ok(owner != self.identity.as_bytes()),
        )? {
            return Err(Error::new(format!(
                "{} is in use, and a prune would remove what else is there",
                blobs.name("")
            ))
            .hint("Give each timeline an empty prefix or folder of its own."));
        }
        blobs.put(blob_store::OWNER, self.identity.clone().into_bytes())?;
        let sql =
            "UPDATE spine.settings SET blobs = $1 WHERE blobs = $1 OR NOT EXISTS (SELECT FROM spine.events)
                   RETURNING true";
        self.link.rows(sql, &[(&place, Type::TEXT)], REPLY_TIME, |_| Ok(()))?.pop().ok_or(begun)
    }

    /// The server's plan for a query.
    pub fn plan(&self, query: &Query) -> Result<String> {
        let select = Select::of(query);
        let lines = self.link.rows(&format!("EXPLAIN {}", select.sql), &values(&select), REPLY_TIME, |row| {
            row.try_get::<_, String>(0)
        });
        Ok(lines?.join("\n"))
    }

    /// Runs `sql`, which has [`APPEND`] in it, with `more` as its ninth value.
    fn write(
        &self,
        sql: &str,
        facts: &[Prepared],
        more: Option<Value<'_>>,
    ) -> Result<Vec<Option<Seq>>, Refusal> {
        fn column<'a, T>(facts: &[(usize, &'a Prepared)], of: impl Fn(&'a Prepared) -> T) -> Vec<T> {
            facts.iter().map(|(_, fact)| of(fact)).collect()
        }
        let mut seen = HashSet::with_capacity(facts.len());
        let first: Vec<_> = facts.iter().enumerate().filter(|(_, new)| seen.insert(new.fact.id)).collect();
        let columns: [Value<'_>; 8] = [
            (&column(&first, |new| &new.fact.id.0[..]), Type::BYTEA_ARRAY),
            (&column(&first, |new| new.fact.at.micros()), Type::INT8_ARRAY),
            (&column(&first, Prepared::kind), Type::TEXT_ARRAY),
            (&column(&first, |new| new.fact.trace_id.as_ref().map(|id| &id.0[..])), Type::BYTEA_ARRAY),
            (&column(&first, |new| new.fact.span_id.as_ref().map(|id| &id.0[..])), Type::BYTEA_ARRAY),
            (&column(&first, |new| new.fact.parent_id.as_ref().map(|id| &id.0[..])), Type::BYTEA_ARRAY),
            (&column(&first, |new| Json(&new.text)), Type::JSONB_ARRAY),
            (&column(&first, |new| new.seq.map(|seq| seq.0)), Type::INT8_ARRAY),
        ];
        let mut seqs = vec![None; facts.len()];
        let patience = time_to_send(facts.iter().map(Prepared::bytes).sum());
        self.link.each(sql, &Vec::from_iter(columns.into_iter().chain(more)), patience, |row| {
            let place = usize::try_from(row.try_get::<_, i64>(0)? - 1).ok();
            if let Some((place, _)) = place.and_then(|place| first.get(place)) {
                seqs[*place] = Some(Seq(row.try_get(1)?));
            }
            Ok(())
        })?;
        Ok(seqs)
    }
}

fn values(select: &Select) -> Vec<Value<'_>> {
    select.values.iter().map(|(value, of)| (&**value, of.clone())).collect()
}

fn cycle(row: &tokio_postgres::Row) -> Result<CycleId, tokio_postgres::Error> {
    Ok(TraceId(bytes(row, 0)?.unwrap_or_default()).into())
}

/// Encoded JSON as `jsonb`, which the server then parses before the writer takes its turn.
#[derive(Debug)]
struct Json<'a>(&'a [u8]);

impl ToSql for Json<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn StdError + Sync + Send>> {
        // The version of the wire format.
        out.extend_from_slice(&[1]);
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(of: &Type) -> bool {
        *of == Type::JSONB
    }

    to_sql_checked!();
}

impl Store for Postgres {
    fn append(&self, facts: &[Prepared]) -> Result<Vec<Option<Seq>>> {
        Ok(self.write(&format!("SELECT * FROM {APPEND}"), facts, None)?)
    }

    fn replace(&self, seqs: &[Seq], instead: &[Prepared]) -> Result<()> {
        let seqs: Vec<i64> = seqs.iter().map(|seq| seq.0).collect();
        // The deletion comes first, so that other writers do not wait for it.
        let sql =
            format!("SELECT 0::bigint, 0::bigint FROM spine.remove($9) UNION ALL SELECT * FROM {APPEND}");
        match self.write(&sql, instead, Some((&seqs, Type::INT8_ARRAY))) {
            Err(Refusal(Some(SqlState::NO_DATA_FOUND), _)) => Err(already_gone()),
            done => Ok(done.map(drop)?),
        }
    }

    fn read(&self, query: &Query) -> Result<Vec<Event>> {
        let select = Select::of(query);
        let scans = query.kind_prefix.is_some() && query.trace.is_none();
        Ok(self.link.rows(
            &select.sql,
            &values(&select),
            if scans { SCAN_TIME } else { REPLY_TIME },
            select::event,
        )?)
    }

    fn holds(&self, ids: &[EventId]) -> Result<HashSet<EventId>> {
        let ids: Vec<&[u8]> = ids.iter().map(|id| &id.0[..]).collect();
        let sql = "SELECT id FROM spine.events WHERE id = ANY ($1)";
        let found = self.link.rows(sql, &[(&ids, Type::BYTEA_ARRAY)], REPLY_TIME, |row| bytes(row, 0))?;
        Ok(found.into_iter().flatten().map(EventId).collect())
    }

    fn head(&self) -> Result<Seq> {
        let sql = "SELECT seq FROM spine.events ORDER BY seq DESC LIMIT 1";
        Ok(self.link.rows(sql, &[], REPLY_TIME, |row| row.try_get(0).map(Seq))?.pop().unwrap_or_default())
    }

    fn cycles(&self, limit: Option<usize>) -> Result<Vec<CycleId>> {
        let sql =
            "SELECT trace_id FROM spine.events WHERE kind || '' = 'cycle.queued' ORDER BY at DESC LIMIT $1";
        let limit = limit.and_then(|limit| i64::try_from(limit).ok());
        Ok(self.link.rows(sql, &[(&limit, Type::INT8)], REPLY_TIME, cycle)?)
    }

    fn sent(&self, seqs: RangeInclusive<Seq>) -> Result<Vec<(CycleId, String)>> {
        let sql = "SELECT trace_id, data ->> 'on' FROM spine.events queued
                   WHERE kind = 'cycle.queued' AND seq + 0 BETWEEN $1 AND $2 AND data ->> 'on' IS NOT NULL
                   AND (SELECT true FROM spine.events WHERE trace_id = queued.trace_id AND kind = 'cycle.finished') IS NULL
                   ORDER BY seq + 0";
        let (first, last) = (seqs.start().0, seqs.end().0);
        let patience = if last - first > 100_000 { SCAN_TIME } else { REPLY_TIME };
        let values: [Value<'_>; 2] = [(&first, Type::INT8), (&last, Type::INT8)];
        Ok(self.link.rows(sql, &values, patience, |row| Ok((cycle(row)?, row.try_get(1)?)))?)
    }

    fn tool_counts(&self, trace: TraceId) -> Result<ToolCounts> {
        let sql = "SELECT count(*) FILTER (WHERE kind = 'tool.started'),
                   count(*) FILTER (WHERE kind = 'tool.completed' AND data ->> 'status' = 'failed'),
                   count(*) FILTER (WHERE kind = 'tool.completed' AND data ->> 'status' = 'denied')
                   FROM spine.events WHERE trace_id = $1 AND kind IN ('tool.started', 'tool.completed')";
        let counts = self.link.rows(sql, &[(&&trace.0[..], Type::BYTEA)], REPLY_TIME, |row| {
            let count = |column: usize| row.try_get(column).map(i64::unsigned_abs);
            Ok(ToolCounts { calls: count(0)?, failed: count(1)?, denied: count(2)? })
        });
        Ok(counts?.pop().unwrap_or_default())
    }

    fn wait(&self, after: Seq, timeout: Duration) -> Result<()> {
        // Every commit wakes every listener, so those who only look do not listen.
        if timeout.is_zero() { Ok(()) } else { self.link.await_commit(timeout, || Ok(self.head()? > after)) }
    }
}
