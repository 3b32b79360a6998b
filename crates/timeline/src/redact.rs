//! Takes secrets out of events before they are stored.

use std::{borrow::Cow, mem, sync::OnceLock};

use regex::Regex;
use serde_json::Value;
use spine_core::Data;

/// What takes a secret's place.
pub const REDACTED: &str = "[redacted]";

/// Common key shapes. Captured text stays, to show what was removed.
const SHAPES: &[&str] = &[
    r"(?-u:\b)sk-(?:ant-|proj-|svcacct-|admin-|or-)[A-Za-z0-9_-]{16,}",
    r"(?-u:\b)sk-[A-Za-z0-9]{20,}",
    r"(?-u:\b)[sr]k_live_[A-Za-z0-9]{16,}",
    r"(?-u:\b)(?:gh[pousr]_|github_pat_|glpat-|npm_|hf_)[A-Za-z0-9_-]{0,22}[A-Za-z0-9]{20,}",
    r"(?-u:\b)spine_[0-9a-f]{48}",
    r"(?-u:\b)xox[abeprs]-[A-Za-z0-9-]{16,}",
    r"(?-u:\b)(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)",
    r"(?-u:\b)(?:AIza|ya29\.)[A-Za-z0-9_-]{30,}",
    r"(?-u:\b)eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\r\n\t \\:,]|-[A-Za-z0-9])*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    r"(Bearer )[A-Za-z0-9._~+/-]{20,}=*",
    r"(://[A-Za-z0-9._%+-]*:)[A-Za-z0-9._%+!*~=-]{4,}(@)",
    r"(:)AA[A-Za-z0-9_-]{33}",
];

/// Replaces known secrets and common key shapes. It also replaces NUL, which PostgreSQL cannot store.
#[derive(Default)]
pub struct Redactor {
    secrets: Vec<String>,
    /// Compiled on first use, so that commands which only read do not pay for it.
    pattern: OnceLock<Option<Regex>>,
}

impl Redactor {
    /// Knows the values of those variables whose names mark them as secret.
    pub fn for_variables(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let secret =
            variables.into_iter().filter(|(name, value)| names_a_secret(name) && is_distinctive(value));
        let mut secrets: Vec<String> = secret.map(|(_, value)| value).collect();
        // Longest first, so that a secret which contains another goes whole.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets, pattern: OnceLock::new() }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        if text.contains('\0') {
            text = text.replace('\0', "␀").into();
        }
        for secret in &self.secrets {
            if text.contains(secret) {
                text = text.replace(secret, REDACTED).into();
            }
        }
        if !may_hold_a_key(&text) {
            return text;
        }
        match self.pattern.get_or_init(|| Regex::new(&SHAPES.join("|")).ok()) {
            Some(pattern) if pattern.is_match(&text) => {
                pattern.replace_all(&text, format!("${{1}}${{2}}${{4}}{REDACTED}${{3}}")).into_owned().into()
            }
            _ => text,
        }
    }

    pub(crate) fn clean(&self, data: &mut Data) {
        if data.keys().any(|key| matches!(self.text(key), Cow::Owned(_))) {
            *data = mem::take(data)
                .into_iter()
                .map(|(key, value)| (self.text(&key).into_owned(), value))
                .collect();
        }
        for value in data.values_mut() {
            self.clean_value(value);
        }
    }

    fn clean_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(clean) = self.text(text) {
                    *text = clean;
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.clean_value(item);
                }
            }
            Value::Object(fields) => self.clean(fields),
            _ => {}
        }
    }
}

/// Most strings are short names. Every shape is longer than this, but for a password in a URL.
fn may_hold_a_key(text: &str) -> bool {
    text.len() >= 20 || text.as_bytes().contains(&b'@')
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let endings = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS"];
    name.split('_').any(|word| endings.iter().any(|ending| word.ends_with(ending)))
}

/// A short value, a path or a plain word would also match text that is no secret.
fn is_distinctive(value: &str) -> bool {
    let plain_word = value.len() < 16 && value.chars().all(|c| c.is_ascii_lowercase());
    value.len() >= 8 && !value.starts_with(['/', '~']) && !plain_word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_shapes_go_and_their_context_stays() {
        let filler = "a1B2".repeat(10);
        let cases = [
            (format!("key=sk-proj-{filler};"), "key=[redacted];"),
            (format!("sk-ant-api03-{filler}"), "[redacted]"),
            (format!("ghp_{filler} ok"), "[redacted] ok"),
            (format!("AKIA{}", "A1".repeat(8)), "[redacted]"),
            (format!("Authorization: Bearer {filler}\n"), "Authorization: Bearer [redacted]\n"),
            (format!("/bot123456789:AA{}/getMe", &filler[..33]), "/bot123456789:[redacted]/getMe"),
            ("postgres://app:hunter22@db/x".to_owned(), "postgres://app:[redacted]@db/x"),
            (
                format!("a\n-----BEGIN RSA PRIVATE KEY-----\n{filler}\n-----END RSA PRIVATE KEY-----\nb"),
                "a\n[redacted]\nb",
            ),
            ("a://b:pass@c".to_owned(), "a://b:[redacted]@c"),
            ("nul\0 😀".to_owned(), "nul␀ 😀"),
        ];
        for (text, expected) in cases {
            assert_eq!(Redactor::default().text(&text), expected);
        }
    }

    #[test]
    fn ordinary_text_stays() {
        let texts =
            ["task-0123456789abcdef0123456789", "http://localhost:8080/a@b", "npm_config_user_agent_string"];
        for text in texts {
            assert_eq!(Redactor::default().text(text), text);
        }
    }

    #[test]
    fn only_distinctive_values_of_secret_variables_are_known() {
        let variables = [
            ("MY_API_KEY", "s3cr3t-value"),
            ("PGPASSWORD", "postgres"),
            ("KEY_FILE", "/etc/key.pem"),
            ("USER", "operator1"),
        ];
        let redactor = Redactor::for_variables(variables.map(|(name, value)| (name.into(), value.into())));
        assert_eq!(
            redactor.text("s3cr3t-value postgres /etc/key.pem operator1"),
            "[redacted] postgres /etc/key.pem operator1"
        );
    }
}
