//! Where the programs under test, and those that the tests install, are.

use std::{env, path::PathBuf, sync::LazyLock};

use spine_agents::install::Package;

/// Cargo tells only a test's own crate where its programs are. They are in the parent of the test's folder, `deps`.
static BUILD_FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned());

fn built(name: &str) -> String {
    let program = BUILD_FOLDER.join(name);
    assert!(
        program.exists(),
        "no {}: only the root package's tests and benchmarks have it",
        program.display()
    );
    program.display().to_string()
}

/// The `spine` that was built with this test or benchmark.
pub fn spine_program() -> String {
    built("spine")
}

pub(crate) fn mock_agent() -> String {
    built("spine-mock-agent")
}

/// `target/tmp`, which keeps what the tests install from one run to the next.
pub fn install_folder() -> PathBuf {
    BUILD_FOLDER.with_file_name("tmp")
}

/// Where the pinned agents are installed, once for all tests.
pub fn agent_cache() -> PathBuf {
    install_folder().join("cache")
}

/// Installs the agent if it is missing. A lock file makes that safe for several processes at once.
pub fn pinned(package: &Package) -> PathBuf {
    package.install(&agent_cache()).unwrap()
}
