//! Spine's own sandbox, for checks, for set-up, and for agents that have none.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use spine_core::{Error, Result, Settings};

use crate::{Launch, ProtectedPaths};

pub const ENFORCER: &str = "Spine's sandbox (bubblewrap)";

const ISOLATION: &str = "--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --new-session --ro-bind / / --dev /dev --proc /proc";

/// Finds a program that `who` cannot be confined without.
pub fn require(program: &str, package: &str, who: &str) -> Result<PathBuf> {
    which::which(program).map_err(|_| {
        Error::new(format!("{who} cannot be confined without {package}, and there is no `{program}` on PATH"))
            .hint(format!("Install it (apt install {package}), or use --sandbox danger-full-access."))
    })
}

/// What one sandbox allows beyond the cycle's own folders.
#[derive(Default)]
pub struct Rules {
    /// Whether it may write to the cycle's folders and the temporary one.
    pub writes: bool,
    pub network: bool,
    /// These come after the usual ones, and so win where both name one path.
    pub mounts: Vec<(PathBuf, Mount)>,
    pub overlay: Option<Overlay>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mount {
    Writable,
    ReadOnly,
    Hidden,
    /// Covered with an empty folder that is thrown away.
    Emptied,
    /// Writable, and whatever is written is thrown away.
    Layered,
    /// Shows this other path, read-only.
    From(PathBuf),
    WritableFrom(PathBuf),
}

/// Shows `folder` with `layer` on top of it. Whatever is written there goes to the layer.
#[derive(Clone, Debug)]
pub struct Overlay {
    pub folder: PathBuf,
    pub layer: PathBuf,
    /// An empty folder beside the layer, for the kernel's own use. Without one, the layer is a whole copy of the folder.
    pub work: Option<PathBuf>,
}

impl Overlay {
    fn arguments(&self) -> Vec<String> {
        let [folder, layer] = [&self.folder, &self.layer].map(|path| path.to_string_lossy());
        match &self.work {
            Some(work) => {
                words(&["--overlay-src", &folder, "--overlay", &layer, &work.to_string_lossy(), &folder])
            }
            None => words(&["--bind", &layer, &folder]),
        }
    }
}

/// For a command that is not confined, and must only see the files otherwise.
pub fn wrap_unconfined(
    bubblewrap: &Path,
    launch: Launch,
    cwd: &Path,
    overlay: Option<&Overlay>,
    mounts: &[(PathBuf, Mount)],
) -> Launch {
    let mut args = words(&["--dev-bind", "/", "/"]);
    args.extend(overlay.into_iter().flat_map(Overlay::arguments));
    args.extend(mounts.iter().flat_map(|(path, mount)| mount.arguments(path)));
    args.extend(words(&["--chdir", &cwd.to_string_lossy(), "--"]));
    launch.in_folder(cwd).under(bubblewrap, args)
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

pub fn wrap(
    bubblewrap: &Path,
    launch: Launch,
    settings: &Settings,
    protected: &ProtectedPaths,
    rules: &Rules,
) -> Launch {
    let (temporary, git) = ([PathBuf::from("/tmp"), env::temp_dir()], git_folders(settings));
    let mut writable: Vec<&PathBuf> = [&settings.cwd]
        .into_iter()
        .chain(&settings.add_dirs)
        .chain(&temporary)
        .chain(&protected.pinned)
        .collect();
    // Mounted again below an overlay, a folder would be the real one.
    writable.retain(|path| {
        rules.writes && rules.overlay.as_ref().is_none_or(|overlay| !path.starts_with(&overlay.folder))
    });
    let usual = (writable.into_iter().map(|path| (path, &Mount::Writable)))
        .chain(protected.read_only.iter().chain(&git).map(|path| (path, &Mount::ReadOnly)));
    let all = usual
        .chain(rules.mounts.iter().map(|(path, mount)| (path, mount)))
        .chain(protected.hidden.iter().map(|path| (path, &Mount::Hidden)));
    let mut mounts: Vec<(&PathBuf, Vec<String>)> =
        all.map(|(path, mount)| (path, mount.arguments(path))).collect();
    mounts.extend(rules.overlay.iter().map(|overlay| (&overlay.folder, overlay.arguments())));
    // A later mount covers an earlier one, so the deeper rule comes later.
    mounts.sort_by_key(|(path, _)| path.components().count());

    let mut args = words(&Vec::from_iter(ISOLATION.split(' ')));
    args.extend(mounts.into_iter().flat_map(|(_, args)| args));
    if !rules.network {
        // It still has a loopback device, of its own.
        args.push("--unshare-net".to_owned());
    }
    if !rules.writes {
        // Private to the sandbox, and gone with it.
        args.extend(words(&["--setenv", "TMPDIR", "/dev/shm"]));
    }
    args.extend(words(&["--chdir", &settings.cwd.to_string_lossy(), "--"]));
    launch.in_folder(&settings.cwd).under(bubblewrap, args)
}

impl Mount {
    fn arguments(&self, path: &Path) -> Vec<String> {
        let name = &path.to_string_lossy();
        match self {
            Self::Writable => words(&["--bind-try", name, name]),
            Self::ReadOnly => words(&["--ro-bind-try", name, name]),
            Self::Hidden if path.is_dir() => {
                words(&["--perms", "000", "--tmpfs", name, "--remount-ro", name])
            }
            Self::Hidden => words(&["--ro-bind", "/dev/null", name]),
            Self::Emptied => words(&["--tmpfs", name]),
            Self::Layered => words(&["--overlay-src", name, "--tmp-overlay", name]),
            Self::WritableFrom(source) => words(&["--bind", &source.to_string_lossy(), name]),
            Self::From(source) => words(&["--ro-bind", &source.to_string_lossy(), name]),
        }
    }
}

/// The sockets of services that run commands for whoever connects. A sandbox with no network could still reach them.
pub fn service_sockets() -> Vec<PathBuf> {
    let uid = rustix::process::getuid().as_raw();
    let system = [
        "docker.sock",
        "podman/podman.sock",
        "containerd/containerd.sock",
        "dbus/system_bus_socket",
        "systemd/private",
    ];
    let user = ["bus", "systemd/private", "docker.sock", "podman/podman.sock"];
    let sockets = (system.iter().map(|name| PathBuf::from(format!("/run/{name}"))))
        .chain(user.iter().map(|name| format!("/run/user/{uid}/{name}").into()))
        .chain([format!("/tmp/tmux-{uid}").into(), "/tmp/.X11-unix".into()])
        .chain(env::var_os("SSH_AUTH_SOCK").map(PathBuf::from));
    sockets.filter_map(|path| path.canonicalize().ok()).collect()
}

/// The `.git` of each writable folder, and for a worktree the repository that it points to. Git's config names
/// programs, and both Spine and the user run git outside the sandbox.
pub fn git_folders(settings: &Settings) -> Vec<PathBuf> {
    let own = [&settings.cwd].into_iter().chain(&settings.add_dirs).map(|folder| folder.join(".git"));
    let mut folders: Vec<PathBuf> = own.filter(|path| path.exists()).collect();
    let link = settings.cwd.ancestors().map(|folder| folder.join(".git")).find(|path| path.exists());
    let shared = link.and_then(|link| {
        let target = link.parent()?.join(fs::read_to_string(&link).ok()?.strip_prefix("gitdir:")?.trim());
        let common = fs::read_to_string(target.join("commondir")).unwrap_or_default();
        target.join(common.trim()).canonicalize().ok()
    });
    folders.extend(shared);
    folders
}
