//! Keeps other threads out of the GPU's driver while a device is opened or closed.
//!
//! On NVIDIA's Vulkan driver, doing so beside calls on other devices can hang, and two instances
//! cannot be made at once. Both backends reach that driver, so they share one lock.
//! Vulkan allows those calls at once, so no `unsafe` code rests on a turn.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

static DRIVER: RwLock<()> = RwLock::new(());

enum Guard {
    Shared { _guard: RwLockReadGuard<'static, ()> },
    Alone { _guard: RwLockWriteGuard<'static, ()> },
}

thread_local! {
    /// This thread's hold on the lock. An application's callback may come back in during a turn.
    /// It has no destructor, so a device in another thread-local can still be dropped.
    static HELD: RefCell<ManuallyDrop<Option<Guard>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

/// The right to call the driver, until it is dropped on the thread that took it.
///
/// The default is a turn not yet taken. One taken within another is part of that one.
#[derive(Default)]
pub struct Turn {
    outermost: bool,
}

impl Turn {
    /// Waits for a turn to use a device, beside other threads that use theirs.
    pub fn shared() -> Self {
        Self::take(|| Guard::Shared { _guard: DRIVER.read() })
    }

    /// Waits for a turn to list, open or close devices, with no other thread in the driver.
    pub fn alone() -> Self {
        Self::take(|| Guard::Alone { _guard: DRIVER.write() })
    }

    fn take(lock: impl FnOnce() -> Guard) -> Self {
        HELD.with_borrow_mut(|held| {
            let outermost = held.is_none();
            held.get_or_insert_with(lock);
            Self { outermost }
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.outermost {
            HELD.with_borrow_mut(|held| **held = None);
        }
    }
}

/// Runs `work` while no other thread uses a device.
pub fn alone<T>(work: impl FnOnce() -> T) -> T {
    let _turn = Turn::alone();
    work()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_within_a_turn_neither_waits_nor_ends_it() {
        let has_turn = || HELD.with_borrow(|held| held.is_some());
        let outer = Turn::shared();
        alone(|| drop(Turn::shared()));
        assert!(has_turn() && DRIVER.is_locked() && !DRIVER.is_locked_exclusive());
        drop(outer);
        assert!(!has_turn() && alone(|| DRIVER.is_locked_exclusive()));
    }
}
