//! The `[audit]` table: which clouds to ask, and what the owner accepts.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
};

use jiff::{civil::Date, tz::Offset};
use reqwest::Url;
use serde::Deserialize;
use spine_core::{Error, Time, kinds::Rule, time::Limit};

use crate::{
    credentials::Credentials,
    endpoint::{endpoint, parse_url},
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub(crate) gce: Option<Gce>,
    /// By the owner's name for each project, since a token tells none.
    pub(crate) hetzner: BTreeMap<String, Hetzner>,
    /// Machines approved for deletion, as `NAME` or `PROJECT/NAME`.
    pub(crate) retired: Vec<String>,
    /// How much work may be lost, by label.
    pub(crate) windows: BTreeMap<Label, Limit>,
    pub(crate) waivers: Vec<Waiver>,
}

impl Config {
    pub fn has_clouds(&self) -> bool {
        self.gce.is_some() || !self.hetzner.is_empty()
    }

    /// The variables that hold tokens, which no agent may inherit.
    pub fn secret_variables(&self) -> impl Iterator<Item = String> {
        let gce = self.gce.iter().map(|account| &account.credentials);
        gce.chain(self.hetzner.values().map(|account| &account.credentials)).filter_map(|credentials| {
            match credentials {
                Credentials::Variable(name) => Some(name.clone()),
                _ => None,
            }
        })
    }

    /// Resolves its paths, none of which may depend on the current folder.
    pub fn locate(&mut self, locate: impl Fn(&Path) -> PathBuf) {
        let gce = self.gce.iter_mut().map(|account| &mut account.credentials);
        for credentials in gce.chain(self.hetzner.values_mut().map(|account| &mut account.credentials)) {
            match credentials {
                Credentials::File(path) | Credentials::Key(path) => *path = locate(path),
                Credentials::Command { program, cwd, .. } => {
                    *cwd = locate(Path::new(""));
                    if program.components().count() > 1 {
                        *program = locate(program);
                    }
                }
                Credentials::Variable(_) | Credentials::Metadata(_) => {}
            }
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "GceTable")]
pub struct Gce {
    pub projects: Vec<String>,
    /// Where to look for regional snapshots, beside the regions that hold disks.
    pub regions: Vec<String>,
    pub credentials: Credentials,
    pub api_url: Url,
    pub iam_url: Url,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GceTable {
    projects: Vec<String>,
    #[serde(default)]
    regions: Vec<String>,
    token_env: Option<String>,
    token_file: Option<PathBuf>,
    token_command: Option<Vec<String>>,
    key_file: Option<PathBuf>,
    #[serde(default)]
    use_metadata_server: bool,
    metadata_url: Option<String>,
    api_url: Option<String>,
    iam_url: Option<String>,
}

impl TryFrom<GceTable> for Gce {
    type Error = Error;

    fn try_from(mut table: GceTable) -> Result<Self, Error> {
        table.projects.sort();
        table.projects.dedup();
        if table.projects.is_empty() {
            return Err(Error::new("`projects` is not to be empty; name one, or remove [audit.gce]"));
        }
        let is_id = |name: &&String| {
            name.starts_with(|c: char| c.is_ascii_lowercase())
                && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.:".contains(c))
        };
        if let Some(name) = table.projects.iter().chain(&table.regions).find(|name| !is_id(name)) {
            return Err(Error::new(format!(
                "`{name}` is not the id of a project or region, such as my-fleet"
            )));
        }
        let metadata = || match &table.metadata_url {
            Some(url) => endpoint(url),
            None => parse_url("http://metadata.google.internal"),
        };
        let others = [
            table.key_file.map(Credentials::Key),
            if table.use_metadata_server { Some(Credentials::Metadata(metadata()?)) } else { None },
        ];
        let sources = tokens(table.token_env, table.token_file, table.token_command)?.chain(others);
        let keys = "`token_command`, `token_env`, `token_file`, `key_file` and `use_metadata_server`";
        // With another address for the one API, the token must not go to Google's for the other.
        let iam_url = table.iam_url.as_ref().or(table.api_url.as_ref());
        Ok(Self {
            credentials: only(sources, keys)?,
            api_url: endpoint(table.api_url.as_deref().unwrap_or("https://compute.googleapis.com"))?,
            iam_url: endpoint(iam_url.map_or("https://cloudresourcemanager.googleapis.com", String::as_str))?,
            projects: table.projects,
            regions: table.regions,
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "HetznerTable")]
pub struct Hetzner {
    pub credentials: Credentials,
    pub api_url: Url,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HetznerTable {
    token_env: Option<String>,
    token_file: Option<PathBuf>,
    token_command: Option<Vec<String>>,
    api_url: Option<String>,
}

impl TryFrom<HetznerTable> for Hetzner {
    type Error = Error;

    fn try_from(table: HetznerTable) -> Result<Self, Error> {
        let sources = tokens(table.token_env, table.token_file, table.token_command)?;
        Ok(Self {
            credentials: only(sources, "`token_env`, `token_file` and `token_command`")?,
            api_url: endpoint(table.api_url.as_deref().unwrap_or("https://api.hetzner.cloud"))?,
        })
    }
}

fn tokens(
    variable: Option<String>,
    file: Option<PathBuf>,
    command: Option<Vec<String>>,
) -> Result<impl Iterator<Item = Option<Credentials>>, Error> {
    // A token pasted here would be printed as the name of a missing variable.
    let is_name = |name: &String| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    if !variable.iter().all(is_name) {
        return Err(Error::new("`token_env` is not the token but its variable's name, such as HCLOUD_TOKEN"));
    }
    let command = command.and_then(|words| {
        let (program, args) = words.split_first()?;
        Some(Credentials::Command { program: program.into(), args: args.to_vec(), cwd: PathBuf::new() })
    });
    Ok([variable.map(Credentials::Variable), file.map(Credentials::File), command].into_iter())
}

fn only(sources: impl Iterator<Item = Option<Credentials>>, keys: &str) -> Result<Credentials, Error> {
    let mut sources = sources.flatten();
    match (sources.next(), sources.next()) {
        (Some(credentials), None) => Ok(credentials),
        _ => Err(Error::new(format!("it is not clear how to log in; give exactly one of {keys}"))),
    }
}

/// `KEY=VALUE`, or `KEY` for any value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Label(pub String);

impl Label {
    pub fn is_among(&self, labels: &BTreeMap<String, String>) -> bool {
        match self.0.split_once('=') {
            Some((key, value)) => labels.get(key.trim()).is_some_and(|found| found == value.trim()),
            None => labels.contains_key(&self.0),
        }
    }
}

/// A finding that the owner accepts, for a reason and for a time.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WaiverTable")]
pub struct Waiver {
    pub rule: Rule,
    /// `NAME` or `PROJECT/NAME`.
    pub resource: String,
    pub reason: String,
    /// Its last day, in UTC.
    pub expires: Date,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WaiverTable {
    rule: Rule,
    resource: String,
    reason: String,
    /// A TOML date, or one in quotes.
    expires: toml::Value,
}

impl TryFrom<WaiverTable> for Waiver {
    type Error = Error;

    fn try_from(WaiverTable { rule, resource, reason, expires }: WaiverTable) -> Result<Self, Error> {
        if rule == Rule::Incomplete {
            return Err(Error::new(
                "`incomplete` is not a rule that can be waived: a gap could hide anything",
            ));
        }
        if reason.trim().is_empty() {
            return Err(Error::new("a waiver's `reason` is not to be empty"));
        }
        let day = match expires {
            toml::Value::Datetime(day) => day.to_string(),
            other => other.as_str().unwrap_or_default().to_owned(),
        };
        let expires = Date::from_str(&day)
            .map_err(|_| Error::new("a waiver's `expires` is not a date such as 2026-03-31"))?;
        Ok(Self { rule, resource, reason, expires })
    }
}

impl Waiver {
    pub fn has_expired(&self, now: Time) -> bool {
        Offset::UTC.to_datetime(now.timestamp()).date() > self.expires
    }
}
