//! A small project for jobs on the mock agent. Its check runs every script in `tests`.

use serde_json::Value;

use crate::{Rig, mock_agent_table};

pub const SHIP: &str = r#"{"verdict": "ship", "findings": []}"#;

/// A spec that adds a file, and a test that fails without it.
pub fn feature(name: &str) -> String {
    format!("# Add {name}\necho {name} > {name}.txt; echo 'test -f {name}.txt' > tests/{name}.sh\nexit\n")
}

/// The table of an agent that runs the script `NAME.sh` beside the repository, whatever it is told.
fn scripted_agent(rig: &Rig, name: &str) -> String {
    format!(
        "{}env = {{ MOCK_AGENT_SCRIPT = '. {}' }}\n",
        mock_agent_table(name),
        rig.text_path(&format!("{name}.sh"))
    )
}

impl Rig {
    /// `mock` builds, and answers Spine's own messages with `fix.sh`. `reviewer` and `planner` run their own scripts.
    pub fn shop() -> Self {
        let rig = Self::mock();
        rig.write("repo/run_tests.sh", "set -e\nfor test in tests/*.sh; do sh $test; done\n");
        rig.write("repo/tests/readme.sh", "grep -q one README.md\n");
        rig.commit("echo '*.local' > .gitignore");
        rig.write("fix.sh", "");
        rig.write("reviewer.sh", &format!("echo '{SHIP}'"));
        rig.configure_shop("");
        rig
    }

    /// `more` follows the keys of the project's table.
    pub fn configure_shop(&self, more: &str) {
        let agents = scripted_agent(self, "reviewer") + &scripted_agent(self, "planner");
        let project = self.project("agent = 'mock'\nchecks = ['sh run_tests.sh']");
        self.configure_mock(&format!(
            "env = {{ MOCK_AGENT_FIX = '. {}' }}\n{agents}{project}{more}",
            self.text_path("fix.sh")
        ));
    }

    /// Runs a command that shows one job, whose status its exit code must agree with.
    #[track_caller]
    pub fn job(&self, args: &[&str]) -> Value {
        let ran = self.spine(&[args, &["--json"]].concat());
        let job = ran.json();
        let good: &[&str] = if args[0] == "merge" { &["merged"] } else { &["merged", "ready", "discarded"] };
        ran.exits(i32::from(!good.contains(&job["status"].as_str().unwrap())));
        job
    }

    #[track_caller]
    pub fn ship(&self, spec: &str, options: &[&str]) -> Value {
        self.job(&[&["ship", spec], options].concat())
    }

    /// The kinds of the inbox's items, in order.
    pub fn inbox(&self) -> Vec<String> {
        self.json(&["inbox"])
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["kind"].as_str().unwrap().to_owned())
            .collect()
    }
}

pub fn roles(job: &Value) -> Vec<&str> {
    job["cycles"].as_array().unwrap().iter().map(|cycle| cycle["role"].as_str().unwrap()).collect()
}
