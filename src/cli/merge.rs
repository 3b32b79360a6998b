//! `spine merge` and `discard`.

use clap::Args;
use spine_app::{App, MergeOptions, Subject};
use spine_core::{
    Result,
    job::{JobId, JobStatus},
};

use crate::{
    cli::{input::person, jobs::Shown, verdict::Verdict},
    render::{jobs, output},
};

#[derive(Args)]
pub struct MergeArgs {
    /// Each is a ready job or a worktree cycle: an id, a unique prefix or suffix of one, or `last`
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    /// The branch to merge into [default: the job's, or the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Hand a conflict or a failing check back to the agent up to N times [default: the job's, or 0 for a cycle]
    #[arg(long, value_name = "N")]
    fix: Option<u32>,
    /// Take work that rewrote its checks, or that its reviewer did not approve
    #[arg(long)]
    accept: bool,
    /// Return at once, and leave them in the merge queue
    #[arg(long, short)]
    detach: bool,
    /// Print only the receipts
    #[arg(long, short)]
    quiet: bool,
}

#[derive(Args)]
pub struct DiscardArgs {
    /// Each is a job or a worktree cycle: an id, a unique prefix or suffix of one, or `last`
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
}

pub fn merge(app: &App, args: MergeArgs, json: bool) -> Result<Verdict> {
    let options = MergeOptions { into: args.into, fix: args.fix, accept: args.accept, commit: None };
    let wanted = if args.detach { None } else { Some(JobStatus::Merged) };
    each(app, &args.ids, (args.detach, args.quiet, json), wanted, |subject| {
        app.merge(subject, options.clone(), &person())
    })
}

pub fn discard(app: &App, args: &DiscardArgs, json: bool) -> Result<Verdict> {
    each(app, &args.ids, (false, true, json), Some(JobStatus::Discarded), |subject| {
        app.discard(subject, &person())
    })
}

/// One at a time, so that they land in the order given. Among several, one that is refused does not stop the rest.
fn each(
    app: &App,
    ids: &[String],
    (detach, quiet, json): (bool, bool, bool),
    wanted: Option<JobStatus>,
    order: impl Fn(Subject) -> Result<JobId>,
) -> Result<Verdict> {
    let subjects = ids.iter().map(|id| app.subject(id)).collect::<Result<Vec<_>>>()?;
    let (mut receipts, mut all_given) = (Vec::new(), true);
    for subject in subjects {
        let shown = Shown::new(app, detach, quiet, json)?;
        match order(subject) {
            Ok(id) => receipts.extend(shown.wait(&[id])?),
            Err(error) if ids.len() == 1 => return Err(error),
            Err(error) => {
                output::error(&error);
                all_given = false;
            }
        }
    }
    if json && ids.len() > 1 {
        output::json(&receipts)?
    } else {
        jobs::print(&receipts, json)?
    }
    Ok(Verdict::good_if(
        all_given && receipts.iter().all(|job| wanted.is_none_or(|wanted| job.status == wanted)),
    ))
}
