//! One role for each worker. What such a role may append is `spine.admits`, in the schema.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use postgres_protocol::{escape::escape_literal, password::scram_sha_256};
use spine_core::{
    Error, Result,
    kinds::{check_name, trace_of_host},
};
use tokio_postgres::error::SqlState;

use super::{
    Postgres,
    link::{REPLY_TIME, Refusal},
    role::Role,
};

impl Postgres {
    pub fn roles(&self) -> Result<Vec<Role>> {
        let sql = "SELECT role::text, host, labels FROM spine.workers ORDER BY host";
        Ok(self.link.rows(sql, &[], REPLY_TIME, |row| Role::read(row, 0))?)
    }

    /// Makes a host's role, or gives it new labels and a new password. Returns it with its URL.
    pub fn grant(&self, host: &str, labels: &[String]) -> Result<(Role, String)> {
        for item in labels.iter().map(String::as_str).chain([host]) {
            check_name(item)?;
        }
        let mut random = [0; 24];
        getrandom::fill(&mut random)
            .map_err(|cause| Error::new(format!("cannot make a password: {cause}")))?;
        let (role, group, password) = (self.role_of(host), self.group(), hex::encode(random));
        // Only the password's hash is sent, so the server's log cannot show it.
        let hash = scram_sha_256(password.as_bytes());
        let listed: Vec<String> = labels.iter().map(|label| escape_literal(label)).collect();
        let with_secret = |secret: &str| {
            self.manage(&format!(
                "LOCK spine.workers IN SHARE ROW EXCLUSIVE MODE;
            DO $$ BEGIN
                IF to_regrole('{group}') IS NULL THEN CREATE ROLE {group}; END IF;
                IF to_regrole('{role}') IS NULL THEN CREATE ROLE {role} IN ROLE {group}; END IF;
                EXECUTE format('GRANT CONNECT ON DATABASE %I TO {group}', current_database());
            END $$;
            GRANT USAGE ON SCHEMA spine TO {group};
            GRANT SELECT ON ALL TABLES IN SCHEMA spine TO {group};
            GRANT INSERT ON spine.events TO {group};
            ALTER ROLE {role} LOGIN PASSWORD {secret};
            INSERT INTO spine.workers VALUES ('{role}', {}, ARRAY[{}]::text[], decode('{}', 'hex'))
                ON CONFLICT (role) DO UPDATE SET labels = excluded.labels",
                escape_literal(host),
                listed.join(", "),
                trace_of_host(host),
                secret = escape_literal(secret)
            ))
        };
        match with_secret(&hash) {
            // Neon keeps passwords itself, and takes no hash.
            Err(error) if error.message.contains("plaintext password") => with_secret(&password)?,
            done => done?,
        }
        let url = self.link.address.url_for(&(role.clone() + &self.tenant()?), &password);
        Ok((Role { role, host: host.to_owned(), labels: labels.to_vec() }, url))
    }

    /// Shuts a host out, and ends its sessions. What it recorded stays.
    pub fn revoke(&self, host: &str) -> Result<()> {
        if !self.roles()?.iter().any(|role| role.host == host) {
            return Err(
                Error::new(format!("`{host}` has no role")).hint("`spine db role list` shows those that do.")
            );
        }
        let (role, group) = (self.role_of(host), self.group());
        // Locked out first, in a transaction of its own, so that it cannot come back in between.
        self.manage(&format!("ALTER ROLE {role} NOLOGIN; REVOKE {group} FROM {role}"))?;
        // Only a member of a role may end its sessions, or drop what it has made.
        self.manage(&format!(
            "GRANT {role} TO CURRENT_USER;
            SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE usename = '{role}';
            DELETE FROM spine.workers WHERE role = '{role}';
            DROP OWNED BY {role}; DROP ROLE {role}"
        ))
    }

    /// What the URL's user has after the role's name. Supabase's pooler finds the project by that, as in `postgres.PROJECT`.
    fn tenant(&self) -> Result<String> {
        let role: String = self
            .link
            .rows("SELECT session_user::text", &[], REPLY_TIME, |row| row.try_get(0))?
            .pop()
            .unwrap_or_default();
        let suffix =
            self.link.address.config.get_user().and_then(|user| user.strip_prefix(&role)?.strip_prefix('.'));
        Ok(suffix
            .map_or_else(String::new, |suffix| format!(".{}", utf8_percent_encode(suffix, NON_ALPHANUMERIC))))
    }

    fn manage(&self, sql: &str) -> Result<()> {
        self.link.script(sql).map_err(|refusal| match refusal {
            Refusal(Some(SqlState::INSUFFICIENT_PRIVILEGE), error) => {
                Error::new(error.message).hint("Use the URL of the timeline's owner, which needs CREATEROLE.")
            }
            refusal => refusal.into(),
        })
    }

    /// Roles belong to the whole server, so their names say which timeline they are for.
    fn group(&self) -> String {
        format!("spine_workers_{}", self.identity.chars().take(12).collect::<String>())
    }

    fn role_of(&self, host: &str) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let hash = blake3::hash(format!("{} {host}", self.identity).as_bytes()).to_hex();
        format!("spine_{}_{}", host.chars().take(40).map(plain).collect::<String>(), &hash[..12])
    }
}
