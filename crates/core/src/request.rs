//! A task as asked for, and every rule that must know each of its options.
//!
//! Each function here takes the request apart with no `..`, so a new option does not compile until it has a place
//! in all of them.

use std::{collections::BTreeSet, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Approvals, CycleSpec, Data, DriverKind, Error, Result, Sandbox, Settings, Usd,
    grade::{Grade, Grading},
    permission::Access,
    spec::{Param, Worktree},
    target::Feature,
    time::Limit,
};

const MAX_LABELS: usize = 20;
const MAX_LABEL_CHARS: usize = 50;
const USUAL_TIMEOUT: Limit = Limit::minutes(30);
const USUAL_IDLE_TIMEOUT: Limit = Limit::minutes(10);

/// A task as asked for. What is left out comes from the agent's config, then from the defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Request {
    /// The whole task. The agent sees nothing else of your conversation.
    pub prompt: String,
    /// The agent's name.
    pub agent: Option<String>,
    /// The folder to work in.
    pub cwd: Option<PathBuf>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub sandbox: Option<Sandbox>,
    pub approvals: Option<Approvals>,
    /// Whether a person is there to answer approvals.
    #[schemars(skip)]
    pub attended: bool,
    pub network: Option<bool>,
    pub add_dirs: Option<Vec<PathBuf>>,
    /// Shell commands that must pass. Without any, nothing shows that the work is right.
    pub checks: Vec<String>,
    pub trust_checks: bool,
    /// How many times failing checks go back to the agent.
    pub fix: Option<u32>,
    /// Such as 10m.
    pub timeout: Option<Limit>,
    pub idle_timeout: Option<Limit>,
    pub budget_usd: Option<Usd>,
    pub params: Vec<Param>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<bool>,
    /// Work on a branch of its own, from the last commit, so that several tasks can run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<bool>,
    /// Commands and URLs that get the receipt, beside those in the config.
    pub on_finish: Vec<String>,
    /// The host or label of the worker that is to run it. Folders are then that machine's.
    pub on: Option<String>,
    /// Ids of cycles that must complete first. If one does not, this one fails without starting.
    pub after: Vec<String>,
    /// What its worktree starts from: a git revision, or the id of a cycle, which it then waits for.
    pub from: Option<String>,
    /// Names to find the cycle by later.
    pub labels: Vec<String>,
    /// The message of its commit.
    pub message: Option<String>,
    /// Also run the checks on the old code, which the grades `tested` and `proved` need.
    pub prove: bool,
    /// Fail below this grade.
    pub require: Option<Grade>,
    /// Patterns of further files that the checks consist of.
    pub guard: Vec<String>,
    /// Patterns of tests or settings that the task is meant to change.
    pub unguard: Vec<String>,
    /// Shell commands that must pass, and that the agent is never shown.
    pub hidden_checks: Vec<String>,
    /// A folder whose files only the hidden checks see, laid over the tree.
    pub hidden_files: Option<PathBuf>,
    /// Tell the agent that it may give up or ask.
    pub may_decline: bool,
    /// Wait up to this long, such as 6h, for a usage limit to reset or an outage to end, and then go on.
    pub wait_for_provider: Option<Limit>,
    /// Agents that take over the task, in this order, if the provider fails the first.
    pub fallback: Vec<String>,
}

impl Request {
    /// Every option, as JSON. Those that were not given are `null`, `false` or empty.
    pub fn fields(&self) -> Data {
        let whole = Self {
            commit: self.commit.or(Some(false)),
            worktree: self.worktree.or(Some(false)),
            ..self.clone()
        };
        match serde_json::json!(whole) {
            Value::Object(fields) => fields,
            _ => Data::new(),
        }
    }

    /// Fills in the defaults. Folders must be resolved by now, and `after` must hold whole ids.
    pub fn into_spec(
        self,
        agent: String,
        driver: DriverKind,
        worktree: Option<Worktree>,
    ) -> Result<CycleSpec> {
        let Self {
            prompt,
            agent: _,
            cwd,
            model,
            effort,
            sandbox,
            approvals,
            attended,
            network,
            add_dirs,
            checks,
            trust_checks,
            fix,
            timeout,
            idle_timeout,
            budget_usd,
            params,
            commit,
            worktree: _,
            on_finish: _,
            on: _,
            after,
            from,
            labels,
            message,
            prove,
            require,
            guard,
            unguard,
            hidden_checks,
            hidden_files,
            may_decline,
            wait_for_provider,
            fallback,
        } = self;
        let sandbox = sandbox.unwrap_or(Sandbox::WorkspaceWrite);
        let usual_approvals = match driver {
            // It asks about every command, and no answer can widen the sandbox around it.
            DriverKind::Acp => Approvals::Allow,
            _ if attended => Approvals::Ask,
            _ => Approvals::Deny,
        };
        let settings = Settings {
            sandbox,
            network: network == Some(true) || !sandbox.confines(),
            add_dirs: add_dirs.unwrap_or_default(),
            cwd: cwd.unwrap_or_default(),
            model: model.filter(|name| name != "default"),
            effort,
            approvals: approvals.unwrap_or(usual_approvals),
        };
        Ok(CycleSpec {
            // `none` and `0` mean no waiting, and not waiting for ever.
            wait_for_provider: wait_for_provider.filter(|limit| limit.0.is_some()),
            fallback: fallback.into_iter().filter(|other| *other != agent).collect(),
            agent,
            driver,
            prompt,
            settings,
            params,
            checks,
            trust_checks,
            fix: fix.unwrap_or(0),
            timeout: timeout.unwrap_or(USUAL_TIMEOUT),
            idle_timeout: idle_timeout.unwrap_or(USUAL_IDLE_TIMEOUT),
            budget_usd,
            commit: commit == Some(true),
            worktree,
            after: after.iter().map(|id| id.parse()).collect::<Result<_>>()?,
            from,
            labels: tidy_labels(labels)?,
            message,
            commit_branch: None,
            project_settings: None,
            grading: Grading { prove, require, guard, unguard, hidden_checks, hidden_files, may_decline },
        })
    }

    /// The request that gives `spec`. A worktree's folder becomes the repository's folder that it stands for.
    pub fn of_spec(spec: &CycleSpec) -> Self {
        let CycleSpec {
            agent,
            driver: _,
            prompt,
            settings: Settings { sandbox, network, add_dirs, cwd, model, effort, approvals },
            params,
            checks,
            trust_checks,
            fix,
            timeout,
            idle_timeout,
            budget_usd,
            commit,
            worktree,
            after,
            from,
            labels,
            message,
            commit_branch: _,
            project_settings: _,
            grading: Grading { prove, require, guard, unguard, hidden_checks, hidden_files, may_decline },
            wait_for_provider,
            fallback,
        } = spec.clone();
        Self {
            prompt,
            agent: Some(agent),
            cwd: Some(worktree.as_ref().map_or(cwd.clone(), |worktree| worktree.original_of(&cwd))),
            model,
            effort,
            sandbox: Some(sandbox),
            approvals: Some(approvals),
            attended: false,
            network: Some(network),
            add_dirs: Some(add_dirs),
            checks,
            trust_checks,
            fix: Some(fix),
            timeout: Some(timeout),
            idle_timeout: Some(idle_timeout),
            budget_usd,
            params,
            commit: Some(commit),
            worktree: Some(worktree.is_some()),
            on_finish: Vec::new(),
            on: None,
            after: after.iter().map(ToString::to_string).collect(),
            from,
            labels,
            message,
            prove,
            require,
            guard,
            unguard,
            hidden_checks,
            hidden_files,
            may_decline,
            wait_for_provider,
            fallback,
        }
    }

    /// This request, with what it leaves out taken from `old`, as for `continue` and `retry`.
    #[must_use]
    pub fn inheriting(self, old: Self) -> Self {
        fn or<T>(given: Vec<T>, old: Vec<T>) -> Vec<T> {
            if given.is_empty() { old } else { given }
        }
        let sandbox = self.sandbox.or(old.sandbox);
        let same_agent = self.agent.is_none() || self.agent == old.agent;
        // `ask` needs a person, who may have gone. What one agent was allowed, another is not.
        let keeps_approvals = same_agent && (old.approvals != Some(Approvals::Ask) || self.attended);
        // Full access had the network without asking, and that must not carry into a sandbox.
        let old_network = if old.sandbox == Some(Sandbox::FullAccess) { None } else { old.network };
        let old_dirs = if sandbox == Some(Sandbox::ReadOnly) { Some(Vec::new()) } else { old.add_dirs };
        Self {
            prompt: self.prompt,
            agent: self.agent.or(old.agent),
            cwd: self.cwd.or(old.cwd),
            model: self.model.or(old.model),
            effort: self.effort.or(old.effort),
            sandbox,
            approvals: self.approvals.or(if keeps_approvals { old.approvals } else { None }),
            attended: self.attended,
            network: self.network.or(old_network),
            add_dirs: self.add_dirs.or(old_dirs),
            checks: or(self.checks, old.checks),
            trust_checks: self.trust_checks || old.trust_checks,
            fix: self.fix.or(old.fix),
            timeout: self.timeout.or(old.timeout),
            idle_timeout: self.idle_timeout.or(old.idle_timeout),
            budget_usd: self.budget_usd.or(old.budget_usd),
            params: or(self.params, old.params),
            commit: self.commit.or(old.commit),
            worktree: self.worktree.or(old.worktree),
            on_finish: self.on_finish,
            on: self.on,
            after: or(self.after, old.after),
            from: self.from.or(old.from),
            labels: [old.labels, self.labels].concat(),
            message: self.message.or(old.message),
            prove: self.prove || old.prove,
            require: self.require.or(old.require),
            guard: or(self.guard, old.guard),
            unguard: or(self.unguard, old.unguard),
            hidden_checks: or(self.hidden_checks, old.hidden_checks),
            hidden_files: self.hidden_files.or(old.hidden_files),
            may_decline: self.may_decline || old.may_decline,
            wait_for_provider: self.wait_for_provider.or(old.wait_for_provider),
            fallback: or(self.fallback, old.fallback),
        }
    }

    /// What it asks to be allowed, and what a worker must understand to run it.
    pub fn demands(&self) -> Demands<'_> {
        let Self {
            prompt: _,
            agent: _,
            cwd,
            model: _,
            effort: _,
            sandbox,
            approvals,
            attended: _,
            network,
            add_dirs,
            checks,
            trust_checks,
            fix: _,
            timeout: _,
            idle_timeout: _,
            budget_usd: _,
            params,
            commit,
            worktree,
            on_finish,
            on: _,
            after,
            from,
            labels: _,
            message,
            prove,
            require,
            guard,
            unguard,
            hidden_checks,
            hidden_files,
            may_decline,
            wait_for_provider,
            fallback,
        } = self;
        let access = Access {
            cwd: cwd.as_deref(),
            add_dirs: add_dirs.as_deref().unwrap_or_default(),
            sandbox: *sandbox,
            approvals: *approvals,
            network: *network == Some(true),
            trust_checks: *trust_checks,
            params: !params.is_empty(),
            hidden_files: hidden_files.as_deref(),
            writes_beside_agent: !checks.is_empty()
                || !hidden_checks.is_empty()
                || *commit == Some(true)
                || *worktree == Some(true)
                || from.is_some(),
            on_finish: !on_finish.is_empty(),
        };
        let mut features = Vec::new();
        if !after.is_empty() {
            features.push(Feature::After);
        }
        if from.is_some() {
            features.push(Feature::From);
        }
        if message.is_some() {
            features.push(Feature::Message);
        }
        let has_lists = [guard, unguard, hidden_checks].iter().any(|list| !list.is_empty());
        if *prove || *may_decline || require.is_some() || hidden_files.is_some() || has_lists {
            features.push(Feature::Evidence);
        }
        if wait_for_provider.is_some() || !fallback.is_empty() {
            features.push(Feature::Providers);
        }
        Demands { access, features }
    }
}

/// Trimmed, sorted, and each once.
fn tidy_labels(labels: Vec<String>) -> Result<Vec<String>> {
    let labels: BTreeSet<&str> = labels.iter().map(|label| label.trim()).collect();
    let is_plain = |label: &&str| {
        (1..=MAX_LABEL_CHARS).contains(&label.chars().count()) && !label.contains(char::is_control)
    };
    if labels.len() > MAX_LABELS || !labels.iter().all(is_plain) {
        return Err(Error::new("a label is empty, too long or on several lines, or there are too many")
            .hint(format!("Give up to {MAX_LABELS} labels of up to {MAX_LABEL_CHARS} characters.")));
    }
    Ok(labels.into_iter().map(str::to_owned).collect())
}

pub struct Demands<'a> {
    pub access: Access<'a>,
    pub features: Vec<Feature>,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Every option, each with a value that is not its default.
    fn full() -> Request {
        let request = json!({
            "prompt": "p", "agent": "a", "cwd": "/app", "model": "m", "effort": "e", "sandbox": "workspace-write",
            "approvals": "allow", "attended": true, "network": true, "add_dirs": ["/d"], "checks": ["c"],
            "trust_checks": true, "fix": 2, "timeout": "1m", "idle_timeout": "2m", "budget_usd": 3,
            "params": [{"method": "m", "key": "k", "value": 1}], "commit": true, "worktree": true,
            "on_finish": ["hook"], "on": "far", "after": ["01KFRJ9ZQ0ABCDEFGHJKMNPQRS"], "from": "main", "labels": ["l"], "message": "m",
            "prove": true, "require": "tested", "guard": ["g"], "unguard": ["u"], "hidden_checks": ["h"], "hidden_files": "/h", "may_decline": true,
            "wait_for_provider": "1h", "fallback": ["f"],
        });
        from_value(request).unwrap()
    }

    #[test]
    fn every_option_reaches_the_spec_and_is_inherited_unless_it_is_for_one_submission() {
        let (given, unset) = (json!(full()), json!(Request::default()));
        for (key, value) in given.as_object().unwrap() {
            assert_ne!(*value, unset[key], "give `{key}` a value in `full`");
        }
        let worktree = Worktree { repository: "/app".into(), path: "/app".into(), ..Worktree::default() };
        let spec = full().into_spec("a".into(), DriverKind::Codex, Some(worktree)).unwrap();
        let inherited = json!(Request::default().inheriting(Request::of_spec(&spec)));
        let lost: Vec<&String> =
            given.as_object().unwrap().keys().filter(|key| given[key] != inherited[key]).collect();
        assert_eq!(lost, ["prompt", "attended", "on_finish", "on"]);
    }

    #[test]
    fn access_that_was_implied_or_another_agents_is_not_inherited() {
        let cases = [
            (json!({"sandbox": "danger-full-access", "network": true}), json!({}), "network"),
            (json!({"approvals": "ask"}), json!({}), "approvals"),
            (json!({"agent": "a", "approvals": "allow"}), json!({"agent": "b"}), "approvals"),
        ];
        for (old, new, key) in cases {
            let new: Request = from_value(new).unwrap();
            assert_eq!(json!(new.inheriting(from_value(old).unwrap()))[key], Value::Null, "{key}");
        }
    }
}
