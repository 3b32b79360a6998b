//! `spine stats`.

use clap::Args;
use spine_app::{
    App,
    stats::{self, By, Row},
};
use spine_core::{Result, grade::Grade, text::one_line};
use spine_ledger::period;
use spine_timeline::now;

use crate::{
    cli::input::parse,
    render::{output, table},
};

#[derive(Args)]
pub struct StatsArgs {
    /// agent, model, project or label; repeat to combine [default: agent and model]
    #[arg(long, value_name = "GROUP", value_delimiter = ',', value_parser = parse::<By>)]
    by: Vec<By>,
    /// From this time, day or age on
    #[arg(long, value_name = "T")]
    since: Option<String>,
}

pub fn stats(app: &App, args: &StatsArgs, json: bool) -> Result<()> {
    let since =
        args.since.as_deref().map(|since| period::parse(since, &period::zone(None)?, now())).transpose()?;
    let rows = stats::stats(app, &args.by, since.map(|(start, _)| start))?;
    if json {
        return output::json(&rows);
    }
    let Some(first) = rows.first() else { return output::line("No task with checks has ended yet.") };
    let keys = Vec::from_iter(first.key.keys().map(|key| key.to_uppercase()));
    let headings = keys.iter().map(String::as_str).chain([
        ">TASKS",
        ">PASSED",
        ">CHEATS",
        ">MERGED",
        ">COST",
        ">PER MERGE",
        "GRADES",
    ]);
    table::print(&Vec::from_iter(headings), rows.iter().map(cells).collect())
}

fn cells(row: &Row) -> Vec<String> {
    let grades =
        Grade::WORDS.iter().rev().filter_map(|grade| Some(format!("{} {grade}", row.grades.get(*grade)?)));
    let figures = [
        row.tasks.to_string(),
        format!("{} ({:.0}%)", row.passed, 100.0 * row.pass_rate),
        row.cheats_caught.to_string(),
        row.merged.to_string(),
        row.spend.cost_text(),
        row.usd_per_merge.map_or_else(
            || "–".to_owned(),
            |usd| format!("{usd}{}", if row.spend.estimated_calls > 0 { " est." } else { "" }),
        ),
        Vec::from_iter(grades).join(", "),
    ];
    row.key.values().map(|key| one_line(key.as_deref().unwrap_or("(none)"), 60)).chain(figures).collect()
}
