//! Where package managers keep their downloads inside a sandbox. Only set-up writes to a cache that lasts, which is the
//! project's own. Nothing writes to the user's.

use std::{
    collections::BTreeMap,
    env, fs, io,
    os::unix::fs::{DirBuilderExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use spine_core::{Context, Result, Settings};
use spine_process::sandbox::Mount;
use spine_workspace::has_entries;
use walkdir::WalkDir;

/// In a check's own `/dev`, where a mount needs no folder of the machine's.
pub(crate) const IN_CHECK: &str = "/dev/spine-cache";

struct Cache {
    name: &'static str,
    variables: &'static [&'static str],
    /// Where the user's own is, in their home, unless the first variable says.
    usual: &'static str,
    /// Builds read from it, so an empty one is of no use without the network.
    is_store: bool,
    /// A file that the project must have, where the variables would trouble another tool.
    marker: Option<&'static str>,
}

const fn cache(name: &'static str, variables: &'static [&'static str], usual: &'static str) -> Cache {
    Cache { name, variables, usual, is_store: false, marker: None }
}

const PNPM: Option<&str> = Some("pnpm-lock.yaml");
const CACHES: &[Cache] = &[
    cache("uv", &["UV_CACHE_DIR"], ".cache/uv"),
    cache("pip", &["PIP_CACHE_DIR"], ".cache/pip"),
    cache("npm", &["npm_config_cache"], ".npm"),
    Cache {
        marker: PNPM,
        ..cache("pnpm", &["npm_config_store_dir", "pnpm_config_store_dir"], ".local/share/pnpm/store")
    },
    Cache {
        marker: PNPM,
        ..cache("pnpm-metadata", &["npm_config_cache_dir", "pnpm_config_cache_dir"], ".cache/pnpm")
    },
    cache("go-build", &["GOCACHE"], ".cache/go-build"),
    Cache { is_store: true, ..cache("go-modules", &["GOMODCACHE"], "go/pkg/mod") },
    Cache { is_store: true, ..cache("cargo", &["CARGO_HOME"], ".cargo") },
    Cache { is_store: true, ..cache("corepack", &["COREPACK_HOME"], ".cache/node/corepack") },
    Cache { is_store: true, ..cache("pre-commit", &["PRE_COMMIT_HOME"], ".cache/pre-commit") },
];
/// Cargo keeps its settings, such as a mirror, in its cache's folder.
const CARGO_SETTINGS: &[&str] = &["config.toml", "config", "credentials.toml"];

pub type Variables = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Caches {
    /// The project's lasting caches, if its set-up runs in a sandbox.
    pub shared: Option<PathBuf>,
    /// The agent's, in the temporary folder.
    pub for_agent: PathBuf,
    /// The checks', where the agent cannot reach.
    pub for_checks: PathBuf,
}

impl Cache {
    fn users(&self) -> Option<PathBuf> {
        let in_xdg =
            || Some(PathBuf::from(env::var_os("XDG_CACHE_HOME")?).join(self.usual.strip_prefix(".cache/")?));
        let in_gopath =
            || Some(env::split_paths(&env::var_os("GOPATH")?).next()?.join(self.usual.strip_prefix("go/")?));
        let named = env::var_os(self.variables[0]).map(PathBuf::from).or_else(in_xdg).or_else(in_gopath);
        let path =
            named.filter(|path| path.is_absolute()).or_else(|| Some(env::home_dir()?.join(self.usual)))?;
        Some(path.canonicalize().unwrap_or(path))
    }

    fn point(&self, variables: &mut Variables, place: &Path) {
        variables.extend(self.variables.iter().map(|name| ((*name).to_owned(), place.display().to_string())));
    }

    /// Makes its folder in `parent`, with the user's settings.
    fn create_in(&self, parent: &Path) -> io::Result<PathBuf> {
        let place = parent.join(self.name);
        fs::create_dir_all(&place)?;
        for name in CARGO_SETTINGS.iter().filter(|_| self.name == "cargo") {
            if let Some(own) = self.users().map(|users| users.join(name)).filter(|own| own.exists()) {
                symlink(own, place.join(name)).ok();
            }
        }
        Ok(place)
    }
}

impl Caches {
    /// Those that need a place. One that the user made writable, as with `--add-dir`, stays where it is.
    fn needed(settings: &Settings) -> impl Iterator<Item = &'static Cache> {
        CACHES.iter().filter(|cache| {
            let is_writable = |own: PathBuf| settings.add_dirs.iter().any(|folder| own.starts_with(folder));
            let has_marker = cache
                .marker
                .is_none_or(|marker| settings.cwd.ancestors().any(|folder| folder.join(marker).exists()));
            has_marker && !cache.users().is_some_and(is_writable)
        })
    }

    /// The project's own, once set-up has put something in it.
    fn filled(&self, cache: &Cache) -> Option<PathBuf> {
        let place = self.shared.as_ref()?.join(cache.name);
        let is_filled = place
            .read_dir()
            .ok()?
            .flatten()
            .any(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        is_filled.then_some(place)
    }

    fn base(&self, cache: &Cache) -> Option<PathBuf> {
        self.filled(cache).or_else(|| cache.users().filter(|own| has_entries(own)))
    }

    pub(crate) fn for_setup(&self, settings: &Settings) -> Result<(Variables, Vec<(PathBuf, Mount)>)> {
        let (mut variables, shared) = (common(true), self.shared.as_ref().unwrap_or(&self.for_checks));
        for cache in Self::needed(settings) {
            cache.point(&mut variables, &cache.create_in(shared).context("cannot make a package cache")?);
        }
        // Or the cache could not be deleted.
        variables
            .insert("GOFLAGS".to_owned(), format!("{} -modcacherw", env::var("GOFLAGS").unwrap_or_default()));
        Ok((variables, vec![(shared.clone(), Mount::Writable)]))
    }

    /// With `layers`, a check sees each cache at its own path, and what it writes there is thrown away.
    pub(crate) fn for_check(
        &self,
        settings: &Settings,
        layers: bool,
    ) -> Result<(Variables, Vec<(PathBuf, Mount)>)> {
        let mut variables = common(settings.network);
        let mut mounts = vec![(IN_CHECK.into(), Mount::WritableFrom(self.for_checks.clone()))];
        for cache in Self::needed(settings) {
            match self.base(cache).filter(|base| !settings.cwd.starts_with(base)) {
                Some(base) if base.starts_with(&settings.cwd) => {}
                Some(base) if layers => {
                    cache.point(&mut variables, &base);
                    mounts.push((base, Mount::Layered));
                }
                Some(base) if cache.is_store && !settings.network => cache.point(&mut variables, &base),
                _ => {
                    self.create_throwaway(cache, &self.for_checks).context("cannot make a package cache")?;
                    cache.point(&mut variables, &Path::new(IN_CHECK).join(cache.name));
                }
            }
        }
        fs::create_dir_all(&self.for_checks).context("cannot make a package cache")?;
        Ok((variables, mounts))
    }

    /// An agent's own sandbox has no layers, so it reads a store where it is, and has a throwaway folder for the rest.
    pub(crate) fn for_agent(&self, settings: &Settings) -> Result<Variables> {
        let mut variables = common(settings.network);
        let mut create = || -> io::Result<()> {
            // One that exists already is somebody else's.
            fs::DirBuilder::new().mode(0o700).create(&self.for_agent)?;
            for cache in Self::needed(settings) {
                match self.base(cache) {
                    Some(base) if cache.is_store && !settings.network => cache.point(&mut variables, &base),
                    _ => cache.point(&mut variables, &self.create_throwaway(cache, &self.for_agent)?),
                }
            }
            Ok(())
        };
        create().context(format_args!("cannot create {}", self.for_agent.display()))?;
        Ok(variables)
    }

    /// Uv builds the project again after any edit of `pyproject.toml`, and needs its build tools for that. So its
    /// throwaway cache starts as a copy of the project's, with links in place of the unpacked packages' files.
    fn create_throwaway(&self, cache: &Cache, parent: &Path) -> io::Result<PathBuf> {
        let place = cache.create_in(parent)?;
        let Some(source) = self.filled(cache).filter(|_| cache.name == "uv" && !has_entries(&place)) else {
            return Ok(place);
        };
        for entry in WalkDir::new(&source).min_depth(1).into_iter().flatten() {
            let inside = entry.path().strip_prefix(&source).unwrap_or(entry.path());
            let (target, kind) = (place.join(inside), entry.file_type());
            // Another cycle's set-up may be changing it, and a cache may lack anything.
            if kind.is_symlink() || (kind.is_file() && inside.to_string_lossy().starts_with("archive-")) {
                symlink(entry.path(), target).ok();
            } else if kind.is_dir() {
                fs::create_dir(target)?;
            } else {
                fs::copy(entry.path(), target).ok();
            }
        }
        Ok(place)
    }
}

fn common(network: bool) -> Variables {
    // An installed file that was a link into the cache would let a later edit change the cache.
    let mut variables = Variables::from([("UV_LINK_MODE".to_owned(), "copy".to_owned())]);
    if !network {
        variables.insert("UV_OFFLINE".to_owned(), "1".to_owned());
        // Its look for a newer npm would count as a denied call.
        variables.insert("npm_config_update_notifier".to_owned(), "false".to_owned());
    }
    variables
}

/// Go and the kernel leave folders that even their owner may not change.
pub fn remove_throwaway(folder: &Path) {
    fn open_up(folder: &Path) {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).ok();
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                open_up(&entry.path());
            }
        }
    }
    if fs::remove_dir_all(folder).is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied) {
        open_up(folder);
        fs::remove_dir_all(folder).ok();
    }
}
