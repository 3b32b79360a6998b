//! Sees a job's pull request through: comments and failed CI go back to the builder, and any other change is looked at again.

use std::collections::HashMap;

use spine_core::{
    Reason, Result,
    job::{JobId, JobStatus},
    job_fold::Job,
    kinds::{Command, JobCommand},
    text::one_line,
};
use spine_jobs::control::give_once;
use spine_runner::Machine;

use crate::{
    api::{Comment, encoded},
    ci::State,
    client::Client,
    markdown::MARKER,
};

const USUAL_ROUNDS: usize = 3;

/// Something that the builder is to hear.
pub struct Remark {
    /// Unique within the job.
    name: String,
    by: String,
    text: String,
}

pub fn is_answered(job: &Job, name: &str) -> bool {
    job.commands.iter().any(|order| order.answers.iter().any(|answered| answered == name))
}

/// What operators have said on the pull request that no round has been given. Nobody else is heard.
pub fn unanswered(client: &Client<'_>, job: &Job, number: u64) -> Result<Vec<Remark>> {
    let is_operators = |comment: &Comment| client.config.is_operator(comment.login());
    let mut reviews: Vec<Comment> = client.all(&format!("pulls/{number}/reviews"))?;
    // A review that is still being written is nobody's to read.
    let drafts = Vec::from_iter(
        reviews.extract_if(.., |review| review.state.as_deref() == Some("PENDING")).map(|review| review.id),
    );
    let mut on_lines: Vec<Comment> =
        if client.is_github() { client.all(&format!("pulls/{number}/comments"))? } else { Vec::new() };
    for review in reviews.iter().filter(|review| is_operators(review) && review.comments_count > Some(0)) {
        on_lines
            .extend(client.get::<Vec<Comment>>(&format!("pulls/{number}/reviews/{}/comments", review.id))?);
    }
    on_lines.retain(|comment| comment.pull_request_review_id.is_none_or(|review| !drafts.contains(&review)));
    reviews.retain(|review| !matches!(review.state.as_deref(), Some("APPROVED" | "DISMISSED")));
    let mut remarks = Vec::new();
    for (kind, comments) in [("comment", client.comments(number)?), ("review", reviews), ("line", on_lines)] {
        for comment in comments.iter().filter(|comment| {
            is_operators(comment) && !comment.text().is_empty() && !comment.text().starts_with(MARKER)
        }) {
            let line = if client.is_github() { comment.line } else { comment.position }
                .filter(|line| *line > 0)
                .map(|line| format!(":{line}"));
            let place = comment
                .path
                .as_ref()
                .map(|path| format!(" on {}{}", one_line(path, 300), line.unwrap_or_default()))
                .unwrap_or_default();
            let text = format!("{} wrote{place}:\n{}", comment.login(), comment.text());
            remarks.push(Remark {
                name: format!("{kind} {}", comment.id),
                by: client.requester(comment.login()),
                text,
            });
        }
    }
    remarks.retain(|remark| !is_answered(job, &remark.name));
    Ok(remarks)
}

/// `seen` has what was waiting at the last poll. A round starts once that has stopped growing.
pub fn follow(
    machine: &Machine,
    client: &Client<'_>,
    job: &Job,
    seen: &mut HashMap<JobId, Vec<String>>,
) -> Result<()> {
    let Some(published) = job.published.as_ref().filter(|_| job.status() != JobStatus::Cancelled) else {
        return Ok(());
    };
    let (pull, forge) = (client.pull(published.pull_request.number)?, client.config.kind.to_string());
    let give = |key: &str, command: Command| {
        give_once(machine, job, key, JobCommand { command, by: forge.clone(), answers: Vec::new() })
    };
    if pull.merged {
        return give("merged", Command::Refresh);
    } else if pull.state != "open" {
        return give(&format!("closed {}", published.commit), Command::Cancel);
    } else if !job.is_idle() {
        return Ok(());
    }
    let runs = client.runs(&pull.head.sha)?;
    let mut remarks = unanswered(client, job, pull.number)?;
    let (ci, has_comments) = (format!("ci {}", pull.head.sha), !remarks.is_empty());
    if pull.head.sha == published.commit
        && !is_answered(job, &ci)
        && runs.iter().all(|run| run.state != State::Pending)
    {
        for run in runs.iter().filter(|run| run.state == State::Failed) {
            remarks.push(Remark {
                name: ci.clone(),
                by: forge.clone(),
                text: client.describe_failure(&pull.head.sha, run)?,
            });
        }
    }
    if let Some(first) = remarks.first() {
        let answers = Vec::from_iter(remarks.iter().map(|remark| remark.name.clone()));
        if seen.insert(job.id, answers.clone()).as_ref() != Some(&answers) {
            return Ok(());
        }
        let (rounds, most) = (
            job.commands.iter().filter(|order| !order.answers.is_empty()).count(),
            client.config.rounds.unwrap_or(USUAL_ROUNDS),
        );
        let command = if rounds < most {
            let all = Vec::from_iter(remarks.iter().map(|remark| remark.text.as_str())).join("\n\n");
            Command::Revise {
                text: format!(
                    "The task is not done: its pull request needs more work. Answer each of these in the code.\n\n{all}"
                ),
            }
        } else {
            let (reason, what) = if has_comments {
                (Reason::ReviewRejected, "has new comments")
            } else {
                (Reason::CheckFailed, "fails CI")
            };
            Command::GiveUp {
                reason,
                why: format!(
                    "its pull request {what}, and it has had its {most} rounds: {}",
                    one_line(&first.text, 200)
                ),
            }
        };
        return give_once(machine, job, &first.name, JobCommand { command, by: first.by.clone(), answers });
    }
    if job.status() != JobStatus::Ready && pull.head.sha == published.commit {
        return Ok(());
    }
    // Whatever could let the forge merge it now, or make it conflict.
    let base: serde_json::Value = client.get(&format!("branches/{}", encoded(&pull.base.branch)))?;
    let reviews = Vec::from_iter(
        client
            .all::<Comment>(&format!("pulls/{}/reviews", pull.number))?
            .into_iter()
            .map(|review| review.state),
    );
    let states = Vec::from_iter(runs.iter().map(|run| (&run.name, run.state)));
    let base = base["commit"]["sha"].as_str().or(base["commit"]["id"].as_str());
    give(&format!("{:?}", (&pull.head.sha, base, pull.draft, states, reviews)), Command::Refresh)
}
