//! Lets blocking code use the network clients, from any thread, inside another runtime or not.

use std::{future, io, sync::LazyLock, thread};

use spine_core::{Error, Result};
use tokio::runtime::{Builder, Handle};

/// One thread drives every socket and timer. It is never stopped, so no drop can block.
static DRIVER: LazyLock<io::Result<Handle>> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("network".to_owned())
        .spawn(move || runtime.block_on(future::pending::<()>()))?;
    Ok(handle)
});

/// Does `work` on this thread, so that it may borrow.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let _inside = DRIVER.as_ref().map_err(|cause| Error::io("cannot start a thread", cause))?.enter();
    // Within another runtime's task, that task's budget would run out and never be renewed.
    futures_executor::block_on(tokio::task::unconstrained(work))
}
