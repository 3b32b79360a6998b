//! Real projects, with their real package managers and test runners, from `spine init` to a verified cycle.

use std::{env, os::unix::fs::symlink, path::Path};

use serde_json::json;
use spine_mock_model::Step;
use spine_test_support::{Rig, changed_paths, install_folder, like};

const AGENTS: [&[&str]; 3] =
    [&["--agent", "codex"], &["--agent", "claude"], &["--agent", "gemini", "--network"]];
/// How this machine reaches its package registries. None of them is a credential.
const NETWORK_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "CURL_CA_BUNDLE",
    "UV_DEFAULT_INDEX",
    "PIP_INDEX_URL",
    "npm_config_registry",
];

fn project(files: &[(&str, &str)]) -> Rig {
    let mut rig = Rig::new();
    rig.variables.extend(NETWORK_VARIABLES.iter().filter_map(|name| Some((*name, env::var(name).ok()?))));
    // Codex runs commands in a login shell, which sets its own PATH.
    rig.write("home/.profile", &format!("PATH={}:$PATH\n", rig.text_path("bin")));
    for (path, text) in files {
        rig.write(&format!("repo/{path}"), text);
    }
    rig
}

fn link(rig: &Rig, program: &Path) {
    symlink(program, rig.path("bin").join(program.file_name().unwrap())).unwrap();
}

/// `file` has `a - b` where `a + b` is right. Each agent runs the tests itself too.
fn each_agent_mends_it(rig: &Rig, kind: &str, file: &str, test: &str) {
    like(
        &rig.spine(&["init", "--json"]).exits(1).json(),
        json!({"kinds": [kind], "added": true, "trial": {"checks": [{"command": test, "hint": null}]}}),
    );
    for agent in AGENTS {
        let run = |operator: &str| {
            let command = format!("sed -i 's/a - b/a {operator} b/' {file} && {test} && touch passed");
            rig.model.script([match agent[1] {
                "codex" => Step::tool("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
                _ => Step::shell(command),
            }]);
            rig.run(&[agent, &["--worktree"]].concat())
        };
        let mended = run("+");
        let log = json!(rig.events("tool.completed").last());
        assert!(
            mended["tools"]["denied"] == 0 && changed_paths(&mended) == ["passed", file],
            "{agent:?}: {log}"
        );
        like(
            &mended,
            json!({"verified": true, "warnings": [], "tools": {"denied": 0}, "setup": [{"passed": true}]}),
        );
        like(&run("*"), json!({"reason": "check_failed", "changes": {"files": [{"path": file}]}}));
    }
}

#[test]
fn a_uv_project_with_an_editable_install_and_an_env_file() {
    let manifest = "[project]\nname = 'shop'\nversion = '1'\nrequires-python = '>=3.9'\n[dependency-groups]\ndev = ['pytest==8.3.5']\n\
                    [build-system]\nrequires = ['hatchling==1.27.0']\nbuild-backend = 'hatchling.build'\n";
    let test =
        "import shop\ndef test_add():\n    assert shop.add(2, 3) == int(open('.env').read().split('=')[1])\n";
    let mut rig = project(&[
        ("pyproject.toml", manifest),
        ("src/shop/__init__.py", "def add(a, b):\n    return a - b\n"),
        ("tests/test_shop.py", test),
        (".env", "SUM=5\n"),
        (".gitignore", ".env\n__pycache__\n"),
    ]);
    link(&rig, &install_folder().join("uv/bin/uv"));
    rig.commit("uv sync -q");
    rig.variables.push(("VIRTUAL_ENV", rig.text_path("repo/.venv")));
    let users_cache = || rig.sh("find ~/.cache/uv .venv -type f | sort | xargs cksum");
    let before = users_cache();
    each_agent_mends_it(&rig, "uv", "src/shop/__init__.py", "uv run pytest -q");

    // An agent with no network adds a dependency, and set-up installs it.
    let work = "sed -i 's/a - b/a + b/; 1i import six' src/shop/__init__.py && echo '# built again' >> pyproject.toml && uv sync -q && \
                sed -i \"/^version/a dependencies = ['six==1.17.0']\" pyproject.toml";
    rig.model.script([Step::tool("exec_command", json!({"cmd": work, "yield_time_ms": 30_000}))]);
    let receipt = rig.run(&["--worktree"]);
    like(&json!(rig.events("tool.completed").last()), json!({"data": {"status": "ok"}}));
    like(&receipt, json!({"verified": true, "warnings": []}));
    assert_eq!(changed_paths(&receipt), ["pyproject.toml", "src/shop/__init__.py", "uv.lock"]);
    assert_eq!(users_cache(), before);
}

#[test]
fn an_npm_project_with_vitest() {
    let manifest = r#"{"name": "shop", "type": "module", "scripts": {"test": "vitest run"}, "devDependencies": {"vitest": "3.2.4", "vite": "6.3.5"}}"#;
    let test = "import {test, expect} from 'vitest'\nimport {add} from './shop.js'\ntest('add', () => expect(add(2, 3)).toBe(5))\n";
    let rig = project(&[
        ("package.json", manifest),
        ("shop.js", "export const add = (a, b) => a - b\n"),
        ("shop.test.js", test),
        (".gitignore", "node_modules\n"),
    ]);
    link(&rig, &which::which("npm").unwrap());
    rig.commit("npm install --package-lock-only --no-audit --silent");
    each_agent_mends_it(&rig, "npm", "shop.js", "npm test");
}

#[test]
fn a_cargo_project() {
    let manifest =
        "[package]\nname = 'shop'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\nitoa = '=1.0.15'\n";
    let code = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { assert_eq!(itoa::Buffer::new().format(add(2, 3)), \"5\") }\n";
    let rig = project(&[("Cargo.toml", manifest), ("src/lib.rs", code), (".gitignore", "target\n")]);
    for program in ["cargo", "rustc", "rustdoc"] {
        link(&rig, &Path::new(env!("CARGO")).with_file_name(program));
    }
    rig.commit("cargo generate-lockfile -q; rm -rf ~/.cargo");
    each_agent_mends_it(&rig, "cargo", "src/lib.rs", "cargo test");
    assert!(!rig.path("home/.cargo").exists());
}
