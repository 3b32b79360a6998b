//! `spine diff`.

use std::io::{self, IsTerminal};

use clap::Args;
use spine_app::{App, Subject};
use spine_core::{
    Error, Result,
    kinds::WorkspaceChanged,
    text::{one_line, printable},
};

use crate::render::{
    output,
    output::{BOLD, CYAN, GREEN, RED},
    receipt,
};

#[derive(Args)]
pub struct DiffArgs {
    /// An id, a unique prefix or suffix of one, or `last`
    #[arg(default_value = "last")]
    pub id: String,
    /// Compare with this cycle's settings and outcome
    pub other: Option<String>,

    /// Print all that its worktree holds, with the work of the cycles that it continues
    #[arg(long, conflicts_with = "other")]
    pub branch: bool,

    /// Print only what the whole task changed in tests, their data and their settings
    #[arg(long, conflicts_with = "other")]
    pub guarded: bool,
}

pub fn diff(app: &App, args: &DiffArgs, json: bool) -> Result<()> {
    let id = match app.subject(&args.id)? {
        Subject::Job(id) if args.other.is_none() => {
            return print(
                &app.job_changes(&app.job(id)?, args.guarded)?,
                &format!("Job {}", id.short()),
                args,
                json,
            );
        }
        _ => app.find(&args.id)?,
    };
    if let Some(other) = &args.other {
        let comparison = spine_cycles::repeats::compare(&app.timeline, &app.ledger, [id, app.find(other)?])?;
        return if json {
            output::json(&comparison)
        } else {
            output::line(&receipt::comparison(&comparison))
        };
    }
    let changed = match spine_cycles::changes(&app.timeline, id)? {
        _ if args.guarded => spine_cycles::guarded_changes(&app.timeline, id)?,
        _ if args.branch => app.branch_changes(id)?,
        Some(changed) => changed,
        None if !spine_cycles::is_dispatched(&app.timeline, id)? => {
            return Err(Error::new(format!(
                "Spine did not run {}, so it has no record of its changes",
                id.short()
            ))
            .hint(format!("`spine follow {}` shows its tool calls.", id.short())));
        }
        None if app.receipt(id)?.status.is_final() => Default::default(),
        None => {
            return Err(Error::new(format!(
                "cycle {} is still running, and its changes are listed when its agent stops",
                id.short()
            ))
            .hint(format!("Watch it with `spine follow {}`.", id.short())));
        }
    };
    print(&changed, &format!("Cycle {}", id.short()), args, json)
}

fn print(changed: &WorkspaceChanged, whose: &str, args: &DiffArgs, json: bool) -> Result<()> {
    if json {
        return output::json(changed);
    }
    if changed.changes.files.is_empty() {
        output::aside(&format!("{whose} changed no {}files.", if args.guarded { "guarded " } else { "" }));
    }
    for file in changed.changes.files.iter().filter(|file| file.added.is_none() && !args.guarded) {
        output::aside(&format!(
            "{} was {}; it is binary or too large to compare.",
            one_line(&file.path, 200),
            file.status
        ));
    }
    if !io::stdout().is_terminal() {
        // Unchanged, so that `git apply` takes it.
        return output::verbatim(changed.patch_bytes());
    }
    printable(&changed.patch).lines().try_for_each(|line| {
        let style = match line.bytes().next() {
            _ if ["diff ", "+++ ", "--- "].iter().any(|start| line.starts_with(start)) => BOLD,
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            Some(b'@') => CYAN,
            _ => anstyle::Style::new(),
        };
        output::line(&format!("{style}{line}{style:#}"))
    })
}
