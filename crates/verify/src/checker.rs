//! The one sandbox that checks and set-up run in, whichever agent wrote the code.

use std::{
    env,
    path::{Path, PathBuf},
};

use spine_core::{CycleSpec, Result, Sandbox, Settings, spec::ProjectSpec, text::last_line};
use spine_process::{
    Launch, ProtectedPaths,
    denial::Matcher,
    ports::Forwarder,
    sandbox::{self, Mount, Overlay, Rules},
};
use spine_workspace::{View, Workspace};

use crate::{
    caches::{Caches, IN_CHECK, Variables},
    command::Command,
    results::Reports,
    search_paths::SearchPaths,
};

/// A hook looks at what is staged, and would pass on nothing. So the changes are staged first, in a throwaway index.
const STAGE_CHANGES: &str = r#"spine_staged=$(mktemp -d) && trap 'rm -rf "$spine_staged"' EXIT && mkdir "$spine_staged/objects" &&
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$(git rev-parse --path-format=absolute --git-path objects)" &&
export GIT_INDEX_FILE="$spine_staged/index" GIT_OBJECT_DIRECTORY="$spine_staged/objects" &&
{ git read-tree HEAD 2>/dev/null || git read-tree --empty; } && git add -A :/ || exit
"#;

pub struct Checker<'a> {
    pub(crate) spec: &'a CycleSpec,
    protected: ProtectedPaths,
    caches: Caches,
    /// An error only matters once a command must be confined.
    bubblewrap: Result<PathBuf>,
    /// A folder that sandboxes cannot see.
    scratch: PathBuf,
    search_paths: Option<SearchPaths<'a>>,
    has_layers: bool,
    /// The hidden checks' files, this cycle's and its ancestors'.
    pub hidden_folders: Vec<PathBuf>,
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
            hidden_folders: spec.grading.hidden_files.iter().cloned().collect(),
        }
    }

    /// A check runs code that the agent has edited.
    fn confines_checks(&self) -> bool {
        self.spec.settings.sandbox.confines() && !self.spec.trust_checks
    }

    /// Tries the checks' sandbox, and says what is wrong with it, if anything is.
    pub fn probe(&mut self) -> Result<Option<String>> {
        if !self.spec.grading.hidden_checks.is_empty()
            && let Some(fault) = self.probe_mounts(None)
        {
            return Ok(Some(format!("hidden checks need a view of their own: {fault}")));
        }
        if !self.spec.has_checks() || !self.confines_checks() {
            return Ok(None);
        }
        let (words, mut fault) = (self.protected.probe(), None);
        // Layers need a recent bubblewrap, and a file system that takes them.
        for has_layers in [true, false] {
            self.has_layers = has_layers;
            let ran = self.confined_check(Launch::new(&words[0], &words[1..]), None, false)?.0.run()?;
            fault = ProtectedPaths::fault(Sandbox::WorkspaceWrite, &ran.stdout, &ran.stderr);
            if fault.is_none() {
                break;
            }
        }
        Ok(fault)
    }

    /// An overlay that shows checks this view, or why none can be had here.
    pub fn overlay(&self, workspace: &Workspace, view: &View<'_>) -> Result<Overlay, String> {
        let made = |is_copy: bool| {
            let overlay = workspace.overlay(view, is_copy).map_err(|error| error.message)?;
            self.probe_mounts(Some(&overlay)).map_or(Ok(overlay), Err)
        };
        // A copy is slow, and works with any bubblewrap and on any file system.
        made(false).or_else(|_| self.probe_mounts(None).map_or_else(|| made(true), Err))
    }

    fn probe_mounts(&self, overlay: Option<&Overlay>) -> Option<String> {
        let wrap = |program: &PathBuf| {
            sandbox::wrap_unconfined(program, Launch::shell("true"), Path::new("/"), overlay, &[])
        };
        let launch = self.bubblewrap.as_ref().map(wrap);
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
        self.command(command, overlay, false)
    }

    /// Whatever it writes is thrown away, and it is recorded only by its number.
    pub(crate) fn hidden_check(
        &self,
        command: &str,
        number: usize,
        overlay: Option<&Overlay>,
    ) -> Result<Command> {
        Ok(Command { command: format!("hidden check {number}"), ..self.command(command, overlay, true)? })
    }

    fn command(&self, command: &str, overlay: Option<&Overlay>, is_hidden: bool) -> Result<Command> {
        let script = if command.contains("git hook run") {
            format!("{STAGE_CHANGES}{command}")
        } else {
            command.to_owned()
        };
        let (cwd, scratch, is_confined) =
            (&self.spec.settings.cwd, self.caches_of(is_hidden).for_checks, self.confines_checks());
        let written =
            overlay.and_then(|overlay| Some(overlay.layer.join(cwd.strip_prefix(&overlay.folder).ok()?)));
        let seen_as = if is_confined { Path::new(IN_CHECK) } else { &scratch };
        let reports = Reports::create(&scratch, seen_as, command, [cwd, written.as_ref().unwrap_or(cwd)])?;
        let launch = with_variables(self.shell(&script), reports.variables());
        let (launch, ports) = match (overlay, self.mounts(overlay)) {
            _ if is_confined => self.confined_check(launch, overlay, is_hidden)?,
            (None, mounts) if mounts.is_empty() => (launch.in_folder(cwd), None),
            (_, mounts) => {
                (sandbox::wrap_unconfined(&self.bubblewrap.clone()?, launch, cwd, overlay, &mounts), None)
            }
        };
        let enforced_by = is_confined.then(|| sandbox::ENFORCER.to_owned());
        Ok(Command {
            command: command.to_owned(),
            launch,
            enforced_by,
            ports,
            reports: Some(reports),
            is_hidden,
        })
    }

    /// A hidden check has its own, since the agent is sent what the others print.
    fn caches_of(&self, is_hidden: bool) -> Caches {
        let for_checks =
            if is_hidden { self.scratch.join("hidden-caches") } else { self.caches.for_checks.clone() };
        Caches { for_checks, ..self.caches.clone() }
    }

    /// What any check needs, confined or not.
    fn mounts(&self, overlay: Option<&Overlay>) -> Vec<(PathBuf, Mount)> {
        let removed = self.search_paths.as_ref().map(SearchPaths::removed_modules).unwrap_or_default();
        let mut mounts = Vec::from_iter(removed.into_iter().map(|path| (path, Mount::Hidden)));
        // Not unreadable, which would stop a runner that looks for tests there.
        let hidden = self.hidden_folders.iter().filter(|_| self.spec.settings.sandbox.confines());
        mounts.extend(hidden.map(|folder| (folder.clone(), Mount::Emptied)));
        // Cargo goes by file times, so a build of another tree that stayed there would be taken for the folder's.
        let builds =
            env::var_os("CARGO_TARGET_DIR").and_then(|folder| Path::new(&folder).canonicalize().ok());
        if let Some((overlay, builds)) =
            overlay.zip(builds).filter(|(overlay, builds)| !builds.starts_with(&overlay.folder))
        {
            mounts.push((builds, if overlay.work.is_some() { Mount::Layered } else { Mount::Emptied }));
        }
        mounts
    }

    /// With the network, in `folder`, and with `secrets` out of sight.
    pub(crate) fn setup(&self, command: &str, folder: &Path, secrets: &[PathBuf]) -> Result<Command> {
        let (mut launch, mut enforced_by) = (self.shell(command).in_folder(folder), None);
        let settings = &self.spec.settings;
        if settings.sandbox.confines() {
            let (variables, mut mounts) = self.caches.for_setup(settings)?;
            mounts
                .extend(secrets.iter().chain(&self.hidden_folders).map(|path| (path.clone(), Mount::Hidden)));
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
        Ok(Command {
            command: command.to_owned(),
            launch,
            enforced_by,
            ports: None,
            reports: None,
            is_hidden: false,
        })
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
        is_hidden: bool,
    ) -> Result<(Launch, Option<Forwarder>)> {
        let settings = &self.spec.settings;
        let (variables, mut mounts) = self.caches_of(is_hidden).for_check(settings, self.has_layers)?;
        mounts.extend(self.mounts(overlay));
        // A run on another tree must not leave that tree's output in the user's folders.
        if let Some(overlay) = overlay.filter(|_| self.has_layers || is_hidden) {
            let kept = if self.has_layers { Mount::Layered } else { Mount::ReadOnly };
            let is_apart = |folder: &&PathBuf| {
                !folder.starts_with(&overlay.folder)
                    && (is_hidden
                        || !overlay.layer.starts_with(folder) && !overlay.folder.starts_with(folder))
            };
            mounts.extend(
                settings.add_dirs.iter().filter(is_apart).map(|folder| (folder.clone(), kept.clone())),
            );
        }
        if is_hidden {
            let temporary = [PathBuf::from("/tmp"), env::temp_dir()];
            mounts.extend(temporary.map(|folder| (folder, Mount::Emptied)));
        }
        let (mut launch, mut forwarder) = (with_variables(launch, variables), None);
        let mut hidden = Vec::new();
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
