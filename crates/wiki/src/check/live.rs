//! Asks a deployment for every file, and for what it must refuse.

use std::{io::Read, net::SocketAddr, str::FromStr, time::Duration};

use reqwest::{StatusCode, Url, blocking::Client, redirect::Policy};
use spine_core::{Error, Result, error::root_cause};

use super::{
    Kind, Problem,
    parallel::in_parallel,
    site::{Entry, Site},
};
use crate::{
    Entity, Register, Wiki, files,
    name::{FALLBACK, PAGE},
    route::link_to,
};

const CONNECTIONS: usize = 8;
const ABSENT: &str = "/No-such-page-7f3k";

/// Where a wiki is served. A URL with one of its own hosts, or its domain, stands for all ten. Any other is the
/// address of one server, which is asked for each host.
#[derive(Clone, Debug)]
pub struct Deployment(Url);

impl Deployment {
    pub fn public(wiki: &Wiki) -> Result<Self> {
        wiki.host(Register::ALL[0]).parse()
    }
}

impl FromStr for Deployment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let url =
            Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") }).ok();
        let url = url.filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.path() == "/" && url.username().is_empty()
        });
        url.map(Self).ok_or_else(|| Error::new("it is not a server's address, such as http://127.0.0.1:8080"))
    }
}

struct Prober<'a> {
    client: Client,
    wiki: &'a Wiki,
    url: &'a Url,
}

impl Prober<'_> {
    /// Reads no more than one byte beyond what is expected.
    fn get(&self, register: Register, path: &str, expected: usize) -> Result<(StatusCode, Vec<u8>), String> {
        let port = self.url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let url = format!("{}://{}{port}{path}", self.url.scheme(), self.wiki.host(register));
        let reply = self
            .client
            .get(url)
            .send()
            .map_err(|error| format!("cannot be reached: {}", root_cause(&error.without_url())))?;
        let (status, mut body) = (reply.status(), Vec::new());
        reply
            .take(expected as u64 + 1)
            .read_to_end(&mut body)
            .map_err(|cause| format!("broke off: {cause}"))?;
        Ok((status, body))
    }

    /// What is wrong with the answer, if anything.
    fn fault(
        &self,
        register: Register,
        path: &str,
        status: StatusCode,
        file: Option<&[u8]>,
    ) -> Option<String> {
        match self.get(register, path, file.map_or(0, <[u8]>::len)) {
            Err(why) => Some(why),
            Ok((got, _)) if got != status => {
                Some(format!("has status {}, and must have {}", got.as_u16(), status.as_u16()))
            }
            Ok((_, body)) => {
                file.filter(|file| *file != body).map(|_| "is not what this file holds".to_owned())
            }
        }
    }
}

/// Gives the number of requests, and the problems.
pub fn check(site: &Site<'_>, Deployment(url): &Deployment) -> Result<(usize, Vec<Problem>)> {
    let (wiki, host) = (site.wiki, url.host_str().unwrap_or_default());
    let mut client = Client::builder().redirect(Policy::none()).timeout(Duration::from_secs(20));
    if host != wiki.domain.as_str() && wiki.domain.register_of(host).is_none() {
        let addresses: Vec<SocketAddr> =
            url.socket_addrs(|| None).map_err(|cause| Error::new(format!("cannot find {host}: {cause}")))?;
        let pin = |client: reqwest::blocking::ClientBuilder, register| {
            client.resolve_to_addrs(&wiki.host(register), &addresses)
        };
        client = Register::ALL.into_iter().fold(client.no_proxy(), pin);
    }
    let client = client.build().map_err(|cause| Error::new(format!("cannot set up HTTPS: {cause}")))?;
    let prober = Prober { client, wiki, url };
    let (mut requests, mut problems) = (0, Vec::new());
    let firsts = in_parallel(&Register::ALL, Some(Register::ALL.len()), |register| {
        prober.get(*register, ABSENT, 0).err()
    });
    for (register, unreachable) in Register::ALL.into_iter().zip(firsts) {
        let host = wiki.host(register);
        requests += 1;
        if let Some(why) = unreachable {
            problems.push(Problem::of(&host, Kind::Live, format!("{host} {why}")));
            continue;
        }
        let served = |entry: &&Entry| {
            let hidden =
                entry.path == FALLBACK || site.find(register, &format!("{}{PAGE}", entry.path)).is_some();
            entry.register == register && entry.chosen && entry.kind == files::Kind::File && !hidden
        };
        let (fallback, served) = (
            site.find(register, FALLBACK).map(|index| &site.entries[index]),
            site.entries.iter().filter(served),
        );
        let miscased =
            served.clone().filter(|entry| Entity::of_file(&entry.path).is_some()).find_map(|entry| {
                let name = entry.path.strip_suffix(PAGE)?;
                let others = [name.to_ascii_lowercase(), name.to_ascii_uppercase()];
                others.into_iter().find(|other| {
                    [format!("{other}{PAGE}"), other.clone()]
                        .iter()
                        .all(|path| site.find(register, path).is_none())
                })
            });
        let refused =
            [Some(ABSENT.to_owned()), Some("/.git/HEAD".to_owned()), miscased.map(|name| link_to(&name))];
        let probes: Vec<(String, StatusCode, Option<&Entry>)> = (refused.into_iter().flatten())
            .map(|path| (path, StatusCode::NOT_FOUND, fallback))
            .chain(served.map(|entry| (link_to(&entry.path), StatusCode::OK, Some(entry))))
            .collect();
        requests += probes.len();
        let probe = |(path, status, entry): &(String, StatusCode, Option<&Entry>)| {
            let file = entry.map(Entry::read).transpose()?;
            let problem = |why| {
                Problem::of(
                    entry.map_or(&host, |entry| &entry.file),
                    Kind::Live,
                    format!("{host}{path} {why}"),
                )
            };
            Ok(prober.fault(register, path, *status, file.as_deref()).map(problem))
        };
        problems.extend(
            in_parallel(&probes, Some(CONNECTIONS), probe)
                .into_iter()
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten(),
        );
    }
    Ok((requests, problems))
}
