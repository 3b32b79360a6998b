//! Names of entities and assets: those that every server and file system can hold.

use std::{fmt, str::FromStr};

use caseless::Caseless;
use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{Error, Result, text::exposed};
use unicode_normalization::UnicodeNormalization;

use crate::media;

pub const PAGE: &str = ".html";
pub const FALLBACK: &str = "404.html";
pub const INDEX: &str = "index.html";
/// File systems allow 255.
const MAX_BYTES: usize = 200;
pub const MAX_PARTS: usize = 4;

/// What has a page in each register. In Unicode's composed form, as keyboards type it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Entity(String);

impl Entity {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn page(&self) -> Item {
        Item(format!("{}{PAGE}", self.0))
    }

    /// The entity whose page a file of a register is, under the name that the file has.
    pub(crate) fn of_file(path: &str) -> Option<Self> {
        let name = path.strip_suffix(PAGE).filter(|name| !name.contains('/'))?;
        if path == FALLBACK || path == INDEX { None } else { Some(Self(name.to_owned())) }
    }
}

impl FromStr for Entity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let page = Item::page(text)?;
        Self::of_file(page.path()).ok_or_else(|| {
            Error::new(format!("`{}` is not an entity's name: it is each register's own page", text.trim()))
                .hint("404.html is the fallback, and index.html the front page. `spine wiki put` can write both.")
        })
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A page or an asset, as its path inside a register's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item(String);

impl Item {
    /// `Noma` or `Noma.html`.
    pub fn page(name: &str) -> Result<Self> {
        let name = name.trim();
        Ok(Self(part(name.strip_suffix(PAGE).filter(|name| !name.is_empty()).unwrap_or(name))? + PAGE))
    }

    /// `logo.png` or `img/logo.png`.
    pub fn asset(path: &str) -> Result<Self> {
        let parts: Vec<String> = path.trim().split('/').map(part).collect::<Result<_>>()?;
        if parts.len() > MAX_PARTS {
            return Err(Error::new(format!("an asset's path may have at most {MAX_PARTS} parts")));
        }
        Ok(Self(parts.join("/")))
    }

    /// An asset if the name ends as the file that it comes from does, so that `Node.js` from `draft.html` is a page.
    pub fn guess(name: &str, source: &str) -> Result<Self> {
        let ending =
            media::extension(name.trim()).filter(|ending| !matches!(ending.as_str(), "html" | "htm"));
        if ending.is_some() && ending == media::extension(source) {
            return Self::asset(name);
        }
        if media::is_binary(source) {
            return Err(Error::new(format!("{} is not HTML, so it cannot be a page", exposed(source)))
                .hint("To publish it as an asset, give it a name with the same ending."));
        }
        Self::page(name)
    }

    pub(crate) fn fallback() -> Self {
        Self(FALLBACK.to_owned())
    }

    pub fn path(&self) -> &str {
        &self.0
    }
}

fn part(text: &str) -> Result<String> {
    let name: String = text.nfc().collect();
    let faults = [
        (name.is_empty(), "it is empty"),
        (name.starts_with('.'), "a name that starts with a dot is never served"),
        (name.contains(['/', '\\']), "it has a slash"),
        (exposed(&name) != name || name.contains(char::is_control), "it has a control character"),
        (name.trim() != name, "it starts or ends with a space"),
        (name.len() > MAX_BYTES, "it is over the limit of 200 bytes"),
    ];
    match faults.into_iter().find(|(found, _)| *found) {
        Some((_, why)) => {
            let shown = exposed(&name[..name.floor_char_boundary(60)]);
            Err(Error::new(format!("`{shown}` cannot be a name: {why}")).hint("Choose another."))
        }
        None => Ok(name),
    }
}

/// Equal for names that a case-insensitive or normalising file system takes for one.
pub fn folded(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    name.nfd().default_case_fold().nfd().collect()
}

/// How two names that fold alike differ.
pub fn difference(one: &str, other: &str) -> &'static str {
    if one.nfc().eq(other.nfc()) { "Unicode normalisation" } else { "letter case" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fold_as_file_systems_fold_them() {
        for (one, other) in
            [("Noma", "nOMA"), ("Caf\u{e9}", "cafe\u{301}"), ("Straße", "STRASSE"), ("ΟΔΟΣ", "οδοσ")]
        {
            assert_eq!(folded(one), folded(other));
        }
        assert_ne!(folded("Cafe"), folded("Café"));
        assert_eq!("Cafe\u{301}".parse::<Entity>().unwrap().as_str(), "Caf\u{e9}");
    }

    #[test]
    fn a_page_is_told_from_an_asset_by_its_source() {
        let cases = [
            ("Node.js", "draft.html", "Node.js.html"),
            ("Node.js", "Node.js.html", "Node.js.html"),
            ("Noma.html", "a.html", "Noma.html"),
            ("Noma", "-", "Noma.html"),
            ("img/logo.png", "IMG_1.PNG", "img/logo.png"),
            ("app.js", "app.js", "app.js"),
        ];
        for (name, source, path) in cases {
            assert_eq!(Item::guess(name, source).unwrap().path(), path);
        }
        assert!(Item::guess("Noma", "photo.jpg").is_err());
    }
}
