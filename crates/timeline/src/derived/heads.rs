//! Listing cycles by state, label, time and spend.

use std::ops::Range;

use rusqlite::{params_from_iter, types::Value};
use spine_core::{CycleId, Reason, Status, Time, TraceId};

use super::{Derived, Fault, QUARTER_HOUR};
use crate::sqlite::sql_limit;

/// With fewer matching rows of `spend` than this, the query starts from them. With more, it walks the cycles and
/// tests each, since a page then fills soon.
const FEW_SUMS: i64 = 3000;
/// No cycle spends this long before it was dispatched, whatever its machines' clocks say.
const CLOCK_SLACK: i64 = 96 * QUARTER_HOUR;

/// The ledger index does not tell queued, running and waiting apart.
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

impl CycleFilter {
    /// What it asks of a cycle's sums, which are kept by the quarter of an hour, the grain of every day.
    fn spending(&self) -> Option<(&'static str, Vec<Value>)> {
        let (start, end) = self
            .during
            .as_ref()
            .map_or((i64::MIN, i64::MAX), |during| (during.start.micros(), during.end.micros()));
        let times = vec![start.saturating_sub(start.rem_euclid(QUARTER_HOUR)).into(), end.into()];
        match &self.model {
            Some(model) => Some((
                "spend.at >= ? AND spend.at < ? AND model = ?",
                [times, vec![model.clone().into()]].concat(),
            )),
            None => self.during.as_ref().map(|_| ("spend.at >= ? AND spend.at < ?", times)),
        }
    }
}

/// `many` says that at least [`FEW_SUMS`] sums match.
fn select(filter: &CycleFilter, many: bool) -> (String, Vec<Value>) {
    let (mut sql, mut values) = (String::new(), Vec::new());
    let mut require = |condition: &str, given: &[Value]| {
        sql += &format!(" AND {condition}");
        values.extend_from_slice(given);
    };
    let (text, blob) =
        (|text: &str| Value::from(text.to_owned()), |id: CycleId| Value::from(id.trace().0.to_vec()));
    let spending = filter.spending();
    let few = filter.finished_since.is_some()
        || filter.stage == Some(Stage::Unfinished)
        || filter.among.is_some()
        || filter.follows.is_some()
        || (spending.is_some() && !many);
    // A plus keeps the planner off a column's index, which it would walk in order to save sorting a few.
    let plus = if few { "+" } else { "" };
    let labels = [
        ("agent", &filter.agent),
        ("host", &filter.host),
        ("project", &filter.project),
        ("requester", &filter.requester),
    ];
    match filter.stage {
        None => {}
        Some(Stage::Unfinished) => require("session IS NULL AND status IS NULL", &[]),
        Some(Stage::Ended(Status::Imported)) => require(&format!("{plus}session IS NOT NULL"), &[]),
        // A label is likely to be rarer than these.
        Some(Stage::Ended(status @ (Status::Completed | Status::Failed)))
            if labels.iter().any(|(_, value)| value.is_some()) =>
        {
            require("+status = ?", &[text(status.as_str())])
        }
        Some(Stage::Ended(status)) => require(&format!("{plus}status = ?"), &[text(status.as_str())]),
    }
    for (column, value) in labels {
        if let Some(value) = value {
            require(&format!("{plus}{column} = ?"), &[text(value)]);
        }
    }
    if let Some((spent, given)) = spending {
        let began = if filter.model.is_none() { filter.during.as_ref() } else { None };
        let [start, end] =
            began.map_or([0, 0], |during| [during.start.micros(), during.end.micros()]).map(Value::from);
        let both = [&given[..], &[start, end]].concat();
        if many {
            let sums = format!("SELECT 1 FROM spend INDEXED BY spend_cycle WHERE cycle = id AND {spent}");
            require(&format!("(EXISTS ({sums}) OR (at >= ? AND at < ?))"), &both);
            match began {
                _ if few => {}
                Some(during) => require("at < ?", &[during.end.micros().saturating_add(CLOCK_SLACK).into()]),
                None => require(
                    &format!("at < (SELECT max(at) + {CLOCK_SLACK} FROM spend WHERE {spent})"),
                    &given,
                ),
            }
        } else {
            require(
                &format!(
                    "id IN (SELECT cycle FROM spend WHERE {spent} UNION SELECT id FROM heads WHERE at >= ? AND at < ?)"
                ),
                &both,
            );
        }
    }
    if let Some(since) = filter.finished_since {
        require("finished_at >= ?", &[since.micros().into()]);
    }
    if filter.dispatched {
        require("session IS NULL", &[]);
    }
    if filter.not_followed {
        require("NOT EXISTS (SELECT 1 FROM heads later WHERE later.follows = listed.id)", &[]);
    }
    if let Some(earlier) = filter.follows {
        require("follows = ?", &[blob(earlier)]);
    }
    let except = Some(&filter.except).filter(|ids| !ids.is_empty());
    for (operator, ids) in [("IN", filter.among.as_ref()), ("NOT IN", except)] {
        let Some(ids) = ids else { continue };
        let traces: Vec<TraceId> = ids.iter().map(|id| id.trace()).collect();
        let condition = format!("id {operator} (SELECT unhex(value) FROM json_each(?))");
        require(&condition, &[serde_json::json!(traces).to_string().into()]);
    }
    if let Some(id) = filter.below {
        require(&format!("({plus}at, id) < (SELECT at, id FROM heads WHERE id = ?)"), &[blob(id)]);
    }
    let columns = "id, at, iif(session IS NULL, status, 'imported'), finished_at, reason";
    (format!("SELECT {columns} FROM listed WHERE TRUE{sql} ORDER BY {plus}at DESC, id DESC LIMIT ?"), values)
}

impl Derived<'_> {
    pub fn heads(&self, filter: &CycleFilter, limit: Option<usize>) -> Result<Vec<Head>, Fault> {
        let many = match filter.spending() {
            Some((spent, given)) => {
                let sql = format!("SELECT 1 FROM spend WHERE {spent} LIMIT 1 OFFSET {FEW_SUMS}");
                !self.rows(&sql, params_from_iter(given), |_| Ok(()))?.is_empty()
            }
            None => false,
        };
        self.heads_by(select(filter, many), limit)
    }

    fn heads_by(
        &self,
        (sql, mut values): (String, Vec<Value>),
        limit: Option<usize>,
    ) -> Result<Vec<Head>, Fault> {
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
    use proptest::{option::of, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{
        Timeline,
        derived::{CallRow, CycleRow, Figures, Labels, Recounts},
    };

    /// Each cycle is dispatched in the hour of its number. Odd ones spend later, or by a slow clock earlier.
    #[test]
    fn both_ways_of_asking_about_spend_find_what_a_scan_finds() {
        let folder = tempfile::tempdir().unwrap();
        let timeline = Timeline::open(folder.path(), Default::default()).unwrap();
        let (hour, id) = (
            |hour: i64| Time::from_micros(4 * QUARTER_HOUR * hour),
            |number: i64| CycleId::from(TraceId([number as u8; 16])),
        );
        let spent_at = |number: i64| if number % 4 == 1 { number + 30 } else { number - 5 };
        let model_of = |number: i64| if number < 50 { "old" } else { "new" };
        for number in 0..200 {
            let labels =
                Labels { cycle: Some(id(number)), model: Some(model_of(number)), ..Labels::default() };
            let call = CallRow {
                seq: spine_core::Seq(number),
                at: hour(spent_at(number)),
                labels,
                figures: Figures::of([1; Figures::COUNT]),
                session: None,
                provider: None,
                tier: None,
                sources: "",
            };
            timeline
                .derived(|books| {
                    books.describe_cycle(&CycleRow::bare(id(number), hour(number)))?;
                    let mut recounts = Recounts::default();
                    if number % 2 == 1 {
                        books.add_call(&call, &mut recounts)?;
                    }
                    books.update_sums(recounts)
                })
                .unwrap();
        }
        let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() };
        proptest!(config, |(model in of("old|new|none"), hours in of((0..250i64, 0..100i64)), many: bool)| {
            let within = |at: i64| hours.is_none_or(|(start, length)| (start..start + length).contains(&at));
            let wanted = |number: &i64| {
                let spent = number % 2 == 1 && within(spent_at(*number));
                model.as_ref().map_or(spent || within(*number), |model| spent && model == model_of(*number))
            };
            let during = hours.map(|(start, length)| hour(start)..hour(start + length));
            let filter = CycleFilter { model: model.clone(), during, ..CycleFilter::default() };
            let found = timeline.derived(|books| books.heads_by(select(&filter, many), None)).unwrap();
            prop_assert_eq!(Vec::from_iter(found.iter().map(|head| head.id)), Vec::from_iter((0..200).rev().filter(wanted).map(id)));
        });
    }

    #[test]
    fn the_usual_lists_use_their_indexes() {
        let connection = super::super::connect(":memory:".as_ref()).unwrap();
        let (any, name, id) = (CycleFilter::default, || Some("a".to_owned()), TraceId([1; 16]).into());
        let (ended, at) = (|status| Some(Stage::Ended(status)), Time::from_micros(0));
        let check = |filter: CycleFilter, index: &str| {
            let (sql, mut values) = select(&filter, true);
            values.push(1.into());
            let plan: String = connection
                .query_row(&format!("EXPLAIN QUERY PLAN {sql}"), params_from_iter(values), |row| row.get(3))
                .unwrap();
            assert!(plan.contains(index), "{plan} for {filter:?}");
        };
        let wide = [
            (any(), "heads_at"),
            (CycleFilter { during: Some(at..at), ..any() }, "heads_at"),
            (CycleFilter { model: name(), below: Some(id), ..any() }, "heads_at"),
            (CycleFilter { stage: ended(Status::Failed), ..any() }, "heads_status"),
            (CycleFilter { stage: ended(Status::Imported), ..any() }, "heads_imported"),
            (CycleFilter { stage: ended(Status::Completed), agent: name(), ..any() }, "heads_agent"),
            (CycleFilter { host: name(), dispatched: true, ..any() }, "heads_host"),
            (CycleFilter { project: name(), ..any() }, "heads_project"),
            (CycleFilter { requester: name(), ..any() }, "heads_requester"),
        ];
        for (filter, index) in wide {
            check(filter.clone(), index);
            // Whatever else is asked, these few are found first.
            check(CycleFilter { stage: Some(Stage::Unfinished), ..filter.clone() }, "heads_unfinished");
            let stage = ended(Status::Failed);
            check(
                CycleFilter { stage, finished_since: Some(at), not_followed: true, ..filter.clone() },
                "heads_finished",
            );
            check(CycleFilter { follows: Some(id), ..filter.clone() }, "heads_follows");
            check(CycleFilter { among: Some(vec![id]), ..filter }, "PRIMARY KEY");
        }
    }
}
