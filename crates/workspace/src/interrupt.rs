//! Lets a caller stop git, which a slow filter or file system can hold for minutes.

use std::{
    cell::OnceCell,
    panic,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
};

use spine_process::TICK;

thread_local! {
    static STOP: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Does `work` on another thread. Once `may_go_on` is false, each git command in it fails.
pub fn interruptible<T: Send>(work: impl FnOnce() -> T + Send, mut may_go_on: impl FnMut() -> bool) -> T {
    let (stop, (working, ended)) = (Arc::<AtomicBool>::default(), mpsc::channel::<()>());
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            let _working = working;
            STOP.with(|own| drop(own.set(Arc::clone(&stop))));
            work()
        });
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            if !may_go_on() {
                stop.store(true, Ordering::Relaxed);
            }
        }
        worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// Set when this thread's git commands must end.
pub fn stop_flag() -> Arc<AtomicBool> {
    STOP.with(|own| own.get().cloned().unwrap_or_default())
}
