//! Spend as dollars a day and a month, and how that has changed.

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{Spend, Time, Usd, text::counted};
use spine_timeline::derived::{Derived, Fault};

use crate::{Selection, period::LATEST, question::Question};

pub const DAY: i64 = 24 * 3600 * 1_000_000;
/// A week, so that weekends weigh as much in the rate as they do in a month.
const RATE_DAYS: i64 = 7;
const DAYS_A_MONTH: u64 = 30;

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Rate {
    pub per_day_usd: Usd,
    pub per_month_usd: Usd,
    /// The window's length, rounded up.
    pub window_days: u64,
    pub since: Time,
    pub until: Time,
    /// What the window holds, which shows how much of the rate is estimated and how many calls it leaves out.
    /// Where those hide the trend, `previous_per_day_usd` and `change` are `None`.
    pub spend: Spend,
    /// Over the window before. `None` if the records begin after that one.
    pub previous_per_day_usd: Option<Usd>,
    /// 0.25 is a quarter more than in the window before.
    pub change: Option<f64>,
    #[serde(skip)]
    trend_is_hidden: bool,
    #[serde(skip)]
    previous_is_estimated: bool,
}

impl Rate {
    /// Over the question's range, or else the last week. Days before the first record are not taken to be free.
    pub(crate) fn of(index: &Derived<'_>, question: &Question, selection: &Selection) -> Result<Self, Fault> {
        let until = question.until.unwrap_or(LATEST).min(question.now).micros();
        let first = index.first_call()?.map(Time::micros).filter(|first| *first < until);
        let recorded_days = first.map_or(RATE_DAYS, |first| (until.saturating_sub(first) - 1) / DAY + 1);
        let since = question
            .since
            .map_or(until.saturating_sub(recorded_days.min(RATE_DAYS) * DAY), Time::micros)
            .min(until);
        // At least a day, or an hour's burst would be multiplied into the daily rate.
        let length = until.saturating_sub(since).max(DAY);
        let per_day = |from: i64, to: i64| -> Result<(Usd, Spend), Fault> {
            let spend = selection.sum(index, Time::from_micros(from)..Time::from_micros(to))?;
            let nanos =
                u128::from(spend.total().nanos()) * DAY as u128 / to.saturating_sub(from).max(DAY) as u128;
            Ok((Usd::from_nanos(nanos as u64), spend))
        };
        let (per_day_usd, spend) = per_day(since, until)?;
        let recorded_before = first
            .filter(|first| *first < since)
            .map(|first| ((since.saturating_sub(first) - 1) / DAY + 1).saturating_mul(DAY));
        let before = recorded_before
            .map(|recorded| per_day(since.saturating_sub(recorded.min(length)), since))
            .transpose()?;
        let trend_is_hidden = before.is_some_and(|(_, before)| hides_trend(before) || hides_trend(spend));
        let previous_per_day_usd = if trend_is_hidden { None } else { before.map(|(per_day, _)| per_day) };
        let previous = previous_per_day_usd.filter(|previous| *previous > Usd::ZERO);
        Ok(Self {
            per_day_usd,
            per_month_usd: Usd::from_nanos(per_day_usd.nanos().saturating_mul(DAYS_A_MONTH)),
            // The hour that a change of clocks adds does not make another day.
            window_days: (length - DAY / 24).unsigned_abs().div_ceil(DAY.unsigned_abs()),
            since: Time::from_micros(since),
            until: Time::from_micros(until),
            spend,
            previous_per_day_usd,
            change: previous.map(|previous| per_day_usd.dollars() / previous.dollars() - 1.0),
            trend_is_hidden,
            previous_is_estimated: before.is_some_and(|(_, before)| before.estimated_calls > 0),
        })
    }

    /// `$0.20 a day, or $6.00 a month`, with a word about any calls that have no price.
    pub fn text(&self) -> String {
        self.text_with(|amount| amount.to_string())
    }

    /// The same, with each amount laid out by `show`.
    pub fn text_with(&self, show: impl Fn(Usd) -> String) -> String {
        if self.spend.is_unknown() {
            return "unknown, since no call has a price".to_owned();
        }
        let least = if self.spend.unknown_calls() > 0 { "at least " } else { "" };
        let mark = match self.spend.estimated_calls {
            0 => "",
            _ if self.spend.cost_usd.is_none() => ", estimated",
            _ => ", partly estimated",
        };
        format!("{least}{} a day, or {} a month{mark}", show(self.per_day_usd), show(self.per_month_usd))
    }

    /// What it rests on: `over the last 7 days, up 25% from $1.20 a day before that`.
    pub fn basis(&self, question: &Question) -> String {
        let window = match (self.window_days, question.since.or(question.until)) {
            (1, None) => "the last 24 hours".to_owned(),
            (days, None) => format!("the last {days} days"),
            (days, Some(_)) => {
                format!("{} to {}", counted(days, "day"), self.until.local(&question.zone, "%Y-%m-%d %H:%M"))
            }
        };
        let mark = if self.previous_is_estimated { "an estimated " } else { "" };
        let change = match (self.change, self.previous_per_day_usd) {
            _ if self.trend_is_hidden => "; unpriced calls hide the trend".to_owned(),
            (Some(change), _) if change.abs() < 0.005 => ", level with the window before".to_owned(),
            (Some(change), Some(before)) if change > 10.0 => {
                format!(", up from {mark}{before} a day before that")
            }
            (Some(change), Some(before)) => {
                let way = if change > 0.0 { "up" } else { "down" };
                format!(", {way} {:.0}% from {mark}{before} a day before that", 100.0 * change.abs())
            }
            (None, Some(_)) if self.per_day_usd > Usd::ZERO => ", up from nothing before that".to_owned(),
            (_, None) => "; there are no earlier records to compare".to_owned(),
            _ => String::new(),
        };
        format!("over {window}{change}")
    }
}

/// Up to one call in a hundred may be unknown, so that a stray one does not take the trend away.
fn hides_trend(spend: Spend) -> bool {
    spend.unknown_calls() > spend.usage.calls / 100
}
