//! What a request leaves out comes from its project's table, and then from its agent's.

use std::path::Path;

use spine_agents::AgentConfig;
use spine_core::{Request, Sandbox, text::shell_word};
use spine_runner::{Machine, ProjectConfig};

/// A project's table, with its path's links followed.
pub(crate) struct Project<'a> {
    pub name: &'a str,
    pub config: ProjectConfig,
    /// From its folder to the task's, or from a worktree's copy of it.
    pub depth: usize,
}

/// The innermost project that holds `folder`.
pub(crate) fn project_of<'a>(machine: &'a Machine, folder: &Path) -> Option<Project<'a>> {
    let holding = machine.projects.iter().filter_map(|(name, config)| {
        let path = config.path.canonicalize().ok()?;
        let depth = folder.strip_prefix(&path).ok()?.components().count();
        Some(Project { name, config: ProjectConfig { path, ..config.clone() }, depth })
    });
    // A repository inside a project's folder is a project of its own.
    let is_same_repository = |project: &Project<'_>| {
        !folder.ancestors().take(project.depth).any(|inner| inner.join(".git").exists())
    };
    holding.min_by_key(|project| project.depth).filter(is_same_repository)
}

/// It never widens access that the agent's table sets. A child gets none of those that decide where it works or what it may do.
pub(crate) fn with_projects(
    request: Request,
    project: &Project<'_>,
    agent: &AgentConfig,
    is_child: bool,
) -> Request {
    fn narrowest<T: Ord>(own: Option<T>, agents: Option<T>) -> Option<T> {
        own.into_iter().chain(agents).min()
    }
    // No `..`, so that a new key does not compile until it has a place.
    let ProjectConfig {
        checks,
        agent: usual_agent,
        model,
        effort,
        sandbox,
        approvals,
        network,
        mut add_dirs,
        trust_checks,
        fix,
        timeout,
        idle_timeout,
        budget,
        commit,
        worktree,
        labels,
        unguard,
        prove,
        require,
        hidden_checks,
        hidden_files,
        may_decline,
        wait_for_provider,
        fallback,
        // Read by `resolve`.
        path: _,
        setup: _,
        copy: _,
        local_ports: _,
        guard: _,
        on_finish: _,
        // Read by jobs.
        into: _,
        plan_with: _,
        attempts: _,
        review_with: _,
        merge: _,
        pr: _,
        merge_commits: _,
        forge: _,
    } = project.config.clone();
    let mut request = Request {
        timeout: request.timeout.or(timeout),
        idle_timeout: request.idle_timeout.or(idle_timeout),
        budget_usd: request.budget_usd.or(budget),
        wait_for_provider: request.wait_for_provider.or(wait_for_provider),
        labels: [labels, request.labels].concat(),
        ..request
    };
    if !is_child {
        if request.fallback.is_empty() {
            request.fallback = fallback;
        }
        request.sandbox = request.sandbox.or(narrowest(sandbox, agent.sandbox));
        request.approvals = request.approvals.or(narrowest(approvals, agent.approvals));
        request.network = request.network.or(narrowest(network, agent.network));
    }
    // The rest is for an agent that builds.
    if request.sandbox.or(agent.sandbox) == Some(Sandbox::ReadOnly) {
        return request;
    }
    // A model's name means nothing to another agent.
    if usual_agent.is_none() || usual_agent == request.agent {
        (request.model, request.effort) = (request.model.or(model), request.effort.or(effort));
    }
    let up = vec![".."; project.depth].join("/");
    let in_project = |check: String| {
        if up.is_empty() { check } else { format!("cd {} || exit; {check}", shell_word(&up)) }
    };
    request.checks = joined(checks.into_iter().map(in_project).collect(), request.checks);
    request.unguard = joined(unguard, request.unguard);
    request.may_decline |= may_decline;
    // A parent's own hidden checks could read the project's hidden files out, by their exit codes.
    if !is_child || request.hidden_checks.is_empty() {
        request.hidden_checks =
            joined(hidden_checks.into_iter().map(in_project).collect(), request.hidden_checks);
        request.hidden_files = request.hidden_files.or(hidden_files);
    }
    if !request.checks.is_empty() || !agent.checks.is_empty() || !request.hidden_checks.is_empty() {
        request.fix = request.fix.or(fix);
        (request.prove, request.require) = (request.prove || prove, request.require.or(require));
    }
    if !is_child {
        add_dirs.retain(|folder| {
            agent.add_dirs.is_empty() || agent.add_dirs.iter().any(|own| folder.starts_with(own))
        });
        request.add_dirs = request.add_dirs.or(if add_dirs.is_empty() { None } else { Some(add_dirs) });
        request.trust_checks |= trust_checks && agent.sandbox.is_none_or(|level| !level.confines());
        // Either flag says where the work goes, and so wins over both keys.
        if request.commit != Some(true) {
            request.worktree = request.worktree.or(worktree);
        }
        request.commit = request.commit.or(commit);
    }
    request
}

fn joined(mut usual: Vec<String>, own: Vec<String>) -> Vec<String> {
    usual.retain(|check| !own.contains(check));
    [usual, own].concat()
}

/// A child gets no fallback, since its parent may not hand tasks to that agent.
pub(crate) fn with_agents(request: Request, config: AgentConfig, is_child: bool) -> Request {
    let sandbox = request.sandbox.or(config.sandbox).unwrap_or(Sandbox::WorkspaceWrite);
    let usual_dirs = if sandbox == Sandbox::ReadOnly { Vec::new() } else { config.add_dirs };
    Request {
        cwd: request.cwd.or(config.cwd),
        model: request.model.or(config.model),
        effort: request.effort.or(config.effort),
        sandbox: Some(sandbox),
        approvals: request.approvals.or(config.approvals),
        network: request.network.or(config.network),
        add_dirs: request.add_dirs.or(Some(usual_dirs)),
        checks: joined(config.checks, request.checks),
        timeout: request.timeout.or(config.timeout),
        idle_timeout: request.idle_timeout.or(config.idle_timeout),
        budget_usd: request.budget_usd.or(config.budget),
        wait_for_provider: request.wait_for_provider.or(config.wait_for_provider),
        fallback: if request.fallback.is_empty() && !is_child { config.fallback } else { request.fallback },
        ..request
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn flags_win_over_the_project_and_that_over_the_agent_but_it_widens_nothing_that_the_agent_sets() {
        let (full, confined) = ("danger-full-access", "workspace-write");
        // The request, the project, the agent, and what comes of them.
        let cases = json!([
            [{}, {"model": "p", "effort": "p"}, {"model": "a", "timeout": "1m"}, {"model": "p", "effort": "p", "timeout": "1m"}],
            [{"model": "f"}, {"model": "p"}, {}, {"model": "f"}],
            [{"agent": "other"}, {"agent": "usual", "model": "p"}, {"model": "a"}, {"model": "a"}],
            [{"checks": ["f", "p"]}, {"checks": ["p", "q"], "fix": 2}, {"checks": ["a"]}, {"checks": ["a", "q", "f", "p"], "fix": 2}],
            [{}, {"fix": 2}, {}, {"fix": null}],
            [{}, {"sandbox": full, "network": true, "trust_checks": true}, {}, {"sandbox": full, "network": true, "trust_checks": true}],
            [{}, {"sandbox": full, "trust_checks": true}, {"sandbox": confined}, {"sandbox": confined, "trust_checks": false}],
            [{}, {"network": true, "approvals": "allow"}, {"network": false, "approvals": "ask"}, {"network": false, "approvals": "ask"}],
            [{}, {"sandbox": confined, "network": false}, {"sandbox": full, "network": true}, {"sandbox": confined, "network": false}],
            [{"sandbox": full}, {"sandbox": confined}, {"sandbox": confined}, {"sandbox": full}],
            [{}, {"add_dirs": ["/a/in", "/b"]}, {"add_dirs": ["/a"]}, {"add_dirs": ["/a/in"]}],
            [{"sandbox": "read-only"}, {"checks": ["p"], "model": "p", "worktree": true}, {}, {"checks": [], "model": null, "worktree": false}],
            [{}, {"worktree": true}, {}, {"worktree": true}],
            [{"worktree": false}, {"worktree": true}, {}, {"worktree": false}],
            [{"commit": true}, {"worktree": true}, {}, {"worktree": false, "commit": true}],
        ]);
        for [request, project, agent, expected] in from_value::<Vec<[Value; 4]>>(cases).unwrap() {
            let (config, agent) = (from_value(project.clone()).unwrap(), from_value(agent).unwrap());
            let request = with_projects(
                from_value(request).unwrap(),
                &Project { name: "p", config, depth: 0 },
                &agent,
                false,
            );
            let got = with_agents(request, agent, false).fields();
            for (key, value) in expected.as_object().unwrap() {
                assert_eq!(got[key], *value, "{key} with {project}");
            }
        }
    }
}
