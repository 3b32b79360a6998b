//! What was spent: in all, lately, as a rate, and in groups.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{
    Estimate, Result, Spend, Usd,
    text::{counted, listed, one_line},
};
use spine_timeline::{
    Timeline,
    derived::{Figures, SpendRow},
};

use crate::{
    Ledger, Selection, Standing, UnreadUsage,
    period::{EARLIEST, LATEST, date_of, midnight, zone_name},
    rate::DAY,
};
pub use crate::{
    question::{Grouping, Question},
    rate::Rate,
};

/// Stands for the model of a call that names none.
const NO_MODEL: &str = "unknown";
/// A hint has tables for no more models than this.
const MAX_TABLES: usize = 5;

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Cost")]
pub struct Answer {
    /// In order of time, and dearest first within one time.
    pub rows: Vec<Row>,
    pub total: Spend,
    pub rate: Rate,
    /// These three end today, whatever the question's range.
    pub today: Spend,
    pub last_7_days: Spend,
    pub last_30_days: Spend,
    /// Below zero where more was paid for writing to the cache than was saved by reading it.
    pub cache_saved_usd: f64,
    pub failed: Failed,
    pub unpriced_models: BTreeSet<String>,
    /// What `estimated_usd` rests on.
    pub estimates: BTreeSet<Estimate>,
    /// The unpriced models that have no estimate either.
    #[serde(skip)]
    unknown_models: BTreeSet<String>,
    /// By agent, the unpriced calls whose usage its logs do not give.
    pub unread_usage: UnreadUsage,
    pub budgets: Vec<Standing>,
    #[serde(skip)]
    pub days: BTreeMap<Date, Spend>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Row {
    #[serde(serialize_with = "as_map")]
    #[schemars(with = "BTreeMap<String, Option<String>>")]
    pub key: Vec<(Grouping, Option<String>)>,
    #[serde(flatten)]
    pub spend: Spend,
}

fn as_map<S: serde::Serializer>(
    key: &[(Grouping, Option<String>)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(key.iter().map(|(grouping, value)| (grouping, value)))
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Failed {
    pub cycles: usize,
    #[serde(flatten)]
    pub spend: Spend,
}

impl Answer {
    /// `saved $1.20; 80% of input was read from the cache`.
    pub fn caching(&self) -> Option<String> {
        let saved = Usd::from_dollars(self.cache_saved_usd.abs()).filter(|saved| *saved > Usd::ZERO)?;
        let (verb, tokens) =
            (if self.cache_saved_usd > 0.0 { "saved" } else { "cost an extra" }, self.total.usage.tokens);
        let share = 100.0 * tokens.cache_read as f64 / tokens.prompt() as f64;
        Some(format!("{verb} {saved}; {share:.0}% of input was read from the cache"))
    }

    pub fn failures(&self) -> Option<String> {
        if self.failed.cycles == 0 {
            return None;
        }
        let cycles = counted(self.failed.cycles as u64, "failed cycle");
        Some(format!("{} went on {cycles}", self.failed.spend.cost_text()))
    }

    /// `3 calls to` the models that have neither a price nor an estimate.
    pub fn unpriced(&self) -> Option<String> {
        let calls = self.total.unknown_calls().saturating_sub(self.unread_usage.calls());
        if calls == 0 {
            return None;
        }
        let models = one_line(&listed(self.unknown_models.iter().map(String::as_str)), 200);
        Some(format!("{} to {models}", counted(calls, "call")))
    }

    /// `$1.20 for 3 unpriced calls:` and what that rests on.
    pub fn estimated(&self) -> Option<String> {
        if self.total.estimated_calls == 0 {
            return None;
        }
        let bases: Vec<String> = self.estimates.iter().map(ToString::to_string).collect();
        let calls = counted(self.total.estimated_calls, "unpriced call");
        Some(format!("{} for {calls}: {}", self.total.estimated(), one_line(&bases.join(", "), 400)))
    }

    /// The first few unpriced models that a table in the config could price.
    pub fn models_to_price(&self) -> impl Iterator<Item = &str> {
        let lacks_only_a_tier = |model: &str| {
            let is_of_tier = |basis: &str| [Estimate::USUAL_TIER, Estimate::LATER_PRICE].contains(&basis);
            self.estimates.iter().any(|estimate| estimate.model == model && is_of_tier(&estimate.basis))
        };
        let models = self.unpriced_models.iter().map(String::as_str);
        models.filter(move |model| *model != NO_MODEL && !lacks_only_a_tier(model)).take(MAX_TABLES)
    }

    /// Budgets keep the machine's own days. Says so if those are not the question's.
    pub fn budget_days(&self, question: &Question) -> Option<String> {
        let (machine, now) = (TimeZone::system(), question.now);
        let start_of_day = |zone| midnight(date_of(now, zone), zone);
        if self.budgets.is_empty() || start_of_day(&machine) == start_of_day(&question.zone) {
            return None;
        }
        Some(format!(
            "Budgets count days in {}, where today began at {} in {}.",
            zone_name(&machine, now),
            start_of_day(&machine).local(&question.zone, "%H:%M on %b %-d"),
            zone_name(&question.zone, now)
        ))
    }
}

impl Ledger {
    /// A report whose rate is a week's whatever its range, with the question that the rate answers.
    pub fn report_with_usual_rate(
        &self,
        timeline: &Timeline,
        question: &Question,
    ) -> Result<(Answer, Question)> {
        let usual = Question {
            by: Vec::new(),
            since: None,
            // A range that ended long ago goes with the rate of that time.
            until: question.until.filter(|until| question.now.micros().saturating_sub(until.micros()) > DAY),
            zone: question.zone.clone(),
            now: question.now,
        };
        let rate = self.read_index(timeline, |index| Rate::of(index, &usual, &Selection::default()))?;
        Ok((Answer { rate, ..self.report(timeline, question)? }, usual))
    }

    pub fn report(&self, timeline: &Timeline, question: &Question) -> Result<Answer> {
        self.report_on(timeline, question, &Selection::default())
    }

    /// A report on some of the calls. Its budgets still count them all.
    pub fn report_on(
        &self,
        timeline: &Timeline,
        question: &Question,
        selection: &Selection,
    ) -> Result<Answer> {
        let Question { by, zone, .. } = question;
        let label_column = by.iter().position(|by| *by == Grouping::Label);
        self.read_index(timeline, |index| {
            let (mut groups, mut days) = (HashMap::<_, Spend>::new(), BTreeMap::<_, Spend>::new());
            let (mut total, mut failed) = (Figures::default(), Spend::default());
            let (mut failed_cycles, mut unpriced_models) = (BTreeSet::new(), BTreeSet::new());
            let (mut estimates, mut unknown_models) = (BTreeSet::new(), BTreeSet::new());
            let mut unread_usage = UnreadUsage::default();
            let (mut key, mut keyed) = (Vec::from_iter(by.iter().map(|by| (*by, None))), None);
            let mut count = |row: &SpendRow<'_>| {
                let (spend, date) = (row.figures.spend, date_of(row.at, zone));
                let new_day = keyed.replace(date) != Some(date);
                for (by, value) in key.iter_mut().filter(|(by, _)| new_day || !by.is_time()) {
                    by.write_key(row, date, value);
                }
                let mut add = |key: &Vec<_>| match groups.get_mut(key) {
                    Some(sum) => *sum += spend,
                    None => drop(groups.insert(key.clone(), spend)),
                };
                match label_column.map(|column| (column, BTreeSet::from_iter(row.owner.labels()))) {
                    Some((column, labels)) if !labels.is_empty() => {
                        for label in labels {
                            key[column].1 = Some(label);
                            add(&key);
                        }
                    }
                    _ => add(&key),
                }
                *days.entry(date).or_default() += spend;
                total += row.figures;
            };
            let mut flag = |row: &SpendRow<'_>| {
                let spend = row.figures.spend;
                if row.failed {
                    failed += spend;
                    failed_cycles.insert(row.labels.cycle);
                }
                if spend.unpriced_calls > 0 && !unread_usage.add(row) {
                    let model = row.labels.model.unwrap_or(NO_MODEL).to_owned();
                    unpriced_models.insert(model.clone());
                    match row.labels.basis {
                        Some(basis) => estimates.insert(Estimate { model, basis: basis.to_owned() }),
                        None => unknown_models.insert(model),
                    };
                }
            };
            let range = question.since.unwrap_or(EARLIEST)..question.until.unwrap_or(LATEST);
            if range == (EARLIEST..LATEST) && selection.is_everything() && by.iter().all(|by| by.is_time()) {
                index.totals_in(range, count)?;
                index.failed_or_unpriced(flag)?;
            } else {
                index.spent_in(range, |row| {
                    if selection.admits(row) {
                        count(row);
                        flag(row);
                    }
                })?;
            }
            let mut rows: Vec<Row> = groups.into_iter().map(|(key, spend)| Row { key, spend }).collect();
            rows.sort_by_cached_key(|row| {
                let times: Vec<_> = row.key.iter().filter(|(by, _)| by.is_time()).cloned().collect();
                (times, Reverse(row.spend.total()), Reverse(row.spend.usage.tokens.total()), row.key.clone())
            });
            let tomorrow = date_of(question.now, zone).saturating_add(1.day());
            let last = |days: i64| {
                selection.sum(
                    index,
                    midnight(tomorrow.saturating_sub(days.days()), zone)..midnight(tomorrow, zone),
                )
            };
            let saved = i128::from(total.uncached.nanos()) - i128::from(total.spend.priced().nanos());
            Ok(Answer {
                rows,
                total: total.spend,
                rate: Rate::of(index, question, selection)?,
                today: last(1)?,
                last_7_days: last(7)?,
                last_30_days: last(30)?,
                cache_saved_usd: saved as f64 / 1e9,
                failed: Failed { cycles: failed_cycles.len(), spend: failed },
                unpriced_models,
                estimates,
                unknown_models,
                unread_usage,
                budgets: self.budgets.standings(index, question.now)?,
                days,
            })
        })
    }
}
