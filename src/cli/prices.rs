//! `spine prices`.

use std::{fs::File, time::Duration};

use clap::{Args, Subcommand};
use jiff::tz::TimeZone;
use serde_json::json;
use spine_app::App;
use spine_core::{
    Context, Error, Result, Usd,
    error::root_cause,
    text::{counted, one_line},
};
use spine_ledger::{
    PRICE_LIST_URL, Quote,
    report::{Grouping, Question},
};
use spine_timeline::now;

use crate::{
    cli::input::read_text,
    render::{output, output::DIM, table},
};

/// The list is under one.
const MAX_LIST_BYTES: usize = 32 << 20;
const DOWNLOAD_TIME: Duration = Duration::from_secs(60);

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct PricesArgs {
    #[command(subcommand)]
    pub command: Option<PricesCommand>,
    /// The models [default: those that have been used]
    #[arg(value_name = "MODEL")]
    pub models: Vec<String>,
    /// A service tier, such as priority, flex or batch
    #[arg(long)]
    pub tier: Option<String>,
}

#[derive(Subcommand)]
pub enum PricesCommand {
    /// Fetch the latest price list, and price every call again
    #[command(alias = "refresh")]
    Update {
        /// A file or URL in the format of genai-prices [default: that project's latest]
        #[arg(value_name = "SOURCE")]
        source: Option<String>,
    },
}

pub fn prices(app: &App, args: PricesArgs, json: bool) -> Result<()> {
    if let Some(PricesCommand::Update { source }) = args.command {
        return update(app, source.as_deref().unwrap_or(PRICE_LIST_URL), json);
    }
    if let Some(tier) = &args.tier {
        app.ledger.check_tier(tier)?;
    }
    let mut models = args.models;
    if models.is_empty() {
        let question =
            Question { by: vec![Grouping::Model], since: None, until: None, zone: TimeZone::UTC, now: now() };
        let rows = app.ledger.report(&app.timeline, &question)?.rows;
        models.extend(rows.into_iter().flat_map(|row| row.key).filter_map(|(_, model)| model));
    }
    let mut quotes = Vec::new();
    for model in &models {
        let tier = args.tier.as_deref();
        let quote = app.ledger.quote(model, tier, now())?;
        let estimate = if quote.is_none() { app.ledger.estimated_quote(model, tier, now())? } else { None };
        quotes.push((model, quote, estimate));
    }
    if json {
        let entries = quotes.iter().map(|(model, quote, estimate)| {
            let estimate =
                estimate.as_ref().map(|(basis, quote)| json!({"basis": basis, "usd_per_million": quote}));
            json!({"model": model, "usd_per_million": quote, "estimate": estimate})
        });
        return output::json(&entries.collect::<Vec<_>>());
    }
    if quotes.is_empty() {
        return output::line("No model has been used yet. Name one: `spine prices gpt-5.5`.");
    }
    let cells = |quote: &Quote, source: String| {
        let rates = [quote.input, quote.cache_read, quote.cache_write, quote.cache_write_1h, quote.output];
        rates.into_iter().map(exact).chain([source]).collect()
    };
    let rows = quotes.iter().map(|(model, quote, estimate)| {
        let cells = match (quote, estimate) {
            (Some(quote), _) => cells(quote, quote.source.to_owned()),
            (None, Some((basis, quote))) => cells(quote, format!("estimated from {}", one_line(basis, 60))),
            (None, None) => vec!["unpriced".to_owned()],
        };
        [vec![one_line(model, 60)], cells].concat()
    });
    table::print(
        &["MODEL", ">INPUT", ">CACHE READ", ">CACHE WRITE", ">FOR AN HOUR", ">OUTPUT", "FROM"],
        rows.collect(),
    )?;
    output::line(&format!(
        "\n{DIM}Dollars per million tokens, today. Long prompts cost more on some models.{DIM:#}"
    ))?;
    let unpriced = quotes.iter().filter(|(_, quote, _)| quote.is_none()).map(|(model, ..)| model.as_str());
    hint(app, unpriced)?.map_or(Ok(()), |hint| output::line(&format!("\n{hint}")))
}

/// How to give these models a price, with tables to paste. `None` if there is no model.
pub fn hint<'a>(app: &App, models: impl IntoIterator<Item = &'a str>) -> Result<Option<String>> {
    let tables = app.ledger.price_tables(models)?;
    if tables.is_empty() {
        return Ok(None);
    }
    let file = one_line(&app.home.config_file.to_string_lossy(), 1000);
    Ok(Some(format!("Run `spine prices update`, or add this to {file}:\n\n{tables}")))
}

/// What `spine doctor` says of an agent whose model has no price.
pub fn unpriced_warning(app: &App, model: &str) -> Error {
    let (name, estimate) = (one_line(model, 100), app.ledger.estimated_quote(model, None, now()));
    let warning = Error::new(match estimate {
        Ok(Some((basis, _))) => {
            format!("{name} has no known price, so it is estimated from {}", one_line(&basis, 60))
        }
        _ => format!("{name} has no known price, so receipts show no dollars and budgets cannot see it"),
    });
    match hint(app, [model]) {
        Ok(Some(hint)) => warning.hint(hint),
        _ => warning,
    }
}

/// A rate such as $0.175 is not rounded to cents.
fn exact(rate: Usd) -> String {
    if rate.nanos().is_multiple_of(10_000_000) {
        format!("${:.2}", rate.dollars())
    } else {
        format!("${}", rate.dollars())
    }
}

fn update(app: &App, source: &str, json: bool) -> Result<()> {
    let shown = one_line(&app.timeline.redactor().text(source), 200);
    let text = if source.starts_with("https://") || source.starts_with("http://") {
        let client = reqwest::blocking::Client::builder().timeout(DOWNLOAD_TIME).build();
        let response = client.and_then(|client| client.get(source).send()?.error_for_status()).map_err(|cause| {
            Error::new(format!("cannot fetch {shown}: {}", root_cause(&cause.without_url())))
                .hint("The prices in use were kept. With no network here, fetch it elsewhere and run `spine prices update FILE`.")
        })?;
        read_text(response, &shown, MAX_LIST_BYTES)?
    } else {
        read_text(File::open(source).context(format_args!("cannot read {shown}"))?, &shown, MAX_LIST_BYTES)?
    };
    let models = (app.ledger.refresh_prices(text.as_bytes())).map_err(|error| error.about(&shown))?;
    app.ledger.catch_up(&app.timeline)?;
    if json {
        return output::json(&json!({"models": models}));
    }
    output::line(&format!(
        "Took the prices of {}, and priced every call again.",
        counted(models as u64, "model")
    ))
}
