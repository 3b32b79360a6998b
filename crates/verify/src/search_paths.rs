//! Keeps a worktree's commands from loading code from the checkout that it was made from. An active virtual environment
//! with an editable install would otherwise have its tests pass on that other code.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use spine_core::spec::Worktree;

use crate::caches::Variables;

const SEARCH_PATHS: &[&str] = &[
    "PATH",
    "NODE_PATH",
    "RUBYLIB",
    "PERL5LIB",
    "CLASSPATH",
    "LD_LIBRARY_PATH",
    "GOWORK",
    "VIRTUAL_ENV",
    "UV_PROJECT_ENVIRONMENT",
];

pub struct SearchPaths<'a> {
    worktree: &'a Worktree,
    /// Folders of the other checkout that Python imports from.
    import_roots: Vec<PathBuf>,
}

impl<'a> SearchPaths<'a> {
    /// It only reads files. Running the user's Python would run whatever an earlier agent left in its environment.
    pub fn find(worktree: &'a Worktree) -> Self {
        let mut import_roots: Vec<PathBuf> =
            site_packages(&worktree.repository).iter().flat_map(|site| editable_roots(site)).collect();
        import_roots.retain(|root| is_other_checkouts(worktree, root));
        import_roots.sort();
        import_roots.dedup();
        Self { worktree, import_roots }
    }

    /// An agent gets no more than this, since its own process runs outside its sandbox and looks programs up on `PATH`.
    pub fn for_python(&self) -> Variables {
        self.redirected("PYTHONPATH", &self.import_roots).into_iter().collect()
    }

    pub fn for_checks(&self) -> Variables {
        SEARCH_PATHS.iter().filter_map(|name| self.redirected(name, &[])).chain(self.for_python()).collect()
    }

    /// Modules that the worktree no longer has, and that Python would go on to find in the other checkout.
    pub fn removed_modules(&self) -> Vec<PathBuf> {
        let is_module = |path: &PathBuf| {
            path.extension().is_some_and(|ending| ending == "py") || path.join("__init__.py").is_file()
        };
        let entries = self.import_roots.iter().flat_map(|root| children(root)).filter(is_module);
        entries
            .filter(|path| self.counterpart(path).is_none() && !self.worktree.path.starts_with(path))
            .collect()
    }

    /// `None` if the variable can stay as it is.
    fn redirected(&self, name: &str, more: &[PathBuf]) -> Option<(String, String)> {
        let given: Vec<PathBuf> = env::var_os(name).iter().flat_map(env::split_paths).collect();
        let own = given.iter().map(|path| self.counterpart(path).unwrap_or_else(|| path.clone()));
        let paths: Vec<PathBuf> = own.chain(more.iter().filter_map(|root| self.counterpart(root))).collect();
        if paths == given {
            return None;
        }
        Some((name.to_owned(), env::join_paths(paths).ok()?.into_string().ok()?))
    }

    fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| path.is_absolute() && is_other_checkouts(self.worktree, real))?;
        let own: PathBuf = self
            .worktree
            .path
            .join(real.strip_prefix(&self.worktree.repository).ok()?)
            .components()
            .collect();
        own.exists().then_some(own)
    }
}

fn is_other_checkouts(worktree: &Worktree, path: &Path) -> bool {
    path.starts_with(&worktree.repository) && !path.starts_with(&worktree.path)
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Of every Python that a check is likely to run.
fn site_packages(repository: &Path) -> Vec<PathBuf> {
    let (home, path) = (env::home_dir().unwrap_or_default(), env::var_os("PATH").unwrap_or_default());
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(env::var_os).map(PathBuf::from);
    let on_path = env::split_paths(&path).filter_map(|folder| Some(folder.parent()?.to_owned()));
    let usual = [repository.join(".venv"), repository.join("venv"), home.join(".local")];
    let managed = [".pyenv/versions", ".cache/pypoetry/virtualenvs"].map(|folder| home.join(folder));
    let mut prefixes: Vec<PathBuf> =
        named.chain(on_path).chain(usual).chain(managed.iter().flat_map(|folder| children(folder))).collect();
    prefixes.sort();
    prefixes.dedup();
    let is_python = |folder: &PathBuf| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
    };
    let libraries = prefixes.iter().flat_map(|prefix| children(&prefix.join("lib"))).filter(is_python);
    libraries.flat_map(|library| ["site-packages", "dist-packages"].map(|name| library.join(name))).collect()
}

/// The folders that a `.pth` file adds, and those above the packages that an editable install's finder names.
fn editable_roots(site: &Path) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for file in children(site) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let text = || fs::read_to_string(&file).unwrap_or_default();
        if name.ends_with(".pth") {
            roots.extend(
                text().lines().map(str::trim).filter(|line| line.starts_with('/')).map(PathBuf::from),
            );
        } else if name.contains("editable") && name.ends_with(".py") {
            let text = text();
            let packages = text
                .split(['\'', '"'])
                .filter(|word| word.starts_with('/'))
                .map(|word| Path::new(word.trim_end_matches("/__init__.py")));
            roots.extend(packages.filter_map(|package| Some(package.parent()?.to_owned())));
        }
    }
    roots.iter().filter_map(|root| root.canonicalize().ok()).filter(|root| !root.starts_with(site)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_editable_install_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        for path in ["site", "src", "flat/shop"] {
            fs::create_dir_all(top.join(path)).unwrap();
        }
        let shown = top.display();
        fs::write(top.join("site/_shop.pth"), format!("import os\r\n{shown}/src\r\n{shown}/gone\n")).unwrap();
        fs::write(
            top.join("site/__editable___shop_finder.py"),
            format!("MAPPING = {{'shop': '{shown}/flat/shop'}}"),
        )
        .unwrap();
        let mut roots = editable_roots(&top.join("site"));
        roots.sort();
        assert_eq!(roots, [top.join("flat"), top.join("src")]);
    }
}
