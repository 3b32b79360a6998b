//! What a job's own process asks of its project's forge.

use std::{thread, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{Method, StatusCode};
use serde_json::json;
use spine_core::{
    Error, Request, Result,
    job::{Issue, PullRequest},
    job_fold::Job,
    job_receipt::JobReceipt,
    kinds::JobQueued,
    text::{listed, title},
};
use spine_dispatch::step::placement;
use spine_jobs::Forge;
use spine_runner::{ForgeConfig, Machine};
use spine_workspace::remote::Remote;

use crate::{
    api::{self, Pull, Repository, User, encoded},
    ci::State,
    client::{Cache, Client},
    labelled::spec_of,
    markdown,
    pulls::unanswered,
};

/// Gitea has no drafts but by this start of a title.
const DRAFT: &str = "WIP: ";
/// Gitea refuses a merge for a moment after each push, while it looks for conflicts.
const MERGE_TRIES: usize = 30;

pub struct Forges<'a> {
    machine: &'a Machine,
    cache: Cache,
}

fn branch_of(job: &Job) -> String {
    format!("spine/{}", job.id.to_string().to_lowercase())
}

impl<'a> Forges<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, cache: Cache::default() }
    }

    fn client_for(&self, request: &Request, repository: Option<&std::path::Path>) -> Result<Client<'_>> {
        let placed = placement(self.machine, request, repository)?;
        let config = placed.project.and_then(|(_, project)| project.forge).ok_or_else(|| {
            Error::new(format!("no project with a forge holds {}", placed.cwd.display()))
                .hint("Add [projects.NAME.forge] to the config, with `kind`, `url`, `repo` and `token_env`.")
        })?;
        Client::new(config, &self.machine.home, &self.cache)
    }

    fn client(&self, job: &JobQueued) -> Result<Client<'_>> {
        self.client_for(&job.request, job.repository.as_deref())
    }

    /// An issue and its text, for a person who names it and so vouches for it.
    pub fn issue(&self, request: &Request, number: u64) -> Result<(Issue, String)> {
        let issue: api::Issue = self.client_for(request, None)?.get(&format!("issues/{number}"))?;
        if issue.pull_request.is_some() || issue.state != "open" {
            return Err(
                Error::new(format!("{} is not an open issue", issue.html_url)).hint("Check its number.")
            );
        }
        let spec = spec_of(&issue);
        Ok((Issue { number, url: issue.html_url, labelling: None }, spec))
    }

    /// Says who the token is, if it has the rights that Spine needs. It changes nothing.
    pub fn check_rights(&self, config: &ForgeConfig) -> Result<String> {
        let client = Client::new(config.clone(), &self.machine.home, &self.cache)?;
        let (me, repository): (User, Repository) = (client.get("/user")?, client.get("")?);
        let mut lacking =
            Vec::from_iter((!repository.permissions.is_some_and(|rights| rights.push)).then_some("pushing"));
        // An empty request is refused either way, and only its status tells the two reasons apart.
        for (what, path) in [("pull requests", "pulls"), ("issues", "issues")] {
            if matches!(
                client.attempt(Method::POST, path, Some(&json!({})))?.status,
                StatusCode::FORBIDDEN | StatusCode::NOT_FOUND
            ) {
                lacking.push(what);
            }
        }
        if !lacking.is_empty() {
            return Err(Error::new(format!(
                "the token of {} has no right to {} in {}",
                me.login,
                listed(lacking),
                config.repo
            ))
            .hint("It needs to write contents, issues, pull requests and commit statuses."));
        }
        match &config.label {
            Some(label)
                if !client
                    .all::<api::Label>("labels")?
                    .iter()
                    .any(|known| known.name.eq_ignore_ascii_case(label)) =>
            {
                Ok(format!(
                    "{} may write to {}, which has no label `{label}` of its own yet",
                    me.login, config.repo
                ))
            }
            _ => Ok(format!("{} may write to {}", me.login, config.repo)),
        }
    }
}

impl Client<'_> {
    fn remote<'j>(&self, job: &'j Job) -> Remote<'j> {
        let authorization = format!("Basic {}", STANDARD.encode(format!("x-access-token:{}", self.token)));
        Remote {
            repository: job.repository(),
            url: format!("{}/{}.git", self.config.url(), self.config.repo),
            authorization,
        }
    }

    /// One that was opened just before a crash is found by its branch. Anyone's fork may have a branch of that name.
    fn pull_of(&self, job: &Job) -> Result<Option<Pull>> {
        if let Some(published) = &job.published {
            return self.pull(published.pull_request.number).map(Some);
        }
        let (branch, owner) = (branch_of(job), self.config.repo.split('/').next().unwrap_or_default());
        let filter = if self.is_github() {
            format!("&head={}", encoded(&format!("{owner}:{branch}")))
        } else {
            String::new()
        };
        Ok(self
            .all::<Pull>(&format!("pulls?state=open{filter}"))?
            .into_iter()
            .find(|pull| pull.head.branch == branch && pull.head.repo == pull.base.repo))
    }

    fn open_pull(&self, job: &Job, title: &str, body: &str, is_draft: bool) -> Result<Pull> {
        let mut pull =
            json!({"title": title, "body": body, "head": branch_of(job), "base": job.queued.branch()});
        if is_draft && self.is_github() {
            pull["draft"] = true.into();
            let reply = self.attempt(Method::POST, "pulls", Some(&pull))?;
            // Some plans have no drafts.
            if !reply.message().to_lowercase().contains("draft") {
                return self.decode("pulls", &reply);
            }
            pull["draft"] = false.into();
        }
        pull["title"] = format!("{}{title}", if is_draft { DRAFT } else { "" }).into();
        self.send(Method::POST, "pulls", &pull)
    }

    /// A title that a person has changed stays theirs.
    fn update_pull(&self, pull: &Pull, body: &str, is_draft: bool) -> Result<()> {
        let by_title = !self.is_github() || pull.title.starts_with(DRAFT);
        let title = format!(
            "{}{}",
            if is_draft && by_title { DRAFT } else { "" },
            pull.title.trim_start_matches(DRAFT)
        );
        // A person may have made it a draft, or taken it out of that. Only a change in Spine's own verdict overrules them.
        let is_news = pull.body.as_deref().unwrap_or_default().starts_with(markdown::DRAFT_NOTE) != is_draft;
        if is_news && !by_title && pull.draft != is_draft {
            let change = if is_draft { "convertPullRequestToDraft" } else { "markPullRequestReadyForReview" };
            self.graphql(
                &format!(
                    "mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
                ),
                json!({"id": pull.node_id}),
            )?;
        }
        if pull.body.as_deref() != Some(body) {
            let title = if is_news { &title } else { &pull.title };
            self.send::<Pull>(
                Method::PATCH,
                &format!("pulls/{}", pull.number),
                &json!({"title": title, "body": body}),
            )?;
        }
        Ok(())
    }
}

impl Forge for Forges<'_> {
    fn default_branch(&self, job: &JobQueued) -> Result<String> {
        Ok(self.client(job)?.get::<Repository>("")?.default_branch)
    }

    fn fetch(&self, job: &Job) -> Result<Option<String>> {
        let (remote, base) = (self.client(&job.queued)?.remote(job), job.queued.branch());
        // Two fetches of one ref would trip over each other's lock.
        let _turn = spine_process::lock::Lock::wait(&self.machine.home.locks().join("fetch"))?;
        if remote.fetch(base, &job.queued.head_ref())?.is_none() {
            return Err(Error::new(format!("{} has no branch `{base}`", remote.url))
                .hint("Name another with --into, or push it."));
        }
        if job.intents.is_empty() {
            Ok(None)
        } else {
            remote.fetch(&branch_of(job), &format!("refs/spine/pushed/{}", job.id))
        }
    }

    fn push(&self, job: &Job, commit: &str) -> Result<bool> {
        self.client(&job.queued)?.remote(job).push(commit, &branch_of(job))
    }

    fn present(&self, job: &Job, receipt: &JobReceipt, doubt: Option<&str>) -> Result<PullRequest> {
        let (client, body, grade) =
            (self.client(&job.queued)?, markdown::pull_request(receipt, doubt), receipt.grade());
        let description = format!("{grade}, where {} is required", receipt.require);
        client.set_status(
            receipt.commit.as_deref().unwrap_or_default(),
            grade >= receipt.require || doubt.is_none(),
            &description,
        )?;
        let pull = match client.pull_of(job)? {
            Some(pull) => client.update_pull(&pull, &body, doubt.is_some()).map(|()| pull)?,
            None => client.open_pull(job, &markdown::title(&receipt.title()), &body, doubt.is_some())?,
        };
        Ok(PullRequest { number: pull.number, url: pull.html_url })
    }

    fn merge(&self, job: &Job, commit: &str) -> Result<Option<String>> {
        let client = self.client(&job.queued)?;
        let pull = client.pull_of(job)?.ok_or_else(|| Error::new("its pull request is gone"))?;
        if let Some(run) = client.runs(commit)?.iter().find(|run| run.state != State::Passed) {
            return Ok(Some(format!(
                "the CI run `{}` {}",
                run.name,
                if run.state == State::Pending { "has not ended" } else { "did not pass" }
            )));
        }
        if job.merge_order().is_none() && !unanswered(&client, job, pull.number)?.is_empty() {
            return Ok(Some("an operator's comments have not been answered".to_owned()));
        }
        let how = if job.queued.merge_commits { "merge" } else { "squash" };
        let subject = format!("{} (#{})", markdown::title(&title(&job.queued.request.prompt)), pull.number);
        let trailers = format!(
            "Spine-Job: {}\nSpine-Cost: {}",
            job.id,
            spine_jobs::receipt(self.machine, job.id)?.spend.cost_text()
        );
        let (method, order) = match client.is_github() {
            true => (
                Method::PUT,
                json!({"sha": commit, "merge_method": how, "commit_title": subject, "commit_message": trailers}),
            ),
            false => (
                Method::POST,
                json!({"head_commit_id": commit, "Do": how, "MergeTitleField": subject, "MergeMessageField": trailers}),
            ),
        };
        let mut why = String::new();
        for _ in 0..MERGE_TRIES {
            let reply =
                client.attempt(method.clone(), &format!("pulls/{}/merge", pull.number), Some(&order))?;
            if reply.status.is_success() {
                return Ok(None);
            }
            why = reply.message();
            if !why.contains("try again later") && !why.contains("head out of date") {
                break;
            }
            thread::sleep(Duration::from_millis(500));
        }
        Ok(Some(format!("the forge does not allow the merge yet: {why}")))
    }

    fn merged_as(&self, job: &Job) -> Result<Option<String>> {
        let is_commit = |id: &String| id.len() >= 40 && id.chars().all(|c| c.is_ascii_hexdigit());
        Ok(self
            .client(&job.queued)?
            .pull_of(job)?
            .filter(|pull| pull.merged)
            .and_then(|pull| pull.merge_commit_sha)
            .filter(is_commit))
    }

    fn close_merged(&self, job: &Job) -> Result<()> {
        self.close(job)?;
        let client = self.client(&job.queued)?;
        // Gitea closes the issue within the request to merge, which may have been cut off.
        if let Some(issue) = job.queued.issue.as_ref().filter(|_| !client.is_github())
            && (job.queued.merges_itself() || job.merge_order().is_some())
            && job.queued.branch() == self.default_branch(&job.queued)?
        {
            client.send::<serde_json::Value>(
                Method::PATCH,
                &format!("issues/{}", issue.number),
                &json!({"state": "closed"}),
            )?;
        }
        Ok(())
    }

    fn close(&self, job: &Job) -> Result<()> {
        let client = self.client(&job.queued)?;
        match client.pull_of(job)?.filter(|pull| pull.state == "open") {
            Some(pull) => client
                .send::<Pull>(Method::PATCH, &format!("pulls/{}", pull.number), &json!({"state": "closed"}))
                .map(drop),
            None => Ok(()),
        }
    }
}
