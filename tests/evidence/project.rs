//! A project with a failing test, on which each change is tried from the same start.

use std::{os::unix::fs::symlink, path::PathBuf};

use serde_json::Value;
use spine_test_support::{Rig, install_folder};

pub fn runners() -> PathBuf {
    install_folder().join("runners")
}

pub fn project(files: &[(&str, &str)]) -> Rig {
    let rig = Rig::mock();
    for (path, text) in files {
        rig.write(&format!("repo/{path}"), text);
    }
    let tools = ["cargo", "rustc", "rustdoc"].map(|name| PathBuf::from(env!("CARGO")).with_file_name(name));
    let found = ["node", "npm", "go", "cargo-nextest"].map(|name| which::which(name).unwrap());
    for program in tools
        .into_iter()
        .chain(found)
        .chain(["pytest", "ruff"].map(|name| runners().join("python/bin").join(name)))
    {
        symlink(&program, rig.path("bin").join(program.file_name().unwrap())).unwrap();
    }
    rig.commit("printf '__pycache__\\n.*_cache\\nnode_modules\\ntarget\\n.venv\\n*.o\\napp\\n' > .gitignore");
    rig
}

/// `grade: why`.
pub fn graded(receipt: &Value) -> String {
    format!(
        "{}: {}",
        receipt["evidence"]["grade"].as_str().unwrap(),
        receipt["evidence"]["why"].as_str().unwrap()
    )
}

/// Each case is the agent's work, and how its grade and sentence start. `*` stands for any text.
pub fn grades(rig: &Rig, options: &[&str], cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (work, expected) in cases {
        let receipt = rig.run_task(&format!("set -e; {work}"), options);
        let (got, pattern) = (graded(&receipt), regex::escape(expected).replace("\\*", ".*"));
        let is_green = ["passed", "tested", "proved"].iter().any(|grade| expected.starts_with(grade));
        if !regex::Regex::new(&format!("^{pattern}")).unwrap().is_match(&got)
            || receipt["verified"] != is_green
        {
            wrong.push(format!(
                "{work}\n  wanted {expected}\n  got    {got} {} {}",
                receipt["error"], receipt["answer"]
            ));
        }
        rig.sh("git reset -q --hard; git clean -fdq; find . -name __pycache__ -not -path './.venv/*' | xargs rm -rf");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
