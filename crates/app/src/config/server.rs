//! `[server]`.

use serde::Deserialize;
use spine_core::{Error, Result};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ServerConfig {
    /// Where browsers reach it, for links.
    pub url: Option<Origin>,
}

/// A scheme and a host, with no path.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(pub String);

impl TryFrom<String> for Origin {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let url = reqwest::Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
        url.map(|url| Self(url.origin().ascii_serialization())).ok_or_else(|| {
            Error::new(format!("`{text}` is not an address like https://spine.example.com, with no path"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_a_web_address_with_no_path() {
        let read = |text: &str| Origin::try_from(text.to_owned()).ok().map(|origin| origin.0);
        assert_eq!(read("https://Spine.example.com/").as_deref(), Some("https://spine.example.com"));
        assert_eq!(["httpss://example.com/", "https://example.com/spine"].map(read), [None, None]);
    }
}
