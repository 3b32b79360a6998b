//! The ten registers, and the domain that they are under.

use std::{fmt, str::FromStr};

use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spine_core::{Error, serde_as_text};

/// One of 0 to 9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Register(u8);

impl Register {
    pub const ALL: [Self; 10] =
        [Self(0), Self(1), Self(2), Self(3), Self(4), Self(5), Self(6), Self(7), Self(8), Self(9)];

    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Splits `3.foo` into its register and `foo`.
    pub fn split(host: &str) -> Option<(Self, &str)> {
        let (digit, domain) = host.split_once('.')?;
        Some((Self::of(digit)?, domain))
    }

    pub(crate) fn of(digit: &str) -> Option<Self> {
        match digit.as_bytes() {
            [digit @ b'0'..=b'9'] => Some(Self(digit - b'0')),
            _ => None,
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a register is called, and how its pages are written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Voice {
    pub name: String,
    #[serde(default)]
    pub description: String,
}

pub const VOICES: [(&str, &str); 10] = [
    ("Dictionary", "The definition: what the word means, in a few exact lines."),
    ("Encyclopedia", "A neutral account for a newcomer: what it is, and why it matters."),
    ("Data", "Figures, dates and tables, each with its source, and no argument."),
    ("History", "Where it came from and what changed it, in order."),
    ("Practice", "How to use, make or deal with it, step by step."),
    ("Dispute", "The case for it and the case against, each at its strongest."),
    ("Testimony", "What it is like, in the first person."),
    ("Lyric", "The thing as a poem or an image, with nothing explained."),
    ("Esoterica", "Its symbols, correspondences and hidden readings."),
    ("Hyperstition", "A story about it that makes itself true by being told."),
];

/// What follows a register's digit: `foo`, or `wiki.example.org`. In lower case and ASCII.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain(String);

impl Domain {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The register that a host is, with or without its final dot. The host must be in lower case.
    pub fn register_of(&self, host: &str) -> Option<Register> {
        let (register, domain) = Register::split(host.strip_suffix('.').unwrap_or(host))?;
        if domain == self.0 { Some(register) } else { None }
    }
}

impl Default for Domain {
    fn default() -> Self {
        Self("foo".to_owned())
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for Domain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bare = text.trim().trim_matches('.');
        let plain = bare.chars().all(|c| c.is_alphanumeric() || "-.".contains(c));
        let url = if plain { Url::parse(&format!("http://0.{bare}/")).ok() } else { None };
        let is_label = |label: &str| (1..64).contains(&label.len()) && !label.starts_with('-');
        let domain = url.as_ref().and_then(|url| url.domain()?.strip_prefix("0."));
        match domain.filter(|domain| domain.len() < 250 && domain.split('.').all(is_label)) {
            Some(domain) => Ok(Self(domain.to_owned())),
            None => Err(Error::new(format!("`{text}` is not a domain such as foo or wiki.example.org"))),
        }
    }
}

serde_as_text!(Domain);
spine_core::json_schema_as!(Domain, {"type": "string"});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_is_a_host_name_and_nothing_more() {
        for (text, domain) in
            [(".foo", "foo"), ("Wiki.Example.org.", "wiki.example.org"), ("bücher", "xn--bcher-kva")]
        {
            assert_eq!(text.parse::<Domain>().unwrap().as_str(), domain);
        }
        for text in ["", "a b", "a;b", "../x", "a/b", "foo:80", "a..b", "1", "https://foo", "$host"] {
            assert!(text.parse::<Domain>().is_err(), "{text}");
        }
    }
}
