//! The one-time link that logs the first browser in.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use spine_core::Result;

use crate::tokens;

const LINK_TIME: Duration = Duration::from_secs(3600);

/// The link that `spine serve` prints. It ends up in logs, so it works once, and not for long.
pub struct Link {
    code: String,
    made: Instant,
    used: AtomicBool,
}

impl Link {
    pub fn new() -> Result<Self> {
        Ok(Self { code: tokens::random()?, made: Instant::now(), used: AtomicBool::new(false) })
    }

    pub fn at(&self, url: &str) -> String {
        format!("{url}/login?token={}", self.code)
    }

    /// For a log-in that failed through no fault of its own.
    pub fn give_back(&self) {
        self.used.store(false, Ordering::Relaxed);
    }

    pub fn redeem(&self, code: &str) -> bool {
        tokens::hash(code) == tokens::hash(&self.code)
            && self.made.elapsed() < LINK_TIME
            && !self.used.swap(true, Ordering::Relaxed)
    }
}
