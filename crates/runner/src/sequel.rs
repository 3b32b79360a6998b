//! A new cycle from an old one: `continue` and `retry`.

use spine_core::{CycleId, CycleSpec, Error, Links, Request, Result, fold::Record};

use spine_timeline::REDACTED;

use crate::{Host, Task};

impl Host {
    /// Goes on with a finished cycle's conversation, under its settings except for those in `changes`.
    pub fn continuation(&self, of: CycleId, changes: Request, by: &str) -> Result<Task> {
        self.continuation_as(self.new_id(), of, changes, by)
    }

    pub(crate) fn continuation_as(
        &self,
        id: CycleId,
        of: CycleId,
        changes: Request,
        by: &str,
    ) -> Result<Task> {
        let old = self.finished_record(of)?;
        let spec = &old.queued.spec;
        if changes.agent.as_ref().is_some_and(|agent| *agent != spec.agent)
            || changes.cwd.is_some()
            || changes.on.as_ref().is_some_and(|on| *on != old.queued.host)
            || (changes.worktree && spec.worktree.is_none())
        {
            return Err(Error::new("a conversation keeps its agent, its host and its folder")
                .hint("To change them, use `spine retry` or `spine run`."));
        }
        if old.work.session_id.is_none() || (old.work.turns == 0 && old.queued.links.continues.is_none()) {
            return Err(Error::new(format!(
                "cycle {} ended before its agent was given the task, so there is no conversation",
                of.short()
            ))
            .hint(format!("Run it again with `spine retry {}`.", of.short())));
        }
        if let Some(on) = changes.on.clone().or_else(|| self.other_host(&old)) {
            let request = Request { cwd: None, worktree: false, on: None, ..overlay(spec, changes)? };
            let mut task =
                self.resolve_for(on, id, request, Links { continues: Some(of), ..Links::default() }, by)?;
            task.queued.spec.settings.cwd.clone_from(&spec.settings.cwd);
            task.queued.spec.worktree.clone_from(&spec.worktree);
            return Ok(task);
        }
        spec.worktree.iter().try_for_each(|worktree| self.ensure_worktree(worktree, &spec.settings.cwd))?;
        let links = Links {
            continues: Some(of),
            parent: old.queued.links.parent,
            project: old.queued.links.project.clone(),
            ..Links::default()
        };
        let mut task =
            self.resolve_as(id, Request { worktree: false, ..overlay(spec, changes)? }, links, by)?;
        task.queued.spec.worktree.clone_from(&spec.worktree);
        Ok(task)
    }

    /// The same task afresh, under the same settings except for those in `changes`.
    pub fn retry(&self, of: CycleId, changes: Request, by: &str) -> Result<Task> {
        self.retry_as(self.new_id(), of, changes, by)
    }

    pub(crate) fn retry_as(&self, id: CycleId, of: CycleId, changes: Request, by: &str) -> Result<Task> {
        let old = self.finished_record(of)?;
        let mut spec = old.queued.spec.clone();
        if spec.prompt.contains(REDACTED) {
            return Err(Error::new(format!(
                "the task of cycle {} had a secret in it, which was not stored",
                of.short()
            ))
            .hint("Give it again with `spine run`."));
        }
        let changes = Request { prompt: spec.prompt.clone(), ..changes };
        if let Some(earlier) = old.queued.links.continues {
            let mut task = self.continuation_as(id, earlier, overlay_keeping_place(&spec, changes)?, by)?;
            task.queued.links.retries = Some(of);
            return Ok(task);
        }
        if let Some(worktree) = &spec.worktree {
            spec.settings.cwd = worktree.original_of(&spec.settings.cwd);
        }
        // It goes where it went before, unless this is that host and cannot send.
        let sent = old.queued.links.on.clone().filter(|_| !self.has_role());
        let changes = Request { on: changes.on.or(sent).or_else(|| self.other_host(&old)), ..changes };
        if changes.agent.as_ref().is_some_and(|agent| *agent != spec.agent) {
            // These are in the old agent's words.
            (spec.settings.model, spec.settings.effort, spec.params) = (None, None, Vec::new());
        }
        self.resolve_as(id, overlay(&spec, changes)?, Links { retries: Some(of), ..Links::default() }, by)
    }

    /// Where a cycle ran, if not here. On a timeline of its own, a machine may simply have been renamed.
    fn other_host(&self, record: &Record) -> Option<String> {
        let may_differ = self.timeline.shared().is_some() || record.queued.links.on.is_some();
        Some(record.queued.host.clone()).filter(|host| may_differ && *host != self.name)
    }

    /// The agent's id for the conversation that a cycle goes on with.
    pub(crate) fn conversation(&self, record: &Record) -> Result<Option<String>> {
        let earlier = self.chain(record, |record| {
            record.queued.links.continues.filter(|_| record.work.session_id.is_none())
        })?;
        Ok(earlier.into_iter().find_map(|record| record.work.session_id))
    }

    fn finished_record(&self, id: CycleId) -> Result<Record> {
        self.require_dispatched(id)?;
        let record = self.settled_record(id)?;
        if record.finished.is_none() {
            let short = id.short();
            return Err(Error::new(format!("cycle {short} has not finished"))
                .hint(format!("Add to it with `spine steer {short} TEXT`, or `spine wait {short}` first.")));
        }
        Ok(record)
    }
}

fn overlay_keeping_place(spec: &CycleSpec, changes: Request) -> Result<Request> {
    Ok(Request { cwd: changes.cwd.clone(), worktree: changes.worktree, ..overlay(spec, changes)? })
}

/// `changes`, with what it leaves out taken from `spec`.
fn overlay(spec: &CycleSpec, changes: Request) -> Result<Request> {
    // A check that looks for the mark in a secret's place could pass where the real one fails.
    let lost_check = changes.checks.is_empty() && spec.checks.iter().any(|check| check.contains(REDACTED));
    let lost_param = changes.params.is_empty()
        && spec.params.iter().any(|param| param.value.to_string().contains(REDACTED));
    if lost_check || lost_param {
        return Err(Error::new(
            "a check or parameter of that cycle had a secret in it, which was not stored",
        )
        .hint("Give them again, with --check or --param."));
    }
    let CycleSpec { settings: old, .. } = spec.clone();
    let sandbox = changes.sandbox.unwrap_or(old.sandbox);
    let same_agent = changes.agent.as_ref().is_none_or(|agent| *agent == spec.agent);
    // Full access had the network without asking, and that must not carry into a sandbox.
    let network = old.network && old.sandbox.confines();
    Ok(Request {
        agent: changes.agent.or(Some(spec.agent.clone())),
        cwd: changes.cwd.or(Some(old.cwd)),
        model: changes.model.or(old.model),
        effort: changes.effort.or(old.effort),
        sandbox: Some(sandbox),
        // `ask` needs a person, who may have gone. What one agent was allowed, another is not.
        approvals: changes.approvals.or(Some(old.approvals)
            .filter(|old| same_agent && (*old != spine_core::Approvals::Ask || changes.attended))),
        network: changes.network.or(network.then_some(true)).or(old.sandbox.confines().then_some(false)),
        add_dirs: changes.add_dirs.or(Some(if sandbox == spine_core::Sandbox::ReadOnly {
            Vec::new()
        } else {
            old.add_dirs
        })),
        checks: if changes.checks.is_empty() { spec.checks.clone() } else { changes.checks },
        trust_checks: changes.trust_checks || spec.trust_checks,
        fix: changes.fix.or(Some(spec.fix)),
        timeout: changes.timeout.or(Some(spec.timeout)),
        idle_timeout: changes.idle_timeout.or(Some(spec.idle_timeout)),
        budget_usd: changes.budget_usd.or(spec.budget_usd),
        params: if changes.params.is_empty() { spec.params.clone() } else { changes.params },
        commit: changes.commit || spec.commit,
        worktree: changes.worktree || spec.worktree.is_some(),
        ..changes
    })
}
