//! Follows the rollout file of a resumed thread.
//!
//! `thread/resume` cannot ask for raw events, and a denied call shows nowhere else on the wire.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
};

use serde_json::Value;

pub struct Rollout {
    reader: BufReader<File>,
    /// The start of a line that Codex is still writing.
    partial: Vec<u8>,
}

impl Rollout {
    /// Starts at the end, since what is already there belongs to earlier turns.
    pub fn follow(path: &str) -> std::io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self { reader: BufReader::new(file), partial: Vec::new() })
    }

    /// The conversation items written since the last call.
    pub fn new_items(&mut self) -> Vec<Value> {
        let mut items = Vec::new();
        while self.reader.read_until(b'\n', &mut self.partial).is_ok() && self.partial.ends_with(b"\n") {
            let record = serde_json::from_slice::<Value>(&self.partial).ok();
            let record = record.filter(|record| record["type"] == "response_item");
            items.extend(record.map(|mut record| record["payload"].take()));
            self.partial.clear();
        }
        items
    }
}
