//! Lets a sandbox with no network reach some of this machine's loopback ports. Inside it, a small parent of the command
//! listens on each, and passes connections out through a Unix socket.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{
            net::{UnixListener, UnixStream},
            process::ExitStatusExt,
        },
    },
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    thread,
};

use rustix::net::{Shutdown, shutdown};
use spine_core::{Context, Result};
use tempfile::TempDir;

use crate::{Launch, program, sandbox::Mount};

/// The first argument that makes the `spine` program that parent. Then come the ports, and the command.
pub const ARGUMENT: &str = "__ports";
/// In the sandbox's own `/dev`, where a mount needs no folder of the machine's.
const SOCKETS: &str = "/dev/spine-ports";
const PROGRAM: &str = "/dev/spine-program";

/// The side outside the sandbox. It serves until it is dropped.
pub struct Forwarder {
    folder: TempDir,
    ports: Vec<u16>,
    listeners: Vec<UnixListener>,
}

impl Forwarder {
    /// `scratch` must be hidden from other sandboxes.
    pub fn start(scratch: &Path, ports: &[u16]) -> Result<Self> {
        let start = || -> io::Result<Self> {
            let (folder, mut listeners) = (tempfile::tempdir_in(scratch)?, Vec::new());
            let opened = File::open(folder.path())?;
            for port in ports.iter().copied() {
                // A socket's path has at most 107 bytes.
                let listener = UnixListener::bind(format!("/proc/self/fd/{}/{port}", opened.as_raw_fd()))?;
                listeners.push(listener.try_clone()?);
                thread::spawn(move || {
                    relay(listener.incoming().map_while(io::Result::ok), || {
                        TcpStream::connect(&loopback(port)[..])
                    })
                });
            }
            Ok(Self { folder, ports: ports.to_vec(), listeners })
        };
        start().context("cannot open the project's local ports")
    }

    pub fn mounts(&self) -> [(PathBuf, Mount); 2] {
        let program = fs::canonicalize(program::installed()).unwrap_or_else(|_| program::installed());
        [(SOCKETS.into(), Mount::From(self.folder.path().to_owned())), (PROGRAM.into(), Mount::From(program))]
    }

    /// The same command, to be run in a sandbox that has those mounts.
    pub fn wrap(&self, launch: Launch) -> Launch {
        let ports: Vec<String> = self.ports.iter().map(u16::to_string).collect();
        launch.under(Path::new(PROGRAM), [ARGUMENT.to_owned(), ports.join(",")])
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        for listener in &self.listeners {
            shutdown(listener, Shutdown::Both).ok();
        }
    }
}

/// The side inside the sandbox.
pub fn main(args: &[OsString]) -> ExitCode {
    let run = || {
        let [ports, program, args @ ..] = args else {
            return Err(io::Error::from(io::ErrorKind::InvalidInput));
        };
        for port in ports.to_string_lossy().split(',').filter_map(|port| port.parse().ok()) {
            let [v4, v6] = loopback(port).map(TcpListener::bind);
            // Not every machine has IPv6.
            for listener in [v4?].into_iter().chain(v6) {
                thread::spawn(move || {
                    relay(listener.incoming().flatten(), || UnixStream::connect(format!("{SOCKETS}/{port}")))
                });
            }
        }
        Command::new(program).args(args).status()
    };
    let code = match run() {
        Ok(status) => status.code().or(status.signal().map(|signal| 128 + signal)),
        Err(cause) => {
            writeln!(io::stderr(), "cannot forward the project's local ports: {cause}").ok();
            None
        }
    };
    ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX))
}

fn loopback(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// Joins each client to a new connection. A client whose connection cannot be made is closed.
fn relay<S: Into<OwnedFd>>(
    clients: impl Iterator<Item = impl Into<OwnedFd>>,
    connect: impl Fn() -> io::Result<S>,
) {
    for client in clients {
        let Ok(server) = connect() else { continue };
        let (client, server) = (File::from(client.into()), File::from(server.into()));
        thread::spawn(move || {
            thread::scope(|scope| {
                scope.spawn(|| pass_on(&client, &server));
                pass_on(&server, &client);
            });
        });
    }
}

fn pass_on(mut from: &File, mut to: &File) {
    io::copy(&mut from, &mut to).ok();
    shutdown(to.as_fd(), Shutdown::Write).ok();
}
