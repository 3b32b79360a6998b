//! A server under measurement: Spine's or a peer's.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use reqwest::blocking::{Client, RequestBuilder};
use spine_test_support::spine_program;

use crate::programs;

const TOKEN: &str = "a-token-for-benchmarks";

pub struct Server {
    child: Child,
    url: String,
    client: Client,
    /// Until `/healthz` answered.
    pub start_ms: f64,
}

impl Server {
    pub fn spine(home: &Path) -> Self {
        Self::start(programs::command(spine_program(), home).arg("serve").env("SPINE_TOKEN", TOKEN), 7420)
    }

    /// With at most this much memory, by `RLIMIT_DATA`.
    pub fn capped(home: &Path, bytes: u64) -> Self {
        let mut command = programs::command("prlimit", home);
        Self::start(
            command
                .arg(format!("--data={bytes}"))
                .arg(spine_program())
                .arg("serve")
                .env("SPINE_TOKEN", TOKEN),
            7420,
        )
    }

    pub fn peak_megabytes(&self) -> f64 {
        megabytes(self.child.id(), "VmHWM:").unwrap()
    }

    pub fn start(command: &mut Command, port: u16) -> Self {
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap();
        let started = Instant::now();
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { child, url: format!("http://127.0.0.1:{port}"), client, start_ms: 0.0 };
        while !server.get("/healthz").send().is_ok_and(|reply| reply.status().is_success()) {
            assert!(server.child.try_wait().unwrap().is_none(), "{command:?} ended");
            thread::sleep(started.elapsed() / 20);
        }
        server.start_ms = started.elapsed().as_secs_f64() * 1e3;
        server
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }

    pub fn text(&self, path: &str) -> String {
        self.get(path).send().unwrap().error_for_status().unwrap().text().unwrap()
    }

    pub fn idle_megabytes(&self) -> f64 {
        thread::sleep(Duration::from_secs(5));
        megabytes(self.child.id(), "VmRSS:").unwrap()
    }
}

/// With `kill -9`.
impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// One of the sizes in a process's status.
pub fn megabytes(pid: impl std::fmt::Display, key: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix(key)?.trim().strip_suffix(" kB"))?;
    Some(size.parse::<f64>().ok()? * 1024.0 / 1e6)
}
