//! A labelled issue becomes one job. One comment on it says how that stands, and operators' replies reach the job.

use std::path::Path;

use reqwest::Method;
use serde_json::json;
use spine_core::{
    Request, Result, Time,
    job::{self, JobOptions, JobStatus},
    job_fold::Job,
    kinds::{Command, JobCommand, QuestionAsked},
};
use spine_dispatch::control::answer_question;
use spine_jobs::{
    Forge, Shipment,
    control::{awaits_plan, give_once, with_addition},
    receipt, ship, shipped_by,
};
use spine_runner::Machine;
use spine_timeline::Query;

use crate::{
    api::{Comment, Issue, encoded},
    client::Client,
    labelled::spec_of,
    markdown::{self, MARKER},
    pulls::is_answered,
};

pub struct Issues<'a> {
    pub machine: &'a Machine,
    pub client: &'a Client<'a>,
    /// The token's own account.
    pub me: &'a str,
}

impl Issues<'_> {
    /// `jobs` are this repository's that are not closed.
    pub fn take_labelled(&self, forge: &dyn Forge, folder: &Path, label: &str, jobs: &[Job]) -> Result<()> {
        let client = self.client;
        let only_issues = if client.is_github() { "" } else { "&type=issues" };
        let mut issues: Vec<Issue> =
            client.all(&format!("issues?state=open&labels={}{only_issues}", encoded(label)))?;
        // Gitea lists every issue if it does not know the label.
        issues.retain(|issue| issue.pull_request.is_none() && issue.has_label(label));
        issues.sort_by_key(|issue| issue.number);
        let mut results = Vec::new();
        for issue in &issues {
            results.push(self.take(forge, folder, label, issue, jobs));
        }
        results.into_iter().collect()
    }

    fn take(&self, forge: &dyn Forge, folder: &Path, label: &str, issue: &Issue, jobs: &[Job]) -> Result<()> {
        let client = self.client;
        let Some(labelling) =
            client.labelling(issue, label)?.filter(|labelling| client.config.is_operator(&labelling.by))
        else {
            return Ok(());
        };
        let (key, by) = (format!("{} {}", issue.html_url, labelling.id), client.requester(&labelling.by));
        if shipped_by(&self.machine.timeline, &key, &by)?.is_some() {
            return Ok(());
        }
        // The label was taken away and given again between two polls.
        for earlier in jobs.iter().filter(|job| {
            job.queued.issue.as_ref().is_some_and(|own| own.number == issue.number && own.labelling.is_some())
        }) {
            self.cancel(earlier)?;
        }
        let refusal = match client.doubt(issue, &labelling)? {
            Some(why) => why.to_owned(),
            None => {
                let request =
                    Request { prompt: spec_of(issue), cwd: Some(folder.to_owned()), ..Request::default() };
                let origin = job::Issue {
                    number: issue.number,
                    url: issue.html_url.clone(),
                    labelling: Some(labelling.id),
                };
                let shipment = Shipment {
                    key: Some(&key),
                    issue: Some(origin),
                    ..Shipment::new(request, JobOptions::default(), &by)
                };
                match ship(self.machine, forge, shipment) {
                    Ok(_) => return Ok(()),
                    Err(error) if error.outage => return Err(error),
                    Err(error) => self.machine.timeline.redactor().text(&error.sentences()).into_owned(),
                }
            }
        };
        self.say(issue.number, &client.comments(issue.number)?, &markdown::refusal(&refusal))
    }

    fn cancel(&self, job: &Job) -> Result<()> {
        if job.status().has_stopped() && job.status() != JobStatus::Ready {
            return Ok(());
        }
        give_once(
            self.machine,
            job,
            "unlabelled",
            JobCommand {
                command: Command::Cancel,
                by: self.client.config.kind.to_string(),
                answers: Vec::new(),
            },
        )
    }

    /// For an issue's latest job.
    pub fn follow(&self, job: &Job, origin: &job::Issue) -> Result<()> {
        let (client, receipt) = (self.client, receipt(self.machine, job.id)?);
        let comments = client.comments(origin.number)?;
        if !job.status().is_closed() {
            let issue: Issue = client.get(&format!("issues/{}", origin.number))?;
            let label = client.config.label.as_deref().filter(|_| origin.labelling.is_some());
            // Its own merge closes the issue too, and the job's process asks about that before it stops.
            if issue.state != "open" || label.is_some_and(|label| !issue.has_label(label)) {
                self.cancel(job)?;
            } else {
                self.pass_on_reply(job, &receipt, &comments)?;
            }
            // The comment then says why the label has started nothing, and that is the newer word.
            if job.status().has_stopped()
                && self.own_comment(&comments).is_some_and(|own| own.text().starts_with(markdown::REFUSAL))
            {
                return Ok(());
            }
        }
        self.say(origin.number, &comments, &markdown::issue_comment(&receipt))
    }

    fn pass_on_reply(
        &self,
        job: &Job,
        receipt: &spine_core::job_receipt::JobReceipt,
        comments: &[Comment],
    ) -> Result<()> {
        let timeline = &self.machine.timeline;
        // A forge's times are whole seconds.
        let replies = |since: Time| {
            let is_reply = move |comment: &&Comment| {
                comment.created_at >= Some(Time::from_seconds(since.micros() / 1_000_000))
                    && !comment.text().is_empty()
            };
            comments.iter().filter(is_reply).filter(|comment| {
                self.client.config.is_operator(comment.login()) && !comment.text().starts_with(MARKER)
            })
        };
        let name = |comment: &Comment| {
            format!("{}, in comment {}", self.client.requester(comment.login()), comment.id)
        };
        if let (Some(cycle), Some(question)) = (receipt.asking, receipt.questions.first()) {
            let asked = timeline
                .read(&Query::cycle(cycle).kinds(&[QuestionAsked::KIND]).newest(1))?
                .pop()
                .map_or(job.queued_at, |event| event.at);
            let earlier = spine_cycles::record(timeline, cycle)?.work.questions;
            if let Some(reply) = replies(asked)
                .find(|reply| earlier.iter().all(|question| question.answered_by != Some(name(reply))))
            {
                answer_question(self.machine, cycle, Some(question.number), reply.text(), &name(reply))?;
            }
            return Ok(());
        }
        let Some((stopped, _)) = job.state().filter(|_| job.is_idle()) else { return Ok(()) };
        let new = Vec::from_iter(replies(stopped).filter(|reply| !is_answered(job, &name(reply))));
        let (Some(first), text) =
            (new.first(), Vec::from_iter(new.iter().map(|reply| reply.text())).join("\n\n"))
        else {
            return Ok(());
        };
        let command = match &receipt.plan {
            Some(plan) if awaits_plan(receipt) => Command::Build { spec: Some(with_addition(plan, &text)) },
            _ if receipt.status == JobStatus::Failed && !receipt.attempts.is_empty() => {
                Command::Revise { text: format!("The task is not done. An operator replied:\n\n{text}") }
            }
            _ => return Ok(()),
        };
        give_once(
            self.machine,
            job,
            &name(first),
            JobCommand {
                command,
                by: self.client.requester(first.login()),
                answers: new.iter().map(|reply| name(reply)).collect(),
            },
        )
    }

    fn own_comment<'c>(&self, comments: &'c [Comment]) -> Option<&'c Comment> {
        comments.iter().find(|comment| comment.login() == self.me && comment.text().starts_with(MARKER))
    }

    /// The comment is found on the forge each time, so a crash cannot lead to a second.
    fn say(&self, number: u64, comments: &[Comment], text: &str) -> Result<()> {
        let (method, path) = match self.own_comment(comments) {
            Some(own) if own.text() == text => return Ok(()),
            Some(own) => (Method::PATCH, format!("issues/comments/{}", own.id)),
            None => (Method::POST, format!("issues/{number}/comments")),
        };
        self.client.send::<Comment>(method, &path, &json!({"body": text})).map(drop)
    }
}
