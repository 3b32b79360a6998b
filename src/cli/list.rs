//! `spine list`.

use std::path::{Path, PathBuf};

use clap::Args;
use spine_app::{App, Narrowing};
use spine_core::{
    Error, Result, Status,
    text::{nearest, one_line},
};
use spine_timeline::derived::CycleFilter;

use crate::{
    cli::input::parse,
    render::{cycles, output},
};

const SCREENFUL: usize = 20;

#[derive(Args)]
pub struct ListArgs {
    /// Show this many [default: 20, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    /// Show every cycle
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,

    /// Only cycles that are queued, running, waiting, completed, failed, cancelled or imported
    #[arg(long, value_name = "S", value_parser = parse::<Status>)]
    pub status: Option<Status>,

    /// Only this project's, by its name in the config or its folder
    #[arg(long, value_name = "P")]
    pub project: Option<String>,

    /// Only this agent's
    #[arg(long, short, value_name = "NAME")]
    pub agent: Option<String>,

    /// Only those with this label; repeat it for those that have all
    #[arg(long = "label", value_name = "NAME")]
    pub labels: Vec<String>,
}

pub fn list(app: &App, args: &ListArgs, json: bool) -> Result<()> {
    let limit = args.limit.unwrap_or(if json || args.all { usize::MAX } else { SCREENFUL });
    let project = args.project.as_deref().map(|project| project_folder(app, project)).transpose()?;
    let mut filter = CycleFilter { agent: args.agent.clone(), ..CycleFilter::default() };
    let narrowing = Narrowing::new(&mut filter, args.status, project.clone(), args.labels.clone());
    let is_filtered =
        args.status.is_some() || project.is_some() || args.agent.is_some() || !args.labels.is_empty();
    let most = limit.checked_add(1).filter(|_| narrowing.is_empty());
    let ids = match is_filtered {
        true => app.ledger.cycles(&app.timeline, &filter, most)?.into_iter().map(|head| head.id).collect(),
        false => app.ledger.listed(&app.timeline, most)?,
    };
    let (mut receipts, mut has_more) = (Vec::new(), false);
    for id in ids {
        match app.full_receipt(id) {
            Ok(receipt) if !narrowing.admits(&receipt) => {}
            Ok(_) if receipts.len() == limit => {
                has_more = true;
                break;
            }
            Ok(receipt) => receipts.push(receipt),
            Err(error) if error.outage => return Err(error),
            // One that a newer version wrote must not hide the rest.
            Err(error) => output::warning(&error.message),
        }
    }
    if json {
        return output::json(&receipts);
    }
    match (receipts.is_empty() && !has_more, is_filtered) {
        (true, true) => output::aside("No cycle fits."),
        (true, false) => {
            output::aside("No cycles yet. Start one with `spine run \"…\"`, or try `spine demo`.")
        }
        (false, _) => cycles::print(&receipts)?,
    }
    if has_more {
        output::aside("There are older cycles: `spine list --all`.");
    }
    Ok(())
}

/// The folder may be gone, or on another machine.
fn project_folder(app: &App, given: &str) -> Result<PathBuf> {
    match app.project_folder(given).or_else(|| Path::new(given).canonicalize().ok()) {
        Some(folder) => Ok(folder),
        None if given.starts_with('/') => Ok(given.into()),
        _ => {
            let guess = nearest(given, app.projects.keys().map(String::as_str))
                .map(|name| format!("Did you mean `{name}`? "));
            Err(Error::new(format!("`{}` is neither a project nor a folder", one_line(given, 60)))
                .hint(format!("{}`spine init` adds a project.", guess.unwrap_or_default())))
        }
    }
}
