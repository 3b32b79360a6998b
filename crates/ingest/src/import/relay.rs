//! Importing through a server, for a machine that holds no database password. The sender decodes and redacts;
//! the server derives every id and trace itself, so a token cannot choose them.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use reqwest::{StatusCode, Url, blocking::Client};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use spine_core::{Context, Data, Error, Fact, Payload, Result, kinds::is_pruned, text::one_line};
use spine_timeline::Timeline;

use super::{
    Counts, format,
    record::{Record, is_from_a_log},
};
use crate::{Origin, json, sources::Entry};

pub const PATH: &str = "/api/v1/import";
/// Of one request, once decompressed.
pub const MAX_BYTES: usize = 32 << 20;
pub(super) const MAX_RECORD_BYTES: usize = MAX_BYTES - 2 * BATCH_BYTES;
const BATCH_BYTES: usize = 2 << 20;

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Logs")]
pub struct Batch {
    host: String,
    #[schemars(with = "Vec<Data>")]
    records: Vec<Record>,
}

/// The server that `spine import --to` sends to.
pub struct Relay {
    url: Url,
    token: String,
    client: Client,
}

impl Relay {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let parsed = Url::parse(&format!("{}{PATH}", url.trim().trim_end_matches('/'))).ok();
        let plain = |url: &Url| url.password().is_none() && url.query().is_none() && url.fragment().is_none();
        let url = parsed.filter(|url| ["http", "https"].contains(&url.scheme()) && plain(url)).ok_or_else(
            || {
                Error::new("--to takes the address of a `spine serve`")
                    .hint("Write it as https://spine.example.com.")
            },
        )?;
        // A redirect could take the logs somewhere else.
        let client = Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
        let client =
            client.connect_timeout(Duration::from_secs(10)).timeout(Duration::from_secs(120)).build();
        let client = client.map_err(|cause| Error::new(format!("cannot set up TLS: {cause}")))?;
        Ok(Self { url, token: token.to_owned(), client })
    }

    /// Whether the token and the logs would cross a network unencrypted.
    pub fn is_exposed(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        self.url.scheme() == "http"
            && host != "localhost"
            && !host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }

    /// Bookmarks are kept for each server, apart from those of this machine's own timeline.
    pub(super) fn bookmark_key(&self, file: &Path) -> PathBuf {
        Path::new(self.url.as_str()).join(file.strip_prefix("/").unwrap_or(file))
    }

    pub(super) fn send(&self, host: &str, mut records: &[String]) -> Result<Counts> {
        let mut counts = Counts::default();
        while !records.is_empty() {
            let mut bytes = 0;
            let fits = |record: &&String| {
                bytes += record.len() + 1;
                bytes <= BATCH_BYTES
            };
            // A large record goes alone, so that its neighbours cannot take it over a limit.
            let (batch, rest) = records.split_at(records.iter().take_while(fits).count().max(1));
            counts +=
                self.post(&format!(r#"{{"host":{},"records":[{}]}}"#, Value::from(host), batch.join(",")))?;
            records = rest;
        }
        Ok(counts)
    }

    fn post(&self, body: &str) -> Result<Counts> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        let packed =
            packed.write_all(body.as_bytes()).and_then(|()| packed.finish()).context("cannot compress")?;
        let request = self.client.post(self.url.clone()).bearer_auth(&self.token).body(packed);
        let request = request.header("content-type", "application/json").header("content-encoding", "gzip");
        let server = self.url.origin().ascii_serialization();
        let (status, reply) =
            request.send().and_then(|reply| Ok((reply.status(), reply.bytes()?))).map_err(|cause| {
                Error::new(format!(
                    "cannot reach {server}: {}",
                    spine_core::error::root_cause(&cause.without_url())
                ))
                .hint("Nothing is lost: the next import goes on from here.")
                .outage()
            })?;
        if status.is_success()
            && let Ok(counts) = serde_json::from_slice(&reply)
        {
            return Ok(counts);
        }
        let said = serde_json::from_slice::<Value>(&reply).unwrap_or_default();
        let said =
            said["message"].as_str().map(|said| format!(": {}", one_line(said, 300))).unwrap_or_default();
        let error = Error::new(format!("{server} answered {status}{said}"));
        Err(match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => error
                .hint("Set SPINE_TOKEN to a token from `spine token new NAME --scope ingest` on the server."),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => error.outage(),
            _ => error.hint("Check that --to is the address of a `spine serve` of this version."),
        })
    }
}

/// The server's side: one request's facts, or why it is refused whole.
pub fn decode(body: &[u8], sender: &str) -> Result<Vec<Fact>, String> {
    let batch = json::check_count(body).and_then(|()| serde_json::from_slice(body));
    let Batch { host, records } = batch.map_err(|cause| json::complaint(&cause))?;
    let (origin, mut facts) =
        (Origin { host: one_line(&host, 255), requested_by: sender.to_owned() }, Vec::new());
    let mut maker = format::FactMaker::new(&origin);
    for record in records {
        match record {
            // Its sender has already reported the records that are left out.
            Record::Otlp(request) => drop(format::request(request.into(), &mut facts)),
            Record::Log { session, at, which, kind, data } => {
                let payload = Payload::decode(&kind, &data).filter(is_from_a_log);
                let payload = payload
                    .ok_or_else(|| format!("`{}` is not as agents' logs have it", one_line(&kind, 60)))?;
                facts.push(maker.of(Entry { session, at, which, payload }));
            }
        }
    }
    Ok(facts)
}

pub fn store(timeline: &Timeline, mut facts: Vec<Fact>) -> Result<Counts> {
    let pruned = timeline.pruned_before()?;
    facts.retain(|fact| !is_pruned(fact, pruned));
    let kinds: Vec<String> = facts.iter().map(|fact| fact.kind.clone()).collect();
    Ok(Counts::of(timeline.append(facts)?, kinds.iter().map(String::as_str)))
}
