//! A process's variables and umask, kept so that another process can be started with them later.

use std::{env, ffi::OsString, fs, process::Command};

use serde::{Deserialize, Serialize};

/// Carries the umask to a background process, since a `Command` cannot set one without unsafe code.
pub(crate) const UMASK: &str = "SPINE_UMASK";

/// It holds secrets, so it cannot be printed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment {
    variables: Vec<(Text, Text)>,
    /// In octal.
    umask: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Text {
    Unicode(String),
    Bytes(OsString),
}

impl From<OsString> for Text {
    fn from(text: OsString) -> Self {
        text.into_string().map_or_else(Self::Bytes, Self::Unicode)
    }
}

impl Text {
    fn as_os_str(&self) -> &std::ffi::OsStr {
        match self {
            Self::Unicode(text) => text.as_ref(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

impl Environment {
    pub fn current() -> Self {
        // The system call that reads the umask also sets it, which other threads would see.
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let umask =
            status.lines().find_map(|line| line.strip_prefix("Umask:")).map(|mask| mask.trim().to_owned());
        Self { umask, ..env::vars_os().collect() }
    }

    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.variables.retain(|(own, _)| own.as_os_str() != name);
        self
    }

    pub(crate) fn give_to(&self, command: &mut Command) {
        command
            .env_clear()
            .envs(self.variables.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())));
        if let Some(umask) = &self.umask {
            command.env(UMASK, umask);
        }
    }
}

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(variables: I) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { variables, umask: None }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    #[test]
    fn a_stored_environment_is_all_that_a_process_gets_and_keeps_every_byte() {
        let variables = [("A".into(), OsString::from_vec(b"\xff\n".to_vec())), ("B".into(), "gone".into())];
        let stored = serde_json::to_string(&Environment::from_iter(variables).without("B")).unwrap();
        let mut command = Command::new("/usr/bin/env");
        serde_json::from_str::<Environment>(&stored).unwrap().give_to(&mut command);
        assert_eq!(command.output().unwrap().stdout, b"A=\xff\n\n");
    }
}
