//! The one sandbox that checks and set-up run in, whichever agent wrote the code.

use std::path::{Path, PathBuf};

use spine_core::{CycleSpec, Result, Sandbox, Settings, spec::ProjectSpec, text::last_line};
use spine_process::{
    Launch, ProtectedPaths,
    denial::Matcher,
    ports::Forwarder,
    sandbox::{self, Mount, Overlay, Rules},
};

use crate::{
    caches::{Caches, Variables},
    command::Command,
    search_paths::SearchPaths,
};

/// A hook looks at what is staged, and would pass on nothing. So the changes are staged first, in a throwaway index.
const STAGE_CHANGES: &str = r#"spine_staged=$(mktemp -d) && trap 'rm -rf "$spine_staged"' EXIT && mkdir "$spine_staged/objects" &&
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$(git rev-parse --path-format=absolute --git-path objects)" &&
export GIT_INDEX_FILE="$spine_staged/index" GIT_OBJECT_DIRECTORY="$spine_staged/objects" &&
{ git read-tree HEAD 2>/dev/null || git read-tree --empty; } && git add -A :/ || exit
"#;

pub struct Checker<'a> {
    spec: &'a CycleSpec,
    protected: ProtectedPaths,
    caches: Caches,
    /// An error only matters once a command must be confined.
    bubblewrap: Result<PathBuf>,
    /// A folder that sandboxes cannot see.
    scratch: PathBuf,
    search_paths: Option<SearchPaths<'a>>,
    has_layers: bool,
}

impl<'a> Checker<'a> {
    /// `spare_bubblewrap` is used on a machine that has none of its own.
    pub fn new(
        spec: &'a CycleSpec,
        protected: ProtectedPaths,
        caches: Caches,
        scratch: &Path,
        spare_bubblewrap: Option<PathBuf>,
    ) -> Self {
        let bubblewrap =
            sandbox::require("bwrap", "bubblewrap", "checks").or_else(|error| spare_bubblewrap.ok_or(error));
        let search_paths = spec.worktree.as_ref().map(SearchPaths::find);
        Self {
            spec,
            protected,
            caches,
            bubblewrap,
            scratch: scratch.to_owned(),
            search_paths,
            has_layers: false,
        }
    }

    /// A check runs code that the agent has edited.
    fn confines_checks(&self) -> bool {
        self.spec.settings.sandbox.confines() && !self.spec.trust_checks
    }

    /// Tries the checks' sandbox, and says what is wrong with it, if anything is.
    pub fn probe(&mut self) -> Result<Option<String>> {
        if self.spec.checks.is_empty() || !self.confines_checks() {
            return Ok(None);
        }
        let (words, mut fault) = (self.protected.probe(), None);
        // Layers need a recent bubblewrap, and a file system that takes them.
        for has_layers in [true, false] {
            self.has_layers = has_layers;
            let ran = self.confined_check(Launch::new(&words[0], &words[1..]), None)?.0.run()?;
            fault = ProtectedPaths::fault(Sandbox::WorkspaceWrite, &ran.stdout, &ran.stderr);
            if fault.is_none() {
                break;
            }
        }
        Ok(fault)
    }

    /// Why checks cannot be run through this overlay, if they cannot.
    pub fn probe_overlay(&self, overlay: &Overlay) -> Option<String> {
        let launch = self.bubblewrap.as_ref().map(|program| {
            sandbox::wrap_unconfined(program, Launch::shell("true"), &overlay.folder, Some(overlay), &[])
        });
        match launch.map_err(Clone::clone).and_then(|launch| launch.run()) {
            Ok(ran) if ran.status.success() => None,
            Ok(ran) => Some(last_line(&ran.stderr).to_owned()),
            Err(error) => Some(error.message),
        }
    }

    pub fn denials(&self, in_setup: bool) -> Matcher {
        let settings = &self.spec.settings;
        Matcher::new(&Settings { network: settings.network || in_setup, ..settings.clone() }, &self.protected)
    }

    /// What the agent's commands need. It makes their throwaway cache, so call it once.
    pub fn agents_variables(&self) -> Result<Variables> {
        let mut variables = self.search_paths.as_ref().map(SearchPaths::for_python).unwrap_or_default();
        if self.spec.settings.sandbox == Sandbox::WorkspaceWrite {
            variables.extend(self.caches.for_agent(&self.spec.settings)?);
        }
        Ok(variables)
    }

    pub fn check(&self, command: &str, overlay: Option<&Overlay>) -> Result<Command> {
        let script = if command.contains("git hook run") {
            format!("{STAGE_CHANGES}{command}")
        } else {
            command.to_owned()
        };
        let (launch, cwd) = (self.shell(&script), &self.spec.settings.cwd);
        let (launch, ports) = if self.confines_checks() {
            self.confined_check(launch, overlay)?
        } else {
            match (overlay, self.removed_modules()) {
                (None, hidden) if hidden.is_empty() => (launch.in_folder(cwd), None),
                (_, hidden) => {
                    (sandbox::wrap_unconfined(&self.bubblewrap.clone()?, launch, cwd, overlay, &hidden), None)
                }
            }
        };
        let enforced_by = if self.confines_checks() { Some(sandbox::ENFORCER.to_owned()) } else { None };
        Ok(Command { command: command.to_owned(), launch, enforced_by, ports })
    }

    /// With the network, in `folder`, and with `secrets` out of sight.
    pub(crate) fn setup(&self, command: &str, folder: &Path, secrets: &[PathBuf]) -> Result<Command> {
        let (mut launch, mut enforced_by) = (self.shell(command).in_folder(folder), None);
        let settings = &self.spec.settings;
        if settings.sandbox.confines() {
            let (variables, mut mounts) = self.caches.for_setup(settings)?;
            mounts.extend(secrets.iter().map(|path| (path.clone(), Mount::Hidden)));
            let (rules, settings) =
                (Rules { writes: true, network: true, mounts, overlay: None }, self.settings_in(folder));
            launch = sandbox::wrap(
                &self.bubblewrap.clone()?,
                with_variables(launch, variables),
                &settings,
                &self.protected,
                &rules,
            );
            enforced_by = Some(sandbox::ENFORCER.to_owned());
        }
        Ok(Command { command: command.to_owned(), launch, enforced_by, ports: None })
    }

    fn removed_modules(&self) -> Vec<PathBuf> {
        self.search_paths.as_ref().map(SearchPaths::removed_modules).unwrap_or_default()
    }

    fn shell(&self, script: &str) -> Launch {
        with_variables(
            Launch::shell(script),
            self.search_paths.as_ref().map(SearchPaths::for_checks).unwrap_or_default(),
        )
    }

    /// A project's commands may write anywhere in it, wherever in it the agent works.
    fn settings_in(&self, cwd: &Path) -> Settings {
        let settings = &self.spec.settings;
        let top = self.spec.worktree.as_ref().map(|worktree| worktree.path.clone());
        let project = top.or_else(|| self.spec.project_settings.as_ref().map(|project| project.path.clone()));
        let add_dirs = settings
            .add_dirs
            .iter()
            .cloned()
            .chain(project.filter(|folder| cwd.starts_with(folder)))
            .collect();
        Settings { cwd: cwd.to_owned(), add_dirs, ..settings.clone() }
    }

    fn confined_check(
        &self,
        launch: Launch,
        overlay: Option<&Overlay>,
    ) -> Result<(Launch, Option<Forwarder>)> {
        let settings = &self.spec.settings;
        let (variables, mut mounts) = self.caches.for_check(settings, self.has_layers)?;
        let (mut launch, mut forwarder) = (with_variables(launch, variables), None);
        let mut hidden = self.removed_modules();
        if !settings.network {
            hidden.extend(sandbox::service_sockets());
            if let Some(ProjectSpec { local_ports, .. }) =
                self.spec.project_settings.as_ref().filter(|project| !project.local_ports.is_empty())
            {
                let started = forwarder.insert(Forwarder::start(&self.scratch, local_ports)?);
                mounts.extend(started.mounts());
                launch = started.wrap(launch);
            }
        }
        hidden.retain(|path| !settings.add_dirs.iter().any(|folder| path.starts_with(folder)));
        mounts.extend(hidden.into_iter().map(|path| (path, Mount::Hidden)));
        let rules = Rules { writes: true, network: settings.network, mounts, overlay: overlay.cloned() };
        Ok((
            sandbox::wrap(
                &self.bubblewrap.clone()?,
                launch,
                &self.settings_in(&settings.cwd),
                &self.protected,
                &rules,
            ),
            forwarder,
        ))
    }
}

/// Set only for the command, since a search path must not reach the programs that confine it.
fn with_variables(launch: Launch, variables: Variables) -> Launch {
    if variables.is_empty() {
        return launch;
    }
    launch.under(
        Path::new("/usr/bin/env"),
        variables.into_iter().map(|(name, value)| format!("{name}={value}")),
    )
}
