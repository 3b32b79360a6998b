//! Instants in microseconds, and durations as people write them.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use crate::{Error, serde_as_text};

/// Microseconds since the Unix epoch, UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        })
    }

    /// For a message that is stored, and so read in any zone: `2026-01-24 09:30 UTC`.
    pub fn to_the_minute(self) -> String {
        self.local(&TimeZone::UTC, "%F %R UTC")
    }

    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1_000_000))
    }

    /// As `strftime` would write it in `zone`.
    pub fn local(self, zone: &TimeZone, format: &str) -> String {
        self.timestamp().to_zoned_datetime(zone.clone()).strftime(format).to_string()
    }

    #[must_use]
    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)))
    }

    #[must_use]
    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)))
    }

    /// Zero if `earlier` is later, as it can be after a clock change.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Timestamp::try_from(time).map_or(Self(0), Self::from)
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        Self::UNIX_EPOCH + time.since(Time(0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.timestamp())
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse::<Timestamp>()
            .map(Self::from)
            .map_err(|_| Error::new(format!("`{text}` is not a time like 2026-01-24T09:30:00Z")))
    }
}

serde_as_text!(Time);
crate::json_schema_as!(Time, {"type": "string", "format": "date-time"});

/// A time limit: `90s`, `30m`, `1h30m`, a number of seconds, or `none`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit(pub Option<Duration>);

impl Limit {
    pub const fn minutes(minutes: u64) -> Self {
        Self(Some(Duration::from_secs(60 * minutes)))
    }

    pub fn passed(self, elapsed: Duration) -> bool {
        self.0.is_some_and(|limit| elapsed >= limit)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.and_then(|limit| SignedDuration::try_from(limit).ok()) {
            Some(limit) => f.pad(&format!("{limit:#}").replace(' ', "")),
            None => f.pad("none"),
        }
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if matches!(text, "none" | "off") {
            return Ok(Self(None));
        }
        let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_owned() };
        let day = jiff::SpanRelativeTo::days_are_24_hours();
        let limit = with_unit.parse::<jiff::Span>().and_then(|span| span.to_duration(day)).ok();
        match limit.and_then(|limit| Duration::try_from(limit).ok()) {
            Some(limit) => Ok(Self(Some(limit).filter(|limit| !limit.is_zero()))),
            None => Err(Error::new(format!("`{text}` is not a duration; write 90s, 30m, 1h30m or none"))),
        }
    }
}

serde_as_text!(Limit);
crate::json_schema_as!(Limit, {"type": "string"});

/// A duration at the precision a person wants: `0.4s`, `38s`, `4m12s`, `2h05m`.
pub fn brief(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// An age, roughly: `40s`, `12m`, `5h`, `3d`.
pub fn rough(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_print_six_digits() {
        assert_eq!(Time::from_micros(1_700_000_000_000_000).to_string(), "2023-11-14T22:13:20.000000Z");
        assert_eq!("2023-11-14T23:13:20.5+01:00".parse(), Ok(Time::from_micros(1_700_000_000_500_000)));
    }

    #[test]
    fn limits_read_as_people_write_them() {
        let cases =
            [("30m", "30m"), ("90", "1m30s"), ("1h 30m", "1h30m"), ("1.5s", "1s500ms"), ("1d", "24h")];
        for (text, shown) in cases.into_iter().chain([("0", "none"), ("none", "none")]) {
            let limit: Limit = text.parse().unwrap();
            assert_eq!((limit.to_string().as_str(), shown.parse()), (shown, Ok(limit)));
        }
        for text in ["", "soon", "-5s", "1 month", "inf"] {
            assert!(text.parse::<Limit>().is_err(), "{text}");
        }
    }
}
