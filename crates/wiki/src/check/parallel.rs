//! Spreading work over threads.

use std::{num::NonZeroUsize, panic, thread};

/// In the order of `items`. By default on a thread for each core.
pub fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    threads: Option<usize>,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let threads = threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads).max(1));
        let running: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<U>>())).collect();
        running
            .into_iter()
            .flat_map(|share| share.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}
