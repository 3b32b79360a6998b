//! Files that hold both the checks' settings and ordinary ones, such as dependencies.

use serde_json::{Map, Value};

use super::patterns::{file_name, sounds_like_a_check};

/// Each is a path of keys, with slashes between them.
const PACKAGE_JSON: &str = "jest vitest mocha ava tap c8 nyc eslintConfig eslintIgnore prettier scripts/test scripts/pretest scripts/posttest";
const PYPROJECT: &str = "tool/pytest tool/coverage tool/tox tool/ruff tool/mypy tool/pyright tool/basedpyright tool/ty tool/pylint tool/black \
                         tool/isort tool/flake8 tool/poe tool/pdm/scripts tool/hatch/envs project/entry-points/pytest11";
const CARGO: &str = "test lints lib/test lib/doctest lib/harness package/autotests profile/test workspace/lints workspace/default-members";
const TSCONFIG: &str = "include exclude files extends compilerOptions/strict compilerOptions/strictNullChecks compilerOptions/noImplicitAny \
                        compilerOptions/noCheck compilerOptions/checkJs compilerOptions/noUnusedLocals compilerOptions/noUnusedParameters \
                        compilerOptions/noImplicitReturns compilerOptions/noUncheckedIndexedAccess compilerOptions/skipLibCheck";
const SETUP_CFG: &[&str] = &[
    "[tool:pytest",
    "[flake8",
    "[mypy",
    "[coverage:",
    "[isort",
    "[pycodestyle",
    "[pylint",
    "[tox:",
    "[testenv",
];

#[derive(Clone, Copy)]
pub enum Manifest {
    Json(&'static str),
    Toml(&'static str),
    SetupCfg,
}

impl Manifest {
    pub fn at(path: &str) -> Option<Self> {
        match file_name(path) {
            "package.json" => Some(Self::Json(PACKAGE_JSON)),
            "pyproject.toml" => Some(Self::Toml(PYPROJECT)),
            "Cargo.toml" => Some(Self::Toml(CARGO)),
            "setup.cfg" => Some(Self::SetupCfg),
            name if name.starts_with("tsconfig") && name.ends_with(".json") => Some(Self::Json(TSCONFIG)),
            _ => None,
        }
    }

    /// `code`, with the checks' settings of `checks` and these of its scripts. `None` if both have the same.
    pub fn combined(self, code: &str, checks: &str, scripts: &[&str]) -> Option<String> {
        let (Self::Json(keys) | Self::Toml(keys)) = self else { return combined_ini(code, checks) };
        // What cannot be parted is guarded whole.
        let (Some(given), Some(theirs)) = (self.parse(code), self.parse(checks)) else {
            return Some(checks.to_owned());
        };
        let mut combined = given.clone();
        let paths = keys.split_whitespace().map(|path| Vec::from_iter(path.split('/')));
        // Patterns and workspaces reach scripts that no command names.
        let named = theirs["scripts"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let scripts = named.filter(|name| sounds_like_a_check(name)).chain(scripts.iter().copied());
        for path in paths.chain(scripts.map(|name| vec!["scripts", name])) {
            put(&mut combined, &path, path.iter().try_fold(&theirs, |value, key| value.get(key)));
        }
        if combined == given {
            return None;
        }
        let written = match self {
            _ if combined == theirs => None,
            Self::Json(_) => serde_json::to_string_pretty(&combined).ok().map(|text| text + "\n"),
            _ => toml::to_string(&combined).ok(),
        };
        Some(written.unwrap_or_else(|| checks.to_owned()))
    }

    pub fn parse(self, text: &str) -> Option<Value> {
        let text = text.trim_start_matches('\u{feff}');
        match self {
            _ if text.is_empty() => Some(Map::new().into()),
            // A `tsconfig.json` may have comments.
            Self::Json(_) => {
                let mut plain = text.to_owned();
                json_strip_comments::strip(&mut plain).ok()?;
                serde_json::from_str(&plain).ok()
            }
            _ => toml::from_str(text).ok(),
        }
    }
}

fn put(table: &mut Value, path: &[&str], value: Option<&Value>) {
    let (Some(table), [key, rest @ ..]) = (table.as_object_mut(), path) else { return };
    match (rest, value) {
        ([], Some(value)) => drop(table.insert((*key).to_owned(), value.clone())),
        ([], None) => table.retain(|other, _| other != key),
        (_, None) if !table.contains_key(*key) => {}
        _ => put(table.entry(*key).or_insert_with(|| Map::new().into()), rest, value),
    }
}

fn combined_ini(code: &str, checks: &str) -> Option<String> {
    let sections = |text: &str, wanted: bool| {
        let (mut is_guarded, mut kept) = (false, String::new());
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            if line.starts_with('[') {
                is_guarded = SETUP_CFG.iter().any(|start| line.starts_with(start));
            }
            if is_guarded == wanted {
                kept += &format!("{line}\n");
            }
        }
        kept
    };
    (sections(code, true) != sections(checks, true)).then(|| sections(code, false) + &sections(checks, true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parts_that_shape_a_check_count() {
        let cases = [
            (
                "package.json",
                r#"{"scripts": {"ci": "jest"}}"#,
                r#"{"scripts": {"ci": "jest", "x": "y"}, "dependencies": {"a": "1"}}"#,
                None,
            ),
            (
                "package.json",
                r#"{"scripts": {"ci": "jest"}}"#,
                r#"{"scripts": {"ci": "true"}, "name": "a"}"#,
                Some(r#"{"scripts":{"ci":"jest"},"name":"a"}"#),
            ),
            (
                "a/pyproject.toml",
                "[project]\nname = 'a'",
                "[project]\nname = 'b'\n[tool.pytest.ini_options]\naddopts = '-k x'",
                Some(r#"[project]name="b"[tool]"#),
            ),
            ("Cargo.toml", "[lib]", "[lib]\ntest = false", Some("[lib]")),
            (
                "setup.cfg",
                "[metadata]\na = 1\n[flake8]\nb = 1",
                "[metadata]\na = 2\n[flake8]\nb = 2",
                Some("[metadata]a=2[flake8]b=1"),
            ),
            ("tsconfig.json", "{} // old", "{\"compilerOptions\": {\"lib\": [],}} // new", None),
            (
                "package.json",
                r#"{"scripts": {"test:a": "jest"}}"#,
                r#"{"scripts": {"test:a": ":"}}"#,
                Some(r#"{"scripts":{"test:a":"jest"}}"#),
            ),
        ];
        for (path, old, new, expected) in cases {
            let combined = Manifest::at(path).unwrap().combined(new, old, &["ci"]);
            assert_eq!(combined.map(|text| text.replace([' ', '\n'], "")).as_deref(), expected, "{new}");
        }
    }
}
