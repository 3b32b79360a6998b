//! `spine ship`, and `continue` and `retry` for a job.

use std::{fs::File, path::PathBuf};

use clap::{ArgAction, Args};
use spine_app::{App, Shipment, Spec};
use spine_core::{
    Context, Error, Request, Result,
    job::{JobId, JobOptions, MergePolicy},
};

use crate::{
    cli::{
        input::{parse, person, read_prompt},
        jobs::Shown,
        options::{CycleOptions, switch},
        verdict::Verdict,
    },
    render::output,
};

#[derive(Args)]
#[command(
    mut_arg("agent", |agent| agent.action(ArgAction::Append).help("The agent that builds; with several, each makes an attempt [default: codex]")),
    mut_arg("after", |after| after.help("Start once this job is merged, or this cycle has completed; it can be repeated")),
    mut_arg("require", |require| require.help("Merge by itself only at this grade or above [default: tested]")),
    mut_arg("fix", |fix| fix.help("Hand failing checks, findings and conflicts back up to N times each [default: 2]")),
    mut_arg("budget", |budget| budget.help("Stop once a job's cycles together have cost more than this")),
    mut_arg("detach", |detach| detach.help("Return at once, and leave the jobs running")),
    mut_args(|arg| if ["from", "commit", "no_commit", "worktree", "no_worktree", "prove", "may_decline"].contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }),
)]
pub struct ShipArgs {
    /// The spec, or `-` to read it from standard input
    task: Option<String>,
    /// Read specs from these files, and make a job of each
    #[arg(long, short, value_name = "SPEC.md", num_args = 1.., conflicts_with = "task")]
    file: Vec<PathBuf>,
    /// Take the spec from this issue on the project's forge
    #[arg(long, value_name = "N", conflicts_with_all = ["task", "file"])]
    issue: Option<u64>,
    /// The branch to merge into [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Have this agent turn the task into a spec first
    #[arg(long, value_name = "AGENT")]
    plan_with: Option<String>,
    /// Make this many attempts side by side, and keep the best
    #[arg(long, value_name = "N")]
    attempts: Option<usize>,
    /// Have this agent review the change
    #[arg(long, value_name = "AGENT")]
    review_with: Option<String>,
    /// ask leaves the merge to you; auto merges what is proved and approved [default: ask]
    #[arg(long, value_name = "POLICY", value_parser = parse::<MergePolicy>)]
    merge: Option<MergePolicy>,
    /// Push the change to the project's forge, and open a pull request
    #[arg(long)]
    pr: bool,
    /// Merge here, although the project opens pull requests
    #[arg(long, conflicts_with = "pr")]
    no_pr: bool,
    #[command(flatten)]
    options: CycleOptions,
}

pub fn ship(app: &App, args: ShipArgs, json: bool) -> Result<Verdict> {
    let ShipArgs { task, file, issue, into, plan_with, attempts, review_with, merge, pr, no_pr, options } =
        args;
    let (by, agents, notify) =
        (person(), options.agent.iter().skip(1).cloned().collect(), options.notify.clone());
    let shown = Shown::new(app, options.detach, options.quiet, json)?;
    let mut shipment = Shipment {
        notify,
        ..Shipment::new(
            options.into_request(String::new(), false),
            JobOptions { into, plan_with, agents, attempts, review_with, merge, pr: switch(pr, no_pr) },
            &by,
        )
    };
    shipment.specs = match issue {
        Some(number) => {
            let (issue, text) = app.forges().issue(&shipment.request, number)?;
            shipment.issue = Some(issue);
            vec![Spec { name: None, text }]
        }
        None if file.is_empty() || file == [PathBuf::from("-")] => vec![Spec {
            name: None,
            text: super::input::task(task.as_deref(), file.first().map(PathBuf::as_path))?.0,
        }],
        None => read_specs(&file)?,
    };
    let shipped = app.ship(shipment)?;
    for job in shipped.iter().filter(|job| !job.is_new) {
        output::warning(&format!(
            "{} was shipped before, as job {}, and is not shipped again",
            app.job(job.id)?.name.unwrap_or_default(),
            job.id.short()
        ));
    }
    shown.cancelled_by_interrupt().show(&Vec::from_iter(shipped.iter().map(|job| job.id)))
}

/// Each file once, in the order given.
fn read_specs(files: &[PathBuf]) -> Result<Vec<Spec>> {
    let mut specs = Vec::<Spec>::new();
    for file in files {
        let what = file.display().to_string();
        if file.is_dir() {
            return Err(Error::new(format!("{what} is a folder"))
                .hint(format!("Name the specs in it: --file {}/*.md", what.trim_end_matches('/'))));
        }
        let text = read_prompt(File::open(file).context(format_args!("cannot read {what}"))?, &what)?;
        let name = file.canonicalize().ok().map(|whole| whole.display().to_string());
        if name.is_none() || specs.iter().all(|spec| spec.name != name) {
            specs.push(Spec { name, text });
        }
    }
    Ok(specs)
}

pub fn revise(app: &App, id: JobId, text: &str, options: CycleOptions, json: bool) -> Result<Verdict> {
    let shown = Shown::new(app, options.detach, options.quiet, json)?;
    if options.into_request(String::new(), false) != Request::default() {
        return Err(Error::new("a job keeps its options")
            .hint(format!("`spine retry {}` ships it afresh with others.", id.short())));
    }
    app.revise(id, text, &person())?;
    shown.cancelled_by_interrupt().show(&[id])
}

pub fn retry(app: &App, id: JobId, options: CycleOptions, json: bool) -> Result<Verdict> {
    let shown = Shown::new(app, options.detach, options.quiet, json)?;
    shown.cancelled_by_interrupt().show(&[app.retry_job(
        id,
        options.into_request(String::new(), false),
        &person(),
    )?])
}
