//! Gitea on loopback in a scratch folder, gone with the thread that started it.

use std::{
    fs::{self, File},
    process::{Child, Command, Stdio},
    time::Duration,
};

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Rig, install_folder,
    served::answer,
    servers::{await_start, free_port},
    skipping::skip_outside_ci,
};

const PASSWORD: &str = "a-test-pa55word";
const SETTINGS: &str = "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = PORT_NUMBER\nROOT_URL = http://127.0.0.1:PORT_NUMBER/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
    [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 20000\n[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2$100$50\n\
    [cron.update_checker]\nENABLED = false\n[picture]\nDISABLE_GRAVATAR = true\n[queue]\nTYPE = channel\n[indexer]\nISSUE_INDEXER_TYPE = db\n[log]\nLEVEL = Warn\n";

/// It has the public repository `bot/shop`, to which `ada` and `eve` may write too.
pub struct Gitea {
    pub url: String,
    /// The token of `bot`.
    pub token: String,
    server: Child,
    client: Client,
    _folder: TempDir,
}

impl Gitea {
    /// With a machine whose project is on it, and a clone in `ada`. `keys` go in the project's table.
    pub fn with_shop(keys: &str) -> Option<(Self, Rig)> {
        let (gitea, mut rig) = (Self::start()?, Rig::shop());
        rig.variables.push(("FORGE_KEY", gitea.token.clone()));
        rig.sh(&format!("git push -q {0} main; git clone -q {0} ../ada", gitea.remote()));
        gitea.call("ada", "POST labels", json!({"name": "spine", "color": "#000000"}));
        let forge = format!(
            "kind = 'gitea'\nurl = '{}'\nrepo = 'bot/shop'\ntoken_env = 'FORGE_KEY'\nlabel = 'spine'\noperators = ['ada']\npoll = '300ms'",
            gitea.url
        );
        rig.configure_shop(&format!("{keys}\n[projects.shop.forge]\n{forge}\n"));
        Some((gitea, rig))
    }

    /// `None` if it is not installed. The test is then reported as skipped, or fails under CI.
    pub fn start() -> Option<Self> {
        let programs = install_folder().join("gitea/bin");
        if !programs.join("gitea").exists() {
            skip_outside_ci(
                "it needs Gitea, which scripts/test installs from conda-forge if micromamba is on PATH",
            );
            return None;
        }
        let (folder, port) =
            (tempfile::Builder::new().prefix("spine-gitea-").tempdir_in("/var/tmp").unwrap(), free_port());
        fs::write(folder.path().join("app.ini"), SETTINGS.replace("PORT_NUMBER", &port.to_string())).unwrap();
        let gitea = |args: &str| {
            // It will not run as root, so it is some other user in a namespace of its own.
            let mut command = Command::new("unshare");
            command
                .args(["-U", "--map-user=65534", "--map-group=65534", "setpriv", "--pdeathsig", "KILL"])
                .arg(programs.join("gitea"));
            command
                .arg("--config")
                .arg(folder.path().join("app.ini"))
                .arg("--work-path")
                .arg(folder.path())
                .args(args.split(' '));
            command
                .env_clear()
                .env("PATH", format!("/usr/bin:/bin:{}", programs.display()))
                .env("HOME", folder.path())
                .env("USER", "nobody");
            command.env("TZ", "UTC").current_dir(&folder).stdin(Stdio::null());
            command
        };
        for args in [
            "migrate",
            &format!(
                "admin user create --admin --username bot --password {PASSWORD} --email bot@localhost.test"
            ),
        ] {
            let output = gitea(args).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let (log, url) = (folder.path().join("log.txt"), format!("http://127.0.0.1:{port}"));
        let output = File::create(&log).unwrap();
        let mut server = gitea("web").stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(120))
            .build()
            .unwrap();
        await_start(&mut server, &log, || client.get(format!("{url}/api/v1/version")).send().is_ok());
        let mut gitea = Self { url, token: String::new(), server, client, _folder: folder };
        gitea.call("bot", "POST /user/repos", json!({"name": "shop", "default_branch": "main"}));
        for name in ["ada", "eve"] {
            let user = json!({"username": name, "password": PASSWORD, "email": format!("{name}@localhost.test"), "must_change_password": false});
            gitea.call("bot", "POST /admin/users", user);
            gitea.call("bot", &format!("PUT collaborators/{name}"), json!({"permission": "write"}));
        }
        gitea.token = gitea.new_token("spine", &["write:repository", "write:issue", "read:user"]);
        Some(gitea)
    }

    pub fn new_token(&self, name: &str, scopes: &[&str]) -> String {
        self.call("bot", "POST /users/bot/tokens", json!({"name": name, "scopes": scopes}))["sha1"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// `request` is a method and a path, which is from the repository unless it starts with `/`.
    #[track_caller]
    pub fn call(&self, user: &str, request: &str, body: Value) -> Value {
        let (method, path) = request.split_once(' ').unwrap();
        let url = format!(
            "{}/api/v1{}{path}",
            self.url,
            if path.starts_with('/') { "" } else { "/repos/bot/shop/" }
        );
        let sent = self.client.request(method.parse().unwrap(), url).basic_auth(user, Some(PASSWORD));
        let (status, reply) = answer(sent.header("content-type", "application/json").body(body.to_string()));
        assert!(status < 300, "{request}: {status} {reply}");
        reply
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("ada", &format!("GET {path}"), Value::Null)
    }

    /// For a person's own git.
    pub fn remote(&self) -> String {
        self.url.replace("://", &format!("://ada:{PASSWORD}@")) + "/bot/shop.git"
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}
