//! Which addresses a token may be sent to.

use std::net::IpAddr;

use reqwest::Url;
use spine_core::Error;

pub fn parse_url(text: &str) -> Result<Url, Error> {
    Url::parse(text).map_err(|cause| Error::new(format!("an address is not a URL: {cause}")))
}

/// An address that a token may be sent to.
pub fn endpoint(text: &str) -> Result<Url, Error> {
    let url = parse_url(text)?;
    if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) {
        return Ok(url);
    }
    Err(Error::new("an address is not https, so the token would travel in the clear"))
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
