//! Spend as bars of block characters.

use std::collections::BTreeMap;

use jiff::{ToSpan, civil::Date};
use spine_core::{Spend, Time, Usd};
use spine_ledger::{period::date_of, report::Question};

use crate::render::output::{CYAN, DIM};

const HEIGHT: u128 = 6;
/// Two characters each, which with the scale fits 80 columns.
const COLUMNS: i64 = 30;
const BAR_WIDTH: u128 = 12;

/// How many of `steps` an amount fills. Any spend at all shows.
fn filled(amount: Usd, most: Usd, steps: u128) -> u128 {
    (u128::from(amount.nanos()) * steps).div_ceil(u128::from(most.nanos()).max(1))
}

pub fn bar(amount: Usd, most: Usd) -> String {
    let eighths = filled(amount, most, 8 * BAR_WIDTH) as usize;
    format!(
        "{CYAN}{}{}{CYAN:#}",
        "█".repeat(eighths / 8),
        ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
    )
}

/// The question's range, or else the 30 days up to the latest spend. `None` if nothing in it has a price.
pub fn of_days(days: &BTreeMap<Date, Spend>, question: &Question) -> Option<String> {
    let day = |time: Time| date_of(time, &question.zone);
    let end =
        question.until.map_or(question.now, |until| question.now.min(Time::from_micros(until.micros() - 1)));
    // A call dated in the future, by a wrong clock, must not push the present off the chart.
    let (earliest, latest) = (*days.first_key_value()?.0, *days.range(..=day(end)).next_back()?.0);
    let is_recent = latest.saturating_add(COLUMNS.days()) > day(end);
    let last = if is_recent { day(end) } else { latest };
    let first = if question.since.is_some() { earliest } else { last.saturating_sub((COLUMNS - 1).days()) };
    let since_first = |date: Date| date.duration_since(first).as_hours() / 24;
    let step = since_first(last) / COLUMNS + 1;
    let mut columns = vec![Spend::default(); usize::try_from(since_first(last) / step + 1).ok()?];
    for (date, amount) in days.range(first..=last) {
        *columns.get_mut(usize::try_from(since_first(*date) / step).ok()?)? += *amount;
    }
    let most =
        columns.iter().map(Spend::total).max().filter(|most| *most > Usd::ZERO && columns.len() > 1)?;
    let mut lines: Vec<String> = (0..HEIGHT)
        .rev()
        .map(|level| {
            let block = |spend: &Spend| {
                let eighths = filled(spend.total(), most, 8 * HEIGHT).saturating_sub(8 * level).min(8);
                let block = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][eighths as usize];
                format!("{block}{}", if level == 0 { mark(spend) } else { ' ' })
            };
            let scale = if level == HEIGHT - 1 { format!("{most:>9} ┤") } else { format!("{:9} │", "") };
            format!(
                "{DIM}{scale}{DIM:#}{CYAN}{}{CYAN:#}",
                columns.iter().map(block).collect::<String>().trim_end()
            )
        })
        .collect();
    let unit = if step > 1 { format!(", {step} days a bar") } else { String::new() };
    let width = (2 * columns.len()).saturating_sub(12);
    lines.push(format!(
        "{DIM}{:9} └{}\n{:11}{first} {:>width$}{unit}{DIM:#}",
        "",
        "─".repeat(2 * columns.len() - 1),
        "",
        last.to_string()
    ));
    for (sign, meaning) in [('~', "includes an estimate"), ('?', "leaves out unpriced calls")] {
        if columns.iter().any(|spend| mark(spend) == sign) {
            lines.push(format!("{DIM}{:11}{sign} the bar before it {meaning}{DIM:#}", ""));
        }
    }
    Some(lines.join("\n"))
}

fn mark(spend: &Spend) -> char {
    if spend.unknown_calls() > 0 {
        '?'
    } else if spend.estimated_calls > 0 {
        '~'
    } else {
        ' '
    }
}
