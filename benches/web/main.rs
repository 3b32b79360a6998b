//! Page times at 5 million events, and the delay from a commit to 50 viewers. Run with `cargo bench --bench web`.
//!
//! `-- FOLDER` keeps the generated timeline there, and uses it again in a later run.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[allow(dead_code, reason = "only its dice are needed")]
#[path = "../ledger/corpus.rs"]
mod corpus;
mod history;
mod viewers;

use std::{
    env,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Instant,
};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
use spine_timeline::{Redactor, Timeline, now};

const TOKEN: &str = "a-token-for-benchmarks";
const TARGET_MS: f64 = 100.0;

struct Server {
    child: Child,
    url: String,
    client: Client,
}

impl Server {
    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }

    fn text(&self, path: &str) -> String {
        self.get(path).send().unwrap().error_for_status().unwrap().text().unwrap()
    }

    fn milliseconds(&self, path: &str) -> f64 {
        let started = Instant::now();
        self.text(path);
        started.elapsed().as_secs_f64() * 1e3
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn verdict(milliseconds: f64) -> &'static str {
    if milliseconds < TARGET_MS { "met" } else { "MISSED" }
}

fn main() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let home = env::args()
        .skip(1)
        .find(|word| !word.starts_with('-'))
        .map_or_else(|| scratch.path().to_owned(), PathBuf::from);
    std::fs::create_dir_all(&home).unwrap();
    let timeline = Timeline::open(&home, Redactor::for_variables([])).unwrap();
    if timeline.head().unwrap().0 == 0 {
        history::write(&timeline);
    }

    let mut command = Command::new(env!("CARGO_BIN_EXE_spine"));
    command.args(["serve", "--listen", "127.0.0.1:0", "--json"]).env_clear().stdout(Stdio::piped());
    let started = Instant::now();
    let mut child =
        command.envs([("TZ", "UTC"), ("SPINE_TOKEN", TOKEN)]).env("SPINE_HOME", &home).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
    let server = Server {
        child,
        url,
        client: Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap(),
    };
    server.text("/healthz");
    println!(
        "{} events; the server starts in {:.0} ms",
        timeline.head().unwrap().0,
        started.elapsed().as_secs_f64() * 1e3
    );
    for (index, path) in [("the ledger", "/spend"), ("filters", "/timeline?mode=errors"), ("search", "/?q=x")]
    {
        println!("Building the index for {index}, once: {:.1} s", server.milliseconds(path) / 1e3);
    }

    let cycles = timeline.cycles(None).unwrap();
    let (old, day) = (
        cycles[cycles.len() / 2],
        now().minus(std::time::Duration::from_secs(40 * 86_400)).local(&jiff::tz::TimeZone::UTC, "%F"),
    );
    let pages = [
        "/".to_owned(),
        "/?status=failed&agent=agent-3".to_owned(),
        "/?host=nowhere".to_owned(),
        format!("/?before={old}"),
        format!("/?model=gpt-5.4&since={day}&until={day}"),
        "/?q=cargo".to_owned(),
        "/?q=needle".to_owned(),
        format!("/cycles/{old}"),
        format!("/cycles/{}", history::long_cycle()),
        "/timeline".to_owned(),
        "/timeline?mode=errors&agent=agent-3&host=host-2".to_owned(),
        "/timeline?kind=deploy".to_owned(),
        format!("/timeline?since={day}T09:00&until={day}T09:30"),
        format!("/timeline?cycle={old}&span={}", old.span("turn", "1")),
        "/spend".to_owned(),
        "/api/v1/cycles".to_owned(),
    ];
    for path in pages {
        let mut times: Vec<f64> = (0..9).map(|_| server.milliseconds(&path)).collect();
        times.sort_by(f64::total_cmp);
        println!("{:6.1} ms, at worst {:6.1} ({})  {path}", times[4], times[8], verdict(times[4]));
    }
    viewers::measure(&server, &timeline);
}
