//! A database, a machine that has its owner's URL, and workers' machines.

use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::{Rig, Running, postgres::Cluster, seaweed::KEYS};

/// A `[worker]` table, to which more keys can be added.
pub const OFFER: &str = "[worker]\nagents = ['codex']\nfolders = ['../repo']\nheartbeat_seconds = 1\n";
pub const FULL_OFFER: &str = "[worker]\nagents = ['codex']\nfolders = ['../repo']\nheartbeat_seconds = 1\nsandbox = 'danger-full-access'\n";

pub struct Fleet {
    pub hq: Rig,
    pub cluster: Cluster,
}

impl Fleet {
    pub fn start() -> Self {
        let cluster = Cluster::start();
        Self { hq: Rig::on(&cluster.url()), cluster }
    }

    /// Makes a role, and returns its URL.
    pub fn role(&self, host: &str, labels: &[&str]) -> String {
        let labels = labels.iter().flat_map(|label| ["--label", label]);
        let args: Vec<&str> = ["db", "role", "add", host].into_iter().chain(labels).collect();
        self.hq.spine(&args).exits(0).stdout.trim().to_owned()
    }

    /// A machine with a role of its own.
    pub fn machine(&self, host: &str, labels: &[&str], config: &str) -> Rig {
        let rig = Rig::on(&self.role(host, labels));
        rig.write("spine/config.toml", config);
        rig
    }
}

impl Rig {
    /// A machine on the timeline at `url`, with the keys to the tests' bucket.
    pub fn on(url: &str) -> Self {
        let mut rig = Self::new();
        rig.point_at(url);
        rig
    }

    /// An empty URL is the home's own SQLite timeline.
    pub fn point_at(&mut self, url: &str) {
        let variables = KEYS.into_iter().chain([("SPINE_DATABASE_URL", url)]);
        self.variables = variables.map(|(name, value)| (name, value.to_owned())).collect();
    }

    /// Starts `spine worker`, and waits until it has joined.
    pub fn work(&self) -> Running {
        let (mut worker, mut line) =
            (Running::spawn(&mut self.command(&["worker", "--json"])), String::new());
        BufReader::new(worker.0.as_mut().unwrap().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(line.contains("ready"), "{:?}", worker.finish());
        worker
    }

    pub fn events_of(&self, cycle: &str) -> Vec<Value> {
        self.spine(&["events", "--json", "--full", "--cycle", cycle]).exits(0).json_lines()
    }
}

pub fn id(receipt: &Value) -> &str {
    receipt["id"].as_str().unwrap()
}

/// A command that says it has begun, and then waits for a file named `go`.
pub const HOLD: &str = "touch started; until [ -e go ]; do sleep 0.05; done";
