//! `spine agents`.

use std::{
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use spine_agents::install::Package;
use spine_app::App;
use spine_core::{
    Error, Result,
    text::{not_one_of, one_line},
};
use walkdir::WalkDir;

use crate::render::{
    output,
    output::{GREEN, YELLOW},
    table,
};

#[derive(Subcommand)]
pub enum AgentsCommand {
    /// Install the release that Spine is tested with, from npm into Spine's cache
    Install {
        /// The agents, such as codex
        #[arg(required = true)]
        names: Vec<String>,
    },
}

pub fn list(app: &App, json: bool) -> Result<()> {
    let agents = app.agents.iter().map(|(name, config)| (name, config, app.agent(name)));
    if json {
        let describe = agents.map(|(name, config, found)| {
            json!({
                "name": name,
                "driver": found.as_ref().map(|agent| agent.driver).ok().or(config.driver),
                "model": config.model,
                "effort": config.effort,
                "sandbox": config.sandbox,
                "program": found.as_ref().map(|agent| agent.program.to_string_lossy()).ok(),
                "error": found.as_ref().err().map(|error| &error.message),
            })
        });
        return output::json(&describe.collect::<Vec<_>>());
    }
    let rows = agents.map(|(name, config, found)| {
        let (driver, program) = match found {
            Ok(agent) => (agent.driver.to_string(), one_line(&agent.program.to_string_lossy(), 300)),
            Err(error) => (String::new(), format!("{YELLOW}{}{YELLOW:#}", one_line(&error.sentences(), 300))),
        };
        let sandbox = config.sandbox.map(|sandbox| sandbox.to_string()).unwrap_or_default();
        vec![
            one_line(name, 40),
            driver,
            one_line(config.model.as_deref().unwrap_or_default(), 40),
            sandbox,
            program,
        ]
    });
    table::print(&["NAME", "DRIVER", "MODEL", "SANDBOX", "PROGRAM"], rows.collect())
}

pub fn install_named(names: &[String], json: bool) -> Result<()> {
    let known: Vec<&str> = Package::all().map(|package| package.name).collect();
    let unknown = |name: &str| {
        not_one_of(name, &known)
            .hint("Install any other agent yourself, and name its `command` in the config.")
    };
    let packages = names
        .iter()
        .map(|name| Package::named(name).ok_or_else(|| unknown(name)))
        .collect::<Result<Vec<_>>>()?;
    let (cache, mut installed) = (spine_app::home()?.create()?.cache, Vec::new());
    for package in packages {
        let program = install(package, &cache)?;
        if !json {
            output::line(&format!(
                "{GREEN}✓{GREEN:#} {} {} is at {}",
                package.title,
                package.version,
                program.display()
            ))?;
        }
        if let Ok(other) = which::which(package.name) {
            output::warning(&format!(
                "{} on PATH comes first. To use this copy, name it as the agent's `command`.",
                other.display()
            ));
        }
        installed.push(
            json!({"name": package.name, "version": package.version, "program": program.to_string_lossy()}),
        );
    }
    if json { output::json(&installed) } else { Ok(()) }
}

/// npm reports no progress, so the bar shows how much it has unpacked.
pub fn install(package: &Package, cache: &Path) -> Result<PathBuf> {
    if let Some(program) = package.installed(cache) {
        return Ok(program);
    }
    output::aside(&format!(
        "Installing {} {} from npm into {}",
        package.title,
        package.version,
        cache.display()
    ));
    let style = ProgressStyle::with_template("{spinner} {bar:30} {pos} of about {len} MB, {elapsed}");
    let bar = ProgressBar::new(package.megabytes)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let installed = thread::scope(|scope| {
        let installer = scope.spawn(|| package.install(cache));
        while !installer.is_finished() {
            if !bar.is_hidden() {
                let files = WalkDir::new(package.staging(cache))
                    .into_iter()
                    .flatten()
                    .filter_map(|entry| entry.metadata().ok());
                bar.set_position((files.map(|file| file.len()).sum::<u64>() / 1_000_000).max(bar.position()));
                bar.tick();
            }
            thread::sleep(Duration::from_millis(150));
        }
        installer.join().unwrap_or_else(|_| Err(Error::new("the installer crashed")))
    });
    bar.finish_and_clear();
    installed
}
