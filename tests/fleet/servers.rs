//! PostgreSQL and SeaweedFS, each on loopback in a scratch folder, and gone with the thread that started it.

use std::{
    fs::{self, File},
    net::TcpListener,
    os::unix::fs::{PermissionsExt, chown},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, getuid, kill_process};
use tempfile::TempDir;

pub const PASSWORD: &str = "0wner-pa55word";
pub const KEYS: [(&str, &str); 2] =
    [("SPINE_S3_ACCESS_KEY_ID", "test-key-id-1"), ("SPINE_S3_SECRET_ACCESS_KEY", "test-s3cret-key-2")];
/// PostgreSQL will not run as root.
const NOBODY: u32 = 65534;

/// Below the ports that the kernel hands out, so that it is still free after a restart.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || (20_000 + (std::process::id() * 499 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

fn await_start(server: &mut Child, log: &Path, mut is_up: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_up() {
        let hopeless = server.try_wait().unwrap().is_some() || started.elapsed() > Duration::from_secs(120);
        assert!(!hopeless, "it did not start:\n{}", fs::read_to_string(log).unwrap());
        thread::sleep(Duration::from_millis(30));
    }
}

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
        let mut command = Command::new("setpriv");
        if getuid().is_root() {
            command.args([&format!("--reuid={NOBODY}"), &format!("--regid={NOBODY}"), "--clear-groups"]);
        }
        command.args(["--pdeathsig", "QUIT"]).arg(newest.join(name));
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

/// An S3 server with one bucket, `spine`.
pub struct Seaweed {
    pub port: u16,
    server: Child,
    _folder: TempDir,
}

impl Seaweed {
    pub fn start() -> Self {
        let weed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("seaweedfs/bin/weed");
        assert!(weed.exists(), "scripts/test installs SeaweedFS");
        let folder = tempfile::Builder::new().prefix("spine-seaweed-").tempdir_in("/var/tmp").unwrap();
        let ([(_, id), (_, secret)], log, port) = (KEYS, folder.path().join("log"), free_port());
        let identity = serde_json::json!({
            "name": "tests", "credentials": [{"accessKey": id, "secretKey": secret}], "actions": ["Admin"],
        });
        fs::write(folder.path().join("s3.json"), serde_json::json!({"identities": [identity]}).to_string())
            .unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(weed).arg("server").args(
            "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=64 \
             -volume.max=32 -volume.minFreeSpace=0 -filer.localSocket=filer.sock -s3 -s3.config=s3.json -s3.localSocket=s3.sock \
             -s3.port.iceberg=0"
                .split(' '),
        );
        let ports = [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
            "s3.port.grpc",
        ];
        command.args(ports.map(|name| format!("-{name}={}", free_port()))).arg(format!("-s3.port={port}"));
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", folder.path())
            .env("TMPDIR", folder.path());
        let output = File::create(&log).unwrap();
        command.current_dir(&folder).stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        let mut server = command.spawn().unwrap();
        let put = |path: &str| {
            let mut curl = Command::new("curl");
            curl.args(["-qsf", "--noproxy", "*", "-m", "20", "-XPUT", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
            curl.args(["-u", &format!("{id}:{secret}"), &format!("http://127.0.0.1:{port}/{path}")]);
            curl.output().unwrap().status.success()
        };
        await_start(&mut server, &log, || put("spine"));
        Self { port, server, _folder: folder }
    }

    pub fn url(&self, prefix: &str) -> String {
        format!("s3://spine/{prefix}?endpoint=http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}
