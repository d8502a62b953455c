//! Keeps threads out of the drivers while the process exits.
//!
//! A driver frees its state in exit handlers, while the courier and the program's other threads
//! still run. Handlers run latest first, so the one here comes before the driver's. A driver's
//! compiler may add more when it first runs, after which ours is added again.
//!
//! A software driver also compiles and runs kernels on threads of this process, so its work must
//! end first.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{mem, process, thread};

use parking_lot::{Mutex, RwLock};
use tercet_core::{Error, ErrorKind};

use super::State;

/// How long to wait for a thread that is inside a driver, or for work. To give up risks a crash or
/// a hang, and a GPU that other processes keep busy is slow to answer.
const PATIENCE: Duration = Duration::from_secs(30);

/// The process that opened the devices. A fork of it has none of its threads to wait for.
static OWNER: AtomicU32 = AtomicU32::new(0);

struct Watched {
    state: Weak<Mutex<State>>,
    /// It outlasts `state` while a thread is dropping the device.
    unclosed: Weak<()>,
}

static OPEN: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

static EXITING: AtomicBool = AtomicBool::new(false);
/// Read while something is being discarded.
static DISCARDING: RwLock<()> = RwLock::new(());

/// Drops something of a driver's that its device does not own. Exit waits for that, and once exit
/// has begun it is leaked instead.
pub(super) fn discard<T>(value: T) {
    let _discarding = DISCARDING.read_recursive();
    if EXITING.load(Ordering::SeqCst) { mem::forget(value) } else { drop(value) }
}

/// Makes this device fail, and leave its driver alone, once the process has begun to exit.
pub(super) fn watch(state: &Arc<Mutex<State>>) {
    let unclosed = Arc::downgrade(&state.lock()._unclosed);
    let mut open = OPEN.lock();
    open.retain(|watched| watched.unclosed.strong_count() > 0);
    open.push(Watched { state: Arc::downgrade(state), unclosed });
    OWNER.store(process::id(), Ordering::Relaxed);
    // Every time, as opening may have loaded a driver.
    go_first();
}

/// Puts the handler here before all that exist so far.
pub(super) fn go_first() {
    // SAFETY: `close` may run on any thread at any time, and does not unwind.
    unsafe { libc::atexit(close) };
}

extern "C" fn close() {
    if OWNER.load(Ordering::Relaxed) != process::id() {
        return;
    }
    if !EXITING.swap(true, Ordering::SeqCst) {
        drop(DISCARDING.try_write_for(PATIENCE));
    }
    let Some(mut open) = OPEN.try_lock_for(PATIENCE) else { return };
    for Watched { state, unclosed } in open.drain(..) {
        let Some(state) = state.upgrade() else {
            wait_while(|| unclosed.strong_count() > 0);
            continue;
        };
        if let Some(mut state) = state.try_lock_for(PATIENCE) {
            let queue = &mut state.queue;
            wait_while(|| {
                queue.is_software
                    && queue.health().is_ok()
                    && queue.driver.wait(usize::MAX).is_ok_and(|unfinished| unfinished > 0)
            });
            queue.fail(&Error::new(ErrorKind::Device, "exit", "the process is exiting"));
        }
        // To drop it would call the driver too.
        mem::forget(state);
    }
}

fn wait_while(mut busy: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while busy() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
}
