//! SeaweedFS on loopback in a scratch folder, gone with the thread that started it.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::{
    install_folder,
    servers::{await_start, free_port},
    skipping::skip_outside_ci,
};

pub const KEYS: [(&str, &str); 2] =
    [("SPINE_S3_ACCESS_KEY_ID", "test-key-id-1"), ("SPINE_S3_SECRET_ACCESS_KEY", "test-s3cret-key-2")];

/// An S3 server with one bucket, `spine`.
pub struct Seaweed {
    pub port: u16,
    server: Child,
    _folder: TempDir,
}

impl Seaweed {
    /// `None` if it is not installed. The test is then reported as skipped, or fails under CI.
    pub fn start() -> Option<Self> {
        let weed = install_folder().join("seaweedfs/bin/weed");
        if !weed.exists() {
            skip_outside_ci(
                "it needs SeaweedFS, which scripts/test installs from conda-forge if micromamba is on PATH",
            );
            return None;
        }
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
        Some(Self { port, server, _folder: folder })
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
