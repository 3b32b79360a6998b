//! `[budgets]` in the configuration: limits by calendar day and month, in the machine's time zone.

use std::{collections::BTreeMap, fmt};

use jiff::{ToSpan, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spine_core::{
    Result, Time, Usd,
    text::{counted, one_line},
    words,
};
use spine_timeline::derived::{Derived, Fault};

use crate::period::{date_of, midnight};

const WARNING_PERCENT: u128 = 80;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Budgets {
    day: Option<Usd>,
    month: Option<Usd>,
    agents: BTreeMap<String, Limits>,
    requesters: BTreeMap<String, Limits>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Limits {
    day: Option<Usd>,
    month: Option<Usd>,
}

words! {
    Period { Day = "day", Month = "month" }
}

/// One budget, and how much of it has gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Budget")]
pub struct Standing {
    pub period: Period,
    /// Both are `None` for the overall budget.
    pub agent: Option<String>,
    pub requester: Option<String>,
    pub limit_usd: Usd,
    pub spent_usd: Usd,
    /// The part of `spent_usd` that is an estimate.
    pub estimated_usd: Usd,
    pub estimated_calls: u64,
    /// Calls that the budget cannot see.
    pub unpriced_calls: u64,
}

impl Standing {
    pub fn is_spent(&self) -> bool {
        self.spent_usd >= self.limit_usd
    }

    pub fn is_nearly_spent(&self) -> bool {
        self.percent() >= WARNING_PERCENT
    }

    pub fn percent(&self) -> u128 {
        (u128::from(self.spent_usd.nanos()) * 100).checked_div(self.limit_usd.nanos().into()).unwrap_or(100)
    }

    pub(crate) fn covers(&self, agent: Option<&str>, requester: Option<&str>) -> bool {
        let fits = |ours: &Option<String>, theirs| ours.is_none() || ours.as_deref() == theirs;
        fits(&self.agent, agent) && fits(&self.requester, requester)
    }

    /// `the daily budget of agent builder`.
    pub fn name(&self) -> String {
        let whose = [("agent", &self.agent), ("requester", &self.requester)]
            .into_iter()
            .find_map(|(what, name)| Some(format!(" of {what} {}", one_line(name.as_ref()?, 60))));
        format!(
            "the {} budget{}",
            if self.period == Period::Day { "daily" } else { "monthly" },
            whose.unwrap_or_default()
        )
    }

    pub(crate) fn next_step(&self) -> String {
        let when = if self.period == Period::Day { "at midnight" } else { "on the first of the month" };
        format!(
            "It starts afresh {when}. To go on now, raise `{}` under [budgets] in the config.",
            self.period
        )
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.estimated_calls > 0 { " est." } else { "" };
        write!(
            f,
            "{} is {}% spent: {}{mark} of {}",
            self.name(),
            self.percent(),
            self.spent_usd,
            self.limit_usd
        )?;
        match self.unpriced_calls {
            0 => Ok(()),
            unknown => write!(f, "; it cannot see {}", counted(unknown, "unpriced call")),
        }
    }
}

impl Budgets {
    /// Every budget, with nothing spent.
    pub(crate) fn all(&self) -> Vec<Standing> {
        let overall = [(None, None, Limits { day: self.day, month: self.month })].into_iter();
        let agents = self.agents.iter().map(|(name, limits)| (Some(name), None, *limits));
        let requesters = self.requesters.iter().map(|(name, limits)| (None, Some(name), *limits));
        let standings = overall.chain(agents).chain(requesters).flat_map(|(agent, requester, limits)| {
            [(Period::Day, limits.day), (Period::Month, limits.month)].into_iter().filter_map(
                move |(period, limit)| {
                    let (agent, requester) = (agent.cloned(), requester.cloned());
                    Some(Standing {
                        period,
                        agent,
                        requester,
                        limit_usd: limit?,
                        spent_usd: Usd::ZERO,
                        unpriced_calls: 0,
                        estimated_usd: Usd::ZERO,
                        estimated_calls: 0,
                    })
                },
            )
        });
        standings.collect()
    }

    pub(crate) fn standings(&self, index: &Derived<'_>, now: Time) -> Result<Vec<Standing>, Fault> {
        let mut standings = self.all();
        if standings.is_empty() {
            return Ok(standings);
        }
        let zone = TimeZone::system();
        let (today, start) = (date_of(now, &zone), |date| midnight(date, &zone));
        let day = start(today)..start(today.saturating_add(1.day()));
        let month = start(today.first_of_month())..start(today.first_of_month().saturating_add(1.month()));
        let monthly = standings.iter().any(|standing| standing.period == Period::Month);
        index.spent_in(if monthly { month } else { day.clone() }, |row| {
            for standing in &mut standings {
                if (standing.period == Period::Month || day.contains(&row.at))
                    && standing.covers(row.labels.agent, row.labels.requester)
                {
                    let spend = row.figures.spend;
                    standing.spent_usd = standing.spent_usd + spend.total();
                    standing.unpriced_calls += spend.unknown_calls();
                    standing.estimated_usd = standing.estimated_usd + spend.estimated();
                    standing.estimated_calls += spend.estimated_calls;
                }
            }
        })?;
        Ok(standings)
    }
}
