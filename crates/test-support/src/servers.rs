//! Starting a server on a port of its own.

use std::{
    fs, mem,
    net::{TcpListener, UdpSocket},
    path::Path,
    process::{self, Child},
    thread,
    time::{Duration, Instant},
};

/// A port that no other test is given while this process lives. It is below the ports that the kernel hands out, so
/// it is still free after its server restarts.
pub fn free_port() -> u16 {
    for step in 0..12_000 {
        let port = (20_000 + (u64::from(process::id()) * 499 + step) % 12_000) as u16;
        // The UDP port of the same number serves as a lock between processes.
        if let Ok(reservation) = UdpSocket::bind(("127.0.0.1", port))
            && TcpListener::bind(("127.0.0.1", port)).is_ok()
        {
            mem::forget(reservation);
            return port;
        }
    }
    panic!("no port is free");
}

pub(crate) fn await_start(server: &mut Child, log: &Path, mut is_up: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_up() {
        let hopeless = server.try_wait().unwrap().is_some() || started.elapsed() > Duration::from_secs(120);
        assert!(!hopeless, "it did not start:\n{}", fs::read_to_string(log).unwrap());
        thread::sleep(Duration::from_millis(30));
    }
}
