//! Days, weeks and months in a time zone, and times as people type them.

use std::{ops::Range, time::Duration};

use jiff::{
    Span, ToSpan,
    civil::{Date, DateTime},
    tz::{Offset, TimeZone},
};
use spine_core::{
    Error, Result, Time,
    text::{nearest, one_line},
};

pub const EARLIEST: Time = Time::from_micros(i64::MIN);
pub const LATEST: Time = Time::from_micros(i64::MAX);

/// A name such as `Europe/Berlin`, or an offset such as `+05:30`. The machine's own zone by default.
pub fn zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name.map(str::trim).filter(|name| *name != "local") else {
        return Ok(TimeZone::system());
    };
    let fixed = || {
        let seconds = format!("1970-01-01T00:00{name}").parse::<jiff::Timestamp>().ok()?.as_second();
        let seconds = i32::try_from(-seconds)
            .ok()
            .filter(|seconds| seconds % 900 == 0 && name.starts_with(['+', '-', 'Z']))?;
        Offset::from_seconds(seconds).ok().map(TimeZone::fixed)
    };
    TimeZone::get(name).ok().or_else(fixed).ok_or_else(|| {
        let names: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let guess =
            nearest(name, names.iter().map(String::as_str)).map(|guess| format!("Did you mean `{guess}`? "));
        Error::new(format!("`{}` is not a time zone", one_line(name, 60))).hint(format!(
            "{}Write a name such as America/Los_Angeles, or UTC, or +05:30.",
            guess.unwrap_or_default()
        ))
    })
}

/// `Europe/Berlin`, or for a zone with no name its abbreviation or offset.
pub fn zone_name(zone: &TimeZone, now: Time) -> String {
    zone.iana_name().map_or_else(|| now.local(zone, "%Z"), str::to_owned)
}

pub fn date_of(time: Time, zone: &TimeZone) -> Date {
    time.timestamp().to_zoned_datetime(zone.clone()).date()
}

/// The first instant of a day.
pub fn midnight(date: Date, zone: &TimeZone) -> Time {
    zone.to_timestamp(date.into()).map_or(if date.year() < 0 { EARLIEST } else { LATEST }, Time::from)
}

pub fn monday_of(date: Date) -> Date {
    date.saturating_sub(date.weekday().to_monday_zero_offset().days())
}

/// The first instant that `text` names, and the first after it. They differ for a day or a month.
pub fn parse(text: &str, zone: &TimeZone, now: Time) -> Result<(Time, Time)> {
    let (text, today) = (text.trim(), date_of(now, zone));
    let whole =
        |first: Date, length: Span| (midnight(first, zone), midnight(first.saturating_add(length), zone));
    let instant = |time: Time| (time, time);
    let ago = || {
        let span = text.trim_end_matches("ago").trim().parse::<Span>().ok()?.abs();
        Some(instant(
            now.timestamp().to_zoned_datetime(zone.clone()).checked_sub(span).ok()?.timestamp().into(),
        ))
    };
    let parsed = match text.to_lowercase().as_str() {
        "now" => Some(instant(now)),
        "today" => Some(whole(today, 1.day())),
        "yesterday" => Some(whole(today.saturating_sub(1.day()), 1.day())),
        _ if text.contains(':')
            || text.split_once('T').is_some_and(|(day, _)| day.parse::<Date>().is_ok()) =>
        {
            let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok().map(Time::from);
            text.parse().ok().or_else(local).map(instant)
        }
        _ => (text.parse().ok().map(|day| whole(day, 1.day())))
            .or_else(|| format!("{text}-01").parse().ok().map(|first| whole(first, 1.month())))
            .or_else(ago),
    };
    parsed.ok_or_else(|| {
        Error::new(format!("`{}` is not a time", one_line(text, 60))).hint(
            "Write 2026-01-24, 2026-01, 2026-01-24T09:30, today, yesterday, or an age such as 7d or 12h.",
        )
    })
}

/// From the start of `since` to the end of `until`.
pub fn range(
    since: Option<&str>,
    until: Option<&str>,
    zone: &TimeZone,
    now: Time,
) -> Result<(Option<Time>, Option<Time>)> {
    let parse = |text: Option<&str>| text.map(|text| parse(text, zone, now)).transpose();
    let (since, until) = (parse(since)?.map(|(start, _)| start), parse(until)?.map(|(_, end)| end));
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        return Err(Error::new("`since` is not before `until`, so the range is empty").hint("Swap them."));
    }
    Ok((since, until))
}

/// A range with both ends. It ends `now` and lasts `usual`, unless told otherwise.
pub fn window(
    since: Option<&str>,
    until: Option<&str>,
    usual: Duration,
    zone: &TimeZone,
    now: Time,
) -> Result<Range<Time>> {
    let (since, until) = range(since, until, zone, now)?;
    let until = until.unwrap_or(now.max(since.unwrap_or(now)));
    Ok(since.unwrap_or(until.minus(usual))..until)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_people_write_them() {
        let (zone, now) =
            (zone(Some("America/Los_Angeles")).unwrap(), "2026-03-09T04:08:00Z".parse().unwrap());
        let cases = [
            ("today", "2026-03-08T08:00:00Z", "2026-03-09T07:00:00Z"),
            ("20260124", "2026-01-24T08:00:00Z", "2026-01-25T08:00:00Z"),
            ("2026-02", "2026-02-01T08:00:00Z", "2026-03-01T08:00:00Z"),
            ("2026-01-24 09:30", "2026-01-24T17:30:00Z", "2026-01-24T17:30:00Z"),
            ("2026-01-24T09:30:00+01:00", "2026-01-24T08:30:00Z", "2026-01-24T08:30:00Z"),
            ("12h", "2026-03-08T16:08:00Z", "2026-03-08T16:08:00Z"),
            ("PT12H", "2026-03-08T16:08:00Z", "2026-03-08T16:08:00Z"),
            ("20260124T093000Z", "2026-01-24T09:30:00Z", "2026-01-24T09:30:00Z"),
            ("2 days ago", "2026-03-07T05:08:00Z", "2026-03-07T05:08:00Z"),
        ];
        for (text, start, end) in cases {
            assert_eq!(parse(text, &zone, now), Ok((start.parse().unwrap(), end.parse().unwrap())), "{text}");
        }
        for text in ["", "01/02/2026", "2026-02-30", "7", "soon"] {
            assert!(parse(text, &zone, now).is_err(), "{text}");
        }
    }

    #[test]
    fn a_zone_is_a_name_or_an_offset() {
        let late = "2026-01-24T18:30:00Z".parse().unwrap();
        assert_eq!(date_of(late, &zone(Some("+05:30")).unwrap()).day(), 25);
        assert!(zone(Some("Europe/Berln")).unwrap_err().hints[0].contains("`Europe/Berlin`"));
    }
}
