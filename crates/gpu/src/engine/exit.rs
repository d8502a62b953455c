//! Keeps threads out of the drivers while the process exits.
//!
//! A driver frees its state in exit handlers, while the courier and the program's other threads
//! still run. Handlers run latest first, so the one here comes before the driver's.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tercet_core::{Error, ErrorKind};

use super::State;

/// How long to wait for a thread that is inside a driver. After a fork, it may never come out.
const PATIENCE: Duration = Duration::from_secs(2);

static OPEN: Mutex<Vec<Weak<Mutex<State>>>> = Mutex::new(Vec::new());

/// Makes this device fail, without a call to its driver, once the process has begun to exit.
pub(super) fn watch(state: &Arc<Mutex<State>>) {
    let mut open = OPEN.lock();
    open.retain(|state| state.strong_count() > 0);
    open.push(Arc::downgrade(state));
    // Every time, as opening may have loaded a driver.
    // SAFETY: `close` may run on any thread at any time, and does not unwind.
    unsafe { libc::atexit(close) };
}

extern "C" fn close() {
    let Some(mut open) = OPEN.try_lock_for(PATIENCE) else { return };
    for state in open.drain(..).filter_map(|state| state.upgrade()) {
        if let Some(mut state) = state.try_lock_for(PATIENCE) {
            state.queue.fail(&Error::new(ErrorKind::Device, "exit", "the process is exiting"));
        }
        // To drop it would call the driver too.
        mem::forget(state);
    }
}
