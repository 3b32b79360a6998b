//! What was spent: in all, lately, as a rate, and in groups.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Write,
    ops::Range,
};

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{
    Result, Spend, Time, Usd,
    text::{counted, listed, one_line},
    words,
};
use spine_timeline::{
    Timeline,
    derived::{Derived, Fault, Figures, SpendRow},
};

use crate::{
    Ledger, Standing,
    period::{self, EARLIEST, LATEST, date_of, midnight, monday_of},
};

const DAY: i64 = 24 * 3600 * 1_000_000;
/// A week, so that weekends weigh as much in the rate as they do in a month.
const RATE_DAYS: i64 = 7;
const DAYS_A_MONTH: u64 = 30;

words! {
    Grouping {
        Day = "day",
        /// Named by its Monday.
        Week = "week",
        Month = "month",
        Model = "model",
        Agent = "agent",
        Project = "project",
        Host = "host",
        Requester = "requester",
        Cycle = "cycle",
    }
}

impl Grouping {
    pub fn is_time(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month)
    }

    /// Reuses the memory of `key`, since a report may visit a million rows.
    fn write_key(self, row: &SpendRow<'_>, date: Date, key: &mut Option<String>) {
        let (labels, mut text) = (row.labels, key.take().unwrap_or_default());
        text.clear();
        let written = match self {
            Self::Day => write!(text, "{date}").ok(),
            Self::Week => write!(text, "{}", monday_of(date)).ok(),
            Self::Month => write!(text, "{}", date.strftime("%Y-%m")).ok(),
            Self::Model => labels.model.map(|label| text += label),
            Self::Agent => labels.agent.map(|label| text += label),
            Self::Project => labels.project.map(|label| text += label),
            Self::Host => labels.host.map(|label| text += label),
            Self::Requester => labels.requester.map(|label| text += label),
            Self::Cycle => labels.cycle.and_then(|cycle| write!(text, "{cycle}").ok()),
        };
        *key = written.map(|()| text);
    }
}

pub struct Question {
    pub by: Vec<Grouping>,
    pub since: Option<Time>,
    /// The first instant that is left out.
    pub until: Option<Time>,
    pub zone: TimeZone,
    pub now: Time,
}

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
    pub budgets: Vec<Standing>,
    #[serde(skip)]
    pub days: BTreeMap<Date, Usd>,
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

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Rate {
    pub per_day_usd: Usd,
    pub per_month_usd: Usd,
    /// The window's length, rounded up.
    pub window_days: u64,
    pub since: Time,
    pub until: Time,
    /// Over the window before. `None` if the records begin after that one.
    pub previous_per_day_usd: Option<Usd>,
    /// 0.25 is a quarter more than in the window before.
    pub change: Option<f64>,
}

impl Rate {
    /// What it rests on: `over the last 7 days, up 25% from $1.20 a day before that`.
    pub fn basis(&self, question: &Question) -> String {
        let window = match (self.window_days, question.since.or(question.until)) {
            (1, None) => "the last 24 hours".to_owned(),
            (days, None) => format!("the last {days} days"),
            (days, Some(_)) => {
                format!("{} to {}", counted(days, "day"), self.until.local(&question.zone, "%Y-%m-%d %H:%M"))
            }
        };
        let change = match (self.change, self.previous_per_day_usd) {
            (Some(change), _) if change.abs() < 0.005 => ", level with the window before".to_owned(),
            (Some(change), Some(before)) if change > 10.0 => format!(", up from {before} a day before that"),
            (Some(change), Some(before)) => {
                let way = if change > 0.0 { "up" } else { "down" };
                format!(", {way} {:.0}% from {before} a day before that", 100.0 * change.abs())
            }
            (None, Some(_)) if self.per_day_usd > Usd::ZERO => ", up from nothing before that".to_owned(),
            (_, None) => "; there are no earlier records to compare".to_owned(),
            _ => String::new(),
        };
        format!("over {window}{change}")
    }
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

    /// `3 calls to` the models that have no price.
    pub fn unpriced(&self) -> Option<String> {
        if self.total.unpriced_calls == 0 {
            return None;
        }
        let models = one_line(&listed(self.unpriced_models.iter().map(String::as_str)), 200);
        Some(format!("{} to {models}", counted(self.total.unpriced_calls, "call")))
    }
}

impl Question {
    /// From a range and a zone as people type them.
    pub fn new(
        by: &[Grouping],
        since: Option<&str>,
        until: Option<&str>,
        zone: TimeZone,
        now: Time,
    ) -> Result<Self> {
        let (since, until) = period::range(since, until, &zone, now)?;
        let by = if by.is_empty() { &[Grouping::Day] } else { by };
        let mut distinct = Vec::new();
        for grouping in by {
            if !distinct.contains(grouping) {
                distinct.push(*grouping);
            }
        }
        Ok(Self { by: distinct, since, until, zone, now })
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
        let rate = self.read_index(timeline, |index| rate(index, &usual))?;
        Ok((Answer { rate, ..self.report(timeline, question)? }, usual))
    }

    pub fn report(&self, timeline: &Timeline, question: &Question) -> Result<Answer> {
        let Question { by, zone, .. } = question;
        self.read_index(timeline, |index| {
            let (mut groups, mut days) = (HashMap::<_, Spend>::new(), BTreeMap::<_, Usd>::new());
            let (mut total, mut failed) = (Figures::default(), Spend::default());
            let (mut failed_cycles, mut unpriced_models) = (BTreeSet::new(), BTreeSet::new());
            let (mut key, mut keyed) = (Vec::from_iter(by.iter().map(|by| (*by, None))), None);
            let mut count = |row: &SpendRow<'_>| {
                let (spend, date) = (row.figures.spend, date_of(row.at, zone));
                let new_day = keyed.replace(date) != Some(date);
                for (by, value) in key.iter_mut().filter(|(by, _)| new_day || !by.is_time()) {
                    by.write_key(row, date, value);
                }
                match groups.get_mut(&key) {
                    Some(sum) => *sum += spend,
                    None => drop(groups.insert(key.clone(), spend)),
                }
                let day = days.entry(date).or_default();
                *day = *day + spend.priced();
                total += row.figures;
            };
            let mut flag = |row: &SpendRow<'_>| {
                let spend = row.figures.spend;
                if row.failed {
                    failed += spend;
                    failed_cycles.insert(row.labels.cycle);
                }
                if spend.unpriced_calls > 0 {
                    unpriced_models.insert(row.labels.model.unwrap_or("unknown").to_owned());
                }
            };
            let range = question.since.unwrap_or(EARLIEST)..question.until.unwrap_or(LATEST);
            if range == (EARLIEST..LATEST) && by.iter().all(|by| by.is_time()) {
                index.totals_in(range, count)?;
                index.failed_or_unpriced(flag)?;
            } else {
                index.spent_in(range, |row| {
                    count(row);
                    flag(row);
                })?;
            }
            let mut rows: Vec<Row> = groups.into_iter().map(|(key, spend)| Row { key, spend }).collect();
            rows.sort_by_cached_key(|row| {
                let times: Vec<_> = row.key.iter().filter(|(by, _)| by.is_time()).cloned().collect();
                (times, Reverse(row.spend.priced()), Reverse(row.spend.usage.tokens.total()), row.key.clone())
            });
            let tomorrow = date_of(question.now, zone).saturating_add(1.day());
            let last = |days: i64| {
                sum(index, midnight(tomorrow.saturating_sub(days.days()), zone)..midnight(tomorrow, zone))
            };
            let saved = i128::from(total.uncached.nanos()) - i128::from(total.spend.priced().nanos());
            Ok(Answer {
                rows,
                total: total.spend,
                rate: rate(index, question)?,
                today: last(1)?,
                last_7_days: last(7)?,
                last_30_days: last(30)?,
                cache_saved_usd: saved as f64 / 1e9,
                failed: Failed { cycles: failed_cycles.len(), spend: failed },
                unpriced_models,
                budgets: self.budgets.standings(index, question.now)?,
                days,
            })
        })
    }
}

fn sum(index: &Derived<'_>, range: Range<Time>) -> Result<Spend, Fault> {
    let mut spend = Spend::default();
    index.totals_in(range, |row| spend += row.figures.spend)?;
    Ok(spend)
}

/// Over the question's range, or else the last week. Days before the first record are not taken to be free.
fn rate(index: &Derived<'_>, question: &Question) -> Result<Rate, Fault> {
    let until = question.until.unwrap_or(LATEST).min(question.now).micros();
    let first = index.first_call()?.map(Time::micros).filter(|first| *first < until);
    let recorded_days = first.map_or(RATE_DAYS, |first| (until.saturating_sub(first) - 1) / DAY + 1);
    let since = question
        .since
        .map_or(until.saturating_sub(recorded_days.min(RATE_DAYS) * DAY), Time::micros)
        .min(until);
    // At least a day, or an hour's burst would be multiplied into the daily rate.
    let length = until.saturating_sub(since).max(DAY);
    let per_day = |from: i64, to: i64| -> Result<Usd, Fault> {
        let nanos = u128::from(sum(index, Time::from_micros(from)..Time::from_micros(to))?.priced().nanos());
        Ok(Usd::from_nanos((nanos * DAY as u128 / to.saturating_sub(from).max(DAY) as u128) as u64))
    };
    let per_day_usd = per_day(since, until)?;
    let recorded_before = first
        .filter(|first| *first < since)
        .map(|first| ((since.saturating_sub(first) - 1) / DAY + 1).saturating_mul(DAY));
    let previous_per_day_usd = recorded_before
        .map(|recorded| per_day(since.saturating_sub(recorded.min(length)), since))
        .transpose()?;
    let previous = previous_per_day_usd.filter(|previous| *previous > Usd::ZERO);
    Ok(Rate {
        per_day_usd,
        per_month_usd: Usd::from_nanos(per_day_usd.nanos().saturating_mul(DAYS_A_MONTH)),
        // The hour that a change of clocks adds does not make another day.
        window_days: (length - DAY / 24).unsigned_abs().div_ceil(DAY.unsigned_abs()),
        since: Time::from_micros(since),
        until: Time::from_micros(until),
        previous_per_day_usd,
        change: previous.map(|previous| per_day_usd.dollars() / previous.dollars() - 1.0),
    })
}
