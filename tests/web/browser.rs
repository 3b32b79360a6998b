//! Real Chromium, through Playwright.

use std::path::Path;

use serde_json::{Value, json};
use spine_test_support::{Client, Rig};

pub struct Browser(Option<Client>);

/// A Node script of these tests.
pub fn node(rig: &Rig, script: &str) -> std::process::Command {
    let mut command = rig.program("node");
    command.envs(std::env::var_os("SPINE_SCREENSHOTS").map(|folder| ("SPINE_SCREENSHOTS", folder)));
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(script));
    command
}

impl Browser {
    /// Relative URLs start at `url`.
    pub fn open(rig: &Rig, url: &str) -> Self {
        let chromium = which::which("chromium").expect("Chromium is not installed; scripts/test installs it");
        Self(Some(Client::start(node(rig, "tests/web/browser.mjs").arg(chromium).arg(url).current_dir("/"))))
    }

    pub fn logged_in(rig: &Rig, url: &str, token: &str) -> Self {
        let mut browser = Self::open(rig, url);
        browser.with(json!(token), "await page.goto(`/login?token=${given}`)");
        browser
    }

    /// Runs the body of an async function, which has `page`, `expect`, `axe` and `connected`. Any script error,
    /// dialog, breach of the page's policy or request to another host fails the test.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> Value {
        self.with(Value::Null, script)
    }

    /// The same, with a value named `given`.
    #[track_caller]
    pub fn with(&mut self, given: Value, script: &str) -> Value {
        self.0.as_mut().unwrap().call("run", json!({"script": script, "given": given}))
    }

    #[track_caller]
    pub fn is_accessible(&mut self) {
        assert_eq!(self.run("return axe()"), json!([]));
    }
}

impl Drop for Browser {
    /// Killing Node would leave Chromium to find out by itself.
    fn drop(&mut self) {
        self.0.take().map(Client::finish);
    }
}
