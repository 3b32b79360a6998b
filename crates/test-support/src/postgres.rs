//! PostgreSQL on loopback in a scratch folder, gone with the thread that started it.

use std::{
    fs::{self, File},
    os::unix::fs::chown,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
};

use rustix::process::{Pid, Signal, getuid, kill_process};
use tempfile::TempDir;

use crate::{
    Running,
    servers::{await_start, free_port},
};

pub const PASSWORD: &str = "0wner-pa55word";
/// PostgreSQL will not run as root.
const NOBODY: u32 = 65534;

pub struct Cluster {
    pub port: u16,
    pub folder: TempDir,
    settings: Vec<String>,
    server: Option<Child>,
}

impl Cluster {
    /// It has a database `fleet`, whose owner is no superuser, as on a managed service.
    pub fn start() -> Self {
        Self::with(|_| Vec::new())
    }

    /// `settings` is given the server's folder.
    pub fn with(settings: impl FnOnce(&Path) -> Vec<String>) -> Self {
        let folder = tempfile::Builder::new().prefix("spine-postgres-").tempdir_in("/var/tmp").unwrap();
        let settings = settings(folder.path());
        for entry in walkdir::WalkDir::new(folder.path()).into_iter().filter(|_| getuid().is_root()) {
            chown(entry.unwrap().path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut cluster = Self { port: free_port(), folder, settings, server: None };
        let options =
            "-D data -U postgres -E UTF8 --no-locale --no-sync --auth-local=trust --auth-host=scram-sha-256";
        let made = cluster.program("initdb").args(options.split(' ')).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        cluster.resume();
        cluster.as_superuser(&format!("CREATE ROLE owner LOGIN CREATEROLE PASSWORD '{PASSWORD}'"));
        cluster.create("fleet");
        cluster
    }

    fn program(&self, name: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("scripts/test installs PostgreSQL");
        let programs = versions.map(|version| version.unwrap().path().join("bin"));
        let newest: PathBuf = programs.filter(|bin| bin.join("initdb").exists()).max().unwrap();
        self.unprivileged(&newest.join(name))
    }

    fn unprivileged(&self, program: &Path) -> Command {
        let mut command = Command::new("setpriv");
        if getuid().is_root() {
            command.args([&format!("--reuid={NOBODY}"), &format!("--regid={NOBODY}"), "--clear-groups"]);
        }
        command.args(["--pdeathsig", "QUIT"]).arg(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    pub fn resume(&mut self) {
        let (log, port) = (self.folder.path().join("log"), self.port.to_string());
        let mut command = self.program("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-p", &port, "-k"]).arg(self.folder.path());
        command.args(self.settings.iter().map(|setting| format!("--{setting}")));
        let mut server =
            command.stderr(File::options().append(true).create(true).open(&log).unwrap()).spawn().unwrap();
        await_start(&mut server, &log, || self.psql(&self.superuser(), "SELECT").status.success());
        self.server = Some(server);
    }

    /// Stops it as a power cut would, with no checkpoint.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).ok();
            server.wait().unwrap();
        }
    }

    /// Debian's pgbouncer in front of `fleet`, and its URL. Its user is `owner.project`, as Supabase's would be.
    pub fn pooler(&self, mode: &str) -> (Running, String) {
        let (port, [config, log]) =
            (free_port(), ["ini", "log"].map(|end| self.folder.path().join(format!("{mode}.{end}"))));
        let server = format!("host=127.0.0.1 port={} user=owner password={PASSWORD}", self.port);
        let own = format!(
            "listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}"
        );
        fs::write(&config, format!("[databases]\nfleet = {server}\n[pgbouncer]\n{own}\n")).unwrap();
        let mut command = self.unprivileged(Path::new("/usr/sbin/pgbouncer"));
        let mut pooler = command.arg(config).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let url = format!("postgres://owner.project@127.0.0.1:{port}/fleet");
        await_start(&mut pooler, &log, || self.psql(&url, "SELECT").status.success());
        (Running(Some(pooler)), url)
    }

    pub fn url(&self) -> String {
        self.url_of("fleet")
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://owner:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// Makes an empty database, and returns its URL.
    pub fn create(&self, database: &str) -> String {
        self.as_superuser(&format!("CREATE DATABASE {database} OWNER owner"));
        self.url_of(database)
    }

    fn superuser(&self) -> String {
        format!("host={} port={} user=postgres", self.folder.path().display(), self.port)
    }

    pub fn as_superuser(&self, sql: &str) -> String {
        self.sql(&self.superuser(), sql).unwrap()
    }

    /// What PostgreSQL's own client prints, or its complaint.
    pub fn sql(&self, url: &str, sql: &str) -> Result<String, String> {
        let output = self.psql(url, sql);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    fn psql(&self, url: &str, sql: &str) -> Output {
        self.program("psql").args(["-XAtqw", "-d", url, "-c", sql]).output().unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}
