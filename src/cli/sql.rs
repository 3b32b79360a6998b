//! `spine sql`.

use std::io;

use clap::Args;
use serde_json::{Map, Value};
use spine_app::App;
use spine_core::{Error, Result, text::one_line};

use crate::{
    cli::input::read_text,
    render::{csv, output, table},
};

const MAX_QUERY_BYTES: usize = 1 << 20;
/// A table is aligned before it is printed, so it is held whole. JSON and CSV are streamed.
const MAX_TABLE_ROWS: usize = 10_000;

#[derive(Args)]
pub struct SqlArgs {
    /// One SELECT in SQLite's dialect, or `-` to read it from standard input
    pub query: String,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

pub fn sql(app: &App, args: SqlArgs, json: bool) -> Result<()> {
    let query =
        if args.query == "-" { read_text(io::stdin(), "the query", MAX_QUERY_BYTES)? } else { args.query };
    let mut streamed = false;
    match answer(app, &query, args.csv, json, &mut streamed) {
        // The query has a connection of its own, so nothing else has seen the damage.
        Err(error) if error.message.contains("malformed") && app.timeline.replace_damaged_derived()? => {
            if streamed {
                return Err(Error::new("derived.db was damaged, so these rows are incomplete")
                    .hint("It has been replaced. Run the query again."));
            }
            answer(app, &query, args.csv, json, &mut streamed)
        }
        done => done,
    }
}

/// `streamed` is set once a row has been printed.
fn answer(app: &App, query: &str, csv: bool, json: bool, streamed: &mut bool) -> Result<()> {
    app.ledger.catch_up(&app.timeline)?;
    let heading = |columns: &[String]| csv::line(columns.iter().map(|column| csv::text(column)));
    let mut rows = Vec::new();
    let columns = app.timeline.sql(query, |columns, values| {
        if !json && !csv {
            rows.push(values);
            return Ok(rows.len() <= MAX_TABLE_ROWS);
        }
        let first = !std::mem::replace(streamed, true);
        if json {
            output::verbatim(if first { "[" } else { "," })?;
            output::json_line(&object(columns, values))?;
        } else {
            let cells = values
                .iter()
                .map(|value| if value.is_number() { plain(value) } else { csv::text(&plain(value)) });
            output::verbatim(&(if first { heading(columns) } else { String::new() } + &csv::line(cells)))?;
        }
        Ok(!output::closed())
    })?;
    match (json, csv) {
        (true, _) => output::verbatim(if *streamed { "]\n" } else { "[]\n" }),
        (_, true) if *streamed => Ok(()),
        (_, true) => output::verbatim(heading(&columns)),
        _ => print_table(&columns, &rows),
    }
}

/// A repeated column name gets a mark, so that no value is lost.
fn object(columns: &[String], values: Vec<Value>) -> Map<String, Value> {
    let mut object = Map::new();
    for (place, (column, value)) in columns.iter().zip(values).enumerate() {
        object.insert(
            if object.contains_key(column) { format!("{column}:{place}") } else { column.clone() },
            value,
        );
    }
    object
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn print_table(columns: &[String], rows: &[Vec<Value>]) -> Result<()> {
    let heading = |(place, column): (usize, &String)| {
        let numeric = rows.iter().any(|row| row[place].is_number());
        format!("{}{}", if numeric { ">" } else { "" }, one_line(column, 40))
    };
    let headings: Vec<String> = columns.iter().enumerate().map(heading).collect();
    let cells = rows
        .iter()
        .take(MAX_TABLE_ROWS)
        .map(|row| row.iter().map(|value| one_line(&plain(value), 100)).collect());
    table::print(&headings.iter().map(String::as_str).collect::<Vec<_>>(), cells.collect())?;
    if rows.len() > MAX_TABLE_ROWS {
        output::aside("There are more rows: --csv and --json print them all.");
    }
    Ok(())
}
