//! `[schedules.NAME]`: what to run, and in which slots.

use std::{path::PathBuf, str::FromStr, time::Duration};

use croner::Cron;
use jiff::tz::TimeZone;
use serde::Deserialize;
use spine_core::{
    Error, Request, Result, Sandbox, Time, Usd,
    grade::Grade,
    job::{JobOptions, MergePolicy},
    kinds::Destination,
    text::one_line,
    time::Limit,
    words,
};
use spine_ledger::period;

words! {
    Action { Task = "task", Ship = "ship", Digest = "digest", Audit = "audit", Backup = "backup" }
}

words! {
    /// What happens to the latest slot when it is found late. Those before it never run.
    Late { Run = "run", Skip = "skip" }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Times {
    pub text: String,
    cron: Cron,
}

impl TryFrom<String> for Times {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let refuse = |cause: String| {
            let text = one_line(&text, 60);
            Error::new(format!(
                "`{text}` is not a cron pattern like \"30 3 * * MON-FRI\" or \"@hourly\": {cause}"
            ))
        };
        let times = Self {
            cron: Cron::from_str(&text).map_err(|cause| refuse(cause.to_string()))?,
            text: text.clone(),
        };
        times
            .next(Time::from_micros(0), &TimeZone::UTC)
            .map(|_| times)
            .ok_or_else(|| refuse("no day fits it".to_owned()))
    }
}

impl Times {
    fn next(&self, after: Time, zone: &TimeZone) -> Option<Time> {
        let found = self.cron.find_next_occurrence(&whole_seconds(after, zone), false).ok()?;
        Some(found.timestamp().into())
    }
}

fn whole_seconds(time: Time, zone: &TimeZone) -> jiff::ZonedDateTime {
    Time::from_micros(time.micros() - time.micros().rem_euclid(1_000_000))
        .timestamp()
        .to_zoned_datetime(zone.clone())
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(TimeZone);

impl TryFrom<String> for Zone {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        period::zone(Some(&name)).map(Self)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub cron: Times,
    /// The machine's own by default.
    timezone: Option<Zone>,
    /// A task by default.
    run: Option<Action>,
    pub(super) missed: Option<Late>,
    pub notify: Option<Destination>,
    /// A backup's folder or bucket.
    pub to: Option<String>,
    pub prompt: Option<String>,
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
    pub on: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    sandbox: Option<Sandbox>,
    network: Option<bool>,
    #[serde(default)]
    checks: Vec<String>,
    #[serde(default)]
    labels: Vec<String>,
    fix: Option<u32>,
    timeout: Option<Limit>,
    budget: Option<Usd>,
    commit: Option<bool>,
    worktree: Option<bool>,
    require: Option<Grade>,
    into: Option<String>,
    plan_with: Option<String>,
    review_with: Option<String>,
    attempts: Option<usize>,
    merge: Option<MergePolicy>,
    pr: Option<bool>,
}

impl Schedule {
    pub fn action(&self) -> Action {
        self.run.unwrap_or(Action::Task)
    }

    pub fn zone(&self) -> TimeZone {
        self.timezone.as_ref().map_or_else(TimeZone::system, |zone| zone.0.clone())
    }

    pub fn zone_name(&self) -> String {
        let zone = self.zone();
        zone.iana_name().map_or_else(|| Time::from_micros(0).local(&zone, "%:z"), str::to_owned)
    }

    /// The agent that a task is given to.
    pub fn agent(&self) -> Option<&str> {
        matches!(self.action(), Action::Task | Action::Ship).then(|| self.agent.as_deref().unwrap_or("codex"))
    }

    /// Refuses what could not run, and keys that would do nothing.
    pub fn check(&self) -> Result<()> {
        let fault = match self.action() {
            Action::Task | Action::Ship
                if self.prompt.as_deref().is_none_or(|prompt| prompt.trim().is_empty()) =>
            {
                "it needs a `prompt`, or else `run = \"digest\"`, \"audit\" or \"backup\""
            }
            Action::Backup if self.to.is_none() => "a backup needs `to`, a folder or an s3:// URL",
            Action::Task | Action::Ship | Action::Digest | Action::Audit if self.to.is_some() => {
                "`to` is for a backup; a chat is named by `notify`"
            }
            Action::Digest | Action::Audit | Action::Backup if self.request() != Request::default() => {
                "only a task takes a prompt, an agent and their options"
            }
            action if action != Action::Ship && self.job_options() != JobOptions::default() => {
                "only `run = \"ship\"` takes the options of a job"
            }
            _ => return Ok(()),
        };
        Err(Error::new(fault))
    }

    pub fn job_options(&self) -> JobOptions {
        let Self { into, plan_with, review_with, attempts, merge, pr, .. } = self.clone();
        JobOptions { into, plan_with, agents: Vec::new(), attempts, review_with, merge, pr }
    }

    pub fn request(&self) -> Request {
        let Self { prompt, agent, cwd, on, model, effort, checks, labels, .. } = self.clone();
        let Self { sandbox, network, fix, timeout, budget: budget_usd, commit, worktree, .. } = *self;
        let prompt = prompt.unwrap_or_default();
        Request {
            prompt,
            agent,
            cwd,
            on,
            model,
            effort,
            sandbox,
            network,
            checks,
            labels,
            fix,
            timeout,
            budget_usd,
            commit,
            worktree,
            require: self.require,
            ..Request::default()
        }
    }

    /// The first slot after `time`.
    pub fn next(&self, time: Time) -> Option<Time> {
        self.cron.next(time, &self.zone())
    }

    /// The time between its last two slots.
    pub fn interval(&self, time: Time) -> Duration {
        let between = |last: Time| Some(last.since(self.latest(last.minus(Duration::from_secs(1)))?));
        self.latest(time).and_then(between).unwrap_or_default()
    }

    /// The last slot up to `time`.
    pub fn latest(&self, time: Time) -> Option<Time> {
        let found = self.cron.cron.find_previous_occurrence(&whole_seconds(time, &self.zone()), true).ok()?;
        Some(found.timestamp().into())
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    /// The slots that a server would fire, looking every five minutes through a night.
    fn fired(cron: &str, from: &str) -> Vec<String> {
        let schedule: Schedule =
            serde_json::from_value(serde_json::json!({"cron": cron, "timezone": "Europe/Berlin"})).unwrap();
        let start: Time = from.parse().unwrap();
        let looks =
            (0..48).map(|step| start.plus(Duration::from_secs(300 * step) + Duration::from_millis(250)));
        let mut slots: Vec<Time> =
            looks.filter_map(|now| schedule.latest(now)).filter(|slot| *slot > start).collect();
        slots.dedup();
        let forward = std::iter::successors(schedule.next(start), |slot| schedule.next(*slot));
        assert_eq!(forward.take(slots.len()).collect::<Vec<_>>(), slots);
        assert!(schedule.interval(start) >= Duration::from_secs(3600));
        slots.iter().map(|slot| slot.local(&schedule.zone(), "%H:%M %Z")).collect()
    }

    #[test]
    fn a_change_of_clocks_neither_drops_nor_doubles_a_daily_slot() {
        let (spring, autumn) = ("2026-03-28T23:10:00Z", "2026-10-24T23:10:00Z");
        assert_eq!(fired("30 2 * * *", spring), ["03:00 CEST"]);
        assert_eq!(fired("30 2 * * *", autumn), ["02:30 CEST"]);
        assert_eq!(fired("@hourly", spring), ["01:00 CET", "03:00 CEST", "04:00 CEST", "05:00 CEST"]);
        assert_eq!(fired("0 * * * *", autumn), ["02:00 CEST", "02:00 CET", "03:00 CET", "04:00 CET"]);
    }
}
