//! Follows the rollout file of a thread that sends no raw events, as a resumed one cannot be asked to.
//! A denied call shows nowhere else.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use serde_json::Value;

pub struct Rollout {
    path: PathBuf,
    /// The end of the last whole line that was read.
    offset: u64,
}

impl Rollout {
    /// Starts at the end, since what is already there belongs to earlier turns. A new thread has no file yet.
    pub fn follow(path: &str) -> Self {
        Self { path: path.into(), offset: fs::metadata(path).map_or(0, |file| file.len()) }
    }

    pub fn is_readable(&self) -> bool {
        File::open(&self.path).is_ok()
    }

    /// The conversation items written since the last call.
    pub fn new_items(&mut self) -> Vec<Value> {
        let file =
            File::open(&self.path).and_then(|mut file| file.seek(SeekFrom::Start(self.offset)).map(|_| file));
        let Ok(mut reader) = file.map(BufReader::new) else { return Vec::new() };
        let (mut items, mut line) = (Vec::new(), Vec::new());
        while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            let record = serde_json::from_slice::<Value>(&line)
                .ok()
                .filter(|record| record["type"] == "response_item");
            items.extend(record.map(|mut record| record["payload"].take()));
            self.offset += line.len() as u64;
            line.clear();
        }
        items
    }
}
