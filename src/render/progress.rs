//! Bars on standard error. They are drawn only on a terminal.

use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};

pub fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length().with_style(style)
}

/// Shows a long count of the ledger's, as after an upgrade or new prices. It is told how many events are left.
pub fn counting() -> impl Fn(u64) + Send + Sync {
    let shown: Mutex<Option<ProgressBar>> = Mutex::default();
    move |left| {
        let mut shown = shown.lock().unwrap_or_else(PoisonError::into_inner);
        if left == 0 {
            if let Some(bar) = shown.take() {
                bar.finish_and_clear();
            }
            return;
        }
        set_left(shown.get_or_insert_with(|| bar("counting spend {bar:30} {percent}%, {eta} left")), left);
    }
}

/// The most that was ever left is the whole.
pub fn set_left(bar: &ProgressBar, left: u64) {
    let total = bar.length().unwrap_or(left).max(left);
    bar.set_length(total);
    bar.set_position(total - left);
}
