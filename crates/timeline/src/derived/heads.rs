//! Listing cycles by state, label, time and spend.

use std::ops::Range;

use rusqlite::{params_from_iter, types::Value};
use spine_core::{CycleId, Reason, Status, Time, TraceId};

use super::{Derived, Fault, QUARTER_HOUR};
use crate::sqlite::sql_limit;

/// The books do not tell queued, running and waiting apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Unfinished,
    Ended(Status),
}

/// Every condition that is set must hold.
#[derive(Clone, Debug, Default)]
pub struct CycleFilter {
    pub stage: Option<Stage>,
    /// Spine ran it, so it is no imported session.
    pub dispatched: bool,
    pub agent: Option<String>,
    pub host: Option<String>,
    pub project: Option<String>,
    pub requester: Option<String>,
    /// It spent on this model, within `during` if that is set.
    pub model: Option<String>,
    /// It was dispatched then, or spent then.
    pub during: Option<Range<Time>>,
    pub finished_since: Option<Time>,
    /// Nobody has retried or continued it.
    pub not_followed: bool,
    /// It retries or continues this one.
    pub follows: Option<CycleId>,
    pub among: Option<Vec<CycleId>>,
    pub except: Vec<CycleId>,
    /// It comes after this one in the list.
    pub below: Option<CycleId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub id: CycleId,
    pub at: Time,
    pub stage: Stage,
    pub reason: Option<Reason>,
    pub finished_at: Option<Time>,
}

fn select(filter: &CycleFilter) -> (String, Vec<Value>) {
    let (mut sql, mut values) = (String::new(), Vec::new());
    let mut require = |condition: &str, given: &[Value]| {
        sql += &format!(" AND {condition}");
        values.extend_from_slice(given);
    };
    let (text, blob) =
        (|text: &str| Value::from(text.to_owned()), |id: CycleId| Value::from(id.trace().0.to_vec()));
    match filter.stage {
        None => {}
        Some(Stage::Unfinished) => require("session IS NULL AND status IS NULL", &[]),
        Some(Stage::Ended(Status::Imported)) => require("session IS NOT NULL", &[]),
        Some(Stage::Ended(status)) => require("status = ?", &[text(status.as_str())]),
    }
    let labels = [
        ("agent", &filter.agent),
        ("host", &filter.host),
        ("project", &filter.project),
        ("requester", &filter.requester),
    ];
    for (column, value) in labels {
        value.iter().for_each(|value| require(&format!("{column} = ?"), &[text(value)]));
    }
    // Sums are kept by the quarter of an hour, which is the grain of every day.
    let times = |during: &Range<Time>| {
        let (start, end) = (during.start.micros(), during.end.micros());
        [start.saturating_sub(start.rem_euclid(QUARTER_HOUR)), end, start, end].map(Value::from)
    };
    let spent = "SELECT cycle FROM spend WHERE at >= ? AND at < ?";
    match (&filter.model, filter.during.as_ref().map(times)) {
        (None, None) => {}
        (Some(model), None) => {
            require("EXISTS (SELECT 1 FROM spend WHERE cycle = id AND model = ?)", &[text(model)])
        }
        (Some(model), Some([start, end, ..])) => {
            require(&format!("id IN ({spent} AND model = ?)"), &[start, end, text(model)])
        }
        (None, Some(times)) => {
            require(&format!("id IN ({spent} UNION SELECT id FROM heads WHERE at >= ? AND at < ?)"), &times)
        }
    }
    filter.finished_since.iter().for_each(|since| require("finished_at >= ?", &[since.micros().into()]));
    if filter.dispatched {
        require("session IS NULL", &[]);
    }
    if filter.not_followed {
        require("NOT EXISTS (SELECT 1 FROM heads later WHERE later.follows = listed.id)", &[]);
    }
    filter.follows.iter().for_each(|earlier| require("follows = ?", &[blob(*earlier)]));
    let except = Some(&filter.except).filter(|ids| !ids.is_empty());
    for (operator, ids) in [("IN", filter.among.as_ref()), ("NOT IN", except)] {
        let Some(ids) = ids else { continue };
        let traces: Vec<TraceId> = ids.iter().map(|id| id.trace()).collect();
        let condition = format!("id {operator} (SELECT unhex(value) FROM json_each(?))");
        require(&condition, &[serde_json::json!(traces).to_string().into()]);
    }
    filter
        .below
        .iter()
        .for_each(|id| require("(at, id) < (SELECT at, id FROM heads WHERE id = ?)", &[blob(*id)]));
    // With a plus, the planner does not walk every cycle in order to save sorting a few.
    let few = filter.finished_since.is_some() || filter.stage == Some(Stage::Unfinished);
    let order = if few { "+at" } else { "at" };
    let columns = "id, at, iif(session IS NULL, status, 'imported'), finished_at, reason";
    (format!("SELECT {columns} FROM listed WHERE TRUE{sql} ORDER BY {order} DESC, id DESC LIMIT ?"), values)
}

impl Derived<'_> {
    pub fn heads(&self, filter: &CycleFilter, limit: Option<usize>) -> Result<Vec<Head>, Fault> {
        let (sql, mut values) = select(filter);
        values.push(sql_limit(limit).into());
        self.rows(&sql, params_from_iter(values), |row| {
            let status = row.get_ref(2)?.as_str_or_null()?.and_then(|status| status.parse().ok());
            Ok(Head {
                id: TraceId(row.get(0)?).into(),
                at: Time::from_micros(row.get(1)?),
                stage: status.map_or(Stage::Unfinished, Stage::Ended),
                reason: row.get_ref(4)?.as_str_or_null()?.and_then(|reason| reason.parse().ok()),
                finished_at: row.get::<_, Option<_>>(3)?.map(Time::from_micros),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_lists_use_their_indexes() {
        let connection = super::super::connect(":memory:".as_ref()).unwrap();
        let (any, failed) = (CycleFilter::default, Some(Stage::Ended(Status::Failed)));
        let cases = [
            (any(), "heads_at"),
            (CycleFilter { host: Some("a".into()), dispatched: true, ..any() }, "heads_host"),
            (CycleFilter { stage: Some(Stage::Unfinished), ..any() }, "heads_unfinished"),
            (
                CycleFilter {
                    stage: failed,
                    finished_since: Some(Time::from_micros(0)),
                    not_followed: true,
                    ..any()
                },
                "heads_finished",
            ),
            (CycleFilter { follows: Some(TraceId([1; 16]).into()), ..any() }, "heads_follows"),
        ];
        for (filter, index) in cases {
            let (sql, mut values) = select(&filter);
            values.push(1.into());
            let plan: String = connection
                .query_row(&format!("EXPLAIN QUERY PLAN {sql}"), params_from_iter(values), |row| row.get(3))
                .unwrap();
            assert!(plan.contains(index), "{plan}");
        }
    }
}
