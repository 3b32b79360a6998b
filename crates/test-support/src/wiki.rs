//! A wiki in the rig's repository, and the two servers for it.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
};

use serde_json::Value;

use crate::{Ran, Rig, Running, eventually, servers::free_port};

impl Rig {
    /// Its root is the repository's folder `my wiki`.
    pub fn with_wiki(domain: &str) -> Self {
        let rig = Self::new();
        // Started by root, nginx reads files as another user.
        fs::set_permissions(&rig.root, fs::Permissions::from_mode(0o755)).unwrap();
        rig.wiki(&["init", "--domain", domain]).exits(0);
        rig
    }

    pub fn wiki(&self, args: &[&str]) -> Ran {
        self.spine(&[&["wiki", "--root", "my wiki"], args].concat())
    }

    pub fn write_page(&self, file: &str, text: &str) {
        self.write(&format!("repo/my wiki/{file}"), text);
    }

    pub fn page(&self, file: &str) -> String {
        self.read(&format!("repo/my wiki/{file}"))
    }
}

pub struct Server {
    pub port: u16,
    _running: Running,
}

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

impl Server {
    pub fn built_in(rig: &Rig) -> Self {
        let arguments = ["wiki", "--root", "my wiki", "serve", "--listen", "127.0.0.1:0", "--json"];
        let (mut running, mut line) = (Running::spawn(&mut rig.command(&arguments)), String::new());
        BufReader::new(running.0.as_mut().unwrap().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].take();
        Self { port: url.as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap(), _running: running }
    }

    /// Real nginx with the printed config, after `edit`. It is one process, so that killing it leaves none.
    pub fn nginx(rig: &Rig, options: &[&str], edit: impl Fn(String) -> String) -> Self {
        let program = which::which("nginx").or_else(|_| which::which("/usr/sbin/nginx"));
        let program = program.expect("nginx is not installed; scripts/test installs it");
        // Another program may take the port between choosing and binding it.
        let start = |_| {
            let port = free_port();
            let printed = rig.wiki(&[&["nginx", "--listen", &format!("127.0.0.1:{port}")], options].concat());
            let folder = format!("nginx-{port}");
            rig.write(&format!("{folder}/wiki.conf"), &edit(printed.exits(0).stdout));
            let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|kind| format!("{kind}_temp_path tmp;"));
            let main = format!(
                "daemon off; master_process off; pid pid; events {{}}\n\
                 http {{ access_log off; {} include /etc/nginx/mime.types; include wiki.conf; }}",
                scratch.join(" ")
            );
            rig.write(&format!("{folder}/nginx.conf"), &main);
            let mut command = rig.program(&program);
            let mut running =
                Running::spawn(command.args(["-e", "log", "-c", "nginx.conf", "-p"]).arg(rig.path(&folder)));
            let is_up = || rig.path(&folder).join("pid").exists();
            eventually("nginx's start", || {
                is_up() || running.0.as_mut().unwrap().try_wait().unwrap().is_some()
            });
            let log = rig.read(&format!("{folder}/log"));
            assert!(log.is_empty() || log.contains("Address already in use"), "{log}");
            is_up().then_some(Self { port, _running: running })
        };
        (0..3).find_map(start).unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Sends exactly these bytes, which a client library would tidy.
    pub fn ask(&self, method_and_path: &str, host: &str, headers: &str) -> Reply {
        let (mut stream, mut bytes) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), Vec::new());
        let headers: String = headers.lines().map(|line| format!("{line}\r\n")).collect();
        let request =
            format!("{method_and_path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\r\n");
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut bytes)).unwrap();
        let end = bytes.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
        let head = String::from_utf8_lossy(&bytes[..end]).into_owned();
        Reply { status: head[9..12].parse().unwrap(), head, body: bytes.split_off(end + 4) }
    }

    pub fn get(&self, host: &str, path: &str) -> Reply {
        self.ask(&format!("GET {path}"), host, "")
    }
}
