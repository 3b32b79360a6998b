//! `spine doctor`: does everything that a cycle needs work here? It calls no model.

use std::fs;

use serde::Serialize;
use serde_json::json;
use spine_agents::{Agent, Login, install::Package};
use spine_app::App;
use spine_core::{Context, Error, Result, Sandbox, text::printable, tone::Tone};
use spine_process::Launch;

use crate::{
    cli::{open::open, verdict::Verdict},
    render::{output, output::DIM, style::tone_mark},
};

#[derive(Serialize)]
struct Item {
    subject: String,
    #[serde(rename = "status")]
    tone: Tone,
    message: String,
    fix: Vec<String>,
}

#[derive(Default)]
struct Report(Vec<Item>);

impl Report {
    fn add(&mut self, subject: &str, tone: Tone, error: Error) {
        self.0.push(Item { subject: subject.to_owned(), tone, message: error.message, fix: error.hints });
    }

    fn result(&mut self, subject: &str, result: Result<String>) {
        match result {
            Ok(message) => self.add(subject, Tone::Good, Error::new(message)),
            Err(error) => self.add(subject, Tone::Bad, error),
        }
    }
}

pub fn doctor(json: bool) -> Result<Verdict> {
    let mut report = Report::default();
    let git = Launch::new("git", ["--version"]).run().and_then(|ran| ran.success());
    report.result(
        "git",
        git.map(|version| version.trim().to_owned())
            .map_err(|error| Error::new(error.message).hint("Install git.")),
    );
    match open() {
        Ok(app) => examine(&app, &mut report),
        Err(error) => report.result("set-up", Err(error)),
    }
    let healthy = report.0.iter().all(|item| item.tone != Tone::Bad);
    if json {
        output::json(&json!({"ok": healthy, "items": report.0}))?;
        return Ok(Verdict::good_if(healthy));
    }
    let width = report.0.iter().map(|item| item.subject.chars().count()).max().unwrap_or(0);
    for item in &report.0 {
        let (mark, style) = tone_mark(item.tone);
        output::line(&format!(
            "{style}{mark}{style:#} {:width$}  {}",
            printable(&item.subject),
            printable(&item.message)
        ))?;
        for fix in &item.fix {
            output::line(&format!("  {:width$}  {DIM}{}{DIM:#}", "", printable(fix)))?;
        }
    }
    Ok(Verdict::good_if(healthy))
}

fn examine(app: &App, report: &mut Report) {
    let config = &app.home.config_file;
    report.result(
        "config",
        Ok(format!(
            "{}{}",
            config.display(),
            if config.exists() { "" } else { " (none, and none is needed)" }
        )),
    );
    let timeline = match app.timeline.shared() {
        Some(database) => {
            let role = if app.has_role() {
                format!("as the worker {}", app.name)
            } else {
                "as its owner".to_owned()
            };
            report.result(
                "blobs",
                app.timeline
                    .try_blobs()
                    .map(|()| database.blobs.as_deref().unwrap_or("in the database").to_owned()),
            );
            format!("PostgreSQL at {}, {role}", database.shown())
        }
        None => app.home.data.join("timeline.db").display().to_string(),
    };
    report.result("timeline", app.timeline.cycles(Some(1)).map(|_| timeline));
    if let Err(error) = super::db::check_upgraded(app) {
        report.add("timeline", Tone::Warn, error);
    }
    for (name, forge) in
        app.projects.iter().filter_map(|(name, project)| Some((name, project.forge.as_ref()?)))
    {
        report.result(&format!("{name} forge"), app.forges().check_rights(forge));
    }
    if let Some(warning) = app.ledger.unread_usage(&app.timeline).ok().and_then(|unread| unread.warning()) {
        report.add("logs", Tone::Warn, warning);
    }
    let found: Vec<(&String, Result<Agent>)> =
        app.agents.keys().map(|name| (name, app.agent(name))).collect();
    let any_found = found.iter().any(|(_, agent)| agent.is_ok());
    for (name, agent) in found {
        match agent.and_then(|agent| Ok((agent.version()?, agent))) {
            Ok((version, agent)) => examine_agent(app, &agent, &version, report),
            // Nobody needs every agent that Spine knows.
            Err(error)
                if any_found && Package::named(name).is_some() && app.agents[name].command.is_none() =>
            {
                report.add(name, Tone::Warn, error);
            }
            Err(error) => report.result(name, Err(error)),
        }
    }
}

fn examine_agent(app: &App, agent: &Agent, version: &str, report: &mut Report) {
    let name = &agent.name;
    let found = Error::new(format!("{version} at {}", agent.program.display()));
    match agent.tested().filter(|package| package.version != version) {
        Some(package) => {
            report.add(name, Tone::Warn, found.hint(format!("Spine is tested with {}.", package.version)))
        }
        None => report.add(name, Tone::Good, found),
    }
    let probe = |sandbox: Sandbox| {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        spine_dispatch::probe(app, name, sandbox, folder.path())
    };
    let confined = probe(Sandbox::WorkspaceWrite);
    let opened = confined.clone().or_else(|_| probe(Sandbox::FullAccess));
    let own_provider = opened
        .as_ref()
        .ok()
        .and_then(|probe| probe.provider.clone())
        .filter(|provider| !agent.logs_in_to(provider));
    let login = match (own_provider, agent.login()) {
        (Some(provider), _) => {
            Ok(format!("not needed: it uses the provider `{provider}`, whose key was not tried"))
        }
        (None, Ok(Login::Present(how))) => Ok(how),
        (None, Ok(Login::Absent(fix))) => Err(Error::new("not logged in").hint(fix)),
        (None, Err(error)) => Err(error),
    };
    report.result(&format!("{name} log-in"), login);
    if let Some(model) = opened.as_ref().ok().and_then(|probe| probe.model.as_ref())
        && app.ledger.quote(model, None, spine_timeline::now()).is_ok_and(|quote| quote.is_none())
    {
        report.add(&format!("{name} price"), Tone::Warn, super::prices::unpriced_warning(app, model));
    }
    if let (Ok(probe), true) = (&confined, agent.driver.needs_network() && agent.config.network != Some(true))
        && agent.config.sandbox.is_none_or(Sandbox::confines)
    {
        let works = Error::new(format!(
            "workspace-write works only with the network, enforced by {}",
            probe.enforced_by.as_deref().unwrap_or_default()
        ));
        return report.add(
            &format!("{name} sandbox"),
            Tone::Warn,
            works.hint(format!(
                "A cycle is refused without --network, or `network = true` under [agents.{name}]."
            )),
        );
    }
    let sandbox = match (confined, opened) {
        (Ok(probe), _) => {
            Ok(format!("workspace-write works, enforced by {}", probe.enforced_by.unwrap_or_default()))
        }
        (Err(error), Ok(_)) => Err(Error::new(error.message)
            .hint(sandbox_fix())
            .hint("Until then, only --sandbox danger-full-access works.")),
        (Err(_), Err(error)) => Err(error),
    };
    report.result(&format!("{name} sandbox"), sandbox);
}

/// The usual reasons why bubblewrap cannot start.
fn sandbox_fix() -> &'static str {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|set| set.trim() == value)
    };
    if is("user/max_user_namespaces", "0") {
        "User namespaces are off. Turn them on: sudo sysctl -w user.max_user_namespaces=15000"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are only for root. Allow them: sudo sysctl -w kernel.unprivileged_userns_clone=1"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces. Install your distribution's bubblewrap and load its AppArmor profile."
    } else {
        "Install bubblewrap. In a container, the runtime must allow user namespaces."
    }
}
