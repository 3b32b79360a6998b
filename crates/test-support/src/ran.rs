//! What a finished process printed, and how it ended.

use std::process::Output;

use serde_json::Value;

use crate::has;

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// A request that was not carried out, with a message that has all of `phrases`.
    #[track_caller]
    pub fn refused(self, phrases: &[&str]) {
        has(&self.exits(2).stderr, phrases);
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// However many it printed, on however many lines.
    pub fn json_documents(&self) -> Vec<Value> {
        serde_json::Deserializer::from_str(&self.stdout).into_iter().map(Result::unwrap).collect()
    }

    /// The receipt, which the exit code must agree with.
    #[track_caller]
    pub fn receipt(self) -> Value {
        let receipt = self.json();
        self.exits(i32::from(receipt["status"] != "completed"));
        receipt
    }
}
