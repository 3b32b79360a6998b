//! Polls each project's forge in turn. All that it has done is on the timeline or on the forge, so a restart repeats nothing.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    time::{Duration, Instant},
};

use spine_core::{Result, job::JobId, text::one_line};
use spine_cycles::jobs;
use spine_dispatch::job_folder;
use spine_jobs::control::is_here;
use spine_runner::{ForgeConfig, Machine, ProjectConfig};
use spine_timeline::now;

use crate::{
    api::User,
    client::{Cache, Client},
    forges::Forges,
    issues::Issues,
    pulls,
};

const USUAL_POLL: Duration = Duration::from_secs(30);
/// Once a job has been stopped for this long, its issue is no longer read.
const FOLLOWED_FOR: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Default)]
pub struct Watcher {
    cache: Cache,
    polled: HashMap<String, Instant>,
    accounts: HashMap<(String, String), String>,
    remarks: HashMap<JobId, Vec<String>>,
    /// Closed jobs whose last word has been said.
    done: HashSet<JobId>,
}

impl Watcher {
    /// Polls the forges that are due.
    pub fn step(&mut self, machine: &Machine) {
        for (name, project) in &machine.projects {
            let Some(config) = &project.forge else { continue };
            let Some(every) = config.poll.map_or(Some(USUAL_POLL), |limit| limit.0) else { continue };
            if self.polled.get(name).is_some_and(|when| when.elapsed() < every) {
                continue;
            }
            let (polled, file) = (self.poll(machine, project, config), machine.home.forge_trouble(name));
            self.polled.insert(name.clone(), Instant::now());
            match polled.map_err(|error| one_line(&machine.timeline.redactor().text(&error.sentences()), 400))
            {
                Ok(()) => drop(fs::remove_file(file)),
                Err(why) if job_folder::read(&file).as_ref() == Some(&why) => {}
                Err(why) => {
                    tracing::warn!("the forge of {name} is not being followed: {why}");
                    job_folder::write_private(&file, &why, true).ok();
                }
            }
        }
    }

    fn poll(&mut self, machine: &Machine, project: &ProjectConfig, config: &ForgeConfig) -> Result<()> {
        // One server at a time, so that two never write the same comment.
        let Some(_turn) = machine.timeline.try_hold(&format!("forge {} {}", config.url(), config.repo))?
        else {
            return Ok(());
        };
        let (folder, mut followed) =
            (project.path.canonicalize().unwrap_or_else(|_| project.path.clone()), Vec::new());
        let mut latest = BTreeMap::new();
        for (id, queued) in jobs::all(&machine.timeline)? {
            if queued.request.cwd.as_ref().is_some_and(|cwd| cwd.starts_with(&folder))
                && (queued.issue.is_some() || queued.opens_pull_request())
            {
                latest.extend(queued.issue.map(|issue| (issue.number, id)));
                if !self.done.contains(&id) {
                    followed.push(jobs::job(&machine.timeline, id)?);
                }
            }
        }
        followed.retain(|job| is_here(machine, job));
        if followed.is_empty() && config.label.is_none() {
            return Ok(());
        }
        let (client, account) = (
            Client::new(config.clone(), &machine.home, &self.cache)?,
            (config.url().to_owned(), config.token_env.clone()),
        );
        if !self.accounts.contains_key(&account) {
            self.accounts.insert(account.clone(), client.get::<User>("/user")?.login);
        }
        let issues =
            Issues { machine, client: &client, me: self.accounts.get(&account).map_or("", String::as_str) };
        // One issue that cannot be read must not hold up the rest.
        let mut results = Vec::new();
        for job in &followed {
            let is_old =
                job.is_idle() && job.state().is_some_and(|(since, _)| now().since(since) > FOLLOWED_FOR);
            let mut result = if job.status().is_closed() {
                Ok(())
            } else {
                pulls::follow(machine, &client, job, &mut self.remarks)
            };
            if let Some(origin) = job
                .queued
                .issue
                .as_ref()
                .filter(|issue| latest.get(&issue.number) == Some(&job.id) && !is_old)
            {
                result = result.and_then(|()| issues.follow(job, origin));
            }
            if job.status().is_closed() && result.is_ok() {
                self.done.insert(job.id);
            }
            results.push(result);
        }
        if let Some(label) = &config.label {
            results.push(issues.take_labelled(&Forges::new(machine), &folder, label, &followed));
        }
        results.into_iter().collect()
    }
}
