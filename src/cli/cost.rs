//! `spine cost`.

use std::path::{Path, PathBuf};

use clap::Args;
use spine_app::App;
use spine_core::{
    CycleId, Result, Spend, Usd,
    text::{compact, counted, grouped, one_line, title},
};
use spine_ledger::{
    Selection, period,
    report::{Answer, Grouping, Question, Row},
};
use spine_timeline::now;

use crate::{
    cli::{input::parse, prices},
    render::{
        chart, csv, output,
        output::{BOLD, DIM, RED, YELLOW},
        table,
    },
};

const SCREENFUL: usize = 31;

#[derive(Args)]
pub struct CostArgs {
    /// Only this job or cycle, step by step
    #[arg(conflicts_with_all = ["by", "since", "until", "labels", "project", "csv"])]
    pub id: Option<String>,
    /// day, week, month, model, agent, project, host, requester or cycle; repeat to combine [default: day]
    /// Also a cycle's label, or its job
    #[arg(long, verbatim_doc_comment, value_name = "GROUP", value_delimiter = ',', value_parser = parse::<Grouping>)]
    pub by: Vec<Grouping>,
    /// From this time on: 2026-01-24, 2026-01, 2026-01-24T09:30, today, or an age such as 7d
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Up to this time; a day or a month is included whole
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// The time zone that days are counted in, such as America/Los_Angeles [default: this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub tz: Option<String>,
    /// Only the cycles with this label; repeat it for those that have all
    #[arg(long = "label", value_name = "NAME")]
    pub labels: Vec<String>,
    /// Only this project's, by its name in the config or its folder
    #[arg(long, value_name = "P")]
    pub project: Option<String>,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Show every row of a long table
    #[arg(long)]
    pub all: bool,
}

pub fn cost(app: &App, args: &CostArgs, json: bool) -> Result<()> {
    if let Some(id) = &args.id {
        return super::cost_of::print(app, id, json);
    }
    let zone = period::zone(args.tz.as_deref())?;
    let question = Question::new(&args.by, args.since.as_deref(), args.until.as_deref(), zone, now())?;
    let project = args.project.as_deref().map(|project| project_folder(app, project));
    let selection = Selection { labels: args.labels.clone(), project };
    let answer = app.ledger.report_on(&app.timeline, &question, &selection)?;
    if json {
        return output::json(&answer);
    }
    if args.csv {
        return print_csv(&question.by, &answer.rows);
    }
    if answer.total.usage.calls == 0 {
        return output::line(if !selection.is_everything() {
            "No model calls match. `spine cost --by label` and `--by project` show what there is."
        } else if question.since.or(question.until).is_some() {
            "No model calls were recorded in that time."
        } else {
            "No model calls are recorded yet. `spine import` reads your agents' own logs."
        });
    }
    output::line(&headline(&question, &answer).join("\n"))?;
    if let Some(hint) = prices::hint(app, answer.models_to_price())? {
        output::line(&format!("\n{hint}"))?;
    }
    if let Some(chart) = chart::of_days(&answer.days, &question) {
        output::line(&format!("\n{chart}"))?;
    }
    output::line("")?;
    print_table(app, &question.by, &answer, args.all)?;
    let zone = period::zone_name(&question.zone, question.now);
    output::line(&format!("\n{DIM}Estimates at list prices, whatever your plan. Days are in {zone}.{DIM:#}"))
}

/// A name that is neither in the config nor a folder may be one that a script or a trace gave.
fn project_folder(app: &App, given: &str) -> PathBuf {
    app.project_folder(given).or_else(|| Path::new(given).canonicalize().ok()).unwrap_or_else(|| given.into())
}

fn headline(question: &Question, answer: &Answer) -> Vec<String> {
    let strong = |spend: &Spend| format!("{BOLD}{}{BOLD:#}", spend.cost_text());
    let row = |label: &str, text: String| format!("{DIM}{label:<9}{DIM:#} {text}");
    let bounds = [("from", question.since), ("to", question.until)].map(|(word, time)| {
        time.map(|time| format!(" {word} {}", time.local(&question.zone, "%Y-%m-%d %H:%M")))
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
    let rate = answer.rate.text_with(|amount| format!("{BOLD}{amount}{BOLD:#}"));
    let mut lines =
        vec![row("spent", spent), row("rate", rate), format!("{:9} {}", "", answer.rate.basis(question))];
    lines.extend(answer.caching().map(|text| row("caching", text)));
    lines.extend(answer.failures().map(|text| row("failures", text)));
    for budget in &answer.budgets {
        let style = if budget.is_spent() {
            RED
        } else if budget.is_nearly_spent() {
            YELLOW
        } else {
            anstyle::Style::new()
        };
        lines.push(row("budget", format!("{style}{budget}{style:#}")));
    }
    lines.extend(answer.budget_days(question).map(|text| row("", text)));
    if let Some(warning) = answer.unread_usage.warning() {
        lines.push(row("unread", format!("{YELLOW}{}{YELLOW:#}", warning.message)));
        lines.extend(warning.hints.into_iter().map(|hint| row("", hint)));
    }
    lines.extend(answer.estimated().map(|text| row("estimated", format!("{YELLOW}{text}{YELLOW:#}"))));
    lines.extend(answer.unpriced().map(|text| row("unpriced", format!("{YELLOW}{text}{YELLOW:#}"))));
    lines
}

fn print_table(app: &App, by: &[Grouping], answer: &Answer, all: bool) -> Result<()> {
    let hidden = if all { 0 } else { answer.rows.len().saturating_sub(SCREENFUL) };
    let by_time = by.iter().any(|by| by.is_time());
    // The latest times, or else the dearest groups.
    let shown = if by_time { &answer.rows[hidden..] } else { &answer.rows[..answer.rows.len() - hidden] };
    let figures = |spend: &Spend| {
        let tokens = spend.usage.tokens;
        let counts = [tokens.input, tokens.cache_read, tokens.cache_write, tokens.output].map(compact);
        [grouped(spend.usage.calls)].into_iter().chain(counts).chain([spend.cost_text()])
    };
    let most = shown.iter().map(|row| row.spend.total()).max().unwrap_or_default();
    let rows = shown.iter().map(|row| {
        let key_of = |wanted: Grouping| row.key.iter().find(|(by, _)| *by == wanted)?.1.as_deref();
        let cycle = key_of(Grouping::Cycle).and_then(|id| id.parse::<CycleId>().ok());
        let job = key_of(Grouping::Job)
            .and_then(|id| spine_cycles::jobs::job(&app.timeline, id.parse().ok()?).ok());
        let keys = row.key.iter().map(|(by, key)| match (by, cycle, key) {
            (Grouping::Job, ..) if let Some(job) = &job => job.id.short(),
            (Grouping::Cycle, Some(id), _) => id.short(),
            (_, _, Some(key)) => one_line(key, 60),
            (_, _, None) => format!("{DIM}(none){DIM:#}"),
        });
        let task =
            cycle.and_then(|id| app.record(id).ok()).map(|record| one_line(&record.queued.spec.prompt, 50));
        let task = task.or_else(|| Some(one_line(&title(&job.as_ref()?.queued.request.prompt), 50)));
        keys.chain(figures(&row.spend))
            .chain([task.unwrap_or_else(|| chart::bar(row.spend.total(), most))])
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
    if by.contains(&Grouping::Label) {
        output::line(&format!(
            "{DIM}A cycle is in the row of each of its labels, and in the total once.{DIM:#}"
        ))?;
    }
    if hidden > 0 {
        let rows = counted(hidden as u64, if by_time { "earlier row" } else { "smaller row" });
        output::line(&format!("{DIM}The total includes {rows}, which --all shows.{DIM:#}"))?;
    }
    Ok(())
}

fn print_csv(by: &[Grouping], rows: &[Row]) -> Result<()> {
    let figures =
        ["calls", "input", "cache_read", "cache_write", "output", "reasoning", "cost_usd", "unpriced_calls"];
    // Only when it is needed, so that a script that counts columns from the end goes on working.
    let estimates = rows.iter().any(|row| row.spend.estimated_calls > 0).then_some("estimated_usd");
    let mut text =
        csv::line(by.iter().map(|by| by.as_str()).chain(figures).chain(estimates).map(str::to_owned));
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
        let dollars =
            |amount: Option<Usd>| amount.map(|amount| amount.dollars().to_string()).unwrap_or_default();
        let keys = key.iter().map(|(_, key)| csv::text(key.as_deref().unwrap_or_default()));
        text += &csv::line(
            keys.chain(counts.map(|count| count.to_string()))
                .chain([dollars(spend.cost_usd), spend.unpriced_calls.to_string()])
                .chain(estimates.map(|_| dollars(spend.estimated_usd))),
        );
    }
    output::verbatim(&text)
}
