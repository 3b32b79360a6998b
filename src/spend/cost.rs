//! `spine cost`.

use jiff::tz::TimeZone;
use spine_core::{
    CycleId, Error, Result, Spend, Time, Usd,
    text::{compact, counted, grouped, listed, one_line},
};
use spine_ledger::{
    period,
    report::{Answer, Grouping, Question, Rate, Row},
};
use spine_runner::Host;
use spine_timeline::now;

use super::{args::CostArgs, chart, csv};
use crate::{
    output::{self, BOLD, DIM, RED, YELLOW},
    view::table,
};

const SCREENFUL: usize = 31;

pub fn cost(host: &Host, args: &CostArgs, json: bool) -> Result<()> {
    let question = question(args)?;
    let answer = host.ledger.report(&host.timeline, &question)?;
    if json {
        return output::json(&answer);
    }
    if args.csv {
        return print_csv(&question.by, &answer.rows);
    }
    if answer.total.usage.calls == 0 {
        return output::line(if question.since.or(question.until).is_some() {
            "No model calls were recorded in that time."
        } else {
            "No model calls are recorded yet. `spine import` reads Claude Code's and Codex's own logs."
        });
    }
    output::line(&headline(&question, &answer).join("\n"))?;
    if let Some(chart) = chart::of_days(&answer.days, &question) {
        output::line(&format!("\n{chart}"))?;
    }
    output::line("")?;
    print_table(host, &question.by, &answer, args.all)?;
    let zone =
        question.zone.iana_name().map_or_else(|| local(question.now, &question.zone, "%Z"), str::to_owned);
    output::line(&format!("\n{DIM}Estimates at list prices, whatever your plan. Days are in {zone}.{DIM:#}"))
}

fn question(args: &CostArgs) -> Result<Question> {
    let (zone, now) = (period::zone(args.tz.as_deref())?, now());
    let parse = |text: &Option<String>| text.as_ref().map(|text| period::parse(text, &zone, now)).transpose();
    let (since, until) =
        (parse(&args.since)?.map(|(start, _)| start), parse(&args.until)?.map(|(_, end)| end));
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        return Err(Error::new("--since is not before --until, so the range is empty").hint("Swap them."));
    }
    let mut by = Vec::new();
    for grouping in args.by.iter().chain(args.by.is_empty().then_some(&Grouping::Day)) {
        if !by.contains(grouping) {
            by.push(*grouping);
        }
    }
    Ok(Question { by, since, until, zone, now })
}

fn local(time: Time, zone: &TimeZone, format: &str) -> String {
    time.timestamp().to_zoned_datetime(zone.clone()).strftime(format).to_string()
}

fn headline(question: &Question, answer: &Answer) -> Vec<String> {
    let strong = |spend: &Spend| format!("{BOLD}{}{BOLD:#}", spend.cost_text());
    let row = |label: &str, text: String| format!("{DIM}{label:<9}{DIM:#} {text}");
    let bounds = [("from", question.since), ("to", question.until)].map(|(word, time)| {
        time.map(|time| format!(" {word} {}", local(time, &question.zone, "%Y-%m-%d %H:%M")))
            .unwrap_or_default()
    });
    let spent = match bounds.concat() {
        range if range.is_empty() => format!(
            "{} today · {} in 7 days · {} in 30 days · {} in all",
            strong(&answer.today),
            strong(&answer.last_7_days),
            strong(&answer.last_30_days),
            answer.total.cost_text()
        ),
        range => strong(&answer.total) + &range,
    };
    let mut lines = vec![row("spent", spent), row("rate", rate(&answer.rate, question))];
    let tokens = answer.total.usage.tokens;
    if let Some(saved) = Usd::from_dollars(answer.cache_saved_usd.abs()).filter(|saved| *saved > Usd::ZERO) {
        let verb = if answer.cache_saved_usd > 0.0 { "saved" } else { "cost an extra" };
        let share = 100.0 * tokens.cache_read as f64 / tokens.prompt() as f64;
        lines.push(row("caching", format!("{verb} {saved}; {share:.0}% of input was read from the cache")));
    }
    if answer.failed.cycles > 0 {
        let cycles = counted(answer.failed.cycles as u64, "failed cycle");
        lines.push(row("failures", format!("{} went on {cycles}", answer.failed.spend.cost_text())));
    }
    for budget in &answer.budgets {
        let style = if budget.is_spent() {
            RED
        } else if budget.is_nearly_spent() {
            YELLOW
        } else {
            anstyle::Style::new()
        };
        let unseen = (budget.unpriced_calls > 0)
            .then(|| format!("; it cannot see {}", counted(budget.unpriced_calls, "unpriced call")));
        lines.push(row("budget", format!("{style}{budget}{}{style:#}", unseen.unwrap_or_default())));
    }
    if answer.total.unpriced_calls > 0 {
        let (calls, models) = (
            counted(answer.total.unpriced_calls, "call"),
            listed(answer.unpriced_models.iter().map(String::as_str)),
        );
        lines.push(row("unpriced", format!("{YELLOW}{calls} to {}{YELLOW:#}", one_line(&models, 200))));
        lines.push(row("", "Run `spine prices update`, or add [prices.MODEL] to the config.".to_owned()));
    }
    lines
}

fn rate(rate: &Rate, question: &Question) -> String {
    let window = match (rate.window_days, question.since.or(question.until)) {
        (1, None) => "the last 24 hours".to_owned(),
        (days, None) => format!("the last {days} days"),
        (days, Some(_)) => {
            format!("{} to {}", counted(days, "day"), local(rate.until, &question.zone, "%Y-%m-%d %H:%M"))
        }
    };
    let change = match (rate.change, rate.previous_per_day_usd) {
        (Some(change), _) if change.abs() < 0.005 => ", level with the window before".to_owned(),
        (Some(change), Some(before)) => {
            format!(
                ", {} {:.0}% from {before} a day before that",
                if change > 0.0 { "up" } else { "down" },
                100.0 * change.abs()
            )
        }
        (None, Some(_)) if rate.per_day_usd > Usd::ZERO => ", up from nothing before that".to_owned(),
        (_, None) => "; there are no earlier records to compare".to_owned(),
        _ => String::new(),
    };
    format!(
        "{BOLD}{} a day{BOLD:#}, or {BOLD}{} a month{BOLD:#}\n{:9} over {window}{change}",
        rate.per_day_usd, rate.per_month_usd, ""
    )
}

fn print_table(host: &Host, by: &[Grouping], answer: &Answer, all: bool) -> Result<()> {
    let hidden = if all { 0 } else { answer.rows.len().saturating_sub(SCREENFUL) };
    let by_time = by.iter().any(|by| by.is_time());
    // The latest times, or else the dearest groups.
    let shown = if by_time { &answer.rows[hidden..] } else { &answer.rows[..answer.rows.len() - hidden] };
    let figures = |spend: &Spend| {
        let tokens = spend.usage.tokens;
        let counts = [tokens.input, tokens.cache_read, tokens.cache_write, tokens.output].map(compact);
        [grouped(spend.usage.calls)].into_iter().chain(counts).chain([spend.cost_text()])
    };
    let most = shown.iter().map(|row| row.spend.priced()).max().unwrap_or_default();
    let rows = shown.iter().map(|row| {
        let cycle = row
            .key
            .iter()
            .find(|(by, _)| *by == Grouping::Cycle)
            .and_then(|(_, id)| id.as_ref()?.parse::<CycleId>().ok());
        let keys = row.key.iter().map(|(by, key)| match (by, cycle, key) {
            (Grouping::Cycle, Some(id), _) => id.short(),
            (_, _, Some(key)) => one_line(key, 60),
            (_, _, None) => format!("{DIM}(none){DIM:#}"),
        });
        let task =
            cycle.and_then(|id| host.record(id).ok()).map(|record| one_line(&record.queued.spec.prompt, 50));
        keys.chain(figures(&row.spend))
            .chain([task.unwrap_or_else(|| chart::bar(row.spend.priced(), most))])
            .collect()
    });
    let labels =
        (0..by.len()).map(|column| if column == 0 { format!("{BOLD}total{BOLD:#}") } else { String::new() });
    let total = labels.chain(figures(&answer.total)).collect();
    let keys: Vec<String> = by.iter().map(|by| by.as_str().to_uppercase()).collect();
    let headings = keys.iter().map(String::as_str).chain([
        ">CALLS",
        ">INPUT",
        ">CACHE READ",
        ">CACHE WRITE",
        ">OUTPUT",
        ">COST",
        "",
    ]);
    table::print(&headings.collect::<Vec<_>>(), rows.chain([total]).collect())?;
    if hidden > 0 {
        let rows = counted(hidden as u64, if by_time { "earlier row" } else { "smaller row" });
        output::line(&format!("{DIM}The total includes {rows}, which --all shows.{DIM:#}"))?;
    }
    Ok(())
}

fn print_csv(by: &[Grouping], rows: &[Row]) -> Result<()> {
    let figures =
        ["calls", "input", "cache_read", "cache_write", "output", "reasoning", "cost_usd", "unpriced_calls"];
    let mut text = csv::line(by.iter().map(|by| by.as_str()).chain(figures).map(str::to_owned));
    for Row { key, spend } in rows {
        let tokens = spend.usage.tokens;
        let counts = [
            spend.usage.calls,
            tokens.input,
            tokens.cache_read,
            tokens.cache_write,
            tokens.output,
            tokens.reasoning,
        ];
        let cost = spend.cost_usd.map(|cost| cost.dollars().to_string()).unwrap_or_default();
        let keys = key.iter().map(|(_, key)| csv::text(key.as_deref().unwrap_or_default()));
        text += &csv::line(
            keys.chain(counts.map(|count| count.to_string())).chain([cost, spend.unpriced_calls.to_string()]),
        );
    }
    output::verbatim(&text)
}
