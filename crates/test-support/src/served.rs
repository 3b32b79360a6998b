//! A running `spine serve`, on a port of its own.

use std::{
    io::{BufRead, BufReader, Write},
    process::Command,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use reqwest::{
    blocking::{Client, RequestBuilder},
    redirect::Policy,
};
use serde_json::Value;

use crate::{Rig, Running};

pub const TOKEN: &str = "a-token-for-tests";

pub struct Served {
    pub running: Running,
    pub url: String,
    pub login_url: String,
    /// The owner's token, if the server made one.
    pub made: Option<String>,
    client: Client,
}

impl Served {
    pub fn start(rig: &Rig) -> Self {
        Self::with_token(rig, TOKEN)
    }

    pub fn with_token(rig: &Rig, token: &str) -> Self {
        Self::at(rig, "127.0.0.1:0", token)
    }

    pub fn at(rig: &Rig, address: &str, token: &str) -> Self {
        Self::by(rig.command(&[]).env("SPINE_TOKEN", token), address)
    }

    /// `spine` is the program with its environment, and no arguments.
    pub fn by(spine: &mut Command, address: &str) -> Self {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(Policy::none())
            .timeout(Duration::from_secs(120));
        let client = client.build().unwrap();
        let mut running = Running::spawn(spine.args(["serve", "--listen", address, "--json"]));
        let mut line = String::new();
        BufReader::new(running.0.as_mut().unwrap().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let started: Value = serde_json::from_str(&line).unwrap();
        let text = |key: &str| started[key].as_str().map(str::to_owned);
        Self {
            running,
            url: text("url").unwrap(),
            login_url: text("login_url").unwrap(),
            made: text("token"),
            client,
        }
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.any("GET", path)
    }

    pub fn any(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    /// What a browser that logged in with `token` would send.
    pub fn cookie(&self, token: &str) -> String {
        format!("spine_{}={token}", self.url.rsplit(':').next().unwrap())
    }

    pub fn anonymous(&self, path: &str, content_type: &str) -> RequestBuilder {
        self.any("POST", path).header("content-type", content_type)
    }

    pub fn request(&self, path: &str) -> RequestBuilder {
        self.anonymous(path, "application/json").bearer_auth(TOKEN)
    }

    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        answer(self.request(path).body(body.to_string()))
    }
}

pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), serde_json::from_slice(&response.bytes().unwrap()).unwrap_or_default())
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
