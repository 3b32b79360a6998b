//! `spine init`.

use std::env;

use clap::Args;
use serde_json::json;
use spine_app::{
    App,
    init::{NewProject, existing},
    try_checks,
};
use spine_core::{
    Context, Error, Request, Result,
    text::{listed, printable},
};

use crate::{
    cli::{signals::interrupt_flag, verdict::Verdict},
    render::{
        output::{self, DIM},
        trial,
    },
};

#[derive(Args)]
pub struct InitArgs {
    /// The project's name in the config [default: its folder's]
    #[arg(long)]
    name: Option<String>,

    /// A check, in place of those that it would propose; it can be repeated
    #[arg(long = "check", short, value_name = "CMD")]
    checks: Vec<String>,

    /// A set-up command, likewise
    #[arg(long, value_name = "CMD")]
    setup: Vec<String>,

    /// Try the table and print it, and leave the config as it is
    #[arg(long)]
    dry_run: bool,
}

pub fn init(mut app: App, args: InitArgs, json: bool) -> Result<Verdict> {
    let here =
        env::current_dir().and_then(|here| here.canonicalize()).context("cannot find the current folder")?;
    let has_own_commands = !args.checks.is_empty() || !args.setup.is_empty();
    let project = NewProject::find(&app.config, &here, args.name, args.checks, args.setup)?;
    let (file, known) =
        (app.home.config_file.clone(), existing(&app.config, &project.config.path).map(str::to_owned));
    match &known {
        Some(name) if has_own_commands => {
            return Err(Error::new(format!("this is the project `{name}` already"))
                .hint(format!("Edit its table in {}.", file.display())));
        }
        Some(name) => output::aside(&printable(&format!(
            "This is the project `{name}` already. Trying its table in a worktree of the last commit."
        ))),
        None => {
            let found = if project.kinds.is_empty() {
                String::new()
            } else {
                format!("Found {}. ", listed(project.kinds.iter().copied()))
            };
            output::aside(&format!("{found}Trying its set-up and checks in a worktree of the last commit."));
            app.machine.projects.insert(project.name.clone(), project.config.clone());
        }
    }
    let request =
        Request { cwd: Some(project.config.path.clone()), worktree: Some(true), ..Request::default() };
    let tried = try_checks(&app, request, &*interrupt_flag()?, trial::show_progress)?;
    trial::warn(&tried);
    // A check that runs and fails may be the very thing that the first task is to mend.
    let could_run = !tried.checks.is_empty() && tried.checks.iter().all(|check| check.hint.is_none());
    let adds = could_run && known.is_none() && !args.dry_run;
    let added = if adds { project.add_to(&file) } else { Ok(()) };
    if json {
        let (name, table) = (
            known.as_ref().unwrap_or(&project.name),
            if known.is_none() { Some(project.table()) } else { None },
        );
        let (path, added) = (&project.config.path, adds && added.is_ok());
        output::json(
            &json!({"name": name, "path": path, "kinds": project.kinds, "table": table, "added": added, "config": file, "trial": tried}),
        )?;
    } else {
        output::line(&trial::verdict(&tried))?;
        if known.is_none() {
            let file = file.display();
            let fate = match (adds, could_run) {
                (true, _) if added.is_ok() => format!("Added to {file}:"),
                (_, true) => format!("This is its table, for {file}:"),
                (_, false) => format!(
                    "Nothing was added. Run this again with --setup and --check, or mend this table and add it to {file}:"
                ),
            };
            output::line(&printable(&format!("\n{fate}\n\n{}", project.table())))?;
        }
        if could_run && added.is_ok() && !args.dry_run {
            output::line(&format!("{DIM}Next: spine ship \"…\", or spine run \"…\" for one task{DIM:#}"))?;
        }
    }
    added.map(|()| Verdict::good_if(tried.passed))
}
