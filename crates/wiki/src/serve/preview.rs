//! The preview: `3.localhost` stands for `3.foo`. Browsers know such names without DNS, and each is an origin of
//! its own, so relative links need no help. Links between registers are rewritten on the way out.

use regex::bytes::{Captures, Regex};
use spine_core::{Error, Result};

use crate::{Domain, MAX_FILE_BYTES, Register, media};

pub struct Preview {
    /// A register's digit and all of the host after it, so that `3.food` is seen to be another.
    link: Regex,
    domain: Domain,
}

pub fn register_of(host: &str) -> Option<Register> {
    Register::split(host).filter(|(_, rest)| *rest == "localhost").map(|(register, _)| register)
}

pub fn has_links(media_type: &str, size: u64) -> bool {
    matches!(media_type, media::HTML | media::CSS | "text/javascript" | "image/svg+xml")
        && size <= MAX_FILE_BYTES as u64
}

impl Preview {
    pub fn new(domain: &Domain) -> Result<Self> {
        let link = Regex::new(r"(?i-u)(?:https?:)?//([0-9](?:\.[a-z0-9-]+)+)(?::[0-9]+)?");
        Ok(Self { link: link.map_err(|cause| Error::new(cause.to_string()))?, domain: domain.clone() })
    }

    /// `port` is what the browser asked for, with its colon: behind a tunnel it is not the server's own.
    pub fn rewrite(&self, text: &[u8], port: &str) -> Vec<u8> {
        let port = port.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()).unwrap_or(80);
        let local = |link: &Captures<'_>| match self
            .domain
            .register_of(&String::from_utf8_lossy(&link[1]).to_lowercase())
        {
            Some(register) => format!("http://{register}.localhost:{port}").into_bytes(),
            None => link[0].to_vec(),
        };
        self.link.replace_all(text, local).into_owned()
    }
}
