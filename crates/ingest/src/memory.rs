//! What a server can decode at once when it has little memory. Going over its limit would end it.

use rustix::process::{Resource, getrlimit};
use spine_core::text::grouped;

use crate::value_limit::json_has_more;

const LITTLE_BYTES: u64 = 2 << 30;
/// They take up to 270 MB. A span at all of the SDKs' default limits has about a quarter of this.
pub(crate) const MOST_VALUES: usize = 500_000;

pub fn is_short() -> bool {
    [Resource::Data, Resource::As]
        .into_iter()
        .any(|memory| getrlimit(memory).current.is_some_and(|bytes| bytes <= LITTLE_BYTES))
}

pub(crate) fn complaint(what: &str) -> String {
    format!(
        "under this server's limit on memory, {what} can hold at most {} values",
        grouped(MOST_VALUES as u64)
    )
}

/// For JSON that cannot be decoded in parts.
pub fn check_fits(json: &[u8]) -> Result<(), String> {
    if is_short() && json_has_more(json, MOST_VALUES) {
        return Err(complaint("one request") + "; send smaller ones");
    }
    Ok(())
}
