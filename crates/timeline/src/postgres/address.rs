//! A database's URL, read as libpq reads it. No message quotes it.

use std::{sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use spine_core::{Error, Result, error::root_cause};
use tokio_postgres::{Config, config::Host};

use super::tls::Trust;

const SHAPE: &str = "Write postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full, and percent-encode \
                     any of @ / ? # % in the password.";

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub trust: Trust,
    /// Host, port and database.
    pub shown: Arc<str>,
    /// The URL from its host on, without a user or password.
    rest: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let refuse = |why: &str| Error::new(format!("the database's URL {why}")).hint(SHAPE);
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err(refuse("does not start with postgres://"));
        };
        let (base, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, server) = base.split_once('@').unwrap_or(("", base));
        // Otherwise part of a password with these characters would be parsed as the host, and be shown.
        if login.contains('/') || server.contains('@') || (login.is_empty() && options.contains('@')) {
            return Err(refuse("has a stray @, / or ?"));
        }
        let (mut passed, mut verify, mut roots) = (Vec::new(), None, None);
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", mode @ ("verify-full" | "verify-ca"))) => verify = Some(mode),
                Some(("sslrootcert", path)) => roots = Some(percent_decode_str(path).decode_utf8_lossy()),
                _ => passed.push(option),
            }
        }
        if verify.is_some() {
            passed.push("sslmode=require");
        }
        let mut config: Config = (format!("postgres://{base}?{}", passed.join("&")).parse())
            .map_err(|cause| refuse(&format!("is not valid: {}", root_cause(&cause))))?;
        let trust = match roots.as_deref() {
            Some("system") => Trust::System,
            Some(path) => Trust::File { path: path.into(), check_name: verify == Some("verify-full") },
            None if verify.is_some() => Trust::System,
            None => Trust::Anyone,
        };
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => return Err(refuse("names no host")),
        };
        let (port, name) =
            (config.get_ports().first().unwrap_or(&5432), config.get_dbname().or(config.get_user()));
        let shown = format!("{host}:{port}/{}", name.unwrap_or_default()).into();
        let public = |option: &&str| !option.starts_with("password=") && !option.starts_with("user=");
        let mut kept: Vec<String> = options.split('&').filter(public).map(str::to_owned).collect();
        // A user's name is also the database's, by default.
        if config.get_dbname().is_none()
            && let Some(name) = name
        {
            kept.push(format!("dbname={name}"));
        }
        kept.retain(|option| !option.is_empty());
        let rest = format!("{server}?{}", kept.join("&")).trim_end_matches('?').to_owned();
        if config.get_application_name().is_none() {
            config.application_name("spine");
        }
        config.keepalives_idle(Duration::from_secs(15)).keepalives_interval(Duration::from_secs(5));
        config.keepalives_retries(3);
        Ok(Self { config, trust, shown, rest })
    }

    /// The same database's URL for another role. Neither part may need encoding.
    pub fn url_for(&self, role: &str, password: &str) -> String {
        format!("postgres://{role}:{password}@{}", self.rest)
    }
}

pub fn password(url: &str) -> Option<String> {
    String::from_utf8(Address::parse(url).ok()?.config.get_password()?.to_vec()).ok()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn another_roles_url_keeps_everything_but_the_login() {
        let cases = [
            ("postgres://a:b@db/fleet", "db:5432/fleet", "db/fleet"),
            ("postgresql://a:b%40@db:6/x?sslmode=verify-full", "db:6/x", "db:6/x?sslmode=verify-full"),
            (
                "postgres://[::1]/x?user=a&password=b&connect_timeout=3",
                "::1:5432/x",
                "[::1]/x?connect_timeout=3",
            ),
            ("postgres://a:b@db", "db:5432/a", "db?dbname=a"),
        ];
        for (url, shown, rest) in cases {
            let address = Address::parse(url).unwrap();
            assert_eq!(
                (&*address.shown, address.url_for("r", "p")),
                (shown, format!("postgres://r:p@{rest}"))
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_part_of_a_password_is_shown(password in "([@/?#%&=:, ]?QQ){1,4}", scheme in "postgres://|mysql://|") {
            let said = match Address::parse(&format!("{scheme}me:{password}@db/x")) {
                Ok(address) => address.url_for("r", "p") + &address.shown,
                Err(error) => error.to_string(),
            };
            prop_assert!(!said.contains("QQ"), "{}", said);
        }
    }
}
