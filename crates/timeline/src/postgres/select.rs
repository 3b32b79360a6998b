//! A query as SQL. Each shape spells `seq` as the index that it needs does.

use spine_core::{Data, Event, EventId, Fact, Seq, SpanId, Time, TraceId};
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use crate::Query;

const COLUMNS: &str = "seq, id, at, kind, trace_id, span_id, parent_id, data::text";

#[derive(Default)]
pub struct Select {
    pub sql: String,
    pub values: Vec<(Box<dyn ToSql + Sync>, Type)>,
}

impl Select {
    pub fn of(query: &Query) -> Self {
        let mut select = Self::default();
        let mut bind = |value: Box<dyn ToSql + Sync>, of: Type| {
            select.values.push((value, of));
            format!("${}", select.values.len())
        };
        let by_key = query.seqs.is_some() || query.id.is_some();
        let by_kind = !by_key && query.trace.is_none() && !query.kinds.is_empty();
        let seq = match query.trace {
            _ if by_key => "seq * 1",
            Some(_) => "seq - 0",
            None if by_kind => "seq + 0",
            None => "seq",
        };
        let mut tests = vec![format!("{seq} > {}", query.after.0)];
        tests.extend(query.until.map(|until| format!("{seq} <= {}", until.0)));
        if let Some(seqs) = &query.seqs {
            let seqs: Vec<i64> = seqs.iter().map(|seq| seq.0).collect();
            tests.push(format!("seq = ANY ({})", bind(Box::new(seqs), Type::INT8_ARRAY)));
        }
        for (column, id) in [("id", query.id.map(|id| id.0)), ("trace_id", query.trace.map(|id| id.0))] {
            tests.extend(id.map(|id| format!("{column} = {}", bind(Box::new(id.to_vec()), Type::BYTEA))));
        }
        if let Some(prefix) = &query.kind_prefix {
            // No kind has a NUL, and no text can.
            tests.push(format!(
                "starts_with(kind, {})",
                bind(Box::new(prefix.replace('\0', "␀")), Type::TEXT)
            ));
        }
        let mut kinds = query.kinds.clone();
        kinds.sort_unstable();
        kinds.dedup();
        let direction = if query.newest_first { "DESC" } else { "ASC" };
        let limit =
            query.limit.map(|limit| format!(" LIMIT {}", limit.min(i64::MAX as usize))).unwrap_or_default();
        tests.extend(query.past_condition());
        let time = if query.by_time { format!("at {direction}, ") } else { String::new() };
        let scan = |tests: &[String]| {
            format!("FROM spine.events WHERE {} ORDER BY {time}{seq} {direction}{limit}", tests.join(" AND "))
        };
        select.sql = match kinds[..] {
            [] => format!("SELECT {COLUMNS} {}", scan(&tests)),
            [kind] => {
                tests.push(format!("kind = {}", bind(Box::new(kind), Type::TEXT)));
                format!("SELECT {COLUMNS} {}", scan(&tests))
            }
            // An index gives one kind in order, and not several.
            _ => {
                tests.push("kind = wanted".to_owned());
                format!(
                    "SELECT {COLUMNS} FROM unnest({}) wanted, LATERAL (SELECT * {}) e ORDER BY seq {direction}{limit}",
                    bind(Box::new(kinds), Type::TEXT_ARRAY),
                    scan(&tests)
                )
            }
        };
        select
    }
}

pub fn bytes<const N: usize>(row: &Row, column: usize) -> Result<Option<[u8; N]>, tokio_postgres::Error> {
    Ok(row.try_get::<_, Option<&[u8]>>(column)?.and_then(|bytes| bytes.try_into().ok()))
}

pub fn event(row: &Row) -> Result<Event, tokio_postgres::Error> {
    // What another program inserted may be beyond this reader, and must not stop every follower.
    let text: &str = row.try_get(7)?;
    let data =
        serde_json::from_str(text).unwrap_or_else(|_| Data::from_iter([("unreadable".into(), text.into())]));
    let fact = Fact {
        id: EventId(bytes(row, 1)?.unwrap_or_default()),
        at: Time::from_micros(row.try_get(2)?),
        kind: row.try_get(3)?,
        trace_id: bytes(row, 4)?.map(TraceId),
        span_id: bytes(row, 5)?.map(SpanId),
        parent_id: bytes(row, 6)?.map(SpanId),
        data,
    };
    Ok(Event { seq: Seq(row.try_get(0)?), fact })
}
