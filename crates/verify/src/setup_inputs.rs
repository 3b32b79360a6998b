//! The files that set-up depends on: those that list dependencies, and those that it runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{Result, spec::ProjectSpec};
use spine_workspace::{Repository, is_cache, is_lock_file};

const MANIFESTS: &[&str] = &[
    "pyproject.toml",
    "setup.cfg",
    "Pipfile",
    "package.json",
    "Cargo.toml",
    "go.mod",
    "go.work",
    "Gemfile.lock",
];
/// An installer runs these, or takes from them a program to run or a place to send requests.
const SCRIPTS: &str = "setup.py hatch_build.py pdm_build.py uv.toml pip.conf sitecustomize.py .npmrc .pnpmfile.cjs .pnpmfile.mjs \
                       pnpm-workspace.yaml .yarnrc .yarnrc.yml binding.gyp .cargo/config.toml .cargo/config rust-toolchain \
                       rust-toolchain.toml Gemfile";
const NPM_INSTALL_SCRIPTS: &[&str] = &[
    "preinstall",
    "install",
    "postinstall",
    "prepublish",
    "preprepare",
    "prepare",
    "postprepare",
    "dependencies",
    "pnpm:devPreinstall",
];
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Each file's path, with a hash of the part that counts.
type Hashes = BTreeMap<String, String>;

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetupInputs {
    commands: Vec<String>,
    dependencies: Hashes,
    scripts: Hashes,
}

impl SetupInputs {
    /// `environment` is what set-up itself made.
    pub fn read(checkout: &Repository, project: &ProjectSpec, environment: &[PathBuf]) -> Result<Self> {
        let (mut inputs, commands) =
            (Self { commands: project.setup.clone(), ..Self::default() }, project.setup.join("\n"));
        let environment: BTreeSet<&PathBuf> = environment.iter().collect();
        let mut files = BTreeSet::from_iter(checkout.files()?);
        // The agent can make git ignore one of these.
        files.extend(SCRIPTS.split_whitespace().map(|name| project.folder.join(name)));
        let mut named = paths_in(&commands, &project.folder);
        for path in files.iter().filter(|path| !environment.contains(&checkout.top.join(path))) {
            let (name, shown) =
                (path.file_name().unwrap_or_default().to_string_lossy(), path.to_string_lossy());
            let is_manifest = MANIFESTS.contains(&&*name)
                || is_lock_file(&name)
                || (shown.contains("requirements") && name.ends_with(".txt"));
            let is_script = SCRIPTS.split_whitespace().any(|script| path.ends_with(script))
                || is_run_by(&commands, &name);
            if !(is_manifest || is_script) || shown.contains("node_modules/") {
                continue;
            }
            let Some(text) = read(&checkout.top.join(path)) else { continue };
            let script = if is_script { Some(text.clone()) } else { scripts_in(&name, &text, &commands) };
            if let Some(script) = script {
                named.extend(
                    paths_in(&script, path.parent().unwrap_or(Path::new("")))
                        .into_iter()
                        .filter(|_| name == "package.json"),
                );
                inputs.scripts.insert(shown.to_string(), hash(&script));
            }
            if is_manifest {
                inputs.dependencies.insert(shown.into_owned(), hash(&text));
            }
        }
        for path in named {
            let shown = path.to_string_lossy().into_owned();
            if !inputs.dependencies.contains_key(&shown)
                && !is_cache(&shown)
                && files.contains(&path)
                && !environment.contains(&checkout.top.join(&path))
            {
                inputs.scripts.extend(read(&checkout.top.join(&path)).map(|text| (shown, hash(&text))));
            }
        }
        Ok(inputs)
    }

    /// The scripts that are new or different. One that is gone runs nothing.
    pub fn scripts_changed_since(&self, earlier: &Self) -> Vec<String> {
        self.scripts
            .iter()
            .filter(|(path, hash)| earlier.scripts.get(*path) != Some(hash))
            .map(|(path, _)| path.clone())
            .collect()
    }
}

/// The part of a file that set-up would run, for a person to read.
pub fn script_text(file: &Path, project: &ProjectSpec) -> String {
    let text = read(file).unwrap_or_default();
    scripts_in(&file.file_name().unwrap_or_default().to_string_lossy(), &text, &project.setup.join("\n"))
        .unwrap_or(text)
}

fn is_run_by(commands: &str, name: &str) -> bool {
    let has = |word: &str| commands.split(|c: char| !c.is_alphanumeric()).any(|each| each == word);
    match name {
        "Makefile" | "makefile" | "GNUmakefile" => has("make"),
        "justfile" | "Justfile" => has("just"),
        "build.rs" => has("cargo") && ["build", "test", "check", "install"].into_iter().any(has),
        _ => false,
    }
}

/// The parts of a manifest that an install runs. One that cannot be parsed counts whole.
fn scripts_in(name: &str, text: &str, commands: &str) -> Option<String> {
    let text = text.trim_start_matches('\u{feff}');
    let (parsed, keys): (Option<Value>, Vec<String>) = match name {
        "package.json" => {
            let scripts = match commands.contains(" run ") {
                true => vec!["/scripts".to_owned()],
                false => NPM_INSTALL_SCRIPTS.iter().map(|script| format!("/scripts/{script}")).collect(),
            };
            (
                serde_json::from_str(text).ok(),
                [scripts, vec!["/pnpm".to_owned(), "/packageManager".to_owned()]].concat(),
            )
        }
        "pyproject.toml" => {
            let keys = [
                "/build-system",
                "/tool/hatch/build/hooks",
                "/tool/hatch/metadata/hooks",
                "/tool/setuptools/cmdclass",
                "/tool/poetry/build",
            ];
            (toml::from_str(text).ok(), keys.map(str::to_owned).to_vec())
        }
        _ => return None,
    };
    let Some(parsed) = parsed else { return Some(text.to_owned()) };
    let parts: Vec<String> =
        keys.iter().filter_map(|key| Some(format!("{}: {}", &key[1..], parsed.pointer(key)?))).collect();
    if parts.is_empty() { None } else { Some(parts.join("\n")) }
}

/// Each word of a command, as a path from `folder`.
fn paths_in(command: &str, folder: &Path) -> Vec<PathBuf> {
    let words = command
        .split(|c: char| c.is_whitespace() || "\"';&|()<>=\\".contains(c))
        .filter(|word| !word.is_empty());
    words.map(|word| folder.join(word.trim_start_matches("./"))).collect()
}

/// A link is not followed out of the worktree, and a pipe would hang.
fn read(path: &Path) -> Option<String> {
    if let Ok(target) = fs::read_link(path) {
        return Some(format!("a link to {}", target.display()));
    }
    let mut bytes = Vec::new();
    fs::File::open(Some(path).filter(|path| path.is_file())?)
        .ok()?
        .take(MAX_FILE_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parts_that_an_install_runs_count_as_scripts() {
        let cases = [
            (
                "package.json",
                r#"{"scripts": {"test": "vitest"}, "dependencies": {"a": "1"}}"#,
                "npm install",
                None,
            ),
            (
                "package.json",
                "\u{feff}{\"scripts\": {\"prepare\": \"x\"}}",
                "npm install",
                Some(r#"scripts/prepare: "x""#),
            ),
            ("package.json", r#"{"scripts": {"gen": "x"}}"#, "npm run gen", Some(r#"scripts: {"gen":"x"}"#)),
            ("package.json", "{broken", "npm install", Some("{broken")),
            ("pyproject.toml", "[project]\ndependencies = ['a']", "uv sync", None),
            (
                "pyproject.toml",
                "[build-system]\nbackend-path = ['.']",
                "uv sync",
                Some(r#"build-system: {"backend-path":["."]}"#),
            ),
            ("Cargo.toml", "[dependencies]", "cargo fetch", None),
        ];
        for (name, text, commands, expected) in cases {
            assert_eq!(scripts_in(name, text, commands).as_deref(), expected, "{text}");
        }
    }
}
