//! Times and lengths of time, as a report says them.

use std::time::Duration;

use spine_core::Time;

/// `12m`, `3h`, `3h05m`, `4d02h`.
pub fn age(duration: Duration) -> String {
    let minutes = duration.as_secs() / 60;
    let (large, small, units) = match minutes {
        0..60 => return format!("{minutes}m"),
        60..2880 => (minutes / 60, minutes % 60, ['h', 'm']),
        _ => (minutes / 1440, minutes / 60 % 24, ['d', 'h']),
    };
    if small == 0 {
        format!("{large}{}", units[0])
    } else {
        format!("{large}{}{small:02}{}", units[0], units[1])
    }
}

/// `2026-01-24 09:30 UTC`.
pub fn moment(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// `12.5 GB`.
pub fn gigabytes(bytes: u64) -> String {
    format!("{:.1} GB", bytes as f64 / f64::from(1 << 30))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_keep_two_units() {
        let ages =
            [59, 720, 3600, 11_100, 86_400, 352_800, 604_800].map(|secs| age(Duration::from_secs(secs)));
        assert_eq!(ages, ["0m", "12m", "1h", "3h05m", "24h", "4d02h", "7d"]);
    }
}
