//! A JSON-RPC client.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::Value;

use crate::{Ran, Running, eventually, waiting::PATIENCE};

/// Talks JSON-RPC to a child, one message a line.
pub struct Client {
    running: Running,
    lines: Receiver<String>,
    calls: u64,
}

impl Client {
    pub fn start(command: &mut Command) -> Self {
        let mut running = Running::spawn(command.stdin(Stdio::piped()));
        let (output, (tell, lines)) =
            (BufReader::new(running.0.as_mut().unwrap().stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().try_for_each(|line| tell.send(line.unwrap())));
        Self { running, lines, calls: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.running.0.as_mut().unwrap().stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let next = || Some(serde_json::from_str(&self.lines.recv_timeout(PATIENCE).unwrap()).unwrap());
        std::iter::from_fn(next).find(wanted).unwrap()
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let id = self.calls;
        self.write(
            format!(
                "{}\n",
                serde_json::json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
            )
            .as_bytes(),
        );
        let reply = self.until(|message| message["id"] == id && message.get("method").is_none());
        reply.get("result").unwrap_or_else(|| panic!("{reply}")).clone()
    }

    pub fn finish(mut self) -> Ran {
        drop(self.running.0.as_mut().unwrap().stdin.take());
        eventually("the end of its output", || {
            self.lines.try_recv() == Err(mpsc::TryRecvError::Disconnected)
        });
        self.running.finish()
    }
}
