//! Which database to use, and the keys to buckets. `Access` has no `Debug`, so that they cannot be printed.

use serde::{Deserialize, Serialize};

pub const DATABASE_URL: &str = "SPINE_DATABASE_URL";
/// Not AWS's own variables, which an agent may need for its work and would then share.
pub(crate) const KEY_ID: &str = "SPINE_S3_ACCESS_KEY_ID";
pub(crate) const SECRET_KEY: &str = "SPINE_S3_SECRET_ACCESS_KEY";
const SESSION_TOKEN: &str = "SPINE_S3_SESSION_TOKEN";

/// The default is SQLite, and no bucket.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Access {
    pub(crate) database_url: Option<String>,
    pub(crate) key_id: Option<String>,
    pub(crate) secret_key: Option<String>,
    pub(crate) session_token: Option<String>,
}

impl Access {
    /// `variable` looks one up by name.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set =
            |name| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        Self {
            database_url: set(DATABASE_URL),
            key_id: set(KEY_ID),
            secret_key: set(SECRET_KEY),
            session_token: set(SESSION_TOKEN),
        }
    }

    /// The same keys with another database, or with SQLite.
    #[must_use]
    pub fn to_database(&self, url: Option<&str>) -> Self {
        Self { database_url: url.map(str::to_owned), ..self.clone() }
    }

    pub fn password(&self) -> Option<String> {
        self.database_url.as_deref().and_then(crate::postgres::password)
    }

    /// The secrets in it, as the variables that [`crate::Redactor::for_variables`] takes.
    pub fn secrets(&self) -> impl Iterator<Item = (String, String)> {
        let password = self.password();
        let secrets = [&self.database_url, &password, &self.key_id, &self.secret_key, &self.session_token];
        secrets.map(Clone::clone).into_iter().flatten().map(|secret| ("SECRET".to_owned(), secret))
    }
}
