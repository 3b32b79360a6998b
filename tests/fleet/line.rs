//! A machine's line to a server, which a test can cut.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use spine_test_support::eventually;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Open,
    /// Connections are closed.
    Cut,
    /// Connections stay, and nothing moves, as when packets are dropped.
    Silent,
    /// The next request that has these bytes arrives, and the connection is closed before its answer does.
    LosingAnswerTo(&'static str),
}

pub struct Line {
    pub port: u16,
    server: u16,
    state: Arc<Mutex<State>>,
    refused: Arc<AtomicUsize>,
}

impl Line {
    pub fn to(server: u16) -> Self {
        let (listener, state) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(State::Open)));
        let (port, refused) = (listener.local_addr().unwrap().port(), Arc::<AtomicUsize>::default());
        let line = Self { port, server, state: Arc::clone(&state), refused: Arc::clone(&refused) };
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                if *state.lock().unwrap() == State::Cut {
                    refused.fetch_add(1, Ordering::Relaxed);
                    continue;
                }
                let Ok(far) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, state) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&state));
                    thread::spawn(move || carry(from, to, &state));
                }
            }
        });
        line
    }

    pub fn set(&self, state: State) {
        *self.state.lock().unwrap() = state;
    }

    /// Waits until the cut line has refused this many more connections.
    pub fn await_refusals(&self, count: usize) {
        let before = self.refused.load(Ordering::Relaxed);
        eventually("attempts to reconnect", || self.refused.load(Ordering::Relaxed) >= before + count);
    }

    pub fn is_open(&self) -> bool {
        *self.state.lock().unwrap() == State::Open
    }

    /// The server's URL, by way of this line.
    pub fn route(&self, url: &str) -> String {
        url.replace(&format!("127.0.0.1:{}", self.server), &format!("127.0.0.1:{}", self.port))
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, state: &Mutex<State>) {
    let (mut buffer, now) = (vec![0; 1 << 16], || *state.lock().unwrap());
    to.set_nodelay(true).ok();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        while now() == State::Silent {
            thread::sleep(Duration::from_millis(20));
        }
        match now() {
            State::Cut => break,
            State::LosingAnswerTo(mark)
                if buffer[..length].windows(mark.len()).any(|bytes| bytes == mark.as_bytes()) =>
            {
                from.shutdown(Shutdown::Both).ok();
                to.write_all(&buffer[..length]).ok();
                *state.lock().unwrap() = State::Open;
                return;
            }
            _ if to.write_all(&buffer[..length]).is_err() => break,
            _ => {}
        }
    }
    from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both)).ok();
}
