//! The one error type: what happened, and what to do next.

use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A request that could not be carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub message: String,
    /// Further lines: the reason in more detail, then the next step.
    pub hints: Vec<String>,
    /// A server is out of reach, so the same request may succeed later. A write may or may not have been made.
    pub outage: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hints: Vec::new(), outage: false }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    #[must_use]
    pub fn outage(self) -> Self {
        Self { outage: true, ..self }
    }

    /// Puts `what`, such as a file's name, before the message.
    #[must_use]
    pub fn about(self, what: impl fmt::Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    /// With its hints, as sentences, for where there are no lines.
    pub fn sentences(&self) -> String {
        let stop =
            if self.hints.is_empty() || self.message.ends_with(['.', '?', '!', ':']) { "" } else { "." };
        self.hints.iter().fold(format!("{}{stop}", self.message), |text, hint| format!("{text} {hint}"))
    }

    /// An I/O failure, with the next step that its kind calls for.
    pub fn io(what: impl fmt::Display, cause: &io::Error) -> Self {
        let error = Self::new(format!("{what}: {cause}"));
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                error.hint(DISK_FULL)
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                error.hint("Check the owner and permissions of that path.")
            }
            io::ErrorKind::NotFound => error.hint("Check that the path exists and is spelled correctly."),
            _ => error,
        }
    }
}

/// The last of an error's causes, which is the one that says what went wrong.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

pub const DISK_FULL: &str =
    "The disk is full. Free some space and try again; what was already recorded is safe.";

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hints.iter().try_for_each(|hint| write!(f, "\n  {hint}"))
    }
}

impl std::error::Error for Error {}

/// Says what was being attempted when a lower layer failed.
pub trait Context<T> {
    fn context(self, what: impl fmt::Display) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::io(what, &cause))
    }
}

impl<T> Context<T> for serde_json::Result<T> {
    fn context(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::new(format!("{what}: {cause}")))
    }
}

/// The failure of work that is tried again and again, so that a person hears of each only once.
#[derive(Debug, Default)]
pub struct LastFailure(Option<String>);

impl LastFailure {
    /// The attempt's error, unless the attempt before ended the same way.
    pub fn news<T>(&mut self, attempt: Result<T>) -> Option<Error> {
        let error = attempt.err();
        let before = std::mem::replace(&mut self.0, error.as_ref().map(|error| error.message.clone()));
        error.filter(|_| before != self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_news_once_until_something_else_happens() {
        let mut last = LastFailure::default();
        let news = [Err("a"), Err("a"), Err("b"), Ok(()), Err("b")]
            .map(|attempt| last.news(attempt.map_err(Error::new)).map(|error| error.message));
        assert_eq!(news.each_ref().map(Option::as_deref), [Some("a"), None, Some("b"), None, Some("b")]);
    }
}
